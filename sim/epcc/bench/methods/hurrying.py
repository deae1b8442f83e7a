"""What the methods that run imitation faster have in common."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from epcc.bench.imitation import CHUNK, Imitation
from epcc.bench.methods import tuned_on
from epcc.models.task import Record
from epcc.planner.problem import Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Sampling(Record):
    temperature: float = Field(default=0.3, ge=0)  # scales the flow's starting noise
    replan_steps: int = Field(default=3, ge=1, le=CHUNK)
    velocity: float = Field(default=0.5, ge=0)  # the share of the last step's movement that the policy is shown


def is_slippery(task: SimTask) -> bool:
    """There, speed and wobble spoil the hold, so a short search does better in gentler ranges."""
    return tuned_on(task) == "slippery-pusht"


def suggest_sampling(trial: optuna.Trial, task: SimTask) -> Sampling:
    return Sampling(
        temperature=trial.suggest_float("temperature", 0, 0.4 if is_slippery(task) else 1),
        replan_steps=trial.suggest_int("replan_steps", 1, 5),
        velocity=trial.suggest_float("velocity", 0.2, 1),
    )


class Hurried(Imitation):
    def __init__(self, folder: Path, settings: Sampling) -> None:
        super().__init__(folder, settings.temperature, settings.replan_steps)
        self._velocity, values = settings.velocity, self.profile.latents
        self._angles = [index for index, value in enumerate(values) if value.angle]
        self._turns = np.array([360 if values[index].unit == "deg" else math.tau for index in self._angles])

    def calmed(self, problem: Problem) -> Problem:
        """With the last step's movement scaled down, for a policy that knows only slow ones."""
        before, now = problem.latents
        moved = now - before
        moved[self._angles] -= self._turns * (moved[self._angles] / self._turns).round()
        return replace(problem, latents=np.stack([now - self._velocity * moved, now]))

    def lasting_rate(self, problem: Problem, spare_steps: int = 0) -> float:
        """The fastest at which a chunk lasts until the next takes over."""
        return max(1.0, CHUNK / (self.steps_needed(problem) + spare_steps))

    def steps_needed(self, problem: Problem) -> int:
        """From the observation until the next chunk takes over. Under delay, one query is out at a time."""
        delay = len(problem.committed)
        return delay + max(delay, self.profile.replan_steps)
