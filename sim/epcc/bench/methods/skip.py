"""SkiP: a policy that has learned to jump to the next key segment of a demonstration, and to follow it step by step."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from epcc.bench.imitation import Backbone, noisy_batches
from epcc.bench.methods import own_folder
from epcc.bench.methods.derived import Derived, DerivedManifest, Lesson, fine_tune, inherit, sampler_loader
from epcc.bench.methods.hurrying import Sampling, suggest_sampling
from epcc.bench.methods.lag import Lag
from epcc.bench.methods.skip_labels import key_steps, skipping_chunks
from epcc.data.episodes import Floats
from epcc.planner.problem import Controller, Problem
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna

Percentile = Literal[75, 25]
# The rules for key steps, the original's first. The policy learns all and is told which, so that tuning can choose.
_RULES = list(itertools.product(get_args(Percentile), (True, False)))


class Settings(Sampling):
    percentile: Percentile = 75  # steps with more high-frequency energy are key
    by_axis: bool = True  # a reversal along one axis is enough


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        **dict(suggest_sampling(trial, task)),
        percentile=trial.suggest_categorical("percentile", get_args(Percentile)),
        by_axis=trial.suggest_categorical("by_axis", [True, False]),
    )


def _build(manifest: DerivedManifest) -> Backbone:
    return Backbone(manifest, hints=len(_RULES))


def train(lesson: Lesson, effort: float) -> nn.Module:
    task, shown, lag, model = lesson.manifest.task, lesson.shown, Lag(lesson.manifest.axes), _build(lesson.manifest)
    inherit(model, lesson.policy)

    def relabelled(actions: Floats) -> Floats:
        moves = actions[:, lag.actions]
        path = np.where(lag.absolute, moves, moves.cumsum(axis=0))
        keys = (key_steps(path, actions, task, *rule) for rule in _RULES)
        return np.stack([skipping_chunks(actions, key, task) for key in keys], axis=1)

    chunks = torch.from_numpy(
        np.concatenate([relabelled(shown.episodes.actions[part]) for part in shown.episodes.slices()])
    )
    model.fit_reach(shown.observed, chunks[:, 0])
    draw, hints = noisy_batches(model.encoder, shown), torch.eye(model.hints)

    def loss() -> Tensor:
        batch, seen = draw()
        choices = torch.randint_like(batch, model.hints)
        return model.flow.loss(model.condition(seen, hints[choices]), model.offsets(seen, chunks[batch, choices]))

    fine_tune(model, loss, effort, "SkiP")
    return model


_load = sampler_loader("skip", _build)


class Skip(Derived):
    def __init__(self, task: SimTask, folder: Path, settings: Settings) -> None:
        manifest, self._sample = _load(folder)
        super().__init__(task, manifest, settings)
        self._hint = np.eye(len(_RULES), dtype=np.float32)[_RULES.index((settings.percentile, settings.by_axis))]

    def chunk(self, problem: Problem) -> Floats:
        return self._sample(self.calmed(problem), self.temperature, self._hint)


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> Controller:
    return Skip(task, folder or own_folder("skip")(task), settings)
