"""Episodes in memory, packed end to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class DataError(ValueError):
    """A recording is unreadable, or does not fit the task."""


@dataclass(frozen=True)
class Episodes:
    """Row `t` holds an observation and the action that was taken on seeing it."""

    observations: Mapping[str, Floats]  # each (steps, size)
    actions: Floats  # (steps, size)
    ends: NDArray[np.int64]  # (episodes,) the row after each episode's last
    rate_hz: float | None = None  # None where the recording does not say
    name: str = "The recording"
    credit: str = ""

    @classmethod
    def single(cls, observations: Sequence[Mapping[str, Floats]], actions: Sequence[Floats]) -> Self:
        columns = {key: np.array([row[key] for row in observations], np.float32) for key in observations[0]}
        return cls(columns, np.array(actions, np.float32), np.array([len(actions)]))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            {key: np.concatenate([part.observations[key] for part in parts]) for key in parts[0].observations},
            np.concatenate([part.actions for part in parts]),
            np.cumsum(np.concatenate([part.lengths for part in parts])),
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
