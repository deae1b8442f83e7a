"""Finished episodes on disk. Each is committed as it ends, by whichever process ran it."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

_FILE = "episodes.sqlite"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS episodes (
    cell TEXT, fingerprint TEXT, seed TEXT, episode INTEGER, outcome TEXT NOT NULL,
    PRIMARY KEY (cell, fingerprint, seed, episode)
);
"""
_OF_KEY = "FROM episodes WHERE cell = ? AND fingerprint = ? AND seed = ?"

Key = tuple[str, str, str]  # the cell in words, its method's fingerprint, and the seed


@dataclass(frozen=True)
class Outcome:
    completion_s: float | None  # when the successful hold began
    # Until then: the time in which the robot touched the object and in which it did not, and how far it went in each.
    contact_s: float
    free_s: float
    contact_path: float  # px or m
    free_path: float
    cpu_s: float
    states: list[list[float]] | None  # at each step, for the few starts that the report shows


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, key: Key, episode: int, outcome: Outcome) -> None:
        row = (*key, episode, json.dumps(asdict(outcome)))
        self._connection.execute("INSERT OR IGNORE INTO episodes VALUES (?, ?, ?, ?, ?)", row)

    def count(self, key: Key) -> int:
        """A cell's episodes are run in order, so this is also the next one."""
        return int(self._connection.execute(f"SELECT count(*) {_OF_KEY}", key).fetchone()[0])

    def outcomes(self, key: Key, episodes: int) -> list[Outcome]:
        rows = self._connection.execute(f"SELECT outcome {_OF_KEY} ORDER BY episode LIMIT ?", (*key, episodes))
        return [Outcome(**json.loads(text)) for (text,) in rows]


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    try:
        with closing(sqlite3.connect(folder / _FILE, timeout=120, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
            yield Store(connection)
    except sqlite3.DatabaseError as error:
        raise OSError(f"Cannot use {folder / _FILE}: {error}") from None
