"""A dry run: what a planner would have the arm do from where it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from epcc.arm.arm import Arm
from epcc.arm.cycles import Show
from epcc.arm.planning import plan_from_here
from epcc.client import Session
from epcc.v1.arrays import unpack

_BETWEEN_S = 1.0


@dataclass(frozen=True)
class Rehearsal:
    observed: dict[str, float]
    actions: dict[str, list[float]]  # by name: the one in force, and then the plan
    round_trip_s: float
    hold_reason: str


def rehearse(arm: Arm, session: Session, count: int, show: Show | None = None) -> Iterator[Rehearsal]:
    """Each plan starts afresh, since the arm has not followed the one before. The session must wait for plans."""
    for index in range(count):
        arm.wait(_BETWEEN_S * (index > 0))
        observation, holding = arm.observe(), arm.last_action
        plan_from_here(arm, session)
        session.act(observation)
        if show:
            show(arm.now(), observation, session)
        assert session.chunk
        plan = np.vstack([holding, unpack(session.chunk.actions, "The server's chunk")])
        observed = np.concatenate([observation[key] for key in arm.task.observations]).tolist()
        yield Rehearsal(
            {value.name: number for value, number in zip(arm.task.observed, observed, strict=True)},
            dict(zip(arm.task.names["action"], plan.T.tolist(), strict=True)),
            session.round_trip_s,
            session.chunk.hold_reason,
        )
