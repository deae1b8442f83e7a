"""The frozen imitation policy, with every chunk run at one faster rate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from epcc.bench.methods import policy_folder
from epcc.bench.methods.hurrying import Hurried, Sampling, is_slippery, suggest_sampling
from epcc.bench.methods.retiming import retime
from epcc.data.episodes import Floats
from epcc.planner.problem import Controller, Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(Sampling):
    rate: float = Field(default=2.5, ge=1)


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    low, high = (1, 2.5) if is_slippery(task) else (2.5, 6)
    return Settings(**dict(suggest_sampling(trial, task)), rate=trial.suggest_float("rate", low, high, log=True))


class SpedUp(Hurried):
    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._rate = settings.rate

    def chunk(self, problem: Problem) -> Floats:
        rate = min(self._rate, self.lasting_rate(problem))
        return retime(super().chunk(self.calmed(problem)), rate, problem.executed[-1], self.profile.task)


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> Controller:
    return SpedUp(folder or policy_folder(task), settings)
