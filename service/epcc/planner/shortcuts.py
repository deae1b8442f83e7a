"""Leaving the contour, where the pilot knows a quicker way to the demonstrations' end."""

from collections.abc import Sequence

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.pilot import Pilot
from epcc.planner.cost import TERMS
from epcc.planner.problem import Misfit
from epcc.planner.runtime import Graph
from epcc.planner.search import blank_inputs
from epcc.planner.stages import Stages

_NEAR = 0.7  # radii of the destination. From there the contour finishes the task, as the demonstrations do.
_LEFT = 0.8  # the most of the way that a shortcut may leave to go
_FULL_PACE = 0.99
_MISFIT_S = 0.1  # of the objects. The pilot leans on the model more than a contour does, and loses where it is wrong.


class Shortcuts:
    def __init__(self, stages: Stages, pilot: Pilot) -> None:
        state, polyline, *_, limits = blank_inputs(stages)
        self.graph = Graph(stages, stages.shortcut, state, polyline, limits, batched=True)
        self._destination, self._metric = pilot.destination.numpy(), pilot.metric.square().numpy()
        self._low, self._high = pilot.region.numpy()
        self._full_motion = _FULL_PACE * (stages.model.actions.play_motion * stages.model.actions.scale).numpy()

    def __call__(
        self, state: Floats, polylines: Floats, limits: Floats, misfits: Sequence[Misfit]
    ) -> dict[int, tuple[Floats, dict[str, float]]]:
        """By row, the plan (1, H, A) and cost terms of each robot that takes one. The rest need a search.

        The pilot has only flown at full pace, so a robot that is limited or slowed keeps to the contour.
        """
        latents = state[:, : len(self._metric)]
        distances, inside = self._distances(latents), ((latents >= self._low) & (latents <= self._high)).all(axis=1)
        predictable = [misfit.seconds[1] < _MISFIT_S for misfit in misfits]
        [rows] = (
            (distances > _NEAR) & inside & predictable & (limits[:, 2] >= self._full_motion).all(axis=1)
        ).nonzero()
        if not len(rows):
            return {}
        plans, terms, reached = self.graph(state[rows], polylines[rows], limits[rows])
        taken = self._distances(reached) < np.maximum(_NEAR, _LEFT * distances[rows])
        return {
            row: (plan, dict(zip(TERMS, costs, strict=True)))
            for row, plan, costs, takes in zip(rows.tolist(), plans, terms.tolist(), taken, strict=True)
            if takes
        }

    def _distances(self, latents: Floats) -> Floats:
        """`Pilot.distance`, without the cost of a call into torch."""
        gaps = latents - self._destination
        distances: Floats = np.sqrt(gaps * gaps @ self._metric)
        return distances
