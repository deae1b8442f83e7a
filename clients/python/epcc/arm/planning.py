"""Keeping a planner's session true to an arm."""

from dataclasses import replace

from epcc.arm.arm import Arm
from epcc.client import Expect, Options, Session


def session_options(arm: Arm, pace: float | None = None) -> Options:
    """For `connect` or `Session`. The pace is the task file's unless it is given."""
    units = {key: [value.unit for value in values] for key, values in arm.task.observations.items()}
    units["action"] = [value.unit for value in arm.task.action]
    return Options(
        realtime=not (arm.simulated_time or arm.dry_run),
        limits=replace(arm.limits, pace=arm.settings.pace if pace is None else pace),
        expect=Expect(arm.task.rate_hz, arm.task.names, units),
        max_hold_s=arm.settings.max_hold_s,
    )


def check_actions(arm: Arm, session: Session) -> None:
    for served, written in zip(session.task.action, arm.task.action, strict=True):
        if served.relative != written.relative:  # the handshake covers only names and units
            raise ValueError(f"The model and the task file disagree on whether {written.name} is relative.")


def plan_from_here(arm: Arm, session: Session, seed: int | None = None) -> None:
    """Discard all plans, and tell the planner which action is in force.

    Left to itself, a session starts a gripper at its `initial` or measured value, either of which would let go.
    """
    check_actions(arm, session)
    session.reset(seed, hold=arm.last_action)
