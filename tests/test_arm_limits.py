"""Whatever is asked of an arm, its commands keep to the user's limits."""

from contextlib import suppress

import grpc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_arm import (
    GRIP,
    JOINTS,
    REACH,
    TOOL,
    ScriptedLink,
    assert_within_limits,
    chunk_for,
    elbow_task,
    gantry_task,
    session_for,
    welcome_for,
    with_first_action,
)

from epcc.arm.arm import Arm
from epcc.arm.cycles import run_cycles
from epcc.arm.holds import Held
from epcc.arm.robot import Reading
from epcc.client import PlannerError
from epcc.v1 import planner_pb2 as pb

TASKS = {"absolute": gantry_task, "relative": lambda **robot: gantry_task(True, **robot), "joints": elbow_task}
SIZES = {"absolute": 900, "relative": 200, "joints": 3}
LIES = ["", "", "", "", "huge", "nan", "shape", "early", "late", "stray", "silent", "broken", "welcome", "hold", "end"]
actions = st.lists(st.floats(-1, 1), min_size=3, max_size=3)


def lie(query, task, size, kind, action, swing):
    rows = np.outer(swing ** np.arange(6), action) * [size, size, 2]
    rows = {"huge": rows * 1e30, "nan": rows * np.nan, "shape": rows[:, :2]}.get(kind, rows)
    chunk = chunk_for(query, rows, hold_reason="no" * (kind == "hold"), at_end=kind == "end")
    chunk.first_step = {"early": 0, "late": chunk.first_step + 3}.get(kind, chunk.first_step)
    chunk.step += kind == "stray"
    looser = welcome_for(task, limits=pb.Limits(low=[-1e9] * 3, high=[1e9] * 3, max_motion=[1e9] * 3))
    broken = PlannerError(grpc.StatusCode.UNAVAILABLE, "gone")
    return {"silent": None, "broken": broken, "welcome": pb.PlanResponse(welcome=looser)}.get(kind, chunk)


@pytest.mark.parametrize("kind", TASKS)
@given(replies=st.lists(st.tuples(st.sampled_from(LIES), actions, st.sampled_from([1, -1])), min_size=4, max_size=14))
def test_no_replies_make_a_command_exceed_the_limits(kind, replies):
    task, coming = TASKS[kind](max_hold_s=1), iter(replies)
    with Arm(task, simulated_time=True, operator=lambda _: None) as arm:
        link = ScriptedLink(arm, lambda query: lie(query, task, SIZES[kind], *next(coming, replies[0])))
        with suppress(PlannerError):
            list(run_cycles(arm, session_for(arm, link), 1, timeout_s=2.5))
    assert link.queries
    assert_within_limits(arm.robot, arm.settings)
    assert arm.robot.calls[-2:] == ["stop", "close"]


@pytest.mark.parametrize("kind", ["absolute", "joints"])
@given(
    steps=st.lists(st.tuples(actions, st.integers(1, 5), st.booleans()), min_size=2, max_size=6),
    rate_hz=st.sampled_from([60, 125, 333]),
    speed=st.floats(0.2, 4),
    acceleration=st.floats(0.2, 8),
)
def test_any_limits_hold_without_a_session_in_between(kind, steps, rate_hz, speed, acceleration):
    key, limit = ("tool", TOOL) if kind == "absolute" else ("reach", REACH)
    limits = {key: limit | {"speed": speed * limit["speed"], "acceleration": acceleration * limit["acceleration"]}}
    limits |= {"grip": GRIP} | ({"joints": JOINTS} if kind == "joints" else {})
    with Arm(TASKS[kind](limits=limits, options={"rate_hz": rate_hz}), simulated_time=True, operator=print) as arm:
        for action, repeats, hold in steps:
            for _ in range(repeats):
                with suppress(Held):
                    arm.step(np.multiply(action, [SIZES[kind], SIZES[kind], 2]))
            if hold:
                arm.recover(Held("a test"))
    assert_within_limits(arm.robot, arm.settings)


@pytest.mark.parametrize("rate_hz", [125, 1000])
def test_a_ramp_is_followed_40_ms_behind_at_any_rate(rate_hz):
    with Arm(gantry_task(options={"rate_hz": rate_hz}), simulated_time=True) as arm:
        for step in range(1, 9):
            arm.step([500 + 20 * step, 0, 0])
        assert (0.66 - arm.robot.sent[-1][0]) / 0.2 == pytest.approx(0.04, abs=1e-3)


def test_a_late_step_hardly_changes_the_motion():
    def path(late_s):
        with Arm(gantry_task(options={"rate_hz": 1000}), simulated_time=True) as arm:
            for step in range(1, 9):
                arm._clock.wait_until(arm.now() + late_s * (step % 2))
                arm.step([500 + 30 * step, 0, 0])
            assert arm.now() == pytest.approx(0.8)
            return np.array(arm.robot.sent)

    assert np.abs(path(0.004) - path(0)).max() < 1e-4


def test_a_leap_reaches_the_speed_limit_and_does_not_overshoot():
    with Arm(gantry_task(), simulated_time=True) as arm:
        for _ in range(10):
            arm.step([250, 0, 0])
    x = np.array(arm.robot.sent)[:, 0]
    assert -np.diff(x).min() * 125 == pytest.approx(TOOL["speed"])
    assert x.min() >= 0.25 - 1e-12
    assert x[-1] == pytest.approx(0.25)


def test_the_tool_slides_along_a_bound_that_the_joints_would_cross():
    with Arm(elbow_task(), simulated_time=True) as arm:
        assert arm.move([-0.8, 1.2, 0], speed=1)
        assert arm.move([-0.1, 1.2, 0], speed=1)
        assert not arm.move([-0.3, 0.4, 0], speed=1)  # the arm would be too straight
        assert arm.last_action[:2] == pytest.approx(arm.robot.sent[-1][:2])
    assert arm.robot.implied(np.array(arm.robot.sent))["tool_x"][-1] == pytest.approx(0.7, abs=0.002)
    assert_within_limits(arm.robot, arm.settings)


@pytest.mark.parametrize("action", [[np.nan, 0, 0], [np.inf, 0, 0], [500, 0]])
def test_a_malformed_action_is_refused(action):
    with Arm(gantry_task(), simulated_time=True) as arm, pytest.raises(ValueError, match="3 finite numbers"):
        arm.step(action)


def test_a_misspelt_name_is_refused_with_the_task_file():
    with pytest.raises(ValueError, match=r"'puk'.*did you mean 'puck_x'"):
        gantry_task(names={"puk": "heat"})


def test_a_command_that_the_driver_does_not_measure_is_named(monkeypatch):
    monkeypatch.setattr("toy_arm.Gantry.read", lambda _: Reading({"tool_x": 0.5}))
    with pytest.raises(ValueError, match="'tool_y' in both its units and its readings"):
        Arm(gantry_task(), simulated_time=True)


def test_from_just_outside_a_bound_it_moves_only_inward():
    with Arm(gantry_task(options={"at": [0.805, 0, 0.2, 0]}), simulated_time=True) as arm:
        for x in (900, 900, 803, 900, 700):
            arm.step([x, 0, 0])
    x = np.array(arm.robot.sent)[:, 0]
    assert (np.diff(x) <= 0).all()
    assert x[20] == 0.805
    assert x[-1] < 0.8


def without(limit, key):
    return {name: value for name, value in limit.items() if name != key}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (gantry_task(limits={}), r"until you write \[robot.limits\] for: tool_x \(now 0.5\), tool_y"),
        (gantry_task(limits={"tool": TOOL}), "for: gripper"),
        (elbow_task(limits={"joints": JOINTS, "grip": GRIP}), "for: tool_x, tool_y"),
        (gantry_task(limits={"tool": TOOL, "again": TOOL, "grip": GRIP}), "tool_x more than once"),
        (gantry_task(limits={"tool": without(TOOL, "tracking_error"), "grip": GRIP}), "needs a tracking_error"),
        (gantry_task(limits={"tool": TOOL | {"values": ["tool_x", "tool_y", "gripper"]}}), "separate limits"),
        (gantry_task(limits={"grip": GRIP | {"values": ["griper"]}}), "no 'griper'. It has: tool_x"),
        (gantry_task(max_force_n=None), "until you write max_force_n"),
        (gantry_task(options={"force_n": None}), "does not measure force"),
        (gantry_task(options={"at": [0.9, 0, 0.2, 0]}), "tool_x is 0.9, outside"),
        (gantry_task(options={"at": [np.nan, 0, 0.2, 0]}), "tool_x is nan"),
        (elbow_task(options={"at": [0, 0.4, 0]}), "tool_x is 0.768"),
        (gantry_task(home={"tool_z": -1}), "robot.home: tool_z is -1"),
        (gantry_task(names={}), "no command 'x'"),
        (gantry_task(names={"x": "tool_x", "y": "tool_y", "puck_x": "heat"}), "cannot be converted"),
        (gantry_task(options={"hots": 1}), "hots.*takes: at, rate_hz"),
        (gantry_task(driver="kuka"), "expected 'ur', 'franka'"),
        (gantry_task(done="toy_arm:missing"), "robot.done: cannot load"),
        (gantry_task(options={"rate_hz": 10}), "watchdog_s must be at least.*0.2 s"),
        (gantry_task(options={"rate_hz": None}), "must set rate_hz"),
        (with_first_action(gantry_task(), low=0.2, high=0.8), "home puts to_x at 400 mm.*Check the unit"),
        (with_first_action(gantry_task(), gripper=True), "list 'tool_x' in its grips"),
        (with_first_action(gantry_task(relative=True), unit="mm/s"), "to_x is a velocity"),
    ],
)
def test_it_refuses_to_start(task, message, monkeypatch):
    monkeypatch.setattr("toy_arm.Gantry.start", lambda *_: pytest.fail("it took control"))
    with pytest.raises(ValueError, match=message):
        Arm(task, simulated_time=True)
