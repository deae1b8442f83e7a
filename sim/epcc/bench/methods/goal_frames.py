"""The demonstrations' last frames, which are all that Play+Goal knows of a task."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from epcc.bench.methods.same_sight import sight_digest
from epcc.data.episodes import Episodes
from epcc.models.bundle import Source
from epcc.models.features import regress
from epcc.models.folder import BundleError, read_folder
from epcc.models.model import Model
from epcc.models.task import Record, TaskSpec
from epcc.training.steps import read_steps, source_of
from epcc.training.vision.seeing import see


class GoalManifest(Record):
    task: TaskSpec
    demonstrations: Source
    frames: int
    sight: str  # the visual encoder's digest


class GoalFrames(nn.Module):
    def __init__(self, manifest: GoalManifest) -> None:
        super().__init__()
        self.observed = nn.Buffer(torch.zeros(manifest.frames, len(manifest.task.modelled)))


def last_frames(demonstrations: Episodes, model: Model) -> tuple[GoalManifest, GoalFrames]:
    """As the model's eyes see them. Those with an object out of view are left out."""
    # The first frame shows a goal that the last may hide, and the last but one gives a gripper's command.
    starts, ends = demonstrations.starts, demonstrations.ends
    rows = np.stack([starts, np.maximum(starts, ends - 2), ends - 1], axis=1).ravel()
    glimpses = replace(
        demonstrations,
        observations={key: column[rows] for key, column in demonstrations.observations.items()},
        actions=demonstrations.actions[rows],
        ends=3 * np.arange(1, len(ends) + 1),
        frames={key: frames.take(rows) for key, frames in demonstrations.frames.items()},
    )
    seen = see(model.task, model.eyes, glimpses)
    observed = read_steps(seen, model.task).observed[seen.ends[seen.lengths == 3] - 1]
    manifest = GoalManifest(
        task=model.task, demonstrations=source_of(demonstrations), frames=len(observed), sight=sight_digest(model.eyes)
    )
    frames = GoalFrames(manifest)
    frames.observed.copy_(observed)
    return manifest, frames


def fit_goal(folder: Path, model: Model) -> tuple[Tensor, Tensor]:
    """A matrix (D, D) and an offset (D,) that take a latent to the goal's: the last frames' mean, given its goals."""
    manifest, frames, _ = read_folder(folder, GoalManifest, GoalFrames)
    if manifest.task.modelled != model.task.modelled or manifest.sight != sight_digest(model.eyes):
        raise BundleError(f"The goal frames in {folder} have other values or another visual encoder than the bundle.")
    latents = model.encoder(frames.observed)
    return regress(latents * model.encoder.mask("goal"), latents)
