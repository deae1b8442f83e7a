"""Telling from the contours that the demonstrations would stop here."""

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.model import Model

# How far a contour may lead, in seconds at the demonstrations' typical speed. A hand wanders on after its task.
_ROBOT_REACH_S, _OBJECT_REACH_S = 0.8, 0.3
_SETTLED_S = 0.8  # of short contours, less the time of long ones: one short contour may be chance
_MAX_CREDIT_S = 0.2  # for one contour, however rarely the robot asks


class Ending:
    def __init__(self, model: Model) -> None:
        robot, objects = model.encoder.mask("robot").numpy(), model.encoder.mask("object").numpy()
        parts = [(robot, _ROBOT_REACH_S), (objects, _OBJECT_REACH_S)] if objects.any() else [(robot, _OBJECT_REACH_S)]
        speed = model.generator.step.numpy() * model.task.rate_hz
        self._metric = np.array([mask / mask.sum() / (reach_s * speed) ** 2 for mask, reach_s in parts]).T
        self._period_s = 1 / model.task.rate_hz

    def short(self, latents: Floats, polylines: Floats) -> list[bool]:
        """(B, D), (B, L + 1, D). Measured from the latent, so the contour of an object that still coasts is long."""
        short: list[bool] = ((np.square(polylines - latents[:, None]) @ self._metric).max(axis=(1, 2)) < 1).tolist()
        return short

    def add(self, ended_s: float, short: bool, steps: int) -> tuple[float, bool]:
        """The running sum after a contour that came so many steps after the last, and whether this is the end."""
        credit_s = min(steps * self._period_s, _MAX_CREDIT_S)
        ended_s = min(max(0.0, ended_s + (credit_s if short else -credit_s)), _SETTLED_S)
        return ended_s, short and ended_s > _SETTLED_S - 1e-4
