"""Diffusion Policy's replay buffer: a Zarr folder with `data/<key>`, `data/action` and `meta/episode_ends`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from epcc.data.episodes import DataError, Episodes, Floats
from epcc.data.files import replacing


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

    def episodes(self, keys: Iterable[str]) -> Episodes:
        return Episodes(
            observations={key: self._column(key) for key in keys},
            actions=self._column("action"),
            ends=self.ends,
            rate_hz=self.attributes.get("rate_hz"),
            name=self.path.resolve().name,
            credit=self.attributes.get("credit", ""),
        )

    def _column(self, key: str) -> Floats:
        where = f"{self.path}: data/{key}"
        if key not in self._arrays:
            raise DataError(f"{where} is missing. The recording has: {', '.join(self.shapes)}.")
        array = self._arrays[key]
        if array.ndim not in (1, 2) or array.shape[0] != self.ends[-1]:
            raise DataError(f"{where} has shape {array.shape}; expected ({self.ends[-1]}, size), a row a step.")
        if absent := array.nchunks - array.nchunks_initialized:  # Zarr would read them as zeros
            raise DataError(
                f"{where} lacks {absent} of its {array.nchunks} chunks. Copy it again or, if they are meant to be"
                " zeros, write it with write_empty_chunks=True."
            )
        try:
            column = np.asarray(array, np.float32).reshape(array.shape[0], -1)
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"{where} is damaged: {error}") from None
        if len(bad := np.flatnonzero(~np.isfinite(column).all(axis=1))):
            episode = np.searchsorted(self.ends, bad[0], side="right")
            raise DataError(f"{where} holds a non-finite value in row {bad[0]} (episode {episode}).")
        return column


def check_unused(path: Path) -> None:
    if path.exists():
        raise DataError(f"{path} exists, and a recording is never overwritten. Remove it or choose another path.")


def write_replay(episodes: Episodes, path: Path) -> None:
    check_unused(path)
    with replacing(path) as draft:
        # Format 2 is the one that Diffusion Policy's own tools read.
        attributes = {"rate_hz": episodes.rate_hz, "credit": episodes.credit}
        root = zarr.create_group(draft, zarr_format=2, attributes=attributes)
        data = root.create_group("data")
        for key, column in {**episodes.observations, "action": episodes.actions}.items():
            data.create_array(key, data=column, config={"write_empty_chunks": True})
        root.create_group("meta").create_array("episode_ends", data=episodes.ends)
