"""Expert-Only: our planner, contours and encoder, with a world model that has seen only the demonstrations."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import nn

from epcc.bench.methods import own_folder, plain_bundle_folder
from epcc.bench.methods.unguarded import UnguardedPlanner
from epcc.data.episodes import Episodes
from epcc.models.bundle import Bundle, Manifest, load_bundle
from epcc.models.folder import BundleError, read_folder
from epcc.models.model import Model
from epcc.models.task import Record
from epcc.sim.tasks import SimTask
from epcc.training.pipeline import train
from epcc.training.task_file import TaskFile

if TYPE_CHECKING:
    import optuna

_BORROWED = ("eyes", "generator")


class Settings(Record):
    """Actions and the model's errors count in steps of the demonstrations here, not of play."""

    reach: float = 0.5  # motions stay within the demonstrations' at 0, and go as far as EPCC's at 1
    progress_weight: float = 3.0
    max_progress: float = 0.12
    robot_weight: float = 2.0
    smoothness_weight: float = 0.15
    doubt_weight: float = 15.0
    noise: float = 0.15  # of the search's first round


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        reach=trial.suggest_float("reach", 0, 1, step=0.25),
        progress_weight=trial.suggest_float("progress_weight", 1, 30, log=True),
        max_progress=trial.suggest_float("max_progress", 0.1, 0.6, log=True),
        robot_weight=trial.suggest_float("robot_weight", 0.3, 4, log=True),
        smoothness_weight=trial.suggest_float("smoothness_weight", 0.02, 2, log=True),
        doubt_weight=trial.suggest_float("doubt_weight", 1, 200, log=True),
        noise=trial.suggest_float("noise", 0.1, 2, log=True),
    )


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> UnguardedPlanner:
    lender = load_bundle(plain_bundle_folder(task))
    bundle = load(folder or own_folder("expert-only")(task), lender)
    ours, theirs = bundle.model.actions, lender.model.actions
    ours.play_motion.lerp_(theirs.play_motion * theirs.scale / ours.scale, settings.reach)
    cost = settings.model_dump(exclude={"reach", "noise"})
    search = {"first_noise": settings.noise, "last_noise": settings.noise / 3}
    return UnguardedPlanner(bundle, bundle.manifest.planner.changed({"cost": cost, "search": search}))


def learn(
    task: TaskFile, demonstrations: Episodes, lender: Bundle, seed: int, effort: float
) -> tuple[Manifest, nn.Module]:
    """What to store: all but the parts that `lender` lends."""
    trained = train(task, demonstrations, None, seed, effort, contours=lender)
    return trained.manifest, _own_parts(trained.model)


def _own_parts(model: Model) -> nn.ModuleDict:
    return nn.ModuleDict({name: part for name, part in model.named_children() if name not in _BORROWED})


def load(folder: Path, lender: Bundle) -> Bundle:
    manifest, parts, digest = read_folder(folder, Manifest, lambda one: _own_parts(Model(one.task, one.shape)))
    model = Model(manifest.task, manifest.shape)
    for name, part in [*parts.items(), *((name, lender.model.get_submodule(name)) for name in _BORROWED)]:
        model.register_module(name, part)
    if not torch.equal(model.encoder.centre, lender.model.encoder.centre):
        raise BundleError(f"{folder} was trained with another encoder than the task's bundle has. Run: make ablations")
    model.generator.demonstrated_motion.mul_(lender.model.actions.scale / model.actions.scale)
    return Bundle(manifest, model, digest)
