"""What the methods that run imitation faster have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from epcc.bench.imitation import CHUNK
from epcc.models.task import Record
from epcc.planner.problem import Problem

if TYPE_CHECKING:
    import optuna

MAX_RATE = 6.0


class Sampling(Record):
    temperature: float = Field(default=0.5, ge=0)  # scales the flow's starting noise
    replan_steps: int = Field(default=3, ge=1, le=CHUNK)


def suggest_sampling(trial: optuna.Trial) -> Sampling:
    return Sampling(
        temperature=trial.suggest_float("temperature", 0, 1), replan_steps=trial.suggest_int("replan_steps", 1, 6)
    )


def lasting_rate(problem: Problem, replan_steps: int, spare_steps: int = 0) -> float:
    """The fastest rate at which a chunk lasts until the next takes over. Under delay, one query is out at a time."""
    delay = len(problem.committed)
    return max(1.0, CHUNK / (delay + max(delay, replan_steps) + spare_steps))
