"""The imitation baseline: generative action chunks from the last two observations, as in Diffusion Policy."""

import time
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.data.episodes import Episodes, Floats
from epcc.models.actions import ActionSpace
from epcc.models.bundle import Source
from epcc.models.encoder import StateEncoder
from epcc.models.flow import Flow, FlowShape
from epcc.models.folder import read_folder
from epcc.models.task import Record, TaskSpec
from epcc.models.vision import Eyes
from epcc.planner.problem import Plan, Problem, Profile
from epcc.planner.runtime import Graph
from epcc.planner.sight import Sight
from epcc.service.local import LocalLink
from epcc.sim.tasks import SimTask
from epcc.training.optimise import optimise, repeatable, scaled
from epcc.training.steps import read_steps, source_of
from epcc.training.vision.seeing import see

PRETRAINED = Path(__file__).parent / "pretrained"
_HISTORY = 2
_CHUNK = 16
_TRAINING_STEPS = 16_000
_BATCH = 512
_STRAY = 2.5  # largest spread of the noise on training states, in steps of the demonstrations
_JITTER = 0.7  # the same, drawn apart for the two observations
# Scales the starting noise. Tuned for each table: on a slippery one, any wobble spoils the hold.
_TEMPERATURES = {"pusht": 0.75, "slippery-pusht": 0.2, "cube": 1.0}


class ImitationManifest(Record):
    task: TaskSpec
    shape: FlowShape = FlowShape(width=256, steps=6)
    replan_steps: int = Field(default=4, ge=1, le=_CHUNK)
    demonstrations: Source
    seed: int


class ImitationModel(nn.Module):
    def __init__(self, manifest: ImitationManifest, eyes: Eyes | None = None) -> None:
        super().__init__()
        task = manifest.task
        self.eyes = eyes or Eyes(task)
        self.encoder, self.actions = StateEncoder(task), ActionSpace(task)
        self.flow = Flow(self.encoder, _HISTORY * self.encoder.size, _CHUNK * self.actions.size, manifest.shape)
        self.reach = nn.Buffer(torch.ones(_CHUNK, self.actions.size))
        names = [value.name for value in task.modelled]
        commanded = [[float(name == value.commands) for value in task.action] for name in names]
        self.commanded = nn.Buffer(torch.tensor(commanded), persistent=False)

    def anchor(self, observed: Tensor) -> Tensor:
        """(B, O) → (B, 1, A): actions that command an observed value are predicted as offsets from it."""
        position = observed @ self.commanded
        return (self.actions.encode(position) * self.commanded.sum(dim=0))[:, None]

    def forward(self, observed: Tensor, noise: Tensor) -> Tensor:
        """(B, 2, O) oldest first, (B, 16·A) → actions (B, 16, A)"""
        offsets = self.flow.sample(self.encoder(observed).flip(1).flatten(1), noise).reshape(-1, *self.reach.shape)
        return self.actions.decode(self.anchor(observed[:, -1]) + offsets * self.reach)


def train_imitation(
    task: TaskSpec, demonstrations: Episodes, seed: int = 0, effort: float = 1.0, eyes: Eyes | None = None
) -> tuple[ImitationManifest, ImitationModel]:
    """A task with cameras needs trained `eyes`, which stay frozen."""
    task = task.with_cameras(eye.camera for eye in eyes or ())
    manifest = ImitationManifest(task=task, demonstrations=source_of(demonstrations), seed=seed)
    with repeatable(seed):
        model = ImitationModel(manifest, eyes)
        shown = read_steps(see(task, model.eyes, demonstrations), task)
        encoder = model.encoder
        encoder.fit(shown.observed)
        model.actions.fit(shown.previous, shown.actions)
        rows = shown.windows(_HISTORY - 1, _CHUNK - 1)
        latents = encoder(shown.observed)[rows[:, :_HISTORY].flip(1)]  # newest first
        chunks = model.actions.encode(shown.actions)[rows[:, _HISTORY - 1 :]]
        step = encoder.balance(latents[:, 0] - latents[:, 1])
        model.reach.copy_((chunks - model.anchor(shown.observed)).square().mean(dim=0).sqrt().clamp(min=1e-3))
        model.flow.features.fit(latents.flatten(1))

        def loss() -> Tensor:
            batch = torch.randint(len(latents), (_BATCH,))
            stray = _STRAY * torch.randn(_BATCH, 1, encoder.size) + _JITTER * torch.randn(
                _BATCH, _HISTORY, encoder.size
            )
            seen = encoder.decode(latents[batch] + stray * step * torch.rand(_BATCH, 1, 1))
            clean = (chunks[batch] - model.anchor(seen[:, 0])) / model.reach
            return model.flow.loss(encoder(seen).flatten(1), clean.flatten(1))

        optimise(model.flow, loss, scaled(effort)(_TRAINING_STEPS), "Imitation", rate=0.01, decay=0.3)
    return manifest, model


class Imitation:
    """A controller. It has no world model, so under delay it can only skip the steps that are committed."""

    def __init__(self, folder: Path, temperature: float) -> None:
        manifest, model, digest = read_folder(folder, ImitationManifest, ImitationModel)
        unlimited = np.full(model.actions.size, np.inf, np.float32)
        size = len(manifest.task.modelled)
        demonstrated = (model.actions.play_motion * model.actions.scale).numpy()
        self.profile = Profile(
            manifest.task,
            digest,
            _HISTORY,
            _CHUNK,
            manifest.replan_steps,
            manifest.task.modelled,
            unlimited,
            demonstrated,
        )
        self.see = Sight(manifest.task, model.eyes)
        self._model, self._temperature = model, temperature
        self._noise_shape = (1, model.flow.sample_size)
        self._sample = Graph(model, model.forward, torch.ones(1, _HISTORY, size), torch.zeros(self._noise_shape))

    def encode(self, observed: Floats) -> Floats:
        return observed

    def check(self, latents: Floats) -> None:
        """It knows no limit to what it has seen."""

    def plan(self, problem: Problem) -> Plan:
        started = time.perf_counter()
        noise = np.random.default_rng(problem.seed).standard_normal(self._noise_shape, np.float32)
        [[chunk]] = self._sample(problem.latents[None], self._temperature * noise)
        hold = self._model.actions.hold(torch.from_numpy(chunk[-1])).numpy()
        skipped = len(problem.committed)
        actions = np.concatenate([chunk, np.tile(hold, (skipped, 1))])[skipped:]
        return Plan(actions, timings_s={"solve": time.perf_counter() - started})


def imitation_link(task: SimTask, folder: Path | None = None) -> LocalLink:
    """The baseline behind the client's interface: the same handshake, buffer and checks, without a socket."""
    return LocalLink(
        {task.name: Imitation(folder or PRETRAINED / task.imitation, _TEMPERATURES[task.name.removesuffix("-pixels")])}
    )
