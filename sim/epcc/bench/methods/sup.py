"""SuP: the frozen imitation policy, each chunk at the fastest rate that keeps the robot near the chunk's own path."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from torch import nn

from epcc.bench.methods import own_folder
from epcc.bench.methods.derived import Derived, Lesson, read_derived
from epcc.bench.methods.hurrying import Sampling, is_slippery, suggest_sampling
from epcc.bench.methods.paths import distances
from epcc.bench.methods.retiming import RATES, held, retime
from epcc.data.episodes import Floats
from epcc.planner.problem import Controller, Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(Sampling):
    tolerance: float = Field(default=1.0, ge=0)  # ε, in the demonstrations' strides
    max_rate: float = Field(default=3.0, ge=1)


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    tolerances, rates = ((0.02, 1), (1.5, 3)) if is_slippery(task) else ((0.3, 10), (3, 4))
    return Settings(
        **dict(suggest_sampling(trial, task)),
        tolerance=trial.suggest_float("tolerance", *tolerances, log=True),
        max_rate=trial.suggest_float("max_rate", *rates, step=0.5),
    )


def train(lesson: Lesson, effort: float) -> nn.Module:
    """Its robot model is a few numbers, which the manifest holds."""
    return nn.Module()


class Sup(Derived):
    def __init__(self, task: SimTask, folder: Path, settings: Settings) -> None:
        manifest, _ = read_derived(folder, "sup", lambda _: nn.Module())
        super().__init__(task, manifest, settings)
        self._tolerance, self._max_rate = settings.tolerance * self.stride, settings.max_rate

    def chunk(self, problem: Problem) -> Floats:
        task, chunk, delay = self.profile.task, super().chunk(self.calmed(problem)), len(problem.committed)
        fastest = min(self._max_rate, self.lasting_rate(problem))
        options = [retime(chunk, rate, problem.executed[-1], task) for rate in RATES if rate <= fastest]
        # Each is judged on the steps that will run, after those that are committed.
        steps = self.steps_needed(problem)
        runs = np.stack(
            [np.concatenate([problem.committed, held(one, steps, task)[delay:]]) for one in options], axis=1
        )
        reached = self.lag.start(problem).run(runs)[delay:]
        path = np.concatenate([problem.latents[-1:, self.lag.observed], self.lag.start(problem).run(chunk)])
        strays = distances(reached[:, :, None], path[:-1], path[1:]).min(axis=2).max(axis=0)
        # The least is 0, at rate 1, unless the committed steps have left the path.
        return options[int(np.flatnonzero(strays <= strays.min() + self._tolerance).max())]


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> Controller:
    return Sup(task, folder or own_folder("sup")(task), settings)
