"""Play+Goal: our world model and search, steering to a goal frame with no contour."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from epcc.bench.methods import bundle_folder, own_folder
from epcc.bench.methods.goal_frames import fit_goal
from epcc.bench.methods.seeded import SeededPlanner
from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle, load_bundle
from epcc.models.task import Record
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna

_SWEEPS, _LEGS = 64, 3


class Settings(Record):
    horizon: int = 8
    robot_weight: float = 0.02
    smoothness_weight: float = 0.3
    doubt_weight: float = 30.0
    sweep: float = 1.0  # the spread of the guesses' motions, in typical steps of play
    noise: float = 0.8  # of the search's first round


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        horizon=trial.suggest_int("horizon", 8, 16, step=4),
        robot_weight=trial.suggest_float("robot_weight", 0.005, 0.5, log=True),
        smoothness_weight=trial.suggest_float("smoothness_weight", 0.03, 3, log=True),
        doubt_weight=trial.suggest_float("doubt_weight", 1, 500, log=True),
        sweep=trial.suggest_float("sweep", 0.4, 2, log=True),
        noise=trial.suggest_float("noise", 0.2, 2, log=True),
    )


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> GoalPlanner:
    return GoalPlanner(load_bundle(folder or bundle_folder(task)), own_folder("play-goal")(task), settings)


class GoalPlanner(SeededPlanner):
    """Its contour is the one point of the goal, so the cost is the distance from there, with nothing for progress.

    The proposal network learned from contours, so the search starts from random sweeps, which find contacts.
    """

    def __init__(self, bundle: Bundle, frames: Path, settings: Settings) -> None:
        self._matrix, self._offset = (part.numpy() for part in fit_goal(frames, bundle.model))
        cost = settings.model_dump(exclude={"sweep", "noise"}) | {"kind": "racing", "contour_points": 2}
        search = {"first_noise": settings.noise, "last_noise": settings.noise / 4}
        super().__init__(bundle, bundle.manifest.planner.changed({"cost": cost, "search": search}), _SWEEPS, True)
        space = bundle.model.actions
        self._spread, self._held = settings.sweep * space.scale.numpy(), space.absolute.numpy()

    def guess(self, state: Floats, random: np.random.Generator) -> Floats:
        """Each has a few straight legs of random lengths. The first holds still."""
        turns = random.integers(1, self.profile.horizon, (_SWEEPS, 1, _LEGS - 1))
        legs = (np.arange(self.profile.horizon)[:, None] >= turns).sum(axis=2)
        motions = random.normal(0, self._spread, (_SWEEPS, _LEGS, len(self._spread)))[np.arange(_SWEEPS)[:, None], legs]
        motions[0] = 0
        actions: Floats = np.where(self._held, self.last_action(state) + motions.cumsum(axis=1), motions)
        return actions.astype(np.float32)

    def solve(
        self,
        state: Floats,
        polylines: Floats,
        warm_starts: Floats,
        limits: Floats,
        randoms: Sequence[np.random.Generator],
        lean: bool,
    ) -> tuple[Floats, list[dict[str, float]]]:
        goals = state[:, : len(self._offset)] @ self._matrix + self._offset
        polylines[:] = goals[:, None]  # in place, so that a view shows what was followed
        return super().solve(state, polylines, warm_starts, limits, randoms, lean)
