"""A simulated arm that goes exactly where it is told, remembers every command, and fails on request."""

import time

import numpy as np

from epcc.arm.planning import session_options
from epcc.arm.robot import Reading, Sensor, Simulated
from epcc.client import Session
from epcc.models.task_file import BaseTaskFile
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack

TOOL = {"values": ["tool_x", "tool_y", "tool_z"], "low": [0.2, -0.3, 0.0], "high": [0.8, 0.3, 0.4]}
TOOL |= {"speed": 1.0, "acceleration": 8.0, "tracking_error": 0.05}
GRIP = {"values": ["gripper"], "low": [0], "high": [1], "speed": 4.0, "acceleration": 40.0}
JOINTS = {"values": ["joint_1", "joint_2"], "low": [-1.5, 0.3], "high": [1.5, 2.6]}
JOINTS |= {"speed": 3.0, "acceleration": 20.0, "tracking_error": 0.2}
REACH = {"values": ["tool_x", "tool_y"], "low": [0.25, -0.2], "high": [0.7, 0.45], "speed": 0.8, "acceleration": 5.0}


class Tracker(Sensor):
    units = {"puck_x": "m"}  # noqa: RUF012

    def __init__(self):
        self.gives = lambda: {"puck_x": 0.4, "top": np.full((48, 64, 3), 200, np.uint8)}

    def read(self):
        return self.gives()


class Gantry(Simulated):
    commands, grips = ("tool_x", "tool_y", "tool_z", "gripper"), ("gripper",)

    def __init__(self, at=(0.5, 0.0, 0.2, 0.0), rate_hz=125, force_n=0.0):
        self.rate_hz, self.targets, self.now = rate_hz, np.array(at, float), time.monotonic
        self.units = dict.fromkeys(self.commands, "m") | {"gripper": "share", "heat": "C"}
        self.report = {"force_n": force_n}  # the reading's other fields
        self.off = {"heat": 20.0}  # added to what is measured
        self.sent, self.calls, self.tracker, self.in_control = [self.targets], [], Tracker(), False

    def use_clock(self, now):
        self.now = now

    def read(self):
        values = dict(zip(self.commands, self.targets.tolist(), strict=True))
        values["gripper"] = min(values["gripper"], 0.6)  # there is something in it
        return Reading(values | {name: values.get(name, 0) + off for name, off in self.off.items()}, **self.report)

    def start(self, watchdog_s):
        self.calls.append(("start", watchdog_s))
        self.in_control = True
        return self.targets

    def send(self, targets):
        assert self.in_control
        self.targets = targets
        self.sent.append(targets)

    def stop(self):
        self.calls.append("stop")
        self.in_control = False

    def close(self):
        self.calls.append("close")

    def sensors(self):
        return {"tracker": self.tracker}


class Elbow(Gantry):
    """Two links of 0.4 m in a plane."""

    commands = ("joint_1", "joint_2", "gripper")

    def __init__(self, at=(-0.6, 1.7, 0.0), rate_hz=125):
        super().__init__(at, rate_hz)
        self.units |= {"joint_1": "rad", "joint_2": "rad"}

    def implied(self, targets):
        angles = targets[:, :2].cumsum(axis=1)
        return {"tool_x": 0.4 * np.cos(angles).sum(axis=1), "tool_y": 0.4 * np.sin(angles).sum(axis=1)}


def gantry_task(relative=False, cameras=None, **robot):
    """In millimetres, where the robot has metres."""
    bounds = {"low": -100, "high": 100, "relative": True} if relative else {"low": -2000, "high": 2000}
    action = [{"name": f"to_{x}", "unit": "mm", **bounds} | ({} if relative else {"commands": x}) for x in "xy"]
    names = {"x": "tool_x", "y": "tool_y"} | ({"to_x": "tool_x", "to_y": "tool_y"} if relative else {})
    defaults = {"driver": "toy_arm:Gantry", "names": names, "limits": {"tool": TOOL, "grip": GRIP}}
    defaults |= {"home": {"tool_x": 0.4, "tool_y": 0.1, "tool_z": 0.1}}
    return _task("xy", "mm", action, cameras, defaults | robot)


def elbow_task(**robot):
    joints = ["joint_1", "joint_2"]
    action = [{"name": f"to_{name}", "unit": "rad", "low": -9, "high": 9, "commands": name} for name in joints]
    defaults = {"driver": "toy_arm:Elbow", "limits": {"joints": JOINTS, "reach": REACH, "grip": GRIP}}
    return _task(joints, "rad", action, None, defaults | robot)


def with_first_action(task, **changes):
    return task.model_copy(update={"action": (task.action[0].model_copy(update=changes), *task.action[1:])})


def _task(own, unit, action, cameras, robot):
    state = [*({"name": name, "unit": unit, "role": "robot"} for name in own), {"name": "puck_x", "unit": "cm"}]
    grip = {"name": "gripper", "unit": "share", "low": 0, "high": 1, "initial": 0, "gripper": True}
    return BaseTaskFile(
        name="toy",
        rate_hz=10,
        observations={"state": state},
        cameras=cameras or {},
        action=[*action, grip],
        robot={"max_force_n": 30} | robot,
    )


def assert_within_limits(robot, settings):
    """Checks every command by plain differences, from rest. A grip may stop at once."""
    sent = np.array([robot.sent[0], *robot.sent])
    values = dict(zip(robot.commands, sent.T, strict=True)) | robot.implied(sent)
    for limit in settings.limits.values():
        if limit.values[0] in values:
            path = np.column_stack([values[name] for name in limit.values])
            assert (path >= np.minimum(limit.low, path[0]) - 1e-12).all()
            assert (path <= np.maximum(limit.high, path[0]) + 1e-12).all()
            speeds, changes = (np.linalg.norm(np.diff(path, n, axis=0), axis=1) * robot.rate_hz**n for n in (1, 2))
            assert (speeds <= limit.speed * (1 + 1e-6)).all()
            stopped = (speeds[1:] == 0) & (limit.values[0] in robot.grips)
            assert ((changes <= limit.acceleration * (1 + 1e-6)) | stopped).all()


def welcome_for(task, **fields):
    served = pb.Task(
        name=task.name,
        rate_hz=task.rate_hz,
        observations=[
            pb.ObservationKey(key=key, values=[pb.ObservedValue(name=one.name, unit=one.unit) for one in values])
            for key, values in task.observations.items()
        ],
        cameras=[pb.Camera(key=key, width=camera.width, height=camera.height) for key, camera in task.cameras.items()],
        action=[pb.ActionValue(**value.model_dump(exclude={"gripper"})) for value in task.action],
        history_steps=2,
        chunk_steps=6,
        replan_steps=2,
        max_committed_steps=20,
        demonstration_s=4.0,
    )
    return pb.Welcome(task=served, **fields)


def chunk_for(query, actions, **fields):
    first = query.step + (query.committed.shape or [0])[0]
    chunk = pb.Chunk(episode=query.episode, step=query.step, stamp=query.stamp, first_step=first, **fields)
    chunk.actions.CopyFrom(pack(actions))
    chunk.resume.step = query.step
    return chunk


def creeping(query):
    """10 mm along x at each step, from the last action that the planner was told of. It ends at 500 mm."""
    last = unpack(query.committed if query.HasField("committed") else query.executed, "actions")[-1]
    return chunk_for(query, last + np.outer(np.arange(1, 7), [10, 0, 0]), at_end=bool(last[0] >= 500))


class ScriptedLink:
    """On the arm's clock. `answer` makes a chunk, another response, an error or None of each query."""

    routes = 1

    def __init__(self, arm, answer, welcome=None):
        self.now, self.answer, self.welcome = arm.now, answer, welcome or welcome_for(arm.task)
        self.queries, self.replies = [], []

    def open(self, anywhere=False):
        self.replies.clear()

    def send(self, request):
        if request.HasField("hello"):
            self.replies.append(pb.PlanResponse(welcome=self.welcome))
        elif request.HasField("query"):
            self.queries.append(request.query)
            reply = self.answer(request.query)
            self.replies.append(pb.PlanResponse(chunk=reply) if isinstance(reply, pb.Chunk) else reply)

    def receive(self, timeout_s):
        reply = self.replies.pop(0) if self.replies else None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self):
        pass


def session_for(arm, link):
    return Session(link, arm.task.name, **session_options(arm) | {"realtime": True})
