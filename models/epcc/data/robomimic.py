"""robomimic's HDF5 file: a group an episode under `data`, each with `actions` and `obs/<key>`."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import DataError
from epcc.data.frames import EpisodeStack
from epcc.data.recording import Recording


class Robomimic(Recording):
    format = "robomimic HDF5"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._data = h5py.File(path, "r").get("data")
            groups = self._data.items() if isinstance(self._data, h5py.Group) else ()
            contents = {name: _shapes(group) for name, group in groups if isinstance(group, h5py.Group)}
        except (OSError, RuntimeError, KeyError) as error:
            raise DataError(f"{path} is damaged: {error}") from None
        lengths = {name: _length(shapes) for name, shapes in contents.items()}
        self._demos = sorted((name for name in contents if lengths[name]), key=_natural_order)
        if not self._demos:
            raise DataError(f"{path} has no episodes. Expected robomimic's layout: data/demo_0/actions, and so on.")
        self._contents = [contents[name] for name in self._demos]
        self._lengths = [lengths[name] for name in self._demos]
        self.ends = np.cumsum(self._lengths, dtype=np.int64)
        rows = {key: shape[1:] for shapes in reversed(self._contents) for key, shape in shapes.items()}
        self.shapes = {key: (int(self.ends[-1]), *rows[key]) for key in sorted(rows)}
        try:
            rate = json.loads(self._data.attrs["env_args"])["env_kwargs"]["control_freq"]
        except (KeyError, TypeError, ValueError):
            rate = None
        self.rate_hz = self._checked_rate(rate)

    def missing_frames(self, key: str) -> list[str]:
        return [f"data/{name}" for name, shapes in zip(self._demos, self._contents, strict=True) if key not in shapes]

    def _episode(self, index: int) -> str:
        return f"data/{self._demos[index]}"

    def _values(self, key: str) -> NDArray[Any]:
        return self._stack(key)[:]

    def _stack(self, key: str) -> EpisodeStack:
        for name, shapes, length in zip(self._demos, self._contents, self._lengths, strict=True):
            where, expected = f"{self.path}: data/{name}/{key}", (length, *self.shapes[key][1:])
            if key not in shapes:
                raise DataError(f"{where} is missing, though other episodes have it.")
            # Some writers add the observation that follows the last action.
            if shapes[key][1:] != expected[1:] or shapes[key][0] not in (length, length + 1):
                raise DataError(f"{where} has shape {shapes[key]}; expected {expected}.")
        return EpisodeStack(self.ends, self.shapes[key], partial(self._read, key))

    def _read(self, key: str, episode: int, rows: slice) -> NDArray[Any]:
        try:
            return np.asarray(self._data[self._demos[episode]][key][rows])
        except OSError as error:
            raise DataError(f"{self.path}: {self._episode(episode)}/{key} is damaged: {error}") from None


def _shapes(group: h5py.Group) -> dict[str, tuple[int, ...]]:
    """Of the arrays at any depth."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            shapes |= {f"{name}/{key}": shape for key, shape in _shapes(item).items()}
        elif isinstance(item, h5py.Dataset) and item.shape:
            shapes[name] = item.shape
    return shapes


def _length(shapes: dict[str, tuple[int, ...]]) -> int:
    return (shapes.get("actions") or min(shapes.values(), default=(0,)))[0]


def _natural_order(name: str) -> list[Any]:
    """demo_2 comes before demo_10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]
