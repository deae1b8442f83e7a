"""Doing whatever a study's folder still lacks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from epcc.bench.methods import fingerprint
from epcc.bench.study.bundles import check_demonstrations, record_play, train_bundle, trained_folder
from epcc.bench.study.cells import Cell
from epcc.bench.study.design import Sweep, all_cells
from epcc.bench.study.episodes import run_cell
from epcc.bench.study.store import Key, Store, open_store
from epcc.bench.study.workers import worker_pool

UNLOADABLE = (OSError, ValueError, ImportError)  # one such method must not hold up the others


@dataclass(frozen=True)
class Study:
    folder: Path
    episodes: int
    seed: int

    def key(self, cell: Cell) -> Key:
        """Raises one of UNLOADABLE if the cell's weights are not there."""
        return str(cell), fingerprint(cell.method, cell.course, trained_folder(self.folder, cell)), str(self.seed)

    def untrained(self, cell: Cell) -> Path | None:
        bundle = trained_folder(self.folder, cell)
        return bundle if bundle and not bundle.exists() else None


def run_study(
    study: Study, sweeps: Sequence[Sweep], methods: Sequence[str], demos: Path | None, workers: int, train_only: bool
) -> list[str]:
    """Returns what went wrong, after doing all the rest."""
    cells = [cell for cell in all_cells(sweeps) if cell.method in methods]
    if not cells:
        raise ValueError(f"Those experiments do not run {' or '.join(methods)}.")
    with _alone_in(study.folder), open_store(study.folder) as store:
        untrained = {cell: bundle for cell in cells if (bundle := study.untrained(cell))}
        problems, trainings = [], {}
        if untrained and demos:
            check_demonstrations(next(iter(untrained)), demos)
            for cell, recording in record_play(study.folder, list(untrained)).items():  # the longest first
                trainings[cell] = partial(train_bundle, cell, untrained[cell], demos, recording)
        elif untrained:
            problems.append(_without_demonstrations([sweep for sweep in sweeps if untrained.keys() & sweep.cells]))
        ready = [] if train_only else [cell for cell in cells if cell not in untrained]
        return problems + _work(study, store, trainings, sorted(ready, key=_cost, reverse=True), workers, train_only)


def _work(
    study: Study,
    store: Store,
    trainings: Mapping[Cell, Callable[[], None]],
    ready: list[Cell],
    workers: int,
    train_only: bool,
) -> list[str]:
    problems: list[str] = []
    keys: list[Key] = []
    running: dict[Future[None], tuple[Cell, bool]] = {}  # and whether the job is its training

    def done() -> int:
        return sum(min(store.count(key), study.episodes) for key in keys)

    def score(cell: Cell) -> None:
        try:
            keys.append(key := study.key(cell))
        except UNLOADABLE as error:
            problems.append(f"{cell}: {error}")
            return
        if store.count(key) < study.episodes:
            arguments = (study.folder, cell, key, trained_folder(study.folder, cell), study.episodes, study.seed)
            running[pool.submit(run_cell, *arguments)] = cell, False

    started, finished = time.monotonic(), 0
    with worker_pool(workers) as pool:
        running |= {pool.submit(training): (cell, True) for cell, training in trainings.items()}
        for cell in ready:
            score(cell)
        later = 0 if train_only else len(trainings)
        jobs, total = len(running) + later, (len(keys) + later) * study.episodes
        print(f"Models to train: {len(trainings)}. Episodes to run: {total - done()} of {total}.", flush=True)
        with tqdm(desc="Episodes", total=total, initial=done(), unit="episode", leave=False, disable=None) as bar:
            while running:
                for job in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
                    (cell, is_training), finished = running.pop(job), finished + 1
                    if isinstance(error := job.exception(), BrokenProcessPool):
                        raise OSError("A worker died, perhaps for want of memory. Run again with fewer --workers.")
                    if error:
                        problems.append(f"{cell}: {type(error).__name__}: {error}")
                    elif is_training and not train_only:
                        score(cell)
                    verb, minutes = "Failed" if error else "Trained" if is_training else "Ran", _minutes_since(started)
                    with bar.external_write_mode():
                        print(f"[{finished}/{jobs}, {minutes:.1f} min] {verb} {cell}", flush=True)
                bar.update(done() - bar.n)
                bar.set_postfix_str(f"{sum(training for _, training in running.values())} models to train")
    return problems


def _minutes_since(moment: float) -> float:
    return (time.monotonic() - moment) / 60


def _cost(cell: Cell) -> tuple[float, str, str]:
    """Ranks cells roughly by the time they take, and keeps those together that share a controller."""
    task = cell.course
    return (4 if task.pixels else 1) * task.limit_s * task.rate_hz, cell.table, cell.method


def _without_demonstrations(sweeps: list[Sweep]) -> str:
    names = " and ".join(dict.fromkeys(sweep.experiment for sweep in sweeps))
    return (
        f"Training for {names} needs the human Push-T demonstrations. Give --demos PATH/pusht_cchi_v7_replay.zarr,"
        " from pusht.zip at https://diffusion-policy.cs.columbia.edu/data/training/"
    )


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise OSError(
            f"Another study is running in {folder}. Wait for it, or see its results with --report-only."
        ) from None
    with held:
        yield
