"""How wrong the world model is on a live robot, against how wrong it was on held-out play."""

import math

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle

_FLOOR = 0.02  # steps of the demonstrations: an error below this is none, however exact the model was
_MOVING = 0.3  # steps of the demonstrations


def held_out_errors(bundle: Bundle) -> Floats:
    """(steps, D): the median error of each latent dimension after 1, 2, ... steps."""
    encoder, held_out = bundle.model.encoder, bundle.manifest.held_out_error
    spreads = iter(encoder.spread.tolist())
    columns = [
        np.array(held_out.get(source.name) or [0.0], np.float32)
        / ((180 / math.pi if source.unit == "deg" else 1) if source.angle else next(spreads))
        for source in encoder.sources
    ]
    steps = max(map(len, columns))
    return np.array([np.pad(column, (0, steps - len(column)), "edge") for column in columns], np.float32).T


class Surprise:
    def __init__(self, bundle: Bundle) -> None:
        encoder = bundle.model.encoder
        objects = encoder.mask("object")
        scale = (objects if objects.any() else encoder.mask("robot")) / bundle.model.generator.step
        self._metric = scale.double().square().numpy()
        self._level = max(_FLOOR, math.sqrt(held_out_errors(bundle)[0] ** 2 @ self._metric))

    def __call__(self, before: Floats, predicted: Floats, outcome: Floats) -> list[float | None]:
        """Latents (B, D) of one step → the ratio, where an object moved or was expected to."""
        gaps = np.array([outcome - before, predicted - before, predicted - outcome], np.float64)
        return [
            error / self._level if max(moved, expected) > _MOVING else None
            for moved, expected, error in np.sqrt(gaps * gaps @ self._metric).T.tolist()
        ]
