"""Diffusion Policy's replay buffer: a Zarr folder with `data/<key>`, `data/action` and `meta/episode_ends`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from epcc.data.episodes import DataError, Episodes, Floats
from epcc.data.files import replacing
from epcc.data.frames import Frames, Pixels

SOURCE = r"^([^\[\]]+)(?:\[(\d*):(\d*)\])?$"  # an array's name, and perhaps a range of its columns: "state[0:2]"
_CHUNK_FRAMES = 100
_FRAME_CODEC = {"id": "blosc", "cname": "zstd", "clevel": 2, "shuffle": 0}


class Replay:
    """An open recording. Arrays load only when asked for, because images can run to gigabytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise DataError(f"There is no recording at {path}.")
        try:
            root = zarr.open_group(path, mode="r")
            self._arrays = dict(zarr.open_group(path / "data", mode="r").arrays())
            self.ends = np.asarray(zarr.open_array(path / "meta/episode_ends", mode="r"), np.int64)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise DataError(f"{path} is not a Zarr folder with data/ and meta/episode_ends: {error}") from None
        self.attributes: dict[str, Any] = dict(root.attrs)
        if self.ends.ndim != 1 or not len(self.ends) or (np.diff(self.ends, prepend=0) <= 0).any():
            raise DataError(f"{path}: meta/episode_ends must list one or more increasing row counts.")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: self._arrays[key].shape for key in sorted(self._arrays)}

    def episodes(
        self, keys: Iterable[str], cameras: Iterable[str] = (), sources: Mapping[str, str] | None = None
    ) -> Episodes:
        """`sources` says where to read a key that the recording has no array of."""
        found = {key: source for key, source in (sources or {}).items() if key not in self._arrays}
        return Episodes(
            observations={key: self._column(found.get(key, key)) for key in keys},
            actions=self._column("action"),
            ends=self.ends,
            frames={key: self._frames(found.get(key, key)) for key in cameras},
            rate_hz=self.attributes.get("rate_hz"),
            name=self.path.resolve().name,
            credit=self.attributes.get("credit", ""),
        )

    def _array(self, key: str) -> tuple[zarr.Array[Any], str]:
        """The array, and its name for messages."""
        where = f"{self.path}: data/{key}"
        if key not in self._arrays:
            raise DataError(f"{where} is missing. The recording has: {', '.join(self.shapes)}.")
        array = self._arrays[key]
        if absent := array.nchunks - array.nchunks_initialized:  # Zarr would read them as zeros
            raise DataError(
                f"{where} lacks {absent} of its {array.nchunks} chunks. Copy it again or, if they are meant to be"
                " zeros, write it with write_empty_chunks=True."
            )
        return array, where

    def _column(self, source: str) -> Floats:
        match = None if source in self._arrays else re.match(SOURCE, source)
        key, first, last = match.groups() if match else (source, None, None)
        array, where = self._array(key)
        if array.ndim not in (1, 2) or array.shape[0] != self.ends[-1]:
            raise DataError(f"{where} has shape {array.shape}; expected ({self.ends[-1]}, size), a row a step.")
        try:
            column = np.asarray(array, np.float32).reshape(array.shape[0], -1)
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"{where} is damaged: {error}") from None
        column = column[:, int(first or 0) : int(last) if last else None]
        if len(bad := np.flatnonzero(~np.isfinite(column).all(axis=1))):
            episode = np.searchsorted(self.ends, bad[0], side="right")
            raise DataError(f"{where} holds a non-finite value in row {bad[0]} (episode {episode}).")
        return column

    def _frames(self, key: str) -> Frames:
        array, where = self._array(key)
        if array.ndim != 4 or array.shape[0] != self.ends[-1] or 3 not in (array.shape[1], array.shape[3]):
            raise DataError(f"{where} has shape {array.shape}; expected ({self.ends[-1]}, height, width, 3) of RGB.")
        return Frames(_StoredFrames(array, where))


class _StoredFrames:
    """Reads as uint8 with channels last, whether stored so, with channels first, or as floats in 0..1 or 0..255."""

    def __init__(self, array: zarr.Array[Any], where: str) -> None:
        self._array, self._where = array, where
        self._axes = (0, 1, 2, 3) if array.shape[3] == 3 else (0, 2, 3, 1)
        self.shape = tuple(array.shape[axis] for axis in self._axes)
        rows = np.linspace(0, self.shape[0] - 1, 4, dtype=int)  # a camera's first frames may be black
        brightest = max(self._read(slice(row, row + 1)).max() for row in rows)
        self._gain = 255 if array.dtype.kind == "f" and brightest <= 1 else 1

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
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"{self._where} is damaged in rows {rows.start} to {rows.stop - 1}: {error}") from None


def check_unused(path: Path) -> None:
    if path.exists():
        raise DataError(f"{path} exists, and a recording is never overwritten. Remove it or choose another path.")


def write_replay(parts: Iterable[Episodes], path: Path) -> Episodes:
    """Frames go to disk as each part comes. Returns the whole, without them."""
    check_unused(path)
    with replacing(path) as draft:
        root = zarr.create_group(draft, zarr_format=2)  # the format that Diffusion Policy's own tools read
        data, written = root.create_group("data"), []
        stacks: dict[str, zarr.Array[Any]] = {}
        for part in parts:
            for key, frames in part.frames.items():
                size = frames.stack.shape[1:]
                if key not in stacks:
                    stacks[key] = data.create_array(
                        key,
                        shape=(0, *size),
                        chunks=(_CHUNK_FRAMES, *size),
                        dtype=np.uint8,
                        compressors=_FRAME_CODEC,  # type: ignore[arg-type]
                        config={"write_empty_chunks": True},
                    )
                stacks[key].append(frames.stack[:])
            written.append(replace(part, frames={}))
        whole = Episodes.join(written)
        root.update_attributes({"rate_hz": whole.rate_hz, "credit": whole.credit})
        for key, column in {**whole.observations, "action": whole.actions}.items():
            data.create_array(key, data=column, config={"write_empty_chunks": True})
        root.create_group("meta").create_array("episode_ends", data=whole.ends)
    return whole
