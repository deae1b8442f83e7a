"""A recording as tensors, checked against the task."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from epcc.data.episodes import DataError, Episodes
from epcc.models.bundle import Source
from epcc.models.task import TaskSpec


@dataclass(frozen=True)
class Steps:
    """In the task's units, a row a step."""

    episodes: Episodes
    observed: Tensor  # (steps, O)
    actions: Tensor  # (steps, A) taken on seeing the observation
    previous: Tensor  # (steps, A) that led to the observation; a hold where an episode starts

    def windows(self, before: int, after: int) -> Tensor:
        return torch.from_numpy(self.episodes.windows(before, after))


def source_of(episodes: Episodes) -> Source:
    return Source(name=episodes.name, episodes=len(episodes.ends), steps=len(episodes.actions), credit=episodes.credit)


def read_steps(episodes: Episodes, task: TaskSpec) -> Steps:
    """A camera's values must be among the observations: see `vision.seeing`."""
    check_fit(episodes, task)
    observed = np.concatenate([episodes.observations[key] for key in (*task.observations, *task.cameras)], axis=1)
    names = [value.name for value in task.observed]
    previous, starts = np.roll(episodes.actions, 1, axis=0), episodes.starts
    for index, value in enumerate(task.action):
        hold = observed[starts, names.index(value.commands)] if value.commands else value.initial or 0.0
        previous[starts, index] = hold
    return Steps(episodes, torch.tensor(observed), torch.tensor(episodes.actions), torch.tensor(previous))


def check_fit(episodes: Episodes, task: TaskSpec) -> None:
    columns = {key: episodes.observations[key] for key in task.observations}
    sizes = {key: len(values) for key, values in task.observations.items()} | {"action": len(task.action)}
    for key, column in (columns | {"action": episodes.actions}).items():
        if column.shape[1] != sizes[key]:
            raise DataError(
                f"{episodes.name} has {column.shape[1]} values under {key!r}; {task.name} has {sizes[key]}."
            )
    for key, frames in episodes.frames.items():
        (height, width), camera = frames.stack.shape[1:3], task.cameras.get(key)
        if camera and abs(width / height * camera.height - camera.width) > 0.03 * camera.width:
            raise DataError(
                f"{episodes.name} has {width}×{height} frames under {key!r}, which {camera.width}×{camera.height} would"
                " distort. Give the camera a width and height in the same ratio."
            )
    if episodes.rate_hz not in (None, task.rate_hz):
        raise DataError(
            f"{episodes.name} was recorded at {episodes.rate_hz} Hz; {task.name} runs at {task.rate_hz:g} Hz."
        )
    for index, value in enumerate(task.action):
        # Stray commands past a bound are common. Many, or far ones, mean that the units or the columns differ.
        low, high = np.quantile(episodes.actions[:, index], [0.01, 0.99])
        slack = 0.1 * (value.high - value.low)
        if low < value.low - slack or high > value.high + slack:
            raise DataError(
                f"{episodes.name} has {value.name} from {low:g} to {high:g}; "
                f"{task.name} bounds it to {value.low:g}..{value.high:g} {value.unit}."
            )
