"""Running the visual encoder on a robot's frames."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.models.overhead import overhead
from epcc.models.task import TaskSpec
from epcc.models.vision import Eye
from epcc.planner.runtime import Graph


class Sight:
    def __init__(self, task: TaskSpec, eyes: Iterable[Eye]) -> None:
        self._cameras = task.cameras
        # Most plans bring two new frames, and a pair costs much less than two singles.
        self._eyes = {
            key: {
                count: Graph(eye, eye.forward, torch.zeros(count, camera.height, camera.width, 3, dtype=torch.uint8))
                for count in (1, 2)
            }
            for (key, camera), eye in zip(task.cameras.items(), eyes, strict=True)
        }

    def __call__(self, frames: Mapping[str, Sequence[Pixels]]) -> Floats:
        """n RGB frames of each camera → the values that they show (n, V), camera after camera; NaN where hidden."""
        columns = []
        for key, graphs in self._eyes.items():
            pairs = (overhead(frames[key][at : at + 2], self._cameras[key]) for at in range(0, len(frames[key]), 2))
            columns.append(np.concatenate([graphs[len(pair)](pair)[0] for pair in pairs]))
        return np.concatenate(columns, axis=1)
