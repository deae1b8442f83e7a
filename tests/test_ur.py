import math

import numpy as np
import pytest
import rtde_control
import ur_double
from arm_helpers import LONG_S, carry, send_until, values
from conftest import eventually
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from ur_double import HOME

from epcc.arm.drivers.pose import (
    DEFAULT_ROTATION_NEAR,
    POSE,
    POSITION,
    ContinuousRotation,
    to_quaternion,
    to_rotation,
)
from epcc.arm.drivers.ur import JOINTS, UniversalRobot
from epcc.arm.drivers.ur_kinematics import LENGTHS, Kinematics, identify

HOST = "127.0.0.1"


@pytest.fixture
def cell(monkeypatch):
    cell = ur_double.Cell()
    cell.install(monkeypatch)
    yield cell
    assert cell.connections == 0


@pytest.fixture
def hand(cell):
    with ur_double.RobotiqSocket(cell) as hand:
        yield hand
        hand.answering.set()
        hand.shutdown()


@pytest.fixture
def connect(cell, hand):
    robots = []

    def connect(**options):
        robots.append(UniversalRobot(HOST, gripper_port=hand.port, **options))
        return robots[-1]

    yield connect
    hand.answering.set()
    for robot in robots:
        robot.close()


def reach(robot, targets, tolerance=2e-3):
    names = robot.commands[:6]
    send_until(robot, targets, lambda: np.abs(values(robot, names) - targets[:6]).max() < tolerance)


def test_the_double_refuses_what_the_real_package_would(cell):
    control = rtde_control.RTDEControlInterface(HOST)
    for arguments, keywords in [
        ((HOME, 0, 0, 0.008, 0.1), {}),
        ((HOME, 0, 0, 0.008, 0.1), {"gain": 300}),
        ((HOME, 0, 0, 0.008, 0.1, "300"), {}),
    ]:
        with pytest.raises(TypeError):
            control.servoJ(*arguments, **keywords)
    with pytest.raises(AttributeError):
        control.servo_j()
    control.disconnect()


def test_it_connects_without_moving_and_follows_joint_targets(cell, connect):
    robot = connect()
    assert cell.script == "stopped" and not {"servoJ", "servoL"} & set(cell.calls)
    assert set(robot.read().values) == set(robot.units) and not robot.read().stopped
    targets = robot.start(LONG_S)
    assert targets == pytest.approx(HOME, abs=1e-3) and cell.watchdog_s == pytest.approx(LONG_S)
    reach(robot, targets + 0.05)
    robot.stop()
    assert cell.script == "stopped" and not robot.read().stopped


def test_a_tool_that_points_down_turns_through_a_half_turn_without_a_jump(cell, connect):
    robot = connect(control="tool")
    start = robot.start(LONG_S)
    assert robot.commands == POSE and robot.implied(start[None]) == {}
    assert np.linalg.norm(start[3:]) == pytest.approx(math.pi, abs=1e-3)
    raw = []
    for share in (0.98, 1.02):
        reach(robot, np.append(start[:3] + 0.02, share * start[3:]))
        raw.append(cell.pose(cell.data.qpos[:6])[3:])
    assert raw[0] @ raw[1] < 0, "the controller's own vector flips"


@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3), st.lists(st.floats(-7, 7), min_size=3, max_size=3))
def test_rotations_keep_their_meaning(rotation, near):
    true = Rotation.from_rotvec(rotation)
    assert true.approx_equal(Rotation.from_quat(to_quaternion(np.array(rotation))))
    for sign in (1, -1):
        followed = ContinuousRotation(near).follow(to_rotation(sign * true.as_quat()))
        assert true.approx_equal(Rotation.from_rotvec(followed), atol=1e-7)


@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 1, 0), (1, 1, 0), (1, -1, 0)])
def test_the_usual_rotations_read_the_same_in_every_run(axis):
    axis = np.array(axis) / np.linalg.norm(axis)
    for raw, read in [(3.1, 3.1), (-3.1, math.tau - 3.1), (-1.57, -1.57)]:
        assert ContinuousRotation(DEFAULT_ROTATION_NEAR).follow(raw * axis) == pytest.approx(read * axis)


def test_implied_positions_match_mujoco_and_follow_a_new_tcp(cell, connect):
    robot = connect(gripper="robotiq")
    targets = np.random.default_rng(0).uniform(-3, 3, (50, 7))
    for cell.tcp in (ur_double.TCP, [0.05, 0.08, 0.2]):
        robot.start(LONG_S)
        calls = cell.calls.count("getTCPOffset")
        implied = np.stack([robot.implied(targets)[name] for name in POSITION], axis=1)
        assert implied == pytest.approx(np.array([cell.pose(row[:6])[:3] for row in targets]), abs=2e-3)
        assert cell.calls.count("getTCPOffset") == calls
        robot.stop()


def test_every_model_is_told_from_the_others():
    for lengths in LENGTHS.values():
        position = Kinematics(lengths, ur_double.TCP).position(np.array(HOME))
        assert identify(np.array(HOME), position + 0.002, ur_double.TCP, None).lengths == lengths


def test_kinematics_that_disagree_with_the_controller_are_refused(cell, connect):
    with pytest.raises(ValueError, match=r"dh_lengths, the tool is \d+ mm from where the controller puts it"):
        connect(dh_lengths=LENGTHS["UR5"])
    assert cell.script == "stopped"


@pytest.mark.parametrize(
    ("safety", "reason"),
    [
        (ur_double.PROTECTIVE_STOP, "protective stop"),
        (ur_double.EMERGENCY_STOP, "emergency stop"),
        (ur_double.SAFEGUARD_STOP, "safeguard stop"),
    ],
)
def test_after_a_stop_it_starts_again_from_where_the_operator_left_it(cell, connect, safety, reason):
    robot = connect()
    robot.send(robot.start(LONG_S))
    cell.halt(safety)
    assert robot.read().stopped == reason
    robot.stop()
    with pytest.raises(OSError, match=reason):
        robot.start(LONG_S)
    elsewhere = np.add(HOME, 0.3)
    cell.push_to(elsewhere)
    cell.safety = ur_double.NORMAL
    targets = robot.start(LONG_S)
    assert cell.data.ctrl[:6] == pytest.approx(elsewhere), "the new script must not obey the old target"
    assert cell.watchdog_s == pytest.approx(LONG_S) and not robot.read().stopped
    reach(robot, targets + 0.01)


def test_a_script_that_resumes_by_itself_gets_no_commands(cell, connect):
    robot = connect(gripper="digital", gripper_output=0)
    targets = robot.start(LONG_S)
    cell.script = "paused"
    assert "control script has ended" in robot.read().stopped
    cell.script = "playing"
    robot.send(targets + 1)
    assert "control script has ended" in robot.read().stopped and "servoJ" not in cell.calls
    robot.stop()
    assert robot.start(LONG_S)[6] == 0 and not cell.outputs


def test_a_program_that_the_operator_started_is_left_running(cell, connect):
    robot = connect()
    cell.script = "playing"
    with pytest.raises(OSError, match="another program"):
        robot.start(LONG_S)
    robot.stop()
    robot.close()
    with pytest.raises(OSError, match="another program"):
        connect()
    assert cell.script == "playing" and cell.calls.count("zeroFtSensor") == 1


def test_the_watchdog_stops_an_arm_that_hears_nothing(connect):
    robot = connect()
    robot.send(robot.start(0.05))
    assert eventually(lambda: robot.read().stopped == "protective stop")


def test_a_pose_out_of_reach_is_reported(connect):
    robot = connect(control="tool")
    robot.send(robot.start(LONG_S) + np.array([5, 0, 0, 0, 0, 0]))
    assert "out of reach" in robot.read().stopped


def test_a_silent_controller_goes_stale_and_is_not_waited_for(cell, connect):
    robot = connect()
    robot.start(LONG_S)
    cell.silent = True
    eventually(lambda: robot.read().age_s > 0.1)
    robot.stop()
    with pytest.raises(OSError, match="silent"):
        robot.start(LONG_S)


def test_force_is_zeroed_on_connecting_and_never_again(cell, connect):
    robot = connect()
    cell.force = [3.0, 4.0, 25.0]
    robot.start(LONG_S)
    assert robot.read().force_n == pytest.approx(5)


def test_a_gripper_that_holds_a_part_is_never_told_anything_new(hand, connect):
    hand.request_position(255)
    eventually(lambda: hand.position() > 100)
    robot = connect(gripper="robotiq")
    targets = robot.start(LONG_S)
    assert targets[6] == 1 and robot.grips == ("gripper",)
    reach(robot, targets + np.array([0.05, 0, 0, 0, 0, 0, 0]))
    assert 0.4 < robot.read().values["gripper"] < 0.7
    robot.stop()
    robot.close()
    assert hand.writes == []


def test_the_gripper_follows_its_target_and_the_operator(hand, connect):
    robot = connect(gripper="robotiq", gripper_force=0.2)
    targets = robot.start(LONG_S)
    send_until(robot, [*targets[:6], 1.2], lambda: robot.read().values["gripper"] > 0.4)
    assert hand.writes == [{"POS": 255, "SPE": 255, "FOR": 51, "GTO": 1}]
    robot.stop()
    hand.request_position(0)
    eventually(lambda: robot.start(LONG_S)[6] == 0)


@pytest.mark.parametrize(
    ("register", "value", "reason"), [("STA", 0, "not activated"), ("FLT", 14, "fault 14"), ("STA", "?", "powered")]
)
def test_a_gripper_that_is_not_ready_is_reported_and_never_activated(hand, connect, register, value, reason):
    robot = connect(gripper="robotiq")
    before, hand.registers[register] = hand.registers[register], value
    assert eventually(lambda: reason in robot.read().stopped)
    with pytest.raises(OSError, match=reason):
        connect(gripper="robotiq")
    hand.registers[register] = before
    eventually(lambda: not robot.read().stopped)
    assert hand.writes == []


def test_a_gripper_that_hangs_does_not_block_the_arm_nor_act_late(hand, connect):
    robot = connect(gripper="robotiq")
    targets = robot.start(LONG_S)
    hand.answering.clear()
    assert hand.kept_waiting.wait(LONG_S)
    reach(robot, np.append(targets[:6] + 0.02, 1))
    eventually(lambda: "timed out" in robot.read().stopped)
    assert robot.read().age_s > 1
    hand.answering.set()
    eventually(lambda: not robot.read().stopped)
    assert hand.writes == []


@pytest.mark.parametrize(("output", "shut_level"), [(3, True), (9, False), (17, True)])
def test_a_digital_gripper_starts_as_it_is_and_does_not_chatter(cell, connect, output, shut_level):
    shut = cell.outputs = shut_level << output
    robot = connect(gripper="digital", gripper_output=output, gripper_shut_level=shut_level)
    targets = robot.start(LONG_S)
    assert targets[6] == 1
    reach(robot, np.append(targets[:6] + 0.01, 0.45))
    assert cell.outputs == shut
    send_until(robot, [*targets[:6], 0.3], lambda: robot.read().values["gripper"] == 0)
    assert cell.outputs == shut ^ 1 << output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "pose"}, "'joints' or 'tool'"),
        ({"gripper": "digital"}, "gripper_output"),
        ({"gripper": "digital", "gripper_output": 18}, "16 or 17"),
        ({"gripper": "robotiq", "gripper_force": 40}, "from 0 to 1"),
        ({"lookahead_s": 0.01}, "0.03 to 0.2"),
        ({"rotation_near": [1]}, "three numbers"),
    ],
)
def test_bad_options_are_named(connect, options, message):
    with pytest.raises(ValueError, match=message):
        connect(**options)


def test_an_arm_with_its_brakes_on_is_left_alone(cell, connect):
    cell.robot_mode = 5
    with pytest.raises(OSError, match="brakes are on"):
        connect()
    assert cell.script == "stopped"


@pytest.mark.parametrize("control", ["joints", "tool"])
def test_it_carries_a_part_through_a_hold_and_a_protective_stop(cell, hand, tmp_path, control):
    joints, tool = ("tracking_error = 0.3", "") if control == "joints" else ("", "tracking_error = 0.3")
    robot = f"""
    driver = "ur"
    options = {{host = "{HOST}", control = "{control}", gripper = "robotiq", gripper_port = {hand.port}}}
    names = {{x = "{"joint_1" if joints else "tool_x"}", grip = "gripper"}}
    max_force_n = 40
    limits.grip = {{values = ["gripper"], low = [0], high = [1], speed = 20, acceleration = 1000}}
    [robot.limits.joints]
    values = {list(JOINTS)}
    low = [-2, -2, -2, -2, -2, -2]
    high = [2, 2, 2, 2, 2, 2]
    speed = 3
    acceleration = 500
    {joints}
    [robot.limits.tool]
    values = {list(POSITION if joints else POSE)}
    low = {[-0.7, -0.3, 0.1] + [-4] * 3 * bool(tool)}
    high = {[-0.3, 0.3, 0.6] + [4] * 3 * bool(tool)}
    speed = 0.3
    acceleration = 3
    {tool}
    """
    carry(
        robot,
        unit="rad" if joints else "m",
        way=0.04,
        shut=1,
        is_gripping=lambda: hand.registers["PRE"] == 255 and hand.position() > 100,
        trip=lambda: cell.halt(ur_double.PROTECTIVE_STOP),
        reason="protective stop",
        clear=lambda: setattr(cell, "safety", ur_double.NORMAL),
        folder=tmp_path,
    )
    requested = [write["POS"] for write in hand.writes]
    assert requested == sorted(requested) and cell.script == "stopped"
