"""A recording as tensors, checked against the task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from epcc.data.episodes import Episodes
from epcc.models.bundle import Source
from epcc.models.fit import check_fit
from epcc.models.task import TaskSpec

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Steps:
    """In the task's units, a row a step."""

    episodes: Episodes
    observed: Tensor  # (steps, O): the task's `modelled` values
    actions: Tensor  # (steps, A) taken on seeing the observation
    previous: Tensor  # (steps, A) that led to the observation; a hold where an episode starts
    retentions: Tensor | None = None  # (steps, 1) of the table, where there are several

    def windows(self, before: int, after: int) -> Tensor:
        return torch.from_numpy(self.episodes.windows(before, after))

    def retention_at(self, rows: Tensor) -> Tensor | None:
        return None if self.retentions is None else self.retentions[rows]


def source_of(episodes: Episodes) -> Source:
    return Source(name=episodes.name, episodes=len(episodes.ends), steps=len(episodes.actions), credit=episodes.credit)


def joined(recordings: Sequence[Episodes]) -> Episodes:
    """With all their names and credits."""
    credits = dict.fromkeys(part.credit for part in recordings if part.credit)
    whole = Episodes.join(recordings) if len(recordings) > 1 else recordings[0]
    return replace(whole, name=" + ".join(part.name for part in recordings), credit="; ".join(credits))


def read_steps(episodes: Episodes, task: TaskSpec) -> Steps:
    """A camera's values must be among the observations: see `vision.seeing`."""
    check_fit(episodes, task)
    observed = np.concatenate([episodes.observations[key] for key in (*task.observations, *task.cameras)], axis=1)
    names = [value.name for value in task.observed]
    previous, starts = np.roll(episodes.actions, 1, axis=0), episodes.starts
    for index, value in enumerate(task.action):
        hold = observed[starts, names.index(value.commands)] if value.commands else value.initial or 0.0
        previous[starts, index] = hold
    observed = np.concatenate([observed, previous[:, task.grips]], axis=1)
    return Steps(episodes, torch.tensor(observed), torch.tensor(episodes.actions), torch.tensor(previous))


def interleaved(episodes: Episodes) -> Episodes:
    """In an order whose last episodes, which training holds out, are spread evenly over the whole. Without frames.

    Play may come from several recordings, and one recording may speed up as it goes.
    """
    lengths = episodes.lengths
    places = np.arange(len(lengths)) * _GOLDEN % 1
    order = np.lexsort((places, lengths >= np.median(lengths) / 2))  # scraps come first: they would test nothing
    ends = lengths[order].cumsum()
    rows = np.arange(ends[-1]) + np.repeat(episodes.ends[order] - ends, lengths[order])
    observations = {key: column[rows] for key, column in episodes.observations.items()}
    return replace(episodes, observations=observations, actions=episodes.actions[rows], ends=ends, frames={})
