"""A camera's frames, read a block at a time: a recording's images can run to tens of gigabytes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]  # RGB (..., height, width, 3)

_BLOCK_PIXELS = 1 << 22


class Stack(Protocol):
    """A NumPy or Zarr array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


@dataclass(frozen=True)
class Frames:
    stack: Stack  # (steps, height, width, 3), uint8 RGB once read

    @staticmethod
    def join(parts: Sequence["Frames"]) -> "Frames":
        """End to end, without reading them. They may differ in size."""
        return Frames(_Spliced(parts, np.arange(sum(map(len, parts)))))

    def __len__(self) -> int:
        return self.stack.shape[0]

    def take(self, rows: NDArray[np.int64]) -> "Frames":
        """These rows, which may repeat but never fall, without reading them."""
        return Frames(_Spliced([self], rows))

    def blocks(self, start: int, stop: int, height: int, width: int) -> Iterator[Pixels]:
        """Rows `start` to `stop`, resized as the client resizes."""
        for first in range(start, stop, self._block_rows):
            yield self._pick(np.arange(first, min(first + self._block_rows, stop)), height, width)

    @property
    def _block_rows(self) -> int:
        return max(1, _BLOCK_PIXELS // (self.stack.shape[1] * self.stack.shape[2]))

    def _pick(self, rows: NDArray[np.int64], height: int, width: int) -> Pixels:
        if isinstance(self.stack, _Spliced):  # so that a frame is resized once, from its own size
            return self.stack.pick(rows, height, width)
        blocks = []
        for run in _groups(rows, (rows - rows[0]) // self._block_rows):
            block: Pixels = self.stack[int(run[0]) : int(run[-1]) + 1][run - run[0]]
            if block.shape[1:3] != (height, width):
                images = (Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR) for frame in block)
                block = np.stack([np.asarray(image) for image in images])
            blocks.append(block)
        return _concatenate(blocks)


class _Spliced:
    """Some rows of frames laid end to end. Read as a stack, they all have the largest one's size."""

    def __init__(self, parts: Sequence[Frames], rows: NDArray[np.int64]) -> None:
        self._parts, self._rows = parts, rows
        self._starts = np.cumsum([0, *map(len, parts)])
        self.shape = (len(rows), *max(part.stack.shape[1:] for part in parts))

    def __getitem__(self, rows: slice) -> Pixels:
        return self.pick(np.arange(*rows.indices(self.shape[0])), self.shape[1], self.shape[2])

    def pick(self, rows: NDArray[np.int64], height: int, width: int) -> Pixels:
        blocks = [np.empty((0, height, width, 3), np.uint8)]
        if len(rows := self._rows[rows]):
            owners = np.searchsorted(self._starts, rows, side="right") - 1
            runs = zip(np.unique(owners), _groups(rows, owners), strict=True)
            blocks = [self._parts[owner]._pick(run - self._starts[owner], height, width) for owner, run in runs]
        return _concatenate(blocks)


@dataclass(frozen=True)
class EpisodeStack:
    """The stack of a format that keeps each episode apart."""

    ends: NDArray[np.int64]
    shape: tuple[int, ...]
    read: Callable[[int, slice], NDArray[Any]]  # an episode's place in `ends`, and rows of that episode

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        row, stop, _ = rows.indices(self.shape[0])
        blocks = []
        while row < stop:
            episode = int(np.searchsorted(self.ends, row, side="right"))
            start, end = int(self.ends[episode - 1]) if episode else 0, min(stop, int(self.ends[episode]))
            blocks.append(self.read(episode, slice(row - start, end - start)))
            row = end
        return _concatenate(blocks)


def _groups(rows: NDArray[np.int64], labels: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return np.split(rows, np.flatnonzero(np.diff(labels)) + 1)


def _concatenate(blocks: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
