"""Reading what a robot brings back from its last chunk. It is checked like any other input."""

import math
from typing import NamedTuple

import numpy as np

from epcc.planner.guard import let_go
from epcc.planner.problem import Misfit, Profile, Stretch
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, unpack
from epcc.v1.errors import invalid, mismatch, quote


class Recalled(NamedTuple):
    latents: Floats  # (K, D) a full history
    executed: Floats  # (K, A)
    warm_start: Floats
    stretch: Stretch | None


def recall(query: pb.Query, profile: Profile, latents: Floats, executed: Floats, first_step: int) -> Recalled:
    """`latents` and `executed` are the query's own."""
    resume, fresh = query.resume, len(latents)
    history, action_size = profile.history, executed.shape[1]
    if fresh > query.step + 1:
        raise mismatch(f"Steps out of order: {fresh} observations end at step {query.step}, so one is before 0.")
    # Before step 0 the scene is taken to be at rest, as in training.
    past = (latents[:1].repeat(history, 0), executed[:1].repeat(history, 0)) if fresh > query.step else None
    warm_start, stretch = executed[:0], None
    if query.HasField("resume"):
        if resume.model_digest != profile.digest:
            raise mismatch(f"The resume state is of model {quote(resume.model_digest)}; expected {profile.digest}.")
        if resume.step >= query.step:
            raise mismatch(f"Steps out of order: step is {query.step}; expected one after resume.step {resume.step}.")
        remembered = (
            unpack(resume.latents, "resume.latents", (history, len(profile.latents))),
            unpack(resume.executed, "resume.executed", (history, action_size)),
        )
        if resume.step == query.step - fresh:
            past = remembered
        plan = unpack(resume.plan, "resume.plan", (profile.horizon, action_size))
        if resume.plan_step <= first_step:
            warm_start = plan[first_step - resume.plan_step :]
        if (actions := _actions_since(query, profile, plan, executed)) is not None:
            stretch = Stretch(*remembered, actions, latents[-len(actions) :])
    if fresh == history:
        return Recalled(latents, executed, warm_start, stretch)
    if past is None:
        raise mismatch(
            f"Steps are missing: got {fresh} observation(s) up to step {query.step}; expected {history}, "
            "or all since step 0 or resume.step."
        )
    latents, executed = np.concatenate([past[0][fresh:], latents]), np.concatenate([past[1][fresh:], executed])
    return Recalled(latents, executed, warm_start, stretch)


def read_misfit(query: pb.Query, profile: Profile) -> Misfit:
    resumed = query.HasField("resume")
    name, seconds = ("resume.misfit", query.resume.misfit) if resumed else ("earlier_misfit", query.earlier_misfit)
    if not seconds:
        return Misfit()
    if len(seconds) != len(Misfit().seconds) or not all(0 <= one < math.inf for one in seconds):
        raise invalid(f"{name} is damaged; expected it as it came in a chunk.")
    if query.try_again and not resumed:
        return let_go(Misfit(tuple(seconds)))
    if not query.resume.HasField("error"):
        return Misfit(tuple(seconds))
    return Misfit(tuple(seconds), unpack(query.resume.error, "resume.error", (len(profile.latents),)))


def read_ended_s(resume: pb.Resume) -> float:
    if not 0 <= resume.ended_s < math.inf:
        raise invalid("resume.ended_s is damaged; expected it as it came in a chunk.")
    return resume.ended_s


def read_table_evidence(resume: pb.Resume, profile: Profile) -> tuple[float, ...]:
    evidence = resume.table_evidence
    if evidence and (len(evidence) != profile.tables or not all(0 <= one < math.inf for one in evidence)):
        raise invalid("resume.table_evidence is damaged; expected it as it came in a chunk.")
    return tuple(evidence)


def _actions_since(query: pb.Query, profile: Profile, plan: Floats, executed: Floats) -> Floats | None:
    """All that the robot executed from resume.step on, if that is known.

    After a long round trip, the query's own actions do not reach back so far. The rest were committed, or else
    planned: those are believed only if the robot kept to the plan up to now.
    """
    resume = query.resume
    steps = query.step - resume.step
    if steps <= len(executed):
        return executed[-steps:]
    committed = plan[:0]
    if resume.HasField("committed"):
        committed = unpack(resume.committed, "resume.committed", (range(profile.max_committed + 1), plan.shape[1]))
    intended, untold = np.concatenate([committed, plan]), steps - len(executed)
    if untold <= len(committed) or np.array_equal(intended[untold:steps], executed):
        return np.concatenate([intended[:untold], executed])
    return None
