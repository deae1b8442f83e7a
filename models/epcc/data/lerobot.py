"""LeRobot v2.0, v2.1 and v3.0: parquet tables, and frames as videos or as images in the tables."""

import io
import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from epcc.data.episodes import DataError
from epcc.data.frames import EpisodeStack, Pixels
from epcc.data.lerobot_index import INFO, Entry, naming, read_index, read_info
from epcc.data.recording import Recording
from epcc.data.video import VideoReader

WRITER = {"recorded_by": "epcc"}  # in the info of the sets that we write


class LeRobot(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        info = read_info(path)
        with naming(path / INFO):
            self._entries = read_index(path, info)
            if not self._entries:
                raise DataError(f"{path} has no episodes.")
            self.format = f"LeRobot {info['codebase_version']}"
            self.ends = np.cumsum([len(entry.table) for entry in self._entries], dtype=np.int64)
            self.rate_hz, self.credit = self._checked_rate(info.get("fps")), str(info.get("credit") or "")
            self.is_ours = WRITER.items() <= info.items()
            features = info["features"]
            self._kinds = {key: feature.get("dtype") for key, feature in features.items()}
            rows = {key: tuple(feature.get("shape") or ()) for key, feature in features.items()}
            for key, kind in self._kinds.items():
                if kind in ("video", "image") and rows[key][:1] == (3,):
                    rows[key] = (*rows[key][1:], 3)
            table = self._entries[0].table  # what it holds outranks what the info declares
            rows |= {key: np.shape(table[key][0].as_py()) or (1,) for key in table.column_names}
            self.shapes = {key: (int(self.ends[-1]), *row) for key, row in rows.items()}
            names = {key: _flat_names(feature.get("names")) for key, feature in features.items()}
        self.names = {key: given for key, given in names.items() if len(given) == math.prod(rows[key]) > 0}
        self._large_column = lru_cache(maxsize=1)(lambda file, key: pq.read_table(file, columns=[key])[key])

    def missing_frames(self, key: str) -> list[str]:
        if self._kinds.get(key) != "video":
            return []
        clips = ((entry.number, entry.clips.get(key)) for entry in self._entries)
        return [
            f"episode {number}, in {clip.file if clip else 'no file'}"
            for number, clip in clips
            if not (clip and clip.file.is_file())
        ]

    def _episode(self, index: int) -> str:
        return f"episode {self._entries[index].number}, in {self._entries[index].file.name}"

    def times(self) -> NDArray[np.float64] | None:
        is_everywhere = all("timestamp" in entry.table.column_names for entry in self._entries)
        return super().times() if is_everywhere else None

    def _values(self, key: str) -> NDArray[Any]:
        return np.concatenate([self._numbers_of(key, episode, slice(None)) for episode in range(len(self.ends))])

    def _stack(self, key: str) -> EpisodeStack:
        if self._kinds.get(key) == "video":
            read = partial(self._video, VideoReader(), key)
        else:
            read = partial(self._images if self._kinds.get(key) == "image" else self._numbers_of, key)
        return EpisodeStack(self.ends, (int(self.ends[-1]), *read(0, slice(0, 1)).shape[1:]), read)

    def _cells(self, key: str, entry: Entry, rows: slice) -> pa.Array:
        if key in entry.table.column_names:
            return entry.table[key][rows].combine_chunks()
        if key not in pq.read_schema(entry.file).names:
            raise DataError(f"{entry.file} (episode {entry.number}) has no column {key}.")
        return self._large_column(entry.file, key).slice(entry.first, len(entry.table))[rows].combine_chunks()

    def _numbers_of(self, key: str, episode: int, rows: slice) -> NDArray[Any]:
        entry, row = self._entries[episode], self.shapes[key][1:]
        where = f"{entry.file} (episode {entry.number}): {key}"
        with naming(where):
            cells = self._cells(key, entry, rows)
            count = len(cells)
            while hasattr(cells, "value_lengths"):  # lists, at any depth
                if cells.null_count or np.ptp(cells.value_lengths().to_numpy()):
                    raise DataError(f"{where} has rows that are empty or differ in length.")
                cells = cells.flatten()
            if len(cells) != count * math.prod(row):
                raise DataError(f"{where} has {len(cells) // count} values a row; expected {math.prod(row)}.")
            return np.asarray(cells.to_numpy(zero_copy_only=False)).reshape(count, *row)

    def _images(self, key: str, episode: int, rows: slice) -> Pixels:
        entry = self._entries[episode]
        with naming(f"{entry.file} (episode {entry.number}): an image of {key}"):
            cells = self._cells(key, entry, rows).to_pylist()
            files = (io.BytesIO(cell["bytes"]) if cell.get("bytes") else self.path / cell["path"] for cell in cells)
            return np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])

    def _video(self, reader: VideoReader, key: str, episode: int, rows: slice) -> Pixels:
        entry = self._entries[episode]
        with naming(f"{entry.clips[key].file} (episode {entry.number})"):
            if "timestamp" in entry.table.column_names:
                times = self._numbers_of("timestamp", episode, slice(None))[:, 0]
            else:
                times = np.arange(len(entry.table)) / (self.rate_hz or math.nan)
            return reader.read(entry.clips[key], times, rows)


def _flat_names(names: Any) -> tuple[str, ...]:
    """From a list, a list of lists, `{"motors": [...]}`, or `{name: index}`."""
    if isinstance(names, dict):
        is_indexed = all(isinstance(index, int) for index in names.values())
        names = sorted(names, key=names.__getitem__) if is_indexed else list(names.values())
    if isinstance(names, list):
        return tuple(name for item in names for name in _flat_names(item))
    return (names,) if isinstance(names, str) else ()
