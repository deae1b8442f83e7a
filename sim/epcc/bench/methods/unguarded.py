"""Our planner without the guard, for ablations: they must lose by what they lack, not by being slowed or held."""

from dataclasses import replace

from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings
from epcc.planner.planner import Planner
from epcc.planner.problem import Plan, Problem


class UnguardedPlanner(Planner):
    """It ignores training's verdict, takes no shortcuts, and never learns how wrong it was. For simulators only."""

    def __init__(self, bundle: Bundle, settings: PlannerSettings) -> None:
        if bundle.manifest.tables:
            raise ValueError("The ablations need a bundle for one table, and this one was trained with --tables.")
        unjudged = replace(bundle, manifest=bundle.manifest.model_copy(update={"fitness": None}))
        super().__init__(unjudged, settings.changed({"shortcuts": False}))

    def plan(self, problem: Problem) -> Plan:
        return super().plan(replace(problem, stretch=None))
