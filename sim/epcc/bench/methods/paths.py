"""The geometry of a robot's path, and where along a demonstration care is needed."""

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import Floats
from epcc.models.task import TaskSpec

Flags = NDArray[np.bool_]

_GRIP_CHANGE = 0.01  # of the command's range


def distances(points: Floats, starts: Floats, ends: Floats) -> Floats:
    """From points to straight segments; all (..., P), broadcast together."""
    along, offsets = ends - starts, points - starts
    share = (offsets * along).sum(axis=-1) / np.maximum(np.square(along).sum(axis=-1), 1e-20)
    return np.asarray(np.linalg.norm(offsets - share.clip(0, 1)[..., None] * along, axis=-1))


def grip_changes(actions: Floats, task: TaskSpec) -> Flags:
    """(T, A) → (T,). Any absolute action that commands no observed value counts as a grip."""
    changes = np.zeros(len(actions), bool)
    for column, value in zip(actions.T, task.action, strict=True):
        if value.gripper or value.initial is not None:
            changes[1:] |= np.abs(np.diff(column)) > _GRIP_CHANGE * (value.high - value.low)
    return changes


def widened(flags: Flags, steps: int) -> Flags:
    """Also the `steps` before and after each."""
    return np.asarray(np.convolve(flags, np.ones(2 * steps + 1))[steps : steps + len(flags)] > 0)
