"""Writing a LeRobot v2.1 set an episode at a time, so that a crash loses at most the episode being written."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from epcc.data.episodes import DataError, Episodes
from epcc.data.files import replacing
from epcc.data.frames import Frames
from epcc.data.lerobot import WRITER
from epcc.data.lerobot_index import EPISODES, INFO, read_episodes, read_info
from epcc.data.video import CODEC, PIXEL_FORMAT, write_video

_STATS = "meta/episodes_stats.jsonl"
_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
_CHUNK = 1000  # episodes a folder
_TASK = "Move as recorded."  # LeRobot wants one for every episode
_COUNTERS = ("frame_index", "episode_index", "index", "task_index")


class Recorder:
    """Starts a set at the first `add`, or appends to one that it started with the same layout.

    An episode exists once its line is in `meta/episodes.jsonl`, which is written after its files.
    """

    def __init__(self, path: Path, rate_hz: float, names: Mapping[str, Sequence[str]], credit: str = "") -> None:
        """`names` are those of the values under each vector observation key, and under "action"."""
        self.path, self._rate_hz, self._credit = path, rate_hz, credit
        self._names = {_stored(key): list(row) for key, row in names.items()}
        self._cameras: dict[str, list[int]] = {}  # each one's height, width and channels
        self.lengths: list[int] = []  # of the episodes stored so far
        self._steps = 0
        self._listed = 0  # bytes of the episode list, as this recorder left it
        self._load()

    def add(self, episode: Episodes) -> None:
        steps, vectors = len(episode.actions), {**episode.observations, "action": episode.actions}
        columns = {_stored(key): column.astype(np.float32) for key, column in vectors.items()}
        cameras = {f"observation.images.{key}": frames for key, frames in episode.frames.items()}
        shapes = {key: (steps, len(names)) for key, names in self._names.items()}
        if (given := {key: column.shape for key, column in columns.items()}) != shapes:
            raise DataError(f"{self.path} takes arrays of shapes {shapes}, not {given}.")
        if len(episode.ends) != 1 or not steps or any(len(frames) != steps for frames in cameras.values()):
            raise DataError(f"{self.path} takes one episode at a time, with an action and every frame at each step.")
        if bad := [key for key, column in columns.items() if not np.isfinite(column).all()]:
            raise DataError(f"The episode has a non-finite value in {bad[0]}, so it is not added to {self.path}.")
        listing = self.path / EPISODES
        if not listing.exists() or listing.stat().st_size != self._listed:
            self._load()  # an `add` was interrupted, or another recorder has had a turn
        sizes = {key: list(frames.stack.shape[1:]) for key, frames in cameras.items()}
        if self.lengths:
            self._check_same("cameras", self._cameras, sizes)
            self._write(self.path, columns, cameras)
        else:
            self._cameras = sizes
            with replacing(self.path) as draft:
                _put(draft / "meta/tasks.jsonl", _line({"task_index": 0, "task": _TASK}))
                self._write(draft, columns, cameras)

    def _load(self) -> None:
        """Takes stock of the set, and mends the lists and totals that an interrupted `add` left."""
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            self.lengths, self._steps, self._listed = [], 0, 0
            return
        info = read_info(self.path) if (self.path / INFO).is_file() else {}
        if not (WRITER.items() <= info.items() and info.get("codebase_version") == "v2.1"):
            raise DataError(f"{self.path} exists, and is not a set that EPCC recorded. Choose another path.")
        features = info["features"]
        self._cameras = {key: feature["shape"] for key, feature in features.items() if feature["dtype"] == "video"}
        names = {key: one["names"] for key, one in features.items() if one["names"] and key not in self._cameras}
        self._check_same("rate", info["fps"], self._rate_hz)
        self._check_same("values", names, self._names)
        episodes = read_episodes(self.path)
        if not episodes or [episode["episode_index"] for episode in episodes] != list(range(len(episodes))):
            raise DataError(f"{self.path / EPISODES} does not list episodes 0, 1, 2 and so on. Choose another path.")
        self._credit = info.get("credit") or self._credit
        self.lengths = [episode["length"] for episode in episodes]
        self._steps = sum(self.lengths)
        for name in (_STATS, EPISODES):
            lines = (self.path / name).read_bytes().splitlines()[: len(episodes)]
            _put(self.path / name, b"\n".join(lines) + b"\n")
        self._listed = (self.path / EPISODES).stat().st_size
        _put(self.path / INFO, self._info())

    def _check_same(self, what: str, stored: object, given: object) -> None:
        if stored != given:
            raise DataError(f"{self.path} was recorded with the {what} {stored}, not {given}. Choose another path.")

    def _write(self, root: Path, vectors: Mapping[str, NDArray[Any]], cameras: Mapping[str, Frames]) -> None:
        number, rows = len(self.lengths), np.arange(len(vectors["action"]), dtype=np.int64)
        place = {"episode_chunk": number // _CHUNK, "episode_index": number}
        counters = (rows, np.full_like(rows, number), self._steps + rows, np.zeros_like(rows))
        columns = {**vectors, "timestamp": (rows / self._rate_hz).astype(np.float32)}
        columns |= dict(zip(_COUNTERS, counters, strict=True))
        stats = {key: _stats(column.reshape(len(rows), -1), len(rows)) for key, column in columns.items()}
        for key, frames in cameras.items():
            height, width = frames.stack.shape[1:3]
            with _durable(root / _VIDEO.format(video_key=key, **place)) as draft:
                write_video(draft, frames.blocks(0, len(rows), height, width), height, width, self._rate_hz)
            sample = frames.take(rows[:: math.ceil(len(rows) / 8)]).stack[:][:, ::4, ::4]
            stats[key] = _stats(sample.reshape(-1, 3, 1, 1) / 255, len(sample))
        with _durable(root / _DATA.format(**place)) as draft:
            pq.write_table(pa.table({key: _arrow(column) for key, column in columns.items()}), draft)
        listed, self._listed = self._listed, -1  # until both lines are whole
        _append(root / _STATS, _line({"episode_index": number, "stats": stats}))
        line = _line({"episode_index": number, "tasks": [_TASK], "length": len(rows)})
        _append(root / EPISODES, line)
        self.lengths.append(len(rows))
        self._steps += len(rows)
        self._listed = listed + len(line)
        _put(root / INFO, self._info())

    def _info(self) -> bytes:
        count, fps = len(self.lengths), int(self._rate_hz) if self._rate_hz % 1 == 0 else self._rate_hz
        features = {key: _feature("float32", [len(names)], names) for key, names in self._names.items()}
        for key, shape in self._cameras.items():
            video = {"height": shape[0], "width": shape[1], "channels": 3, "fps": fps, "is_depth_map": False}
            encoding = {"codec": CODEC, "pix_fmt": PIXEL_FORMAT}
            details = {f"video.{name}": value for name, value in (video | encoding).items()} | {"has_audio": False}
            features[key] = _feature("video", shape, ["height", "width", "channels"]) | {"info": details}
        features |= {"timestamp": _feature("float32", [1])} | {key: _feature("int64", [1]) for key in _COUNTERS}
        info = {
            "codebase_version": "v2.1",
            "robot_type": None,
            "total_episodes": count,
            "total_frames": self._steps,
            "total_tasks": 1,
            "total_videos": count * len(self._cameras),
            "total_chunks": math.ceil(count / _CHUNK),
            "chunks_size": _CHUNK,
            "fps": fps,
            "splits": {"train": f"0:{count}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self._cameras else None,
            "features": features,
            "credit": self._credit,
        }
        return json.dumps(info | WRITER, indent=4).encode()


def _stored(key: str) -> str:
    return key if key == "action" else f"observation.{key}"


def _feature(dtype: str, shape: list[int], names: list[str] | None = None) -> dict[str, Any]:
    return {"dtype": dtype, "shape": shape, "names": names}


def _arrow(column: NDArray[Any]) -> pa.Array:
    """LeRobot stores a feature of one value as a plain number."""
    values = pa.array(column.ravel())
    return values if len(values) == len(column) else pa.FixedSizeListArray.from_arrays(values, column.shape[1])


def _stats(rows: NDArray[Any], count: int) -> dict[str, Any]:
    measures = {"min": rows.min(axis=0), "max": rows.max(axis=0), "mean": rows.mean(axis=0), "std": rows.std(axis=0)}
    return {name: values.tolist() for name, values in measures.items()} | {"count": [count]}


def _line(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields).encode() + b"\n"


@contextmanager
def _durable(file: Path) -> Iterator[Path]:
    """As `replacing`, and on the disk before it counts. The draft's suffix keeps LeRobot from taking it for data."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    yield draft
    _append(draft, b"")
    draft.replace(file)


def _put(file: Path, contents: bytes) -> None:
    with _durable(file) as draft:
        draft.write_bytes(contents)


def _append(file: Path, contents: bytes) -> None:
    with file.open("ab") as stream:
        stream.write(contents)
        stream.flush()
        os.fsync(stream.fileno())
