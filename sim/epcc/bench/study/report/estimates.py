"""Comparisons between cells, with 95% intervals from resampling the starts that they share."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from epcc.bench.study.design import PLAIN, SLIPPERY
from epcc.bench.study.report.results import Result, Values

IMITATION_FLOORS = {PLAIN: 0.063, SLIPPERY: 0.024}  # the throughput of a simple policy, from state
_RESAMPLES = 2000
_TAIL = 0.025


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    starts: int


def paired(statistic: Callable[..., Values], *columns: Values) -> Estimate | None:
    """`statistic` reduces the last axis of each column, which has a value a start.

    None where it is undefined, or is so in enough resamples to hide an end of the interval.
    """
    if not (starts := min(map(len, columns))):
        return None
    draws = np.vstack([np.arange(starts), np.random.default_rng(0).integers(starts, size=(_RESAMPLES, starts))])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # no successes, or no time in contact
        values = statistic(*(column[draws] for column in columns))
    defined = np.isfinite(values)
    if not defined[0] or defined.mean() < 1 - _TAIL:
        return None
    low, high = np.quantile(values[defined], [_TAIL, 1 - _TAIL])
    return Estimate(float(values[0]), float(low), float(high), starts)


def over(numerator: Values, denominator: Values) -> Values:
    """A throughput can be negative, and a ratio to that means nothing."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def ratio_of_means(first: Values, second: Values) -> Values:
    return over(first.mean(axis=-1), second.mean(axis=-1))


def lead(first: Result, second: Result) -> Estimate | None:
    """In throughput."""
    return paired(lambda one, other: (one - other).mean(axis=-1), first.rates, second.rates)


def throughput_ratio(result: Result, imitation: Result) -> Estimate | None:
    cell = imitation.cell
    floor = 0.0 if cell.delay_ms or cell.coasting_s is not None else IMITATION_FLOORS.get(cell.task, 0.0)
    return paired(
        lambda ours, theirs: over(ours.mean(axis=-1), theirs.mean(axis=-1).clip(min=floor)),
        result.rates,
        imitation.rates,
    )


def ttc_ratio(result: Result, imitation: Result, hold_s: float = 0.0) -> Estimate | None:
    """How many times sooner. Each median is over the method's own successes."""
    return paired(
        lambda ours, theirs: over(np.nanmedian(theirs, axis=-1) + hold_s, np.nanmedian(ours, axis=-1) + hold_s),
        result.column("completion_s"),
        imitation.column("completion_s"),
    )
