"""The play that the study records, and the bundles that it trains on it."""

import hashlib
import json
import time
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from io import StringIO
from pathlib import Path

import numpy as np

from epcc.bench.collect import collect_play
from epcc.bench.methods import bundle_folder
from epcc.bench.study.cells import Cell
from epcc.data.episodes import Episodes
from epcc.data.files import replacing
from epcc.data.replay import write_replay
from epcc.models.bundle import load_bundle
from epcc.models.folder import write_folder
from epcc.sim.tasks import find_task
from epcc.training.pipeline import train
from epcc.training.reuse import with_contours_of
from epcc.training.task_file import TaskFile, read_task_file
from epcc.training.work import working_beside

_SEED = 0  # of play and training, as for the shipped bundles


def trained_folder(folder: Path, cell: Cell) -> Path | None:
    """Where the cell's own bundle is or will be, if it has one."""
    if not (play := cell.play):
        return None
    name = f"{cell.table}-pace{play.pace:g}-steps{play.steps}-effort{play.effort:g}-{_inheritance(cell.task)}"
    return folder / "models" / name


def training_notes(bundle: Path) -> Path:
    """JSON: the play's `measured_pace`, and the `cpu_s` that the last stretch of training took."""
    return bundle.with_name(f"{bundle.name}.json")


def check_demonstrations(cell: Cell, path: Path) -> None:
    """They must be those that the shipped contours come from."""
    task = _task_file(cell.task)
    with_contours_of(load_bundle(bundle_folder(cell.course)), task.spec, task.shape, task.read(path))


def record_play(folder: Path, cells: list[Cell]) -> dict[Cell, Path]:
    """A recording for each, at least as long as it needs: a short one is the start of a longer one."""
    recordings = {}
    for cell, play in sorted(((cell, cell.play) for cell in cells if cell.play), key=lambda pair: -pair[1].steps):
        shelf = folder / "play" / f"{cell.table}-pace{play.pace:g}"
        steps = max([play.steps, *(int(path.stem) for path in shelf.glob("[0-9]*.zarr"))])
        recordings[cell] = path = shelf / f"{steps}.zarr"
        if not path.exists():
            write_replay(collect_play(cell.course, steps, play.pace, _SEED), path)
    return recordings


def train_bundle(cell: Cell, out: Path, demos: Path, recording: Path) -> None:
    """A new world model and proposal under the shipped contours, so that only the play differs."""
    assert cell.play
    started, task, shipped = time.process_time(), _task_file(cell.task), load_bundle(bundle_folder(cell.course))
    demonstrations = replace(task.read(demos), credit=shipped.manifest.data["demonstrations"].credit)
    play = task.read(recording).head(cell.play.steps)
    task = task.model_copy(update={"planner": task.planner | {"shortcuts": False}})  # the study would not take them
    with working_beside(out, out.name, [demonstrations, play]) as work, redirect_stderr(StringIO()):  # no bars
        trained = train(task, demonstrations, play, _SEED, cell.play.effort, work=work, contours=shipped)
        notes = {"measured_pace": _speed(play) / _speed(demonstrations), "cpu_s": time.process_time() - started}
        with replacing(training_notes(out)) as draft:
            draft.write_text(json.dumps(notes))
        write_folder(out, trained.manifest, trained.model)


def _speed(episodes: Episodes) -> float:
    """The pusher's mean, in px a step."""
    moves = np.linalg.norm(np.diff(episodes.observations["state"][:, :2], axis=0), axis=1)
    return float(np.delete(moves, episodes.ends[:-1] - 1).mean())


def _task_file(task: str) -> TaskFile:
    return read_task_file(find_task(task).task_file).model_copy(update={"name": task})


@cache
def _inheritance(task: str) -> str:
    """A digest of what training takes over. The shipped world model and settings may change without retraining."""
    digest = hashlib.sha256(_task_file(task).model_dump_json(exclude_unset=True).encode())
    model = load_bundle(bundle_folder(find_task(task))).model
    for part in (model.encoder, model.generator):
        for tensor in part.state_dict().values():
            digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()[:8]
