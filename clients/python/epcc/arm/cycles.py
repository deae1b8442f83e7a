"""Running a task on an arm, cycle after cycle."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal

from epcc.arm.arm import Arm
from epcc.arm.holds import Held, patiently
from epcc.arm.log import EpisodeLog
from epcc.arm.planning import check_actions, plan_from_here
from epcc.arm.wiring import Observation
from epcc.client import Session

Outcome = Literal["success", "failure", "end", "timeout"]  # "end" is the contour's, where there is no `done` hook
Show = Callable[[float, Observation, Session], None]  # the time, and what the session has just acted on

_log = logging.getLogger("epcc.arm")
_DEMONSTRATIONS_A_TIMEOUT = 3
_TIMEOUT_S = 60.0  # for a model that does not say how long its demonstrations take


@dataclass(frozen=True)
class Cycle:
    seconds: float  # holds included
    outcome: Outcome
    held_steps: int  # for want of a plan, or because the arm held


def demonstration_s(session: Session) -> float | None:
    return session.task.demonstration_s if 0 < session.task.demonstration_s < inf else None


def default_timeout_s(session: Session, pace: float) -> float:
    seconds = demonstration_s(session)
    return _DEMONSTRATIONS_A_TIMEOUT * seconds / min(pace, 1.0) if seconds else _TIMEOUT_S


def run_cycles(
    arm: Arm,
    session: Session,
    count: int,
    timeout_s: float | None = None,
    log: EpisodeLog | None = None,
    show: Show | None = None,
) -> Iterator[Cycle]:
    """Gives each cycle as it ends, with the arm at rest. Open the session with `session_options`."""
    timeout_s = timeout_s or arm.settings.timeout_s or default_timeout_s(session, arm.settings.pace)
    check_actions(arm, session)
    for number in range(1, count + 1):
        patiently(arm.home, partial(_recover, arm))
        if number > 1 or arm.settings.reset:  # whoever starts the run has set the first scene
            patiently(lambda: arm.reset_scene("for the next cycle"), partial(_recover, arm))
        cycle = run_cycle(arm, session, timeout_s, log, show)
        session.finish(cycle.outcome in ("success", "end"))
        arm.settle()
        yield cycle
        if log:
            log.write()


def run_cycle(
    arm: Arm, session: Session, timeout_s: float, log: EpisodeLog | None = None, show: Show | None = None
) -> Cycle:
    """From wherever the arm is. No hold counts for more than `max_hold_s` towards the timeout."""
    plan_from_here(arm, session)
    started = stepped_at = arm.now()
    deadline, held_steps, max_hold_s = started + timeout_s, 0, arm.settings.max_hold_s
    while True:
        try:
            observation = arm.observe()
            if outcome := _outcome(arm, session, deadline):
                break
            action = session.act(observation)
            if session.halted:
                raise Held(session.halted, needs_operator=True)
            now = arm.now()
            arm.step(action)
            if log:
                log.add(observation, action)
            if show:
                show(now, observation, session)
        except Held as held:
            if log:
                log.split()
            if session.chunk and session.chunk.hold_reason and not held.needs_operator:
                # Planning afresh lets a model that no longer fits try again, which is for the operator to decide.
                held = Held(f"{held.reason}, and the planner says: {session.chunk.hold_reason}", needs_operator=True)
            _recover(arm, held)
            # The operator may have moved what no action sets.
            patiently(lambda: arm.move(arm.last_action), partial(_recover, arm))
            held_steps += session.held_steps + round((arm.now() - stepped_at) * arm.task.rate_hz)
            plan_from_here(arm, session)
            deadline += max(0.0, arm.now() - stepped_at - max_hold_s)
            if arm.now() >= deadline:
                outcome = "timeout"
                break
        stepped_at = arm.now()
    return Cycle(arm.now() - started, outcome, held_steps + session.held_steps)


def _outcome(arm: Arm, session: Session, deadline: float) -> Outcome | None:
    if arm.settings.done:
        if (succeeded := arm.done()) is not None:
            return "success" if succeeded else "failure"
    elif session.chunk and session.chunk.at_end:
        return "end"
    return "timeout" if arm.now() >= deadline - 1e-6 else None


def _recover(arm: Arm, held: Held) -> None:
    if not held.needs_operator:  # otherwise the operator is told
        _log.warning("%s", held)
    arm.recover(held)
