"""Our world model and cost, with another method's guesses in the place of our proposals."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from epcc.bench.methods.unguarded import UnguardedPlanner
from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings, SearchSettings
from epcc.planner.cost import Costs
from epcc.planner.runtime import Graph
from epcc.planner.solver import Solver, select
from epcc.planner.stages import Stages

_KEPT, _PROMISING = 6, 3  # of the guesses, by cost: the search starts from the first many, and dwells on the second


class SeededPlanner(UnguardedPlanner, ABC):
    """Takes the cheapest of `count` guesses as it is or, with `refine`, searches from the best and the last plan."""

    def __init__(self, bundle: Bundle, settings: PlannerSettings, count: int, refine: bool) -> None:
        super().__init__(bundle, settings)
        model, horizon = bundle.model, self.profile.horizon
        choice = _Choice(self.stages, settings.search, count, refine)
        self._noise_shapes = [choice.solver.noise_shape] * refine
        shapes = [
            (model.world.state_size,),
            (1 + model.shape.generator.points, model.encoder.size),
            (1 + count, horizon, model.actions.size),
            (3, model.actions.size),
            *self._noise_shapes,
        ]
        self._choose = Graph(choice, choice.forward, *(torch.zeros(1, *shape) for shape in shapes))

    @abstractmethod
    def guess(self, state: Floats, random: np.random.Generator) -> Floats:
        """A world model's state (S,) → actions (count, H, A) in the task's units."""

    def solve(
        self,
        state: Floats,
        polylines: Floats,
        warm_starts: Floats,
        limits: Floats,
        randoms: Sequence[np.random.Generator],
        lean: bool,
    ) -> tuple[Floats, list[dict[str, float]]]:
        [random] = randoms  # one robot at a time
        guesses = np.concatenate([warm_starts, self.guess(state[0], random)])
        noise = [random.standard_normal((1, *shape), np.float32) for shape in self._noise_shapes]
        return self._choose(state, polylines, guesses[None], limits, *noise)[0], [{}]

    def last_action(self, state: Floats) -> Floats:
        """(S,) → (A,) in the task's units."""
        model = self.stages.model
        return model.actions.decode(model.world.last_action(torch.from_numpy(state))).numpy()


class _Choice(nn.Module):
    def __init__(self, stages: Stages, search: SearchSettings, count: int, refine: bool) -> None:
        super().__init__()
        self.stages, self._kept = stages, min(count, _KEPT) if refine else 1
        promising = min(self._kept, 1 + _PROMISING)
        self.solver = Solver(search, 1 + self._kept, promising, stages.horizon, stages.model.actions.size)

    def forward(
        self, state: Tensor, polyline: Tensor, guesses: Tensor, limits: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """As `Stages.solve`, with `guesses` (1, 1 + count, H, A) that begin with the last plan → (1, 1, H, A)."""
        cost, sequences, space = self.stages.cost, self.stages.sequences, self.stages.model.actions
        track, bounds = cost.track(polyline), sequences.bounds(state, *limits.unbind(dim=1))

        def score(motions: Tensor) -> tuple[Tensor, Costs]:
            motions = sequences.limit(motions, bounds)
            return motions, cost(state, track, sequences.actions(motions, bounds))

        guessed = sequences.motions(space.encode(guesses).flatten(2), bounds)
        motions, costs = score(guessed[:, 1:])
        best = select(motions, costs.total.topk(self._kept, largest=False).indices)
        if noise is not None:
            population = self.solver(torch.cat([guessed[:, :1], best], dim=1), noise, score)
            best = select(population.motions, population.ranking[:, :1])
        return space.decode(sequences.actions(best, bounds).reshape(1, 1, self.stages.horizon, space.size))
