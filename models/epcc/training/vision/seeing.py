"""Passing a whole recording through the frozen visual encoder, once and a block at a time."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from epcc.data.episodes import DataError, Episodes
from epcc.models.task import TaskSpec
from epcc.models.vision import Eye
from epcc.training.optimise import best_device

_BATCH = 64
_MIN_IN_VIEW = 0.7  # share of the frames


def see(task: TaskSpec, eyes: Iterable[Eye], episodes: Episodes) -> Episodes:
    """The recording with each camera's values under its key, less the steps at which an object is out of view."""
    if not task.cameras:
        return episodes
    device, steps = best_device(), len(episodes.actions)
    columns, in_view = {}, np.ones(steps, bool)
    for (key, camera), eye in zip(task.cameras.items(), eyes, strict=True):
        eye = copy.deepcopy(eye).to(device)
        values = np.empty((steps, len(camera.values(key))), np.float32)
        with tqdm(
            total=steps, desc=f"Encoding {episodes.name}", unit="frame", unit_scale=True, disable=None
        ) as progress:
            done = 0
            for block in episodes.frames[key].blocks(0, steps, camera.height, camera.width):
                for frames in torch.split(torch.from_numpy(block), _BATCH):
                    values[done : (done := done + len(frames))] = eye(frames.to(device)).cpu().numpy()
                progress.update(len(block))
        for column, value in zip(values.T, camera.values(key), strict=True):
            if value.role == "goal":  # it stays where it was last seen in the episode
                sightings = np.where(np.isnan(column), np.repeat(episodes.starts, episodes.lengths), np.arange(steps))
                column[:] = column[np.maximum.accumulate(sightings)]
        shown = ~np.isnan(values).any(axis=1)
        if shown.mean() < _MIN_IN_VIEW:
            raise DataError(
                f"The latent of camera {key!r} is uninformative on {episodes.name}: the encoder finds its objects in"
                f" only {shown.mean():.0%} of the frames. Both recordings need the same view and colour order, and the"
                " encoder needs enough --effort."
            )
        columns[key] = values
        in_view &= shown
    return replace(episodes, observations={**episodes.observations, **columns}).only(np.flatnonzero(in_view))
