"""How wrong the world model is on a live robot, against how wrong it was on held-out play."""

import math

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle

_FLOOR = 0.02  # steps of the demonstrations: an error below this is none, however exact the model was
_MOVING = 0.3  # steps of the demonstrations


class Surprise:
    def __init__(self, bundle: Bundle) -> None:
        encoder, held_out = bundle.model.encoder, bundle.manifest.held_out_error
        spreads = iter(encoder.spread.tolist())
        errors = [
            held_out.get(source.name, (0.0,))[0]
            / ((180 / math.pi if source.unit == "deg" else 1) if source.angle else next(spreads))
            for source in encoder.sources
        ]
        objects = encoder.mask("object")
        self._scale = ((objects if objects.any() else encoder.mask("robot")) / bundle.model.generator.step).numpy()
        self._level = max(_FLOOR, float(np.linalg.norm(errors * self._scale)))

    def __call__(self, before: Floats, predicted: Floats, outcome: Floats) -> list[float]:
        """Latents (B, D) → the ratio at each step in which an object moved, or was expected to."""
        moved, expected, error = (
            np.linalg.norm(gap * self._scale, axis=1)
            for gap in (outcome - before, predicted - before, predicted - outcome)
        )
        ratios: list[float] = (error[np.maximum(moved, expected) > _MOVING] / self._level).tolist()
        return ratios
