"""What stops an arm, and what it takes to go on."""

import io
import signal
import threading
import time

import numpy as np
import pytest
from conftest import eventually
from toy_arm import GRIP, TOOL, Gantry, assert_within_limits, gantry_task

from epcc.arm.arm import Arm
from epcc.arm.clocks import RealTime
from epcc.arm.holds import Held
from epcc.arm.terminal import ask_operator

HEAT = {"values": ["heat"], "low": [0], "high": [60], "speed": 100, "acceleration": 1e6}
PATIENT = {"watchdog_s": 600, "max_sensor_age_s": 600}  # for real time on a busy machine


def set_off(arm):
    """At full speed along x, squeezing something."""
    arm.move([250, 0, 1], speed=1)
    for _ in range(2):
        arm.step([800, 0, 1])


def assert_stopped_with_its_grip(arm):
    assert_within_limits(arm.robot, arm.settings)
    sent = np.array(arm.robot.sent)
    assert (sent[-1] == sent[-2]).all()
    assert sent[-1, 0] < 0.78
    assert (np.diff(sent[:, 3]) >= 0).all()
    assert sent[-1, 3] == pytest.approx(1)


def keep_stepping(arm):
    for _ in range(10):
        arm.step([800, 0, 1])


FAULTS = {
    "force on the tool is 31 N": (True, lambda robot: robot.report.update(force_n=31)),
    "force on the tool is nan": (True, lambda robot: robot.report.update(force_n=np.nan)),
    "tracking error": (True, lambda robot: robot.off.update(tool_y=0.06)),
    "heat is 70": (True, lambda robot: robot.off.update(heat=70)),
    "speed of heat": (True, lambda robot: robot.off.update(heat=40)),
    "readings are stale": (False, lambda robot: robot.report.update(age_s=1)),
    "not finite": (False, lambda robot: robot.off.update(tool_x=np.nan)),
    "'puck_x' from sensor 'tracker' is stale": (False, lambda robot: setattr(robot.tracker, "gives", dict)),
    "sensor 'tracker'": (False, lambda robot: setattr(robot.tracker, "gives", lambda: None)),
    "'puck_x'": (False, lambda robot: setattr(robot.tracker, "gives", lambda: {"puck_x": np.nan})),
}


def mend(robot):
    robot.report, robot.off, robot.tracker.gives = {"force_n": 0}, {"heat": 20}, lambda: {"puck_x": 0.4}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_stops_it_gently_and_it_goes_on_from_there(reason):
    (needs_operator, fault), asked = FAULTS[reason], []
    task = gantry_task(limits={"tool": TOOL, "grip": GRIP, "heat": HEAT})
    with Arm(task, simulated_time=True, operator=lambda _: asked.append(arm.robot.in_control)) as arm:
        set_off(arm)
        fault(arm.robot)
        with pytest.raises(Held, match=reason) as caught:
            keep_stepping(arm)
        assert caught.value.needs_operator == needs_operator
        arm.wait(0.5)
        mend(arm.robot)
        arm.wait(0.5)
        with pytest.raises(Held):  # it never sets off by itself
            arm.step([800, 0, 1])
        arm.recover(caught.value)
        arm.wait(0.5)
        assert_stopped_with_its_grip(arm)
        assert asked == [False] * needs_operator
        assert arm.last_action == pytest.approx([1000 * arm.robot.targets[0], 0, 1])
        keep_stepping(arm)
        assert arm.observe()["state"] == pytest.approx([800, 0, 40], abs=0.01)


def test_a_hold_stops_a_gripper_that_is_opening_at_once():
    with Arm(gantry_task(options={"at": [0.5, 0, 0.2, 1]}), simulated_time=True) as arm:
        arm.step([500, 0, 0])
        grip = arm.robot.targets[3]
        arm.recover(Held("a test"))
        arm.home()
    assert 0.5 < arm.robot.targets[3] == grip < 1


def test_a_long_hold_waits_for_the_operator():
    asked = []
    with Arm(gantry_task(), simulated_time=True, operator=lambda request: asked.append((request, arm.now()))) as arm:
        arm.robot.tracker.gives = dict
        with pytest.raises(Held, match="nor a sensor has given 'puck_x'") as caught:
            arm.observe()
        arm.recover(caught.value)
    ((request, when),) = asked
    assert "for over 3 s" in request
    assert 3 < when < 3.3


def test_after_a_protective_stop_it_starts_from_where_the_operator_left_it():
    places = iter([[0.95, 0, 0.2, 1], [0.3, -0.2, 0.3, 1]])
    asked = []

    def operator(request):
        asked.append(request)
        mend(arm.robot)
        arm.robot.targets = np.array(next(places))
        arm.robot.sent = [arm.robot.targets]

    with Arm(gantry_task(), simulated_time=True, operator=operator) as arm:
        set_off(arm)
        arm.robot.report["stopped"], count = "protective stop", len(arm.robot.sent)
        with pytest.raises(Held) as caught:
            keep_stepping(arm)
        assert len(arm.robot.sent) == count
        arm.recover(caught.value)
        arm.wait(1)
        assert arm.last_action == pytest.approx([300, -200, 1])
    assert "protective stop" in asked[0]
    assert "tool_x is 0.95, outside" in asked[1]
    assert np.ptp(arm.robot.sent, axis=0).max() == 0


def test_a_servo_loop_that_was_kept_waiting_does_not_go_on():
    with Arm(gantry_task(watchdog_s=0.2), simulated_time=True) as arm:
        set_off(arm)
        arm._clock._now, count = arm.now() + 0.3, len(arm.robot.sent)
        with pytest.raises(Held, match="longer than watchdog_s"):
            keep_stepping(arm)
        arm.wait(0.01)
        assert (arm.robot.calls, len(arm.robot.sent)) == ([("start", 0.2), "stop"], count)


def test_a_driver_that_is_slow_to_start_does_not_trip_the_watchdog(monkeypatch):
    late_s, start = [0], Gantry.start
    monkeypatch.setattr(RealTime, "now", lambda _: time.monotonic() + late_s[0])

    def slowly(robot, watchdog_s):
        time.sleep(0.05)  # for the servo loop to come to its next tick
        late_s[0] = 1000
        return start(robot, watchdog_s)

    monkeypatch.setattr(Gantry, "start", slowly)
    with Arm(gantry_task(watchdog_s=600, max_sensor_age_s=6000)) as arm:
        eventually(lambda: len(arm.robot.sent) > 3 or "stop" in arm.robot.calls)
        assert "stop" not in arm.robot.calls


def broken(*_):
    raise RuntimeError("broken")


@pytest.mark.parametrize("part", ["read", "tracker", "caller"])
def test_an_exception_stops_it_gently_and_reaches_the_caller(part):
    with pytest.raises(RuntimeError, match="broken"), Arm(gantry_task(), simulated_time=True) as arm:
        set_off(arm)
        if part == "caller":
            broken()
        setattr(*{"read": (arm.robot, "read"), "tracker": (arm.robot.tracker, "gives")}[part], broken)
        keep_stepping(arm)
    assert_stopped_with_its_grip(arm)
    assert arm.robot.calls[1:] == ["stop", "close"]


def test_a_driver_that_cannot_send_is_stopped():
    with pytest.raises(RuntimeError, match="broken"), Arm(gantry_task(), simulated_time=True) as arm:
        arm.robot.send = broken
        keep_stepping(arm)
    assert arm.robot.calls[1:] == ["stop", "close"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_it_even_if_the_program_carries_on(number):
    before = signal.getsignal(number)
    if before == signal.SIG_IGN and number == signal.SIGHUP:
        pytest.skip("under nohup, hanging up stops nothing")
    with Arm(gantry_task(**PATIENT)) as arm:
        arm.step([800, 0, 0])
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(number)
        eventually(lambda: "stop" in arm.robot.calls)
        with pytest.raises(Held, match="interrupted"):
            arm.step([800, 0, 0])
    assert_within_limits(arm.robot, arm.settings)
    assert signal.getsignal(number) == before


@pytest.mark.parametrize("thread", ["sensor", "other"])
def test_an_exception_on_another_thread_stops_it(thread, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    with pytest.raises(RuntimeError, match="broken"), Arm(gantry_task(**PATIENT)) as arm:
        if thread == "sensor":
            arm.robot.tracker.gives = broken
        else:
            threading.Thread(target=broken).start()
        eventually(lambda: "stop" in arm.robot.calls)


def test_a_sensor_that_hangs_does_not_stall_the_servo_loop():
    hanging = threading.Event()
    with Arm(gantry_task(watchdog_s=600, max_hold_s=600)) as arm:
        arm.robot.tracker.gives = lambda: hanging.wait() and {}
        with pytest.raises(Held, match="stale"):
            eventually(lambda: arm.observe() is None)
        count = len(arm.robot.sent)
        eventually(lambda: len(arm.robot.sent) > count + 5)
        hanging.set()


def test_a_driver_that_hangs_is_noticed_and_not_waited_for(monkeypatch):
    late_s, hung, freed = [0], threading.Event(), threading.Event()
    monkeypatch.setattr(RealTime, "now", lambda _: time.monotonic() + late_s[0])
    monkeypatch.setattr("epcc.arm.servo._HUNG_S", 0.01)
    with Arm(gantry_task(watchdog_s=600, max_sensor_age_s=6000)) as arm:
        eventually(lambda: len(arm.robot.sent) > 3)
        arm.robot.send = lambda _: (hung.set(), freed.wait(60))
        assert hung.wait(60)
        late_s[0] = 1000
        with pytest.raises(Held, match="sent nothing") as caught:
            arm.observe()
        with pytest.raises(TimeoutError, match="driver has not returned"):
            arm.recover(caught.value)
        freed.set()


def test_a_frame_of_another_shape_is_not_distorted():
    task = gantry_task(cameras={"top": {"width": 32, "height": 32}})
    with Arm(task, simulated_time=True) as arm, pytest.raises(ValueError, match=r"64×48.*distort"):
        arm.observe()


def test_without_a_terminal_nobody_is_taken_to_have_answered(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    with pytest.raises(OSError, match="no terminal"):
        ask_operator("Reset the scene.")


def test_an_enter_from_before_the_question_is_no_answer(monkeypatch):
    pty = pytest.importorskip("pty")
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:  # noqa: PTH123
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("sys.stderr", screen := io.StringIO())
        keys.write(b"\n")
        pty.select([stdin], [], [])
        asking = threading.Thread(target=ask_operator, args=["Reset the scene."], daemon=True)
        asking.start()
        eventually(screen.getvalue)
        asking.join(0.2)
        assert asking.is_alive()
        keys.write(b"\n")
        eventually(lambda: not asking.is_alive())
