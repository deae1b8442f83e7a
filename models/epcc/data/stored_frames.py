"""Frames that a recording keeps as an array of numbers."""

from typing import Any

import numpy as np

from epcc.data.episodes import DataError
from epcc.data.frames import Pixels, Stack


def is_rgb(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape, steps first, is frames."""
    return len(shape) == 4 and 3 in (shape[1], shape[3])


class StoredFrames:
    """Reads as uint8 with channels last, whether stored so, with channels first, or as floats in 0..1 or 0..255."""

    def __init__(self, array: Stack, where: str) -> None:
        self._array, self._where = array, where
        self._axes = (0, 1, 2, 3) if array.shape[3] == 3 else (0, 2, 3, 1)
        self.shape = tuple(array.shape[axis] for axis in self._axes)
        rows = np.linspace(0, self.shape[0] - 1, 4, dtype=int)  # a camera's first frames may be black
        samples = (self._read(slice(row, row + 1)) for row in rows)
        self._gain = 255 if all(frame.dtype.kind == "f" and frame.max() <= 1 for frame in samples) else 1

    def __getitem__(self, rows: slice) -> Pixels:
        block = self._read(rows)
        if block.dtype == np.uint8:
            return np.asarray(block, np.uint8)
        levels = block * self._gain
        if not (levels.min() >= 0 and levels.max() <= 255):  # true for NaN too
            raise DataError(
                f"{self._where} has values from {block.min():g} to {block.max():g} in rows {rows.start} to "
                f"{rows.stop - 1}; expected 0..255 throughout, or 0..1 throughout."
            )
        return np.asarray(levels.round(), np.uint8)

    def _read(self, rows: slice) -> Any:
        try:
            return np.asarray(self._array[rows]).transpose(self._axes)
        except DataError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"{self._where} is damaged in rows {rows.start} to {rows.stop - 1}: {error}") from None
