"""What every format's reader gives: named arrays with a row a step, and episodes made from them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import DataError, Episodes, Floats
from epcc.data.frames import Frames, Stack
from epcc.data.sources import Term, is_slip, parse_source
from epcc.data.stored_frames import StoredFrames, is_rgb

PREFIXES = ("observation.images.", "observation.", "obs/")
Sources = Mapping[str, str | Sequence[str]]  # by key: a source, or alternatives


class Recording(ABC):
    """An open recording. Frames load only when asked for, because they can run to gigabytes."""

    format: str
    ends: NDArray[np.int64]  # (episodes,) the row after each episode's last
    shapes: dict[str, tuple[int, ...]]  # of each array, steps first

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DataError(f"There is no recording at {path}.")
        self.path = path
        self.rate_hz: float | None = None  # as declared
        self.credit = ""
        self.names: dict[str, tuple[str, ...]] = {}  # of an array's columns, where the recording gives them
        self.is_ours = False  # `Recorder` wrote it, in a task's own terms

    @abstractmethod
    def _values(self, key: str) -> NDArray[Any]:
        """A whole array, as stored."""

    @abstractmethod
    def _stack(self, key: str) -> Stack:
        """An array of frames, as stored."""

    def _where(self, key: str) -> str:
        return f"{self.path}: {key}"

    def _episode(self, index: int) -> str:
        """What the recording calls an episode."""
        return f"episode {index}"

    def missing_frames(self, key: str) -> list[str]:
        """For each episode that lacks this camera, the episode and the file."""
        return []

    @property
    def cameras(self) -> list[str]:
        return [key for key, shape in self.shapes.items() if is_rgb(shape)]

    def find(self, key: str, camera: bool = False) -> str | None:
        """The array that a task's key stands for."""
        spellings = ("action", "actions") if key == "action" else (key, *(prefix + key for prefix in PREFIXES))
        found = [name for name in spellings if name in self.shapes]
        return min(found, key=lambda name: is_rgb(self.shapes[name]) != camera, default=None)

    def episodes(
        self,
        keys: Iterable[str],
        cameras: Iterable[str] = (),
        sources: Sources | None = None,
        names: Mapping[str, Sequence[str]] | None = None,
    ) -> Episodes:
        """As recorded, not resampled. `names` are the task's, for the values of each key and of "action"."""
        sources, names = sources or {}, names or {}
        columns = {}
        for key in (*keys, "action"):
            terms = self._terms(key, sources.get(key, ()), names.get(key, ()))
            columns[key] = np.concatenate([self._columns(term) for term in terms], axis=1)
        actions = columns.pop("action")
        frames = {key: self.frames(self._terms(key, sources.get(key, ()), camera=True)[0].array) for key in cameras}
        return Episodes(columns, actions, self.ends, frames, self.rate_hz, self.path.resolve().name, self.credit)

    def column(self, key: str) -> Floats:
        """A whole array, as (steps, size)."""
        return self._columns(Term(key))

    def frames(self, key: str) -> Frames:
        if missing := self.missing_frames(key):
            raise DataError(f"{self._where(key)} is missing from {len(missing)} episodes; the first is {missing[0]}.")
        stack, steps = self._stack(key), self.ends[-1]
        if not is_rgb(stack.shape) or stack.shape[0] != steps:
            raise DataError(f"{self._where(key)} has shape {stack.shape}; expected ({steps}, height, width, 3) of RGB.")
        return Frames(StoredFrames(stack, self._where(key)))

    def times(self) -> NDArray[np.float64] | None:
        """Each row's time (s), from any origin in each episode. None without timestamps that tell rows apart."""
        key = next((key for key in ("timestamp", "timestamps") if self._width(key) == 1), None)
        if key is None:
            return None
        times = self._finite(key, self._numbers(key, np.float64))[:, 0]
        periods = np.diff(times)
        periods[self.ends[:-1] - 1] = np.nan
        if not (periods != 0)[~np.isnan(periods)].any():
            return None
        if len(falls := np.flatnonzero(periods < 0)):
            raise DataError(f"{self._where(key)} goes back in {self._row(falls[0] + 1)}.")
        period = float(np.nanmedian(periods))
        if not (1 / 4 < period * self.rate_hz < 4 if self.rate_hz else 1e-4 < period < 4):
            declared = f", which cannot be seconds at {self.rate_hz:g} Hz" if self.rate_hz else "; expected seconds"
            raise DataError(f"{self._where(key)} rises by {period:g} a row{declared}.")
        return times

    def _terms(
        self, key: str, sources: str | Sequence[str], names: Sequence[str] = (), camera: bool = False
    ) -> list[Term]:
        """Where to read a key. docs/recordings.md gives the order."""
        own = self.find(key, camera)
        is_named = own is not None and bool(names) and set(names) <= set(self.names.get(own, ()))
        if not (own and self.is_ours and (is_named or camera)):
            lacking, texts = None, [sources] if isinstance(sources, str) else sources
            choices = [[Term(text)] if text in self.shapes else parse_source(text) for text in texts]
            for at, written in enumerate(choices):
                later = {self.find(term.array, camera) for choice in choices[at + 1 :] for term in choice}
                slips = self._slips(written, camera, later)
                arrays = [self.find(slips.get(term.array, term.array), camera) or "" for term in written]
                terms = [replace(term, array=array) for term, array in zip(written, arrays, strict=True)]
                if not all(arrays) or not (own != key or key == "action" or key in arrays):
                    continue
                if slips and (later or terms != [Term(own or "")]):  # otherwise the spelling changes nothing
                    slip, meant = slips.popitem()
                    raise DataError(
                        f"{self.path} has no array {slip!r}, which sources.{key} reads (did you mean {meant!r}?). If"
                        f" that source is for another recording, give a list: [{texts[at]!r}, {meant!r}]."
                    )
                if not slips:
                    try:
                        for term in terms:
                            self._indices(term)
                    except DataError as error:
                        lacking = lacking or error
                    else:
                        return terms
            if lacking:
                raise lacking
        if own is None:
            tried = f" So is what [sources] gives for it, {sources!r}." if sources else ""
            raise DataError(f"{self._where(key)} is missing.{tried} The recording has: {', '.join(self.shapes)}.")
        if is_named:
            return [Term(own, tuple(names))]
        stored = self.names.get(own, ())
        if moved := [name for at, name in enumerate(names) if name in stored and stored.index(name) != at]:
            raise DataError(
                f"{self._where(own)} has {moved[0]} in another place than the task does, and lacks some of the task's"
                f" other names. Pick its columns under [sources]. They are: {', '.join(stored)}."
            )
        return [Term(own)]

    def _slips(self, terms: Sequence[Term], camera: bool, known: set[str | None]) -> dict[str, str]:
        """For each absent array that looks like a misspelling, the right one. `known` arrays are not suspected."""
        spellings = ["action", *(name.removeprefix(prefix) for name in self.shapes for prefix in ("", *PREFIXES))]
        return {
            term.array: spelling
            for term in terms
            if not self.find(term.array, camera)
            for spelling in spellings
            if is_slip(term.array, spelling) and (array := self.find(spelling, camera)) and array not in known
            if is_rgb(self.shapes[array]) == camera
        }

    def _width(self, key: str) -> int:
        return math.prod(self.shapes[key][1:]) if key in self.shapes else 0

    def _indices(self, term: Term) -> list[int]:
        width, names = self._width(term.array), self.names.get(term.array, ())
        try:
            return term.indices(width, names)
        except LookupError as error:
            known = ", ".join(names) or f"0 to {width - 1}"
            raise DataError(
                f"{self._where(term.array)} has no column {error.args[0]!r}. Its columns are: {known}."
            ) from None

    def _columns(self, term: Term) -> Floats:
        columns = self._numbers(term.array, np.float32).take(self._indices(term), axis=1)
        return self._finite(term.array, columns * np.float32(term.factor))

    def _numbers(self, key: str, dtype: type) -> NDArray[Any]:
        shape, steps = self.shapes[key], self.ends[-1]
        if len(shape) > 3 or (shape := (values := self._values(key)).shape)[:1] != (steps,):
            raise DataError(f"{self._where(key)} has shape {shape}; expected ({steps}, size), a row a step.")
        if values.dtype.kind not in "biuf":
            raise DataError(f"{self._where(key)} does not hold numbers.")
        return values.astype(dtype, copy=False).reshape(steps, self._width(key))

    def _finite(self, key: str, columns: NDArray[Any]) -> NDArray[Any]:
        if len(bad := np.flatnonzero(~np.isfinite(columns).all(axis=1))):
            raise DataError(f"{self._where(key)} holds a non-finite value in {self._row(bad[0])}.")
        return columns

    def _row(self, row: int) -> str:
        return f"row {row} ({self._episode(int(np.searchsorted(self.ends, row, side='right')))})"

    def _checked_rate(self, rate: Any) -> float | None:
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
            raise DataError(f"{self.path} gives its rate as {rate!r}; expected a number of steps a second.")
        return rate
