"""Success rate, time to completion and throughput, with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_Z = 1.96

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scores:
    episodes: int
    success_rate: float
    success_rate_interval: Interval  # Wilson's
    median_ttc_s: float | None  # over successes, until the successful hold began
    median_ttc_s_interval: Interval | None  # by bootstrap
    throughput: float  # 1/s: the mean of 1/(time, hold included) for a success and −1/limit for a failure
    throughput_error: float  # standard error
    throughput_interval: Interval

    def summary(self) -> str:
        ttc = "none"
        if self.median_ttc_s is not None and self.median_ttc_s_interval:
            ttc = "{:.1f} s ({:.1f} to {:.1f})".format(self.median_ttc_s, *self.median_ttc_s_interval)
        return (
            "success {:.1%} ({:.1%} to {:.1%})".format(self.success_rate, *self.success_rate_interval)
            + f", time to completion {ttc}, "
            + "throughput {:.4f}/s ({:.4f} to {:.4f})".format(self.throughput, *self.throughput_interval)
        )


def rates(completions_s: Sequence[float | None], hold_s: float, limit_s: float) -> NDArray[np.float64]:
    """Each episode's throughput."""
    return np.array([-1 / limit_s if time is None else 1 / (time + hold_s) for time in completions_s])


def gain(
    before_s: Sequence[float | None], after_s: Sequence[float | None], hold_s: float, limit_s: float
) -> tuple[float, Interval]:
    """The rise in throughput between two runs on the same starts. Pairing them takes out the starts' own spread."""
    mean, error = _mean(rates(after_s, hold_s, limit_s) - rates(before_s, hold_s, limit_s))
    return mean, (mean - _Z * error, mean + _Z * error)


def _mean(values: NDArray[np.float64]) -> tuple[float, float]:
    """And its standard error."""
    return float(values.mean()), float(values.std(ddof=min(1, len(values) - 1))) / math.sqrt(len(values))


def score(completions_s: Sequence[float | None], hold_s: float, limit_s: float) -> Scores:
    """`completions_s` has, for each episode, when its successful hold began, or None for a failure."""
    count = len(completions_s)
    times = np.array([time for time in completions_s if time is not None])
    throughput, error = _mean(rates(completions_s, hold_s, limit_s))

    share, slack = len(times) / count, _Z**2 / count
    centre, half = share + slack / 2, math.sqrt(slack * share * (1 - share) + slack**2 / 4)
    median, median_interval = None, None
    if len(times):
        draw = np.random.default_rng(0)
        low, high = np.quantile([np.median(draw.choice(times, len(times))) for _ in range(1000)], [0.025, 0.975])
        median, median_interval = round(float(np.median(times)), 6), (round(low, 6), round(high, 6))
    return Scores(
        episodes=count,
        success_rate=share,
        success_rate_interval=(max(0.0, (centre - half) / (1 + slack)), min(1.0, (centre + half) / (1 + slack))),
        median_ttc_s=median,
        median_ttc_s_interval=median_interval,
        throughput=throughput,
        throughput_error=error,
        throughput_interval=(throughput - _Z * error, throughput + _Z * error),
    )
