"""SAIL: a policy of reached poses, run slowly where it says that care is needed and fast elsewhere, tracked stiffly."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import Field

from epcc.bench.imitation import CHUNK
from epcc.bench.methods import own_folder
from epcc.bench.methods.derived import Derived, sampler_loader
from epcc.bench.methods.hurrying import Sampling, is_slippery, suggest_sampling
from epcc.bench.methods.retiming import held, retime
from epcc.bench.methods.sail_model import GUIDE_STEPS, SailModel, guide_hints
from epcc.data.episodes import Floats
from epcc.planner.problem import Controller, Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna

_TRACKING_TOLERANCE = 1.0  # strides; a robot that is farther from its last plan is not guided by it


class Settings(Sampling):
    rate: float = Field(default=3.0, ge=1)
    critical_share: float = Field(default=0.7, ge=0, le=1)  # critical steps run at `rate` to this power
    stiffness: float = Field(default=1.0, ge=0, le=1)  # 0 commands the poses as they are, and 1 inverts the whole lag
    guided: bool = False  # also without delay; under delay it always is, or chunks would contradict each other


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    low, high = (1, 3) if is_slippery(task) else (3, 6)
    return Settings(
        **dict(suggest_sampling(trial, task)),
        rate=trial.suggest_float("rate", low, high, log=True),
        critical_share=trial.suggest_float("critical_share", 0, 1),
        stiffness=trial.suggest_float("stiffness", 0.3, 1),
        guided=trial.suggest_categorical("guided", [False, True]),
    )


_load = sampler_loader("sail", SailModel)


class Sail(Derived):
    def __init__(self, task: SimTask, folder: Path, settings: Settings) -> None:
        manifest, self._sample = _load(folder)
        super().__init__(task, manifest, settings)
        self._settings = settings

    def chunk(self, problem: Problem) -> Floats:
        settings, lag, task = self._settings, self.lag, self.profile.task
        guided = settings.guided or len(problem.committed) > 0
        sampled = self._sample(self.calmed(problem), self.temperature, self._guide(problem) * guided)
        rates = np.where(sampled[:, -1] > 0, settings.rate**settings.critical_share, settings.rate)
        fastest = self.lasting_rate(problem, GUIDE_STEPS * guided)
        here = problem.executed[-1].copy()
        here[lag.actions] = problem.latents[-1, lag.observed]
        poses = retime(sampled[:, :-1], rates.clip(max=fastest), here, task)
        return self._track(problem, held(poses, len(problem.committed) + CHUNK, task))

    def _guide(self, problem: Problem) -> Floats:
        planned = np.concatenate([problem.committed, problem.warm_start])[:GUIDE_STEPS]
        has_plan = len(problem.warm_start) > 0 and len(planned) == GUIDE_STEPS
        if not (has_plan and self._tracking_error(problem) <= _TRACKING_TOLERANCE):
            return np.zeros(1 + GUIDE_STEPS * len(self.lag.actions), np.float32)
        ahead = self.lag.start(problem).run(planned) - problem.latents[-1, self.lag.observed]
        return np.asarray(guide_hints(torch.from_numpy(ahead / self.stride)[None])[0])

    def _tracking_error(self, problem: Problem) -> float:
        """In strides: how far the robot is from where its commands since the last plan were meant to take it."""
        if not (stretch := problem.stretch):
            return np.inf
        meant = self.lag.after_seeing(stretch.latents, stretch.executed[-1]).run(stretch.actions)[-1]
        return float(np.linalg.norm(meant - problem.latents[-1, self.lag.observed])) / self.stride

    def _track(self, problem: Problem, poses: Floats) -> Floats:
        """Actions for a robot without lag (T, A) → those that take this one along the same positions."""
        lag, motion, actions = self.lag, self.lag.start(problem), poses.copy()
        plain = poses[:, lag.actions]
        targets = np.where(lag.absolute, plain, motion.position + lag.travel * plain.cumsum(axis=0))
        low, high = problem.limits.low[lag.actions], problem.limits.high[lag.actions]
        for command in problem.committed[:, lag.actions]:
            motion.step(command)
        for step in range(len(problem.committed), len(poses)):
            command = plain[step] + self._settings.stiffness * (motion.command_for(targets[step]) - plain[step])
            actions[step, lag.actions] = command = np.minimum(np.maximum(command, low), high)
            motion.step(command)
        return actions


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> Controller:
    return Sail(task, folder or own_folder("sail")(task), settings)
