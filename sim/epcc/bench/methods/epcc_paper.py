"""Our planner with the paper's exact cost: progress counts once, at the horizon, as a share of the contour."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from epcc.bench.methods import bundle_folder
from epcc.bench.methods.unguarded import UnguardedPlanner
from epcc.models.bundle import load_bundle
from epcc.models.task import Record
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(Record):
    """Of `CostSettings`."""

    paper_weight: float = 3000.0
    max_progress: float = 0.6
    robot_weight: float = 0.3
    smoothness_weight: float = 0.12


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        paper_weight=trial.suggest_float("paper_weight", 100, 30_000, log=True),
        max_progress=trial.suggest_float("max_progress", 0.1, 1, log=True),
        robot_weight=trial.suggest_float("robot_weight", 0.1, 2, log=True),
        smoothness_weight=trial.suggest_float("smoothness_weight", 0.02, 5, log=True),
    )


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> UnguardedPlanner:
    bundle = load_bundle(folder or bundle_folder(task))
    return UnguardedPlanner(
        bundle, bundle.manifest.planner.changed({"cost": {"kind": "paper", **settings.model_dump()}})
    )
