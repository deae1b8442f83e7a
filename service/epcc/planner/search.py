"""The exported search, at its two budgets."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.models.settings import PlannerSettings
from epcc.planner.cost import TERMS
from epcc.planner.noise import normal
from epcc.planner.runtime import Graph
from epcc.planner.stages import Stages

_LEAN_SAMPLES = (16, 32)  # the fewest and the most


def lean_settings(settings: PlannerSettings) -> PlannerSettings:
    """One round of a third of the samples. As it is both the first and the last, its noise lies between theirs."""
    search = settings.search
    samples = max(search.elites, int(np.clip(search.samples // 3, *_LEAN_SAMPLES)))
    noise = math.sqrt(search.first_noise * search.last_noise)
    return settings.changed({"search": {"samples": samples, "rounds": 1, "first_noise": noise}})


def blank_inputs(stages: Stages) -> list[torch.Tensor]:
    """Of `Stages.solve`, for one robot."""
    world = stages.model.world
    shapes = [
        (world.state_size,),
        (1 + len(stages.model.generator.reach), world.latent_size),
        (stages.horizon, world.action_size),
        stages.solver.noise_shape,
        (3, world.action_size),
    ]
    return [torch.zeros(1, *shape) for shape in shapes]


class Search:
    def __init__(self, stages: Stages) -> None:
        self._noise_shape = stages.solver.noise_shape
        self.graph = Graph(stages, stages.solve, *blank_inputs(stages), batched=True)

    def __call__(
        self,
        state: Floats,
        polylines: Floats,
        warm_starts: Floats,
        limits: Floats,
        randoms: Sequence[np.random.Generator],
    ) -> tuple[Floats, list[dict[str, float]]]:
        plans, terms = self.graph(state, polylines, warm_starts, normal(randoms, self._noise_shape), limits)
        return plans, [dict(zip(TERMS, row, strict=True)) for row in terms.tolist()]
