"""Running the visual encoder on a robot's frames."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.models.task import TaskSpec
from epcc.models.vision import OUT_OF_VIEW, Eye
from epcc.planner.problem import UntrustedError
from epcc.planner.runtime import Graph


class Sight:
    def __init__(self, task: TaskSpec, eyes: Iterable[Eye]) -> None:
        # Most plans bring two new frames, and a pair costs much less than two singles.
        self._eyes = {
            key: {
                count: Graph(eye, eye.forward, torch.zeros(count, camera.height, camera.width, 3, dtype=torch.uint8))
                for count in (1, 2)
            }
            for (key, camera), eye in zip(task.cameras.items(), eyes, strict=True)
        }

    def __call__(self, frames: Mapping[str, Sequence[Pixels]]) -> Floats:
        """n RGB frames of each camera → the values that they show (n, V), camera after camera."""
        columns = []
        for key, graphs in self._eyes.items():
            pairs = (np.array(frames[key][first : first + 2]) for first in range(0, len(frames[key]), 2))
            values, odds = map(np.concatenate, zip(*(graphs[len(pair)](pair) for pair in pairs), strict=True))
            if not (in_view := odds.min(axis=0) >= OUT_OF_VIEW).all():
                raise UntrustedError(
                    f"Camera {key!r} does not show object {in_view.argmin() + 1} of the {len(in_view)} that it was"
                    " trained on. Check that it is in view, that the lens is clear, and the colour order."
                )
            columns.append(values)
        return np.concatenate(columns, axis=1)
