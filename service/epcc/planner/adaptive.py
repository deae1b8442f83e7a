"""Planning on an unknown table: the last moments of a robot's stream say how long its objects coast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.planner.planner import Planner
from epcc.planner.problem import Plan, Problem, Stretch
from epcc.planner.sharing import ContourStore

_MOVING = 0.3  # steps of the demonstrations
_FLOOR = 0.05  # steps of the demonstrations: errors below this tell no table from another
_KEPT = 0.85  # of the evidence, at each prediction that does tell them apart
_TELLING = 0.3  # the spread of the errors' logarithms that counts in full
_MOST_ERROR = 1e6


def planner_for(bundle: Bundle, changes: dict[str, object] | None = None) -> Planner:
    """`changes` are to the bundle's planner settings."""
    if bundle.manifest.tables:
        return AdaptivePlanner(bundle, changes or {})
    return Planner(bundle, bundle.manifest.planner.changed(changes or {}))


class AdaptivePlanner(Planner):
    """Plans for the kind of table on which the world model has lately predicted a robot's objects best.

    The evidence against each kind is a fading sum of the logarithm of its error. So a collision, which every kind gets
    wrong, counts for little, and a free slide for much. It travels with the robot.
    """

    def __init__(self, bundle: Bundle, changes: dict[str, object]) -> None:
        tables = bundle.manifest.tables
        *others, last = ((bundle.on(table), table.planner.changed(changes)) for table in tables)
        super().__init__(*last)
        self._planners = [*(Planner(*other) for other in others), self]
        self.profile = replace(self.profile, tables=len(tables))
        self._retentions = np.array([table.retention for table in tables], np.float32)
        self._objects = (bundle.model.encoder.mask("object") / bundle.model.generator.step).numpy()
        # Until an object has moved, a slippery table is the safe guess: it makes the first push a gentle one.
        self._prior = 0.01 * np.abs(np.arange(len(tables)) - 2 * len(tables) // 3)

    def use_gpu(self, batch: int) -> None:
        for planner in self._planners:
            Planner.use_gpu(planner, batch)

    def plan_together(
        self, problems: Sequence[Problem], lean: bool = False, store: ContourStore | None = None
    ) -> list[Plan]:
        evidence = self._weigh(problems)
        kinds, plans = evidence.argmin(axis=1), dict[int, Plan]()
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind).tolist()
            theirs = Planner.plan_together(self._planners[kind], [problems[row] for row in rows], lean, store)
            plans |= dict(zip(rows, theirs, strict=True))
        return [replace(plans[row], table_evidence=tuple(sums)) for row, sums in enumerate(evidence.tolist())]

    def _moved(self, stretch: Stretch) -> bool:
        """Objects at rest look the same on every table."""
        ends = np.array([stretch.latents[-2], stretch.outcomes[-1]]) - stretch.latents[-1]
        return bool(np.abs(ends * self._objects).max() > _MOVING)

    def _weigh(self, problems: Sequence[Problem]) -> Floats:
        """(B, kinds)"""
        evidence = np.array([problem.table_evidence or self._prior for problem in problems], np.float32)
        known = {
            row: problem.stretch
            for row, problem in enumerate(problems)
            if problem.stretch and self._moved(problem.stretch)
        }
        if not known:
            return evidence
        each = [stretch for stretch in known.values() for _ in self._retentions]
        predicted = self._roll(each, [one.actions for one in each], np.tile(self._retentions, len(known)))[-1]
        gaps = (predicted[:, : len(self._objects)] - [one.outcomes[-1] for one in each]) * self._objects
        errors = np.log(_FLOOR + np.fmin(np.linalg.norm(gaps, axis=1), _MOST_ERROR)).reshape(len(known), -1)
        errors -= errors.min(axis=1, keepdims=True)
        fading = _KEPT ** np.minimum(errors.max(axis=1, keepdims=True) / _TELLING, 1)
        evidence[list(known)] = fading * evidence[list(known)] + errors
        return evidence
