"""EPCC-WS: our solver, started from the chunks that Select chooses among."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from epcc.bench.methods import select
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(select.Settings):
    noise: float = 0.5  # of the search's first round, in typical steps of play
    narrowing: float = 0.3  # the last round's, as a share of that


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        **select.suggest(trial, task).model_dump(),
        noise=trial.suggest_float("noise", 0.1, 2, log=True),
        narrowing=trial.suggest_float("narrowing", 0.1, 0.6, log=True),
    )


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> select.ChunkPlanner:
    search = {"first_noise": settings.noise, "last_noise": settings.noise * settings.narrowing}
    return select.ChunkPlanner(task, settings, folder, search)
