"""The frozen imitation policy, with every chunk run at one faster rate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from epcc.bench.imitation import Imitation
from epcc.bench.methods import policy_folder
from epcc.bench.methods.hurrying import MAX_RATE, Sampling, lasting_rate, suggest_sampling
from epcc.bench.methods.retiming import retime
from epcc.data.episodes import Floats
from epcc.planner.problem import Controller, Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(Sampling):
    rate: float = Field(default=2.0, ge=1)


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(**dict(suggest_sampling(trial)), rate=trial.suggest_float("rate", 1, MAX_RATE, log=True))


class SpedUp(Imitation):
    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings.temperature, settings.replan_steps)
        self._rate = settings.rate

    def chunk(self, problem: Problem) -> Floats:
        rate = min(self._rate, lasting_rate(problem, self.profile.replan_steps))
        return retime(super().chunk(problem), rate, problem.executed[-1], self.profile.task)


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> Controller:
    return SpedUp(folder or policy_folder(task), settings)
