"""Running a chunk of actions along the same path in fewer steps."""

import math

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.task import TaskSpec

RATES = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0)  # that SuP chooses among


def retime(chunk: Floats, rate: float | Floats, previous: Floats, task: TaskSpec) -> Floats:
    """Actions (T, A) that follow `previous` (A,) → about T / rate of them. `rate` may differ by step (T,).

    Absolute values are interpolated, relative ones add up to the same move, and a gripper's commands are never
    blended. Where a relative value would leave its bounds, all values slow down, so that the path keeps its shape.
    """
    return resample(chunk, passing_times(chunk, rate, task), previous, task)


def passing_times(chunk: Floats, rate: float | Floats, task: TaskSpec) -> Floats:
    """(T',) how many of the chunk's steps lie behind after each retimed step. The last is T."""
    durations = np.maximum(1 / rate, bound_shares(chunk, task).clip(max=1))
    ends = np.append(0, durations.cumsum())
    return np.interp(np.arange(1, math.ceil(ends[-1] - 1e-6) + 1), ends, np.arange(len(ends))).astype(np.float32)


def bound_shares(actions: Floats, task: TaskSpec) -> Floats:
    """(T, A) → (T,): the largest share of its bound that a relative value takes; 0 without any."""
    shares = np.zeros(len(actions))
    for column, value in zip(actions.T, task.action, strict=True):
        if value.relative:
            bound = np.where(column > 0, value.high, value.low)
            shares = np.maximum(shares, column / np.where(bound, bound, np.inf))
    return shares.astype(np.float32)


def resample(chunk: Floats, times: Floats, previous: Floats, task: TaskSpec) -> Floats:
    """The actions (T', A) that pass through the chunk at `times` (T',)."""
    steps, columns = np.arange(len(chunk) + 1), []
    for column, before, value in zip(chunk.T, previous, task.action, strict=True):
        if value.relative:
            columns.append(np.diff(np.interp(times, steps, np.append(0, column.cumsum())), prepend=0))
        elif value.gripper:
            columns.append(column[np.ceil(times - 1e-4).astype(int).clip(1) - 1])
        else:
            columns.append(np.interp(times, steps, np.append(before, column)))
    return np.stack(columns, axis=1).astype(np.float32)


def held(actions: Floats, steps: int, task: TaskSpec) -> Floats:
    """(T ≥ 1, A) → (steps, A): cut short, or holding still once they end."""
    hold = actions[-1] * np.array([not value.relative for value in task.action], np.float32)
    return np.concatenate([actions, np.tile(hold, (steps, 1))])[:steps]
