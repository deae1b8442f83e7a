"""The planner settings that tuning may change, and how far."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from epcc.models.bundle import Manifest
from epcc.models.settings import PlannerSettings

_MAX_SAMPLES, _MAX_ROUNDS = 4096, 8


class Space:
    """Settings are named as `cost.horizon`. None of them changes what a plan costs, unless `rollouts` allows it."""

    def __init__(self, manifest: Manifest, rollouts: int | None = None) -> None:
        self._original, self._rollouts = manifest.planner, rollouts
        cost, search = manifest.planner.cost, manifest.planner.search
        ranges = {
            "contour_noise": (0.0, 1.0),
            "cost.max_progress": (0.1, 1.0),
            "cost.robot_weight": (0.1, 2.0),
            "cost.smoothness_weight": (0.02, 2.0),
            "search.first_noise": (0.1, 3.0),
            "search.last_noise": (0.03, 1.0),
        }
        if cost.kind == "paper":
            ranges["cost.paper_weight"] = (100.0, 30_000.0)
        else:
            ranges["cost.progress_weight"] = (0.5, 40.0)
            if manifest.shape.world.doubts:
                ranges["cost.doubt_weight"] = (1.0, 300.0)
            if cost.coasting_steps:
                ranges |= {"cost.lead": (0.0, 1.0), "cost.rest_weight": (0.5, 10.0)}
        self.distributions: dict[str, BaseDistribution] = {}
        for name, (low, high) in ranges.items():
            value = read(manifest.planner, name)  # the range must hold the bundle's own
            self.distributions[name] = FloatDistribution(min(low, value), max(high, value), log=min(low, value) > 0)
        if rollouts:
            if rollouts < (own := search.samples * search.rounds):
                raise ValueError(f"The bundle already takes {own} rollouts a plan, which is more than {rollouts}.")
            self.distributions |= {
                "search.samples": IntDistribution(max(16, search.elites), min(rollouts, _MAX_SAMPLES), log=True),
                "search.rounds": IntDistribution(1, max(_MAX_ROUNDS, search.rounds)),
            }

    def values(self, settings: PlannerSettings) -> dict[str, float]:
        return {name: read(settings, name) for name in self.distributions}

    def settings(self, values: Mapping[str, float]) -> PlannerSettings:
        changes: dict[str, Any] = {}
        for name, value in values.items():
            group, _, field = name.rpartition(".")
            if isinstance(value, float) and value != read(self._original, name):
                value = float(f"{value:.3g}")  # as people would write it
            (changes.setdefault(group, {}) if group else changes)[field] = value
        if self._rollouts:
            search = changes["search"]
            search["rounds"] = min(search["rounds"], self._rollouts // search["samples"])
        return self._original.changed(changes)


def read(settings: PlannerSettings, name: str) -> float:
    value: float = attrgetter(name)(settings)
    return value
