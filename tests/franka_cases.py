"""The Franka driver against franky-sim. test_franka.py runs these, in a network namespace that has only loopback."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from arm_helpers import LONG_S, carry, send_until, values
from conftest import eventually

from epcc.arm.drivers.franka import JOINTS, Franka
from epcc.arm.drivers.pose import POSE, POSITION

HOST = "127.0.0.1"


@pytest.fixture(scope="module")
def simulator():
    command = [os.environ["FRANKY_SIM_PYTHON"], Path(__file__).with_name("franka_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        process.kill()


@pytest.fixture
def cause(simulator):
    def cause(event):
        print(event, file=simulator.stdin, flush=True)
        return simulator.stdout.readline().strip()

    return cause


@pytest.fixture
def robot(simulator):
    with closing(Franka(HOST, realtime=False, gripper=True)) as robot:
        yield robot


def test_it_carries_a_part_through_a_hold_and_a_reflex(cause, tmp_path):
    robot = f"""
    driver = "franka"
    options = {{host = "{HOST}", realtime = false, gripper = true}}
    names = {{x = "tool_x", grip = "gripper"}}
    max_force_n = 25
    limits.grip = {{values = ["gripper"], low = [0], high = [1], speed = 20, acceleration = 1000}}
    limits.joints = {{values = {list(JOINTS)}, low = {[-3] * 7}, high = {[3] * 7}, speed = 20, acceleration = 1000}}
    [robot.limits.tool]
    values = {list(POSE)}
    low = [0.3, -0.3, 0.3, 2, -1, -1]
    high = [0.7, 0.3, 0.7, 4, 1, 1]
    speed = 0.3
    acceleration = 3
    tracking_error = 0.3
    """
    carry(
        robot,
        unit="m",
        way=0.04,
        shut=1,
        is_gripping=lambda: cause("ask") == "gripping",
        trip=lambda: cause("reflex"),
        reason="reflex",
        clear=lambda: None,
        folder=tmp_path,
    )


def test_a_new_client_keeps_the_grip_until_told_to_open(cause):
    with closing(Franka(HOST, realtime=False, gripper=True)) as robot:
        send_until(robot, [*robot.start(LONG_S)[:6], 1], lambda: cause("ask") == "gripping")
    with closing(Franka(HOST, realtime=False, gripper=True)) as robot:
        targets = robot.start(LONG_S)
        robot.send(targets)
        robot.stop()
        assert targets[6] == 1 and cause("ask") == "gripping"
        assert 0.2 < robot.read().values["gripper"] < 0.4
        send_until(robot, [*robot.start(LONG_S)[:6], 0], lambda: robot.read().values["gripper"] < 0.05)


def test_it_moves_and_turns_through_a_half_turn(robot):
    start = robot.start(LONG_S)
    for turn in (-0.1, 0.1):
        targets = start + np.array([0, turn / 5, -0.02, turn, 0, 0, 0])
        near = [0.008] * 3 + [0.04] * 3
        send_until(robot, targets, lambda to=targets[:6], by=near: (abs(values(robot, POSE) - to) < by).all())
    assert robot.read().values["tool_rx"] > np.pi > start[3] - 0.05


def test_a_stalled_client_leaves_the_arm_at_rest_and_a_late_command_is_ignored(robot):
    targets = robot.start(0.3)
    robot.send(targets + np.array([0.01, 0, 0, 0, 0, 0, 0]))
    assert eventually(lambda: "watchdog" in robot.read().stopped)
    eventually(lambda: robot._robot.state.robot_mode.name == "Idle")
    before, until = values(robot, POSITION), time.monotonic() + 0.5
    send_until(robot, targets + np.array([0.1, 0, 0, 0, 0, 0, 0]), lambda: time.monotonic() > until)
    assert values(robot, POSITION) == pytest.approx(before, abs=2e-3) and robot.read().stopped
    robot.stop()
    assert not robot.read().stopped


def test_force_and_the_user_stop_are_reported(robot, cause):
    robot.start(LONG_S)
    cause("push")
    eventually(lambda: robot.read().force_n == pytest.approx(5))
    cause("press")
    eventually(lambda: "user stop" in robot.read().stopped)
    with pytest.raises(OSError, match="user stop"):
        robot.start(LONG_S)
    cause("release")
    eventually(lambda: not robot.read().stopped)


def test_a_controller_that_goes_away_is_reported(robot, simulator):
    robot.start(LONG_S)
    simulator.kill()
    eventually(lambda: robot.read().stopped and robot.read().age_s > 0.5)
    with pytest.raises(OSError, match=r"Cannot connect to the Franka at 127\.0\.0\.1"):
        Franka(HOST, realtime=False)
