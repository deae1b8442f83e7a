"""Unfinished work on disk, from which an interrupted training resumes.

A second run repeats the cheap, seeded steps, and reads the results of the costly ones.
"""

import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

import epcc.models
import epcc.planner
import epcc.training
from epcc.data.episodes import Episodes
from epcc.data.files import replacing

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Work:
    """The place of one stage's tensors. With no path, nothing is kept."""

    path: Path | None = None

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path and self.path / name)

    @property
    def begun(self) -> bool:
        return bool(self.path and self.path.is_dir())

    def read(self) -> Tensors | None:
        if not self.path:
            return None
        try:
            return safetensors.torch.load(self.path.with_suffix(".safetensors").read_bytes())
        except (FileNotFoundError, SafetensorError):  # a damaged stage is simply done again
            return None

    def write(self, tensors: Mapping[str, Tensor]) -> None:
        if self.path:
            copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
            with replacing(self.path.with_suffix(".safetensors")) as draft, draft.open("wb") as file:
                file.write(safetensors.torch.save(copies))
                file.flush()
                os.fsync(file.fileno())  # the interruption may be a power cut

    def keep(self, compute: Callable[[], Tensors]) -> Tensors:
        """What `compute` gave in an earlier run, or else now."""
        if (tensors := self.read()) is None:
            self.write(tensors := compute())
        return tensors

    @contextmanager
    def checkpoints(self) -> Iterator[None]:
        """Each training loop in the block keeps its checkpoint here, under its number."""
        token = _CHECKPOINTS.set(self / f"loop-{number}" for number in itertools.count(1))
        try:
            yield
        finally:
            _CHECKPOINTS.reset(token)


NOWHERE = Work()
_CHECKPOINTS: ContextVar[Iterator[Work]] = ContextVar("checkpoints")


def next_checkpoint() -> Work:
    return next(_CHECKPOINTS.get(iter([NOWHERE])))


@contextmanager
def working_beside(out: Path, settings: object, recordings: Iterable[Episodes]) -> Iterator[Work]:
    """The work for these inputs, in a hidden folder that goes once the block succeeds. `settings` counts as text."""
    digest = hashlib.sha256(repr(settings).encode())
    for episodes in recordings:
        digest.update(repr(episodes.ends.tolist()).encode())
        for array in (episodes.actions, *episodes.observations.values()):
            digest.update(np.ascontiguousarray(array).data)
    for package in (epcc.models, epcc.planner, epcc.training):  # other code would not repeat the same steps
        for source in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(source.read_bytes())
    folder = out.with_name(f".{out.name}.training")
    yield Work(folder / digest.hexdigest()[:32])
    shutil.rmtree(folder, ignore_errors=True)


def file_stamps(recording: Path) -> list[tuple[int, int]]:
    """Each file's size and time of change. They stand in for frames, which would take minutes to read."""
    inside = (Path(folder, name) for folder, _, names in os.walk(recording, followlinks=True) for name in names)
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sorted(inside) or [recording])]
