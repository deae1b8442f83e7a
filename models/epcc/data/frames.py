"""A camera's frames, read a block at a time: a recording's images can run to tens of gigabytes."""

from collections.abc import Iterator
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

    def __len__(self) -> int:
        return self.stack.shape[0]

    def blocks(self, start: int, stop: int, height: int, width: int) -> Iterator[Pixels]:
        """Rows `start` to `stop`, resized as the client resizes."""
        count = max(1, _BLOCK_PIXELS // (self.stack.shape[1] * self.stack.shape[2]))
        for first in range(start, stop, count):
            block: Pixels = self.stack[first : min(first + count, stop)]
            if block.shape[1:3] != (height, width):
                images = (Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR) for frame in block)
                block = np.stack([np.asarray(image) for image in images])
            yield block
