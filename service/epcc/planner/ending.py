"""Telling from the contours that the demonstrations would stop here, or have little left to do."""

from typing import NamedTuple

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.model import Model

# How far a contour may lead, in seconds at the demonstrations' typical speed. A hand wanders on after its task.
_ROBOT_REACH_S, _OBJECT_REACH_S = 0.8, 0.3
_IDLE_ROBOT_REACH_S = 1.6
_SETTLED_S = 0.8  # of short contours, less the time of long ones: one short contour may be chance
_MAX_CREDIT_S = 0.2  # for one contour, however rarely the robot asks


class Reach(NamedTuple):
    short: bool
    idle: bool  # short, but that the robot may go further: a search has next to nothing to add to the first guesses


class Ending:
    def __init__(self, model: Model) -> None:
        robot, objects = model.encoder.mask("robot").numpy(), model.encoder.mask("object").numpy()
        parts = [(robot, _ROBOT_REACH_S), (objects, _OBJECT_REACH_S)] if objects.any() else [(robot, _OBJECT_REACH_S)]
        speed = model.generator.step.numpy() * model.task.rate_hz
        self._metric = np.array([mask / mask.sum() / (reach_s * speed) ** 2 for mask, reach_s in parts]).T
        self._idle_robot = (_IDLE_ROBOT_REACH_S / _ROBOT_REACH_S) ** 2 if objects.any() else 1.0
        self._period_s = 1 / model.task.rate_hz

    def reach(self, latents: Floats, polylines: Floats) -> list[Reach]:
        """(B, D), (B, L + 1, D). Measured from the latent, so the contour of an object that still coasts is long."""
        gaps = polylines - latents[:, None]
        return [
            Reach(max(parts) < 1, max([parts[0] / self._idle_robot, *parts[1:]]) < 1)
            for parts in (gaps * gaps @ self._metric).max(axis=1).tolist()
        ]

    def add(self, ended_s: float, short: bool, steps: int) -> tuple[float, bool]:
        """The running sum after a contour that came so many steps after the last, and whether this is the end."""
        credit_s = min(steps * self._period_s, _MAX_CREDIT_S)
        ended_s = min(max(0.0, ended_s + (credit_s if short else -credit_s)), _SETTLED_S)
        return ended_s, short and ended_s > _SETTLED_S - 1e-4
