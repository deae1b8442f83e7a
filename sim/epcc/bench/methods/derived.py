"""Weights that build on a task's shipped imitation policy, and use its eyes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from epcc.bench.imitation import Backbone, ImitationManifest, ImitationModel, Sampler, loaded_once
from epcc.bench.methods import policy_folder
from epcc.bench.methods.hurrying import Hurried, Sampling
from epcc.bench.methods.lag import Axis, Lag, fit_axes
from epcc.data.episodes import Episodes
from epcc.models.folder import BundleError, read_folder
from epcc.sim.tasks import SimTask
from epcc.training.optimise import optimise, scaled
from epcc.training.steps import Steps, read_steps, source_of
from epcc.training.vision.seeing import see

_TUNING_STEPS = 3_000

Module = TypeVar("Module", bound=nn.Module)


class DerivedManifest(ImitationManifest):
    method: str
    policy: str  # its digest
    axes: tuple[Axis, ...]
    stride: float  # the robot's root-mean-square step in the demonstrations, in its own unit


@dataclass(frozen=True)
class Lesson:
    """What a method learns from."""

    manifest: DerivedManifest
    policy: ImitationModel
    shown: Steps


def prepare(method: str, task: SimTask, demonstrations: Episodes, seed: int) -> Lesson:
    base, policy, digest = read_folder(policy_folder(task), ImitationManifest, ImitationModel)
    shown = read_steps(see(base.task, policy.eyes, demonstrations), base.task)
    axes = fit_axes(base.task, shown)
    positions = shown.observed[:, [axis.observed for axis in axes]]
    stride = float(positions[shown.windows(0, 1)].diff(dim=1).square().sum(dim=2).mean().sqrt())
    own = {"demonstrations": source_of(demonstrations), "seed": seed, "method": method}
    manifest = DerivedManifest.model_validate(dict(base) | own | {"policy": digest, "axes": axes, "stride": stride})
    return Lesson(manifest, policy, shown)


def read_derived(
    folder: Path, method: str, build: Callable[[DerivedManifest], Module]
) -> tuple[DerivedManifest, Module]:
    def checked(manifest: DerivedManifest) -> Module:
        if manifest.method != method:
            raise ValueError(f"it was trained for {manifest.method}, not for {method}")
        return build(manifest)

    return read_folder(folder, DerivedManifest, checked)[:2]


def sampler_loader(
    method: str, build: Callable[[DerivedManifest], Backbone]
) -> Callable[[Path], tuple[DerivedManifest, Sampler]]:
    def load(folder: Path) -> tuple[DerivedManifest, Sampler]:
        manifest, model = read_derived(folder, method, build)
        return manifest, Sampler(manifest.task, model)

    return loaded_once(load)


class Derived(Hurried):
    def __init__(self, task: SimTask, manifest: DerivedManifest, settings: Sampling) -> None:
        super().__init__(policy_folder(task), settings)
        if manifest.policy != self.profile.digest:
            raise BundleError(
                f"These weights build on another imitation policy than that of {task.name}. Make some with: epcc train"
                f" {task.imitation} --method {manifest.method}"
            )
        self.lag, self.stride = Lag(manifest.axes), manifest.stride


def inherit(model: Backbone, policy: ImitationModel) -> None:
    """Starts `model` as the policy. Its hints have no weight yet."""
    weights = model.state_dict()
    gates, size = model.flow.features.gates.count, policy.flow.features.whiten.matrix.shape[0]
    kept = torch.arange(model.flow.features.size).view(gates, -1)[:, :size].flatten()  # the policy's own features
    whiten, layer = "flow.features.whiten", "flow.context.0.weight"
    weights[layer].zero_()[:, kept] = policy.state_dict()[layer]
    weights[f"{whiten}.offset"][kept] = policy.flow.features.whiten.offset
    weights[f"{whiten}.matrix"].copy_(torch.eye(size + model.hints).repeat(1, gates))
    weights[f"{whiten}.matrix"][:size, kept] = policy.flow.features.whiten.matrix
    for name, tensor in policy.state_dict().items():
        if name in weights and name != layer and not name.startswith("flow.features"):
            weights[name].copy_(tensor)


def fine_tune(model: Backbone, loss: Callable[[], Tensor], effort: float, label: str) -> None:
    """Leaves the learned weights in half precision, to be stored. Loading widens them again."""
    optimise(model, loss, scaled(effort)(_TUNING_STEPS), label, rate=0.006, decay=0.3)
    for parameter in model.parameters():
        parameter.data = parameter.data.half()
