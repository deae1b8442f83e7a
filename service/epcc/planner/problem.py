"""What is asked of a controller, and what it answers. Actions and observations are in the task's units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.models.fitness import Fitness
from epcc.models.task import ObservedValue, TaskSpec

_MAX_COMMITTED_S = 2.0  # a prediction this far ahead is of little use, and each step costs the server time

Budget = Literal["full", "lean", "shortcut"]  # of the search; a shortcut needs none


class ActionLimits(NamedTuple):
    low: Floats  # (A,)
    high: Floats
    max_motion: Floats


class Stretch(NamedTuple):
    """The steps that the robot has taken since its last plan."""

    latents: Floats  # (K, D) before them
    executed: Floats  # (K, A) the actions that led to those
    actions: Floats  # (n, A)
    outcomes: Floats  # (1..n, D) after the last of them


class Misfit(NamedTuple):
    """How badly the model has lately predicted one robot."""

    seconds: tuple[float, ...] = (0.0, 0.0)  # running sums, for the robot's values and the objects'
    error: Floats | None = None  # (D,) of the last prediction


@dataclass(frozen=True)
class Problem:
    latents: Floats  # (K, D) oldest first
    executed: Floats  # (K, A) the actions that led to them
    committed: Floats  # (any, A) the plan starts after these
    warm_start: Floats  # (0..H, A) what is left of the last plan, from the new plan's first step
    limits: ActionLimits
    seed: tuple[int, ...]
    want_view: bool = False
    recent_contours: Sequence[int] = ()  # the keys of the last few plans'
    stretch: Stretch | None = None
    steps_since_plan: int = 0
    misfit: Misfit = field(default_factory=Misfit)  # this and the rest come from the last plan
    ended_s: float = 0.0
    table_evidence: tuple[float, ...] = ()


class View(NamedTuple):
    contour: Floats  # (L + 1, O)
    predicted: Floats  # (H, O)
    candidates: Floats  # (N, H, O)


@dataclass(frozen=True)
class Plan:
    actions: Floats  # (H, A); (0, A) with a hold_reason
    cost_terms: dict[str, float] = field(default_factory=dict)
    timings_s: dict[str, float] = field(default_factory=dict)
    view: View | None = None
    contour_key: int | None = None  # where contours are shared
    misfit: Misfit | None = None
    surprise: float | None = None  # the first step's error as a multiple of the held-out one, if objects moved
    slow_reason: str = ""
    hold_reason: str = ""
    ended_s: float = 0.0  # for how long contours have been short
    at_end: bool = False
    budget: Budget = "full"
    table_evidence: tuple[float, ...] = ()  # against each kind of table


@dataclass(frozen=True)
class Profile:
    """The facts about a controller that a robot's stream needs."""

    task: TaskSpec
    digest: str
    history: int  # K
    horizon: int  # H
    replan_steps: int
    latents: Sequence[ObservedValue]  # D of them: what each latent dimension comes from
    max_motion: Floats  # (A,) the largest motion that its training covered
    demonstrated_motion: Floats  # (A,) the demonstrations' largest
    demonstration_s: float | None = None
    fitness: Fitness | None = None
    tables: int = 0  # the kinds that it tells apart

    @property
    def max_committed(self) -> int:
        return math.ceil(_MAX_COMMITTED_S * self.task.rate_hz)

    @property
    def pace_cap(self) -> float | None:
        """A multiple of the demonstrations' pace."""
        if not self.fitness:
            return None
        return 0.0 if self.fitness.verdict == "unfit" else self.fitness.max_pace

    @property
    def verdict(self) -> str:
        if not self.fitness:
            return ""
        return " ".join([f"Training judged this model {self.fitness.verdict}.", *self.fitness.reasons])


class UntrustedError(Exception):
    """No plan can be trusted, so the robot should hold still. The message, which says why, goes to the robot."""


class Controller(Protocol):
    """Keeps nothing between calls, which may come from several threads."""

    @property
    def profile(self) -> Profile: ...

    def see(self, frames: Mapping[str, Sequence[Pixels]]) -> Floats:
        """n frames of each camera → the last of the observed values (n, V), NaN where not in view."""

    def encode(self, observed: Floats) -> Floats:
        """(n, O) → (n, D)"""

    def check(self, latents: Floats) -> None:
        """Raises UntrustedError unless a plan from these can be trusted."""

    def plan(self, problem: Problem) -> Plan: ...
