"""Diffusion Policy's replay buffer: a Zarr folder or zip with `data/<key>`, `data/action` and `meta/episode_ends`."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore, ZipStore

from epcc.data.episodes import DataError, Episodes
from epcc.data.files import replacing
from epcc.data.recording import Recording

_CHUNK_FRAMES = 100
_FRAME_CODEC = {"id": "blosc", "cname": "zstd", "clevel": 2, "shuffle": 0}
_ERRORS = (OSError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Replay(Recording):
    format = "Diffusion Policy Zarr"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._arrays: dict[str, zarr.Array[Any]] = {}
        self._unreadable: dict[str, str] = {}  # such as images in a codec that is not installed
        try:
            store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
            top, keys = _contents(path)
            attributes: dict[str, Any] = dict(zarr.open_group(store, path=top, mode="r").attrs)
            self.ends = np.asarray(zarr.open_array(store, path=f"{top}/meta/episode_ends", mode="r"), np.int64)
        except _ERRORS as error:
            raise DataError(f"{path} is not a Zarr folder or zip with data/ and meta/episode_ends: {error}") from None
        if self.ends.ndim != 1 or not len(self.ends) or (np.diff(self.ends, prepend=0) <= 0).any():
            raise DataError(f"{path}: meta/episode_ends must list one or more increasing row counts.")
        for key in keys:
            try:
                self._arrays[key] = zarr.open_array(store, path=f"{top}/data/{key}", mode="r")
            except _ERRORS as error:
                self._unreadable[key] = str(error)
        self.shapes = {key: self._arrays[key].shape if key in self._arrays else () for key in keys}
        self.rate_hz, self.credit = self._checked_rate(attributes.get("rate_hz")), attributes.get("credit", "")

    def _where(self, key: str) -> str:
        return f"{self.path}: data/{key}"

    def _stack(self, key: str) -> zarr.Array[Any]:
        if key in self._unreadable:
            raise DataError(f"{self._where(key)} cannot be opened: {self._unreadable[key]}")
        array = self._arrays[key]
        if absent := array.nchunks - array.nchunks_initialized:  # Zarr would read them as zeros
            raise DataError(
                f"{self._where(key)} lacks {absent} of its {array.nchunks} chunks. Copy it again or, if they are meant"
                " to be zeros, write it with write_empty_chunks=True."
            )
        return array

    def _values(self, key: str) -> NDArray[Any]:
        array = self._stack(key)
        try:
            return np.asarray(array)
        except _ERRORS as error:
            raise DataError(f"{self._where(key)} is damaged: {error}") from None


def _contents(path: Path) -> tuple[str, list[str]]:
    """The root group's path, as a zip may wrap it in folders, and the arrays at any depth under its `data`."""
    if path.is_dir():
        top, files = "", [PurePosixPath(file.relative_to(path).as_posix()) for file in path.glob("data/**/*zar*")]
    else:
        with zipfile.ZipFile(path) as archive:
            files = [PurePosixPath(name) for name in archive.namelist() if not name.startswith("__MACOSX")]
        tops = {"/".join(file.parts[:-3]) for file in files if file.parts[-3:-1] == ("meta", "episode_ends")}
        if len(tops) != 1:
            raise ValueError(f"it holds {len(tops)} of them")
        top = tops.pop()
    data = PurePosixPath(top, "data")
    nodes = {file.parent for file in files if file.name in (".zarray", "zarr.json") and data in file.parent.parents}
    groups = {node.parent for node in nodes}  # Zarr 3 describes groups and arrays in files of one name
    return top, sorted(str(node.relative_to(data)) for node in nodes - groups)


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
