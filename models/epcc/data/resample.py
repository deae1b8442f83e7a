"""Bringing a recording to a task's rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import Episodes

Times = NDArray[np.float64]

_JITTER = 0.1  # of a step: rows this near to their places stay as they are
_GAP_S, _GAP_ROWS = 0.25, 2.5  # a pause in the recording longer than both splits an episode


@dataclass(frozen=True)
class Signal:
    """How a column behaves between rows. An action lasts from its own row until the next."""

    kind: Literal[
        "state",  # an observation, which is interpolated
        "target",  # where to be when the action ends
        "switch",  # a target that must not be blended, such as a gripper's
        "change",  # adds up
        "velocity",  # averages
    ] = "state"
    turn: float = 0.0  # of a value that wraps around


def typical_period(times: Times, ends: NDArray[np.int64]) -> float:
    """Seconds a row, leaving out pauses."""
    periods = np.delete(np.diff(times), ends[:-1] - 1)
    return float(periods[periods <= _GAP_ROWS * np.median(periods)].mean())


def resample(
    episodes: Episodes, times: Times | None, rate_hz: float, signals: Mapping[str, Sequence[Signal]]
) -> Episodes:
    """`signals` are by key, "action" included. A recording with neither times nor a rate is taken to be at this one."""
    if times is not None:
        period = typical_period(times, episodes.ends)
    elif episodes.rate_hz:
        period = 1 / episodes.rate_hz
        times = np.arange(len(episodes.actions), dtype=np.float64) * period
    else:
        return episodes
    places = (times - np.repeat(times[episodes.starts], episodes.lengths)) * rate_hz
    if np.abs(places - (np.arange(len(times)) - np.repeat(episodes.starts, episodes.lengths))).max() < _JITTER:
        return replace(episodes, rate_hz=rate_hz)

    # The pieces go on one clock that counts new steps, far enough apart that none reaches into the next.
    gaps = np.flatnonzero(np.diff(times) > max(_GAP_S, _GAP_ROWS * period)) + 1
    old = replace(episodes, ends=np.union1d(episodes.ends, gaps))
    elapsed = (times - np.repeat(times[old.starts], old.lengths)) * rate_hz
    elapsed = np.where(np.abs(elapsed - elapsed.round()) < 1e-3, elapsed.round(), elapsed)  # float32 timestamps
    counts = np.floor(elapsed[old.ends - 1] + _JITTER).astype(np.int64) + 1
    new = replace(episodes, ends=np.cumsum(counts))
    offsets = new.starts + np.arange(len(counts)) * np.ceil(period * rate_hz + 1)
    began = elapsed + np.repeat(offsets, old.lengths)
    ended = np.roll(began, -1)
    ended[old.ends - 1] = began[old.ends - 1] + period * rate_hz
    steps = np.arange(new.ends[-1]) + np.repeat(offsets - new.starts, counts)
    first, last = np.repeat(old.starts, counts), np.repeat(old.ends - 1, counts)
    seen_at, done_at = steps.clip(max=began[last]), (steps + 1).clip(max=ended[last])

    def column(values: NDArray[Any], signal: Signal) -> NDArray[Any]:
        if signal.kind == "state":
            return _interpolate(seen_at, began, values, signal.turn)
        if signal.kind == "target":
            return _interpolate(done_at.clip(min=ended[first]), ended, values, signal.turn)
        if signal.kind == "switch":
            return np.asarray(values[np.searchsorted(ended, done_at - 1e-6)])
        amounts = values * (ended - began) if signal.kind == "velocity" else values
        totals = np.cumsum(amounts, dtype=np.float64)
        clock, curve = np.stack([began, ended], axis=1).ravel(), np.stack([totals - amounts, totals], axis=1).ravel()
        sums = np.interp(done_at, clock, curve) - np.interp(seen_at, clock, curve)
        return np.asarray(sums / (done_at - seen_at) if signal.kind == "velocity" else sums)

    def array(key: str, values: NDArray[Any]) -> NDArray[np.float32]:
        columns = [column(one, signal) for one, signal in zip(values.T, signals[key], strict=True)]
        return np.stack(columns, axis=1, dtype=np.float32)

    rows = _nearest(seen_at, began)
    return replace(
        new,
        observations={key: array(key, values) for key, values in episodes.observations.items()},
        actions=array("action", episodes.actions),
        frames={key: frames.take(rows) for key, frames in episodes.frames.items()},
        rate_hz=rate_hz,
    )


def _nearest(wanted: Times, times: Times) -> NDArray[np.int64]:
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def _interpolate(wanted: Times, times: Times, values: NDArray[Any], turn: float) -> NDArray[Any]:
    """An angle goes the short way round, and stays on the same turn as the nearest row."""
    if not turn:
        return np.asarray(np.interp(wanted, times, values))
    unwrapped = np.unwrap(values.astype(np.float64), period=turn)
    return np.asarray(np.interp(wanted, times, unwrapped) + (values - unwrapped)[_nearest(wanted, times)])
