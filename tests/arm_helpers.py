"""What the drivers' tests share. The limits in time are for failing, so they are far longer than any test needs."""

import time
import tomllib

import numpy as np
import pytest

from epcc.arm.arm import Arm
from epcc.arm.holds import Held
from epcc.models.task_file import BaseTaskFile

LONG_S = 60.0
TASK_FILE = """
name = "carry"
rate_hz = 20
observations.state = [
    {{name = "x", unit = "{unit}", role = "robot"}},
    {{name = "grip", unit = "share", role = "robot"}},
]
action = [
    {{name = "to_x", unit = "{unit}", low = -99, high = 99, commands = "x"}},
    {{name = "to_grip", unit = "share", low = 0, high = 100, commands = "grip", gripper = true}},
]

[robot]
watchdog_s = 60
max_sensor_age_s = 60
max_hold_s = 60
{robot}
"""


def values(robot, names):
    measured = robot.read().values
    return np.array([measured[name] for name in names])


def send_until(robot, targets, test):
    deadline = time.monotonic() + LONG_S
    while not test():
        assert time.monotonic() < deadline, f"it never happened: {robot.read()}"
        robot.send(np.array(targets, float))
        time.sleep(1 / robot.rate_hz)


def step_until(arm, action, test):
    deadline = time.monotonic() + LONG_S
    while not test(*arm.observe()["state"]):
        assert time.monotonic() < deadline, f"it never happened: {arm.observe()}"
        arm.step(action)


def carry(robot, *, unit, way, shut, is_gripping, trip, reason, clear, folder):
    """Through the servo loop: grips, holds, moves by `way`, is stopped by `trip`, and moves back once cleared.

    `robot` is the rest of a task file's [robot] table, and maps the names x and grip.
    """
    requests = []

    def operator(request):
        assert is_gripping()
        requests.append(request)
        clear()

    task = BaseTaskFile(**tomllib.loads(TASK_FILE.format(unit=unit, robot=robot)))
    with Arm(task, folder, operator=operator) as arm:
        start = arm.last_action[0]
        step_until(arm, [start, shut], lambda *_: is_gripping())
        arm.recover(Held("the buffer is empty"))
        assert is_gripping() and not requests
        step_until(arm, [start + way, shut], lambda x, _: x > start + 0.75 * way)
        trip()
        with pytest.raises(Held, match=reason) as held:
            step_until(arm, [start + way, shut], lambda *_: False)
        arm.recover(held.value)
        assert len(requests) == 1 and reason in requests[0]
        assert arm.last_action[0] > start + 0.5 * way and arm.last_action[1] == pytest.approx(shut, abs=0.01)
        step_until(arm, [start, shut], lambda x, _: x < start + 0.25 * way)
    assert is_gripping()
