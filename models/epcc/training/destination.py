"""Whether the demonstrations show one place to take the objects, and no way that must be kept to."""

from typing import NamedTuple

import torch
from torch import Tensor

from epcc.models.model import Model
from epcc.training.steps import Steps

# Lengths are in seconds at the demonstrations' typical speed.
_LEAST_RADIUS_S = 0.3
_WITHIN = 0.9  # share of the demonstrations that end within the radius
_MOST_RADIUS = 0.15  # of the way from a typical start
_MOST_RETREAT = 0.1  # the same
_SETTLED = 0.25  # of a robot value's spread. One whose ends agree this well belongs to the destination too.
_CHORDS, _MOST_POINTS = 2000, 30_000
_LEAST_GAP_S = 0.1
_LEAST_EPISODES = 20
_FRINGE = 0.004
_ANYWHERE = 1e6


class Destination(NamedTuple):
    latent: Tensor  # (D,)
    metric: Tensor  # (D,) in which its radius is 1
    region: Tensor  # (2, D) low and high


def find_destination(model: Model, demonstrations: Steps) -> Destination | None:
    """None unless they all end alike, head there throughout, and go round nothing."""
    latents, episodes = model.encoder(demonstrations.observed), demonstrations.episodes
    if len(episodes.ends) < _LEAST_EPISODES:
        return None
    speed = model.generator.step * model.task.rate_hz
    objects, robot = (model.encoder.mask(role) / speed for role in ("object", "robot"))
    end = latents[episodes.ends - 1].median(dim=0).values
    distances = ((latents - end) * objects).norm(dim=1)
    radius = max(_LEAST_RADIUS_S, float(distances[episodes.ends - 1].quantile(_WITHIN)))
    way = float(distances[episodes.starts].median())
    retreats = torch.stack(
        [(one - one.cummin(dim=0).values).max() for one in distances.split_with_sizes(episodes.lengths.tolist())]
    )
    if radius > _MOST_RADIUS * way or retreats.quantile(_WITHIN) > _MOST_RETREAT * way:
        return None
    elsewhere = latents[torch.randint(len(latents), (_CHORDS,))]
    if any(_go_round(model, demonstrations, latents, *aim) for aim in ((end, objects), (elsewhere, robot))):
        return None
    settled = (latents[episodes.ends - 1] - end).abs().quantile(_WITHIN, dim=0) < _SETTLED * latents.std(dim=0)
    return Destination(end, (objects + robot * settled) / radius, object_region(model, latents, _FRINGE))


def object_region(model: Model, latents: Tensor, fringe: float) -> Tensor:
    """(2, D): where objects lie, but for a share of the steps at either end of each axis.

    Out there, one may be against a wall, which a quick push would jam it into.
    """
    placed = torch.tensor([source.role == "object" and not source.angle for source in model.encoder.sources])
    beyond = int(fringe * len(latents))
    return latents.sort(dim=0).values[[beyond, -1 - beyond]].where(placed, torch.tensor([[-_ANYWHERE], [_ANYWHERE]]))


def _go_round(model: Model, demonstrations: Steps, latents: Tensor, aims: Tensor, metric: Tensor) -> bool:
    """Whether straight lines to `aims` stray further from the demonstrations than those do from one another."""
    numbers = torch.repeat_interleave(torch.from_numpy(demonstrations.episodes.lengths))
    known, drawn = torch.randperm(len(latents))[:_MOST_POINTS], torch.randint(len(latents), (_CHORDS,))
    on_chords = model.encoder(model.encoder.decode(latents[drawn].lerp(aims, torch.rand(_CHORDS, 1))))
    points, gaps, usual = latents[known] * metric, [], []
    for rows, between in zip(drawn.chunk(20), on_chords.chunk(20), strict=True):  # in pieces, to bound the memory
        gaps.append(torch.cdist(between * metric, points).amin(dim=1))
        own = numbers[rows, None] == numbers[known]
        usual.append(torch.cdist(latents[rows] * metric, points).masked_fill(own, torch.inf).amin(dim=1))
    return bool(torch.cat(gaps).quantile(0.99) > _LEAST_GAP_S + 1.5 * torch.cat(usual).quantile(0.99))
