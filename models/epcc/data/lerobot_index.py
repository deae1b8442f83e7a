"""Where a LeRobot set keeps each episode. v2 has a file an episode; v3 packs many episodes into a file."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from epcc.data.episodes import DataError
from epcc.data.video import Clip

INFO = "meta/info.json"
EPISODES = "meta/episodes.jsonl"
_SMALL = 1024  # numbers a row; larger columns are read only when asked for


@dataclass(frozen=True)
class Entry:
    """An episode."""

    number: int
    file: Path
    first: int  # its first row in the file
    table: pa.Table  # its rows of the small columns
    clips: dict[str, Clip]  # by video key


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Says which file could not be read, and why."""
    try:
        yield
    except DataError:
        raise
    except FileNotFoundError:
        raise DataError(f"{what} is missing.") from None
    except KeyError as error:
        raise DataError(f"{what} lacks {error}.") from None
    except (OSError, ValueError, TypeError, IndexError, AttributeError, pa.ArrowException) as error:
        raise DataError(f"{what} is damaged: {error}") from None


def read_info(root: Path) -> dict[str, Any]:
    with naming(root / INFO):
        return dict(json.loads((root / INFO).read_bytes()))


def read_episodes(root: Path) -> list[dict[str, Any]]:
    """A v2 set's list, less a last line that an interrupted writer left unfinished."""
    with naming(root / EPISODES):
        lines = (root / EPISODES).read_bytes().split(b"\n")
        if not lines[-1].rstrip().endswith(b"}"):
            lines.pop()
        return [json.loads(line) for line in lines if line.strip()]


def read_index(root: Path, info: dict[str, Any]) -> list[Entry]:
    version, features = str(info["codebase_version"]), info["features"]
    if not version.startswith(("v2.", "v3.")):
        raise DataError(f"{root} is LeRobot {version}; expected v2.0, v2.1 or v3.0. LeRobot's scripts convert it.")
    videos = [key for key, feature in features.items() if feature.get("dtype") == "video"]
    large = [
        key
        for key, feature in features.items()
        if feature.get("dtype") == "image" or math.prod(size or 1 for size in feature.get("shape") or ()) > _SMALL
    ]
    entries = (_v2 if version.startswith("v2.") else _v3)(root, info, videos, large)
    return sorted((entry for entry in entries if len(entry.table)), key=lambda entry: entry.number)


def _v2(root: Path, info: dict[str, Any], videos: Sequence[str], large: Sequence[str]) -> Iterator[Entry]:
    with naming(root / EPISODES):
        numbers = {int(episode["episode_index"]) for episode in read_episodes(root)}
    for number in sorted(numbers):
        place = {"episode_chunk": number // info["chunks_size"], "episode_index": number}
        file = root / info["data_path"].format(**place)
        with naming(f"{file} (episode {number})"):
            table = _small_columns(file, large)
        clips = {key: Clip(root / info["video_path"].format(video_key=key, **place)) for key in videos}
        yield Entry(number, file, 0, table, clips)


def _v3(root: Path, info: dict[str, Any], videos: Sequence[str], large: Sequence[str]) -> Iterator[Entry]:
    # Rows are found by their own episode_index: LeRobot 0.4's converter lists some episodes under the wrong file.
    places = {}
    for file in sorted(root.glob(info["data_path"].split("/")[0] + "/**/[!.]*.parquet")):
        with naming(file):
            table = _small_columns(file, large)
            numbers = np.ravel(table["episode_index"].to_pylist())
        for number, first, count in zip(*np.unique(numbers, return_index=True, return_counts=True), strict=True):
            if number in places or (numbers[first : first + count] != number).any():
                raise DataError(f"{file}: the rows of episode {number} are not all in one place.")
            places[int(number)] = file, int(first), table.slice(first, count)
    lists = sorted(root.glob("meta/episodes/**/[!.]*.parquet"))
    if not lists:
        raise DataError(f"{root} has no parquet file under meta/episodes. Was the recording finalized?")
    for file in lists:
        with naming(file), pq.ParquetFile(file) as parquet:
            columns = [name for name in parquet.schema_arrow.names if not name.startswith("stats/")]
            for episode in parquet.read(columns).to_pylist():
                number = episode["episode_index"]
                if number not in places:
                    raise DataError(
                        f"{_file(root, info['data_path'], episode, 'data')} is missing or lacks episode {number}."
                    )
                clips = {
                    key: Clip(
                        _file(root, info["video_path"], episode, f"videos/{key}", video_key=key),
                        episode[f"videos/{key}/from_timestamp"],
                        episode[f"videos/{key}/to_timestamp"],
                    )
                    for key in videos
                    if episode.get(f"videos/{key}/file_index") is not None
                }
                yield Entry(number, *places[number], clips)


def _file(root: Path, template: str, episode: dict[str, Any], kind: str, **fields: str) -> Path:
    place = {name: int(episode[f"{kind}/{name}"]) for name in ("chunk_index", "file_index")}
    return root / template.format(**place, **fields)


def _small_columns(file: Path, large: Sequence[str]) -> pa.Table:
    with pq.ParquetFile(file) as parquet:
        return parquet.read([name for name in parquet.schema_arrow.names if name not in large], use_threads=False)
