"""What is asked of a controller, and what it answers. Actions and observations are in the task's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.models.task import ObservedValue, TaskSpec


class ActionLimits(NamedTuple):
    low: Floats  # (A,)
    high: Floats
    max_motion: Floats


class Step(NamedTuple):
    """One step that the robot has taken."""

    latents: Floats  # (K, D) before it
    executed: Floats  # (K, A) the actions that led to them
    action: Floats  # (A,)
    outcome: Floats  # (D,)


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
    last_step: Step | None = None


class View(NamedTuple):
    contour: Floats  # (L + 1, O)
    predicted: Floats  # (H, O)
    candidates: Floats  # (N, H, O)


@dataclass(frozen=True)
class Plan:
    actions: Floats  # (H, A)
    cost_terms: dict[str, float] = field(default_factory=dict)
    timings_s: dict[str, float] = field(default_factory=dict)
    view: View | None = None
    contour_key: int | None = None  # where contours are shared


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
