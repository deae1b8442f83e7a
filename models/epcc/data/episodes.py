"""Episodes in memory, packed end to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from epcc.data.frames import Frames

Floats = NDArray[np.float32]


class DataError(ValueError):
    """A recording is unreadable, or does not fit the task."""


@dataclass(frozen=True)
class Episodes:
    """Row `t` holds an observation and the action that was taken on seeing it."""

    observations: Mapping[str, Floats]  # each (steps, size)
    actions: Floats  # (steps, size)
    ends: NDArray[np.int64]  # (episodes,) the row after each episode's last
    frames: Mapping[str, Frames] = field(default_factory=dict)  # by camera
    rate_hz: float | None = None  # None where the recording does not say
    name: str = "The recording"
    credit: str = ""

    @classmethod
    def single(cls, observations: Sequence[Mapping[str, NDArray[Any]]], actions: Sequence[Floats]) -> Self:
        """Each observation holds vectors, and perhaps images."""
        stacks = {key: np.array([row[key] for row in observations]) for key in observations[0]}
        columns = {key: stack.astype(np.float32) for key, stack in stacks.items() if stack.ndim == 2}
        frames = {key: Frames(stack) for key, stack in stacks.items() if key not in columns}
        return cls(columns, np.array(actions, np.float32), np.array([len(actions)]), frames)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Takes its rate, name and credit from the first part. Frames stay where they are."""
        first = parts[0]
        return replace(
            first,
            observations={
                key: np.concatenate([part.observations[key] for part in parts]) for key in first.observations
            },
            actions=np.concatenate([part.actions for part in parts]),
            ends=np.cumsum(np.concatenate([part.lengths for part in parts])),
            frames={key: Frames.join([part.frames[key] for part in parts]) for key in first.frames},
        )

    def head(self, steps: int) -> Self:
        """The first `steps` rows."""
        return replace(
            self,
            observations={key: column[:steps] for key, column in self.observations.items()},
            actions=self.actions[:steps],
            ends=self.ends[self.starts < steps].clip(max=steps),
            frames={key: frames.take(np.arange(min(steps, len(frames)))) for key, frames in self.frames.items()},
        )

    def only(self, rows: NDArray[np.int64]) -> Self:
        """These rising rows, without their frames. An episode ends wherever rows are left out."""
        episodes = np.searchsorted(self.ends, rows, side="right")
        breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(episodes) > 0)) + 1
        columns = {key: column[rows] for key, column in self.observations.items()}
        return replace(
            self, observations=columns, actions=self.actions[rows], ends=np.append(breaks, len(rows)), frames={}
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.ends, prepend=0)

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.ends - self.lengths

    def slices(self) -> Iterator[slice]:
        return map(slice, self.starts, self.ends)

    def windows(self, before: int, after: int) -> NDArray[np.int64]:
        """Rows `t - before .. t + after` for every step `t`, repeating an episode's first and last rows."""
        first = np.repeat(self.starts, self.lengths)
        last = np.repeat(self.ends - 1, self.lengths)
        rows = np.arange(len(self.actions))[:, None] + np.arange(-before, after + 1)
        return np.asarray(rows.clip(first[:, None], last[:, None]))
