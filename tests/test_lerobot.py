from contextlib import closing

import lerobot_double
import numpy as np
import pytest
from arm_helpers import LONG_S, carry, send_until
from conftest import eventually
from lerobot_double import PART_AT, Follower

from epcc.arm.drivers.lerobot import LeRobot


@pytest.fixture
def follower():
    return Follower()


@pytest.fixture
def robot(follower):
    with closing(LeRobot(follower, units={"shoulder_pan.pos": "deg"})) as robot:
        yield robot
        follower.camera_ready.set()


def test_positions_are_commands_and_velocities_stay_at_zero(robot, follower):
    assert robot.commands == ["shoulder_pan.pos", "gripper.pos"] and robot.grips == ["gripper.pos"]
    assert robot.units == {"shoulder_pan.pos": "deg", "gripper.pos": "", "x.vel": ""}
    assert robot.start(LONG_S).tolist() == [10, 80] and follower.sent == []
    send_until(robot, [12, 70], lambda: robot.read().values["shoulder_pan.pos"] == 12)
    assert follower.goal == {"shoulder_pan.pos": 12, "gripper.pos": 70, "x.vel": 0}


@pytest.mark.parametrize("name", ["make", "Follower", "ready_made"])
def test_a_path_may_name_a_function_a_class_or_an_object(name):
    with closing(LeRobot(f"lerobot_double:{name}")) as robot:
        assert robot.read().values["gripper.pos"] == 80


@pytest.mark.parametrize("torque_off", [False, True])
def test_closing_keeps_the_torque_of_both_arms_unless_asked(follower, torque_off):
    follower.other_arm = Follower()
    LeRobot(follower, **({"torque_off_on_close": True} if torque_off else {})).close()
    assert not follower.is_connected and follower.torque != torque_off
    assert follower.other_arm.config.disable_torque_on_disconnect == torque_off


def test_a_stalled_camera_blocks_nothing_and_the_arm_does_not_leap_after_it(robot, follower):
    robot.start(0.2)
    follower.camera_ready.clear()
    assert follower.kept_waiting.wait(LONG_S)
    send_until(robot, [50, 80], lambda: "watchdog" in robot.read().stopped and robot.read().age_s > 0.2)
    follower.camera_ready.set()
    for _ in range(3):
        robot.sensors()["wrist"].read()
    assert follower.sent == [] and robot.read().stopped


def test_a_frozen_camera_gives_nothing(robot, follower):
    camera = robot.sensors()["wrist"]
    assert np.array_equal(camera.read()["wrist"], np.full((48, 64, 3), 7))
    follower.frozen = True
    eventually(lambda: camera.read() == {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"robot": "lerobot_double:mak"}, "Cannot import"),
        ({"robot": "lerobot_double:PART_AT"}, "must be a LeRobot Robot"),
        ({"grips": ["jaw.pos"]}, r"jaw\.pos is not one of shoulder_pan\.pos, gripper\.pos"),
        ({"units": {"pan": "deg"}}, "pan is not one of"),
    ],
)
def test_bad_options_are_named(follower, options, message):
    with pytest.raises(ValueError, match=message):
        LeRobot(**{"robot": follower} | options)
    assert not follower.is_connected


def test_an_uncalibrated_robot_is_refused_and_keeps_its_torque(follower):
    follower.is_calibrated = False
    with pytest.raises(OSError, match="lerobot-calibrate"):
        LeRobot(follower)
    assert not follower.is_connected and follower.torque


def test_it_carries_a_part_through_a_hold_and_a_bus_failure(tmp_path):
    robot = """
    driver = "lerobot"
    options = {robot = "lerobot_double:make"}
    names = {x = "shoulder_pan.pos", grip = "gripper.pos"}
    limits.grip = {values = ["gripper.pos"], low = [0], high = [100], speed = 2000, acceleration = 1e5}
    [robot.limits.pan]
    values = ["shoulder_pan.pos"]
    low = [-90]
    high = [90]
    speed = 90
    acceleration = 900
    tracking_error = 30
    """
    made = lerobot_double.made

    def fail(failure=None):
        made[-1].failure = failure

    carry(
        robot,
        unit="deg",
        way=10,
        shut=PART_AT - 10,
        is_gripping=lambda: made[-1].torque and made[-1].goal["gripper.pos"] == pytest.approx(PART_AT - 10),
        trip=lambda: fail("no status packet"),
        reason="no status packet",
        clear=fail,
        folder=tmp_path,
    )
    jaw = [action["gripper.pos"] for action in made[-1].sent]
    assert jaw == sorted(jaw, reverse=True) and not made[-1].is_connected
