"""The stored episodes that belong to today's weights and settings."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from epcc.bench.methods import bundle_folder
from epcc.bench.scores import Scores, rates, score
from epcc.bench.study.bundles import trained_folder, training_notes
from epcc.bench.study.cells import Cell
from epcc.bench.study.runner import UNLOADABLE, Study
from epcc.bench.study.store import Outcome, open_store
from epcc.models.fitness import Fitness
from epcc.models.folder import MANIFEST

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Result:
    cell: Cell
    outcomes: list[Outcome]  # of the first starts; at least one
    fingerprint: str = ""
    fitness: Fitness | None = None  # of EPCC's bundle
    measured_pace: float | None = None  # of the study's own play

    @cached_property
    def completions_s(self) -> list[float | None]:
        return [outcome.completion_s for outcome in self.outcomes]

    @cached_property
    def scores(self) -> Scores:
        return score(self.completions_s, self.cell.course.hold_s, self.cell.course.limit_s)

    @cached_property
    def rates(self) -> Values:
        return rates(self.completions_s, self.cell.course.hold_s, self.cell.course.limit_s)

    def column(self, name: str) -> Values:
        """A field of each outcome, with NaN for None."""
        return np.array([getattr(outcome, name) for outcome in self.outcomes], float)


Results = dict[Cell, Result]  # lacks the cells that have no episode yet


def load_results(study: Study, cells: Iterable[Cell]) -> Results:
    results = {}
    with open_store(study.folder) as store:
        for cell in cells:
            try:
                key = study.key(cell)
            except UNLOADABLE:
                continue
            if outcomes := store.outcomes(key, study.episodes):
                own = trained_folder(study.folder, cell)
                manifest = json.loads(((own or bundle_folder(cell.course)) / MANIFEST).read_bytes())
                fitness = Fitness(**manifest["fitness"]) if cell.method == "epcc" and manifest.get("fitness") else None
                pace = json.loads(training_notes(own).read_bytes())["measured_pace"] if own else None
                results[cell] = Result(cell, outcomes, key[1], fitness, pace)
    return results
