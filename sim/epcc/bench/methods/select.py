"""Select: the best of the imitation policy's chunks, each at each of SuP's rates, under our world model and cost."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import Field

from epcc.bench.imitation import ImitationManifest, ImitationModel
from epcc.bench.methods import bundle_folder, policy_folder
from epcc.bench.methods.retiming import RATES, held, retime
from epcc.bench.methods.same_sight import sight_digest
from epcc.bench.methods.seeded import SeededPlanner
from epcc.data.episodes import Floats
from epcc.models.bundle import load_bundle
from epcc.models.folder import BundleError, read_folder
from epcc.models.task import Record
from epcc.planner.runtime import Graph
from epcc.sim.tasks import SimTask

if TYPE_CHECKING:
    import optuna


class Settings(Record):
    chunks: int = Field(default=4, ge=1)  # drawn from the policy for each plan
    temperature: float = 1.0  # scales its starting noise
    fastest: float = Field(default=max(RATES), ge=min(RATES))
    velocity: float = 0.5  # the share of the last step's movement that the policy is shown: it knows only slow ones


def suggest(trial: optuna.Trial, task: SimTask) -> Settings:
    return Settings(
        chunks=trial.suggest_int("chunks", 2, 8, step=2),
        temperature=trial.suggest_float("temperature", 0.2, 1.5),
        fastest=trial.suggest_categorical("fastest", RATES[1:]),
        velocity=trial.suggest_float("velocity", 0.2, 1),
    )


def controller(task: SimTask, settings: Settings, folder: Path | None = None) -> ChunkPlanner:
    return ChunkPlanner(task, settings, folder)


class ChunkPlanner(SeededPlanner):
    """With `search`, which changes the bundle's search settings, our solver goes on from the best chunks."""

    def __init__(
        self, task: SimTask, settings: Settings, folder: Path | None, search: dict[str, float] | None = None
    ) -> None:
        bundle = load_bundle(folder or bundle_folder(task))
        theirs, policy, _ = read_folder(policy_folder(task), ImitationManifest, ImitationModel)
        model = bundle.model
        if theirs.task.modelled != model.task.modelled or sight_digest(policy.eyes) != sight_digest(model.eyes):
            raise BundleError(f"The policy of {task.name} has other values or another visual encoder than the bundle.")
        self._settings, self._rates = settings, [rate for rate in RATES if rate <= settings.fastest]
        ours = bundle.manifest.planner.changed({"search": search or {}})
        super().__init__(bundle, ours, settings.chunks * len(self._rates), refine=search is not None)
        self._policy_noise = (settings.chunks, policy.flow.sample_size)
        observed = torch.ones(settings.chunks, 2, len(model.task.modelled))
        self._sample = Graph(policy, policy.forward, observed, torch.zeros(self._policy_noise))

    def guess(self, state: Floats, random: np.random.Generator) -> Floats:
        model, settings, task = self.stages.model, self._settings, self.profile.task
        now, before = (read(torch.from_numpy(state)) for read in (model.world.latent, model.world.previous_latent))
        observed = model.encoder.decode(torch.stack([now.lerp(before, settings.velocity), now])).numpy()
        noise = settings.temperature * random.standard_normal(self._policy_noise, np.float32)
        [chunks] = self._sample(np.tile(observed, (settings.chunks, 1, 1)), noise)
        previous = self.last_action(state)
        retimed = (retime(chunk, rate, previous, task) for chunk in chunks for rate in self._rates)
        return np.array([held(actions, self.profile.horizon, task) for actions in retimed])
