"""The imitation baseline: generative action chunks from the last two observations, as in Diffusion Policy."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.bench.methods import policy_folder
from epcc.bench.methods.retiming import held
from epcc.data.episodes import Episodes, Floats
from epcc.models.actions import ActionSpace
from epcc.models.bundle import Source
from epcc.models.encoder import StateEncoder
from epcc.models.flow import Flow, FlowShape
from epcc.models.folder import MANIFEST, read_folder
from epcc.models.task import Record, TaskSpec
from epcc.models.vision import Eyes
from epcc.planner.problem import Plan, Problem, Profile
from epcc.planner.runtime import Graph
from epcc.planner.sight import Sight
from epcc.service.local import LocalLink
from epcc.sim.tasks import SimTask
from epcc.training.optimise import optimise, repeatable, scaled
from epcc.training.steps import Steps, read_steps, source_of
from epcc.training.vision.seeing import see

_HISTORY = 2
CHUNK = 16
_TRAINING_STEPS = 16_000
_BATCH = 512
_STRAY = 2.5  # largest spread of the noise on training states, in steps of the demonstrations
_JITTER = 0.7  # the same, drawn apart for the two observations
# Scales the starting noise. Tuned for each table: on a slippery one, any wobble spoils the hold.
_TEMPERATURES = {"pusht": 0.75, "slippery-pusht": 0.2, "cube": 1.0}

Loaded = TypeVar("Loaded")


class ImitationManifest(Record):
    task: TaskSpec
    shape: FlowShape = FlowShape(width=256, steps=6)
    replan_steps: int = Field(default=4, ge=1, le=CHUNK)
    demonstrations: Source
    seed: int


class Backbone(nn.Module):
    """`hints` is the size of whatever a method conditions on besides the observations."""

    def __init__(self, manifest: ImitationManifest, hints: int = 0) -> None:
        super().__init__()
        task, self.hints = manifest.task, hints
        self.encoder, self.actions = StateEncoder(task), ActionSpace(task)
        self.flow = Flow(self.encoder, _HISTORY * self.encoder.size + hints, CHUNK * self.actions.size, manifest.shape)
        self.reach = nn.Buffer(torch.ones(CHUNK, self.actions.size))
        names = [value.name for value in task.modelled]
        commanded = [[float(name == value.commands) for value in task.action] for name in names]
        self.commanded = nn.Buffer(torch.tensor(commanded), persistent=False)

    def anchor(self, observed: Tensor) -> Tensor:
        """(B, O) → (B, 1, A): actions that command an observed value are predicted as offsets from it."""
        position = observed @ self.commanded
        return (self.actions.encode(position) * self.commanded.sum(dim=0))[:, None]

    def condition(self, observed: Tensor, *hints: Tensor) -> Tensor:
        """(B, 2, O) oldest first, and (B, hints) if there are any."""
        return torch.cat([self.encoder(observed).flip(1).flatten(1), *hints], dim=1)

    def offsets(self, observed: Tensor, chunks: Tensor) -> Tensor:
        """(B, 2, O), actions (B, 16, A) → what the flow generates for them (B, 16·A)"""
        return ((self.actions.encode(chunks) - self.anchor(observed[:, -1])) / self.reach).flatten(1)

    def fit_reach(self, observed: Tensor, chunks: Tensor) -> None:
        """(B, O), actions (B, 16, A)"""
        offsets = self.actions.encode(chunks) - self.anchor(observed)
        self.reach.copy_(offsets.square().mean(dim=0).sqrt().clamp(min=1e-3))

    def forward(self, observed: Tensor, noise: Tensor, *hints: Tensor) -> Tensor:
        """(B, 2, O), (B, 16·A) → actions (B, 16, A)"""
        offsets = self.flow.sample(self.condition(observed, *hints), noise).reshape(-1, *self.reach.shape)
        return self.actions.decode(self.anchor(observed[:, -1]) + offsets * self.reach)


class ImitationModel(Backbone):
    def __init__(self, manifest: ImitationManifest, eyes: Eyes | None = None) -> None:
        super().__init__(manifest)
        self.eyes = eyes or Eyes(manifest.task)


def histories(encoder: StateEncoder, shown: Steps) -> Tensor:
    """The latents (steps, 2, D) that each step is decided from, newest first."""
    latents: Tensor = encoder(shown.observed)
    return latents[shown.windows(_HISTORY - 1, 0).flip(1)]


def noisy_batches(encoder: StateEncoder, shown: Steps) -> Callable[[], tuple[Tensor, Tensor]]:
    """Each call draws steps (B,), and their observations (B, 2, O), oldest first, pushed off the demonstrations."""
    latents = histories(encoder, shown)
    step = encoder.balance(latents[:, 0] - latents[:, 1])

    def draw() -> tuple[Tensor, Tensor]:
        batch = torch.randint(len(latents), (_BATCH,))
        stray = _STRAY * torch.randn(_BATCH, 1, encoder.size) + _JITTER * torch.randn(_BATCH, _HISTORY, encoder.size)
        return batch, encoder.decode(latents[batch] + stray * step * torch.rand(_BATCH, 1, 1)).flip(1)

    return draw


def train_imitation(
    task: TaskSpec, demonstrations: Episodes, seed: int = 0, effort: float = 1.0, eyes: Eyes | None = None
) -> tuple[ImitationManifest, ImitationModel]:
    """A task with cameras needs trained `eyes`, which stay frozen."""
    task = task.with_cameras(eye.camera for eye in eyes or ())
    manifest = ImitationManifest(task=task, demonstrations=source_of(demonstrations), seed=seed)
    with repeatable(seed):
        model = ImitationModel(manifest, eyes)
        shown = read_steps(see(task, model.eyes, demonstrations), task)
        model.encoder.fit(shown.observed)
        model.actions.fit(shown.previous, shown.actions)
        chunks = shown.actions[shown.windows(0, CHUNK - 1)]
        model.fit_reach(shown.observed, chunks)
        model.flow.features.fit(histories(model.encoder, shown).flatten(1))
        draw = noisy_batches(model.encoder, shown)

        def loss() -> Tensor:
            batch, seen = draw()
            return model.flow.loss(model.condition(seen), model.offsets(seen, chunks[batch]))

        optimise(model.flow, loss, scaled(effort)(_TRAINING_STEPS), "Imitation", rate=0.01, decay=0.3)
    return manifest, model


class Sampler:
    """A backbone as an exported graph."""

    def __init__(self, task: TaskSpec, model: Backbone) -> None:
        self._noise_shape = (1, model.flow.sample_size)
        inputs = [torch.ones(1, _HISTORY, len(task.modelled)), torch.zeros(self._noise_shape)]
        self._graph = Graph(model, model.forward, *inputs, *[torch.zeros(1, model.hints)] * bool(model.hints))

    def __call__(self, problem: Problem, temperature: float, *hints: Floats) -> Floats:
        """The chunk (16, A) from the newest observation's step on."""
        noise = np.random.default_rng(problem.seed).standard_normal(self._noise_shape, np.float32)
        [chunks] = self._graph(problem.latents[None], temperature * noise, *(hint[None] for hint in hints))
        return np.asarray(chunks[0])


class Policy:
    """A trained policy, ready to run."""

    def __init__(self, folder: Path) -> None:
        manifest, model, digest = read_folder(folder, ImitationManifest, ImitationModel)
        task, unlimited = manifest.task, np.full(model.actions.size, np.inf, np.float32)
        demonstrated = (model.actions.play_motion * model.actions.scale).numpy()
        self.profile = Profile(
            task, digest, _HISTORY, CHUNK, manifest.replan_steps, task.modelled, unlimited, demonstrated
        )
        self.see, self.sample = Sight(task, model.eyes), Sampler(task, model)


def loaded_once(load: Callable[[Path], Loaded]) -> Callable[[Path], Loaded]:
    """Exporting takes far longer than an episode. A folder is read again once its manifest has changed."""
    cached = lru_cache(maxsize=8)(lambda folder, _: load(folder))
    return lambda folder: cached(folder, (folder / MANIFEST).is_file() and (folder / MANIFEST).read_bytes())


load_policy = loaded_once(Policy)


class Imitation:
    """A controller. It has no world model, so under delay it can only skip the steps that are committed."""

    def __init__(self, folder: Path, temperature: float, replan_steps: int | None = None) -> None:
        self.policy, self.temperature = load_policy(folder), temperature
        self.profile = replace(self.policy.profile, replan_steps=replan_steps or self.policy.profile.replan_steps)
        self.see = self.policy.see

    def encode(self, observed: Floats) -> Floats:
        return observed

    def check(self, latents: Floats) -> None:
        """It knows no limit to what it has seen."""

    def chunk(self, problem: Problem) -> Floats:
        """Actions (any, A) from the newest observation's step on, committed steps included."""
        return self.policy.sample(problem, self.temperature)

    def plan(self, problem: Problem) -> Plan:
        started, skipped = time.perf_counter(), len(problem.committed)
        actions = held(self.chunk(problem), skipped + CHUNK, self.profile.task)[skipped:]
        return Plan(actions, timings_s={"solve": time.perf_counter() - started})


def imitation_link(task: SimTask, folder: Path | None = None) -> LocalLink:
    """The baseline behind the client's interface: the same handshake, buffer and checks, without a socket."""
    return LocalLink(
        {task.name: Imitation(folder or policy_folder(task), _TEMPERATURES[task.name.removesuffix("-pixels")])}
    )
