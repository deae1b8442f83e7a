"""What can be learned of a trained model without a simulator. `verdict` judges it.

A *miss* is the world model's median error as a share of the change that it had to predict: 0 is perfect, and 1 is
as good as predicting that nothing moves. Only clips in which something moves count, as most others are trivial.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from epcc.models.model import Model
from epcc.training.steps import Steps
from epcc.training.world import Clips

_AHEAD_S = 0.4
_MAX_AHEAD = 8  # steps, as in `Clips`
_MOVING = 0.5  # of the demonstrations' usual speed
_CLIPS = 15_000
_MIN_CLIPS = 30  # for a median
_BAND_TOPS = (1.0, 2.0, 3.0, math.inf)


class Band(NamedTuple):
    """Play whose fastest motion lies between two multiples of the demonstrations' pace."""

    low: float
    high: float
    miss: float


@dataclass(frozen=True)
class Evidence:
    ahead_s: float  # how far misses look
    subject: str  # of the bands: "object" where the demonstrations move any, and otherwise "robot"
    demonstrations: dict[str, float]  # the miss, by role
    bands: list[Band] | None  # of held-out play, slowest first, where it has enough motion; None if none is at hand
    timing_gain: float  # how many times better the robot is predicted with the demonstrations' actions a step off
    play_pace: float | None  # its largest motion against the demonstrations'; None if the model learned from no play
    progress: float | None  # see `imagined_progress`


class Clipped(NamedTuple):
    """Stretches of a recording."""

    steps: Steps
    rows: Tensor  # (n, K + H): the history, then at least `_MAX_AHEAD` steps


def any_clips(model: Model, steps: Steps) -> Clipped:
    rows = steps.windows(model.world.history - 1, _MAX_AHEAD)
    return Clipped(steps, rows[torch.randperm(len(rows))[:_CLIPS]])


def held_out_clips(model: Model, steps: Steps) -> Clipped:
    return Clipped(steps, torch.unique(Clips(model, steps, held_out=True).draw_rows(_CLIPS), dim=0))


@torch.no_grad()
def gather_evidence(
    model: Model, shown: Clipped, played: Clipped | None, knows_play: bool, progress: float | None
) -> Evidence:
    """The world model must not have trained on `shown` or `played`."""
    ahead = min(_MAX_AHEAD, max(1, round(_AHEAD_S * model.task.rate_hz)))
    misses = {role: _median(_misses(model, shown, role, ahead)) for role in ("robot", "object")}
    demonstrations = {role: miss for role, miss in misses.items() if miss is not None}
    subject = "object" if "object" in demonstrations else "robot"
    return Evidence(
        ahead_s=ahead / model.task.rate_hz,
        subject=subject,
        demonstrations=demonstrations,
        bands=_bands(model, played, subject, ahead) if played else None,
        timing_gain=_timing_gain(model, shown),
        play_pace=float(_paces(model, model.actions.play_motion).quantile(0.5)) if knows_play else None,
        progress=progress,
    )


def _bands(model: Model, played: Clipped, role: str, ahead: int) -> list[Band]:
    history, misses = model.world.history, _misses(model, played, role, ahead)
    actions = model.actions.encode(played.steps.previous[played.rows[:, history - 1 : history + ahead]])
    paces = _paces(model, model.actions.motion(actions[:, :-1], actions[:, 1:]).abs()).amax(dim=(1, 2))
    return [
        Band(low, high, miss)
        for low, high in zip((0.0, *_BAND_TOPS), _BAND_TOPS, strict=False)
        if (miss := _median(misses[(low <= paces) & (paces < high)])) is not None
    ]


def _paces(model: Model, motions: Tensor) -> Tensor:
    """(..., A) → multiples of the demonstrations' largest, for the actions that set the pace. A grip does not."""
    demonstrated = model.generator.demonstrated_motion
    needed = demonstrated > 0
    arm = needed & torch.tensor([not value.gripper for value in model.task.action])
    return (motions / demonstrated)[..., arm if arm.any() else needed]


def _timing_gain(model: Model, shown: Clipped) -> float:
    misses = [
        _median(_misses(model, Clipped(replace(shown.steps, previous=shown.steps.previous[rows]), shown.rows), "robot"))
        for rows in shown.steps.windows(1, 1).T
    ]
    early, recorded, late = ((miss or 0.0) + 0.02 for miss in misses)  # below that, one is as good as another
    return recorded / min(early, late)


def _misses(model: Model, clips: Clipped, role: str, ahead: int = 1) -> Tensor:
    """(n,) with NaN where nothing of this role moves."""
    world, rows = model.world, clips.rows[:, : model.world.history + ahead]
    latents, actions = model.encoder(clips.steps.observed[rows]), model.actions.encode(clips.steps.previous[rows])
    state = world.state(latents[:, : world.history], actions[:, : world.history], clips.steps.retention_at(rows[:, 0]))
    predicted = world.latent(world.rollout(state, actions[:, world.history :].unbind(dim=1))[-1])
    metric = model.encoder.mask(role) / model.generator.step
    error, change = (((guess - latents[:, -1]) * metric).norm(dim=1) for guess in (predicted, world.latent(state)))
    counts = (change > _MOVING * ahead) & (rows[:, -1] > rows[:, -2])  # an episode's last row repeats
    misses: Tensor = (error / change).nan_to_num(nan=math.inf).where(counts, torch.nan)
    return misses


def _median(misses: Tensor) -> float | None:
    return float(misses.nanmedian()) if (~misses.isnan()).sum() >= _MIN_CLIPS else None
