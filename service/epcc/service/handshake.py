"""Describing a task to a robot, and checking that the robot was set up for it."""

import math
from collections.abc import Iterable

from epcc.models.task import ObservedValue
from epcc.planner.problem import Profile
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import named_vectors
from epcc.v1.errors import invalid, mismatch, quote
from epcc.v1.limits import Envelope


def describe_task(name: str, profile: Profile) -> pb.Task:
    task = profile.task
    return pb.Task(
        name=name,
        model_digest=profile.digest,
        rate_hz=task.rate_hz,
        observations=[
            pb.ObservationKey(key=key, values=_describe(values)) for key, values in task.observations.items()
        ],
        cameras=[
            pb.Camera(key=key, width=camera.width, height=camera.height, values=_describe(camera.values(key)))
            for key, camera in task.cameras.items()
        ],
        action=[pb.ActionValue(**value.model_dump(exclude={"gripper"})) for value in task.action],
        history_steps=profile.history,
        chunk_steps=profile.horizon,
        replan_steps=profile.replan_steps,
        max_committed_steps=profile.max_committed,
        demonstration_s=profile.demonstration_s or 0.0,
    )


def _describe(values: Iterable[ObservedValue]) -> list[pb.ObservedValue]:
    return [pb.ObservedValue(name=value.name, unit=value.unit) for value in values]


def check_expectation(expected: pb.Expectation, task: pb.Task) -> None:
    if expected.model_digest not in ("", task.model_digest):
        raise mismatch(f"{task.name} is served by model {task.model_digest}, not {quote(expected.model_digest)}.")
    if expected.HasField("rate_hz") and not math.isclose(expected.rate_hz, task.rate_hz, rel_tol=1e-3):
        raise mismatch(f"{task.name} runs at {task.rate_hz:g} Hz; the robot expects {expected.rate_hz:g} Hz.")
    vectors = named_vectors(task)
    for field, stated in (("name", expected.names), ("unit", expected.units)):
        for key in stated:
            if key not in vectors:
                raise mismatch(f"The robot expects a key {quote(key)}; {task.name} has {list(vectors)}.")
            actual, words = [getattr(value, field) for value in vectors[key]], list(stated[key].words)
            if actual != words:
                raise mismatch(f"The {field}s of {key!r} are {actual}; the robot expects {quote(words)}.")


def agree_limits(stated: pb.Limits, task: pb.Task, profile: Profile) -> Envelope:
    limits = [stated, pb.Limits(max_motion=profile.max_motion.tolist())]
    if stated.HasField("pace") and not 0 < stated.pace < math.inf:
        raise invalid(f"limits.pace is {stated.pace}; expected a positive multiple of the demonstrations' pace.")
    for pace in (stated.pace or None, profile.pace_cap):
        if pace is not None:
            limits.append(pb.Limits(max_motion=[pace * float(size) for size in profile.demonstrated_motion]))
    return Envelope.of(task, *limits)
