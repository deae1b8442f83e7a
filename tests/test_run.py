"""Cycles on an arm, and `epcc run`."""

import json

import numpy as np
import pytest
import tomli_w
import toy_arm
from mock_planner import MockPlanner
from recordings import ctrl_c_in_a_write
from rerun.chunk import RrdReader
from toy_arm import ScriptedLink, chunk_for, creeping, gantry_task, session_for, welcome_for

from epcc.arm.arm import Arm
from epcc.arm.cycles import run_cycles
from epcc.arm.log import EpisodeLog
from epcc.cli.main import main
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack

HOOKS = """
resets = []

def reset(arm):
    resets.append(arm.observe()["state"][0])

def done(arm):
    return len(resets) < 3 if arm.observe()["state"][0] > 550 else None
"""


def simulated(task, **keywords):
    return Arm(task, simulated_time=True, **{"operator": lambda _: None} | keywords)


def test_a_relative_action_is_added_up_in_the_robots_units():
    with simulated(gantry_task(relative=True)) as arm:
        for _ in range(3):
            arm.step([10, -20, 0.5])
        arm.settle()
        assert arm.robot.targets == pytest.approx([0.53, -0.06, 0.2, 0.5], abs=1e-4)
        assert arm.last_action == pytest.approx([0, 0, 0.5])
        assert (arm.limits.low, arm.limits.max_motion) == ([-100, -100, 0], [100, 100, 0.4])


def test_homing_is_slow_and_moves_a_named_grip_last():
    with simulated(gantry_task(home={"tool_x": 0.3, "gripper": 1})) as arm:
        arm.home()
    sent = np.array(arm.robot.sent)
    assert sent[-1] == pytest.approx([0.3, 0, 0.2, 1], abs=1e-4)
    assert np.abs(np.diff(sent[:, 0])).max() * 125 <= 0.25 + 1e-6
    assert sent[sent[:, 3] > 1e-6, 0].max() < 0.301


def test_a_new_cycle_does_not_open_a_closed_gripper():
    with simulated(gantry_task(options={"at": [0.5, 0, 0.2, 0.9]})) as arm:
        link = ScriptedLink(arm, creeping)
        assert [cycle.outcome for cycle in run_cycles(arm, session_for(arm, link), 2)] == ["end", "end"]
    assert np.array(arm.robot.sent)[:, 3] == pytest.approx(0.9)
    assert unpack(link.queries[0].executed, "executed")[0] == pytest.approx([400, 100, 0.9])


def test_after_a_hold_the_planner_is_told_where_the_arm_stopped(tmp_path):
    with EpisodeLog(tmp_path / "play", task := gantry_task()) as log, simulated(task) as arm:
        stops, gives = [], arm.robot.tracker.gives

        def answer(query):
            if query.step == 0:
                stops.append((unpack(query.executed, "executed")[0, 0], 1000 * arm.robot.targets[0]))
            if len(stops) == 1 and query.step == 4:
                back_at = arm.now() + 1
                arm.robot.tracker.gives = lambda: gives() if arm.now() > back_at else {}
            return creeping(query)

        (cycle,) = run_cycles(arm, session_for(arm, ScriptedLink(arm, answer)), 1, log=log)
    assert cycle.outcome == "end"
    assert cycle.held_steps >= 8
    (_, _), (told, stopped_at) = stops
    assert 420 < told == pytest.approx(stopped_at)
    assert len(task.read(tmp_path / "play").lengths) == 2


def test_a_silent_planner_ends_in_a_call_for_the_operator_and_a_timeout():
    asked = []
    with simulated(gantry_task(), operator=asked.append) as arm:
        (cycle,) = run_cycles(arm, session_for(arm, ScriptedLink(arm, lambda _: None)), 1)
    assert (cycle.outcome, cycle.seconds) == ("timeout", pytest.approx(12, abs=0.2))
    assert len(asked) == 3
    assert "no usable plan" in asked[0]


def test_an_arm_that_waited_long_for_its_program_waits_for_the_operator_too():
    asked = []

    def answer(query):
        arm.wait(4 * (query.step == 2 and not asked))
        return creeping(query)

    with simulated(gantry_task(), operator=asked.append) as arm:
        (cycle,) = run_cycles(arm, session_for(arm, ScriptedLink(arm, answer)), 1)
    assert cycle.outcome == "end"
    assert "has not moved for 4." in asked[0]


def test_after_a_slow_write_it_does_not_home_by_itself(tmp_path):
    asked = []
    with simulated(task := gantry_task(), operator=lambda text: asked.append((text, arm.robot.targets[0]))) as arm:
        log = EpisodeLog(tmp_path / "play", task)
        log.recorder.add = lambda _: arm.wait(4)
        list(run_cycles(arm, session_for(arm, ScriptedLink(arm, creeping)), 2, log=log))
    assert "has not moved" in asked[0][0]
    assert asked[0][1] > 0.5


def test_short_holds_in_a_row_add_up_to_a_long_one():
    asked = []
    with simulated(gantry_task(), operator=asked.append) as arm:
        arm.home()
        began, gives = arm.now(), arm.robot.tracker.gives
        arm.robot.tracker.gives = lambda: {} if 2 < arm.now() - began < 4.5 else gives()
        link = ScriptedLink(arm, lambda query: creeping(query) if arm.now() - began > 4 else None)
        list(run_cycles(arm, session_for(arm, link), 1))
    assert ["has not moved" in request for request in asked] == [True]


def test_a_reset_hook_may_take_its_time_and_move_the_arm():
    with simulated(gantry_task(), operator=pytest.fail) as arm:
        arm._reset = lambda _: (arm.wait(9), arm.move([450, 0, 0]), arm.wait(9))
        assert len(list(run_cycles(arm, session_for(arm, ScriptedLink(arm, creeping)), 2))) == 2


def test_ctrl_c_during_a_write_does_not_lose_the_cycle(tmp_path):
    task = gantry_task()
    with (
        ctrl_c_in_a_write(),
        pytest.raises(KeyboardInterrupt),
        EpisodeLog(tmp_path, task) as log,
        simulated(task) as arm,
    ):
        list(run_cycles(arm, session_for(arm, ScriptedLink(arm, creeping)), 1, log=log))
    assert len(task.read(tmp_path).lengths) == 1


def test_a_model_of_absolute_actions_does_not_move_an_arm_of_relative_ones():
    with simulated(gantry_task(relative=True)) as arm, pytest.raises(ValueError, match="whether to_x is relative"):
        link = ScriptedLink(arm, creeping, welcome_for(gantry_task()))
        next(run_cycles(arm, session_for(arm, link), 1))
    assert np.ptp(arm.robot.sent, axis=0).max() == 0


@pytest.fixture
def run(tmp_path, capsys):
    """`epcc run` against a scripted server, which is `run.planner`."""

    def run(task, *arguments, answer=creeping, **welcome):
        (tmp_path / "task.toml").write_text(tomli_w.dumps(task.model_dump(exclude_none=True)))
        run.planner = planner = MockPlanner(welcome_for(task, **welcome))
        planner.answer = answer
        planner.server.start()
        try:
            server = f"--server=127.0.0.1:{planner.port}"
            return main(
                ["run", str(tmp_path / "task.toml"), server, "--simulated-time", *arguments]
            ), capsys.readouterr()
        finally:
            planner.server.stop(None).wait()

    return run


def test_run_uses_the_hooks_beside_the_task_file_and_reports_each_cycle(run, tmp_path):
    (tmp_path / "cell_hooks.py").write_text(HOOKS)
    task = gantry_task(done="cell_hooks:done", reset="cell_hooks:reset")
    status, output = run(task, "--cycles=3", "--json", f"--record={tmp_path / 'play'}", fitness="Fit.\x1b[2J")
    report = json.loads(output.out)
    assert status == 0
    assert [cycle["outcome"] for cycle in report["cycles"]] == ["success", "success", "failure"]
    assert (report["median_s"], report["speedup"]) == pytest.approx((1.6, 2.5))
    assert "2.50× as fast as the demonstrations' 4.00 s" in output.err
    assert "Fit. [2J" in output.err
    assert __import__("cell_hooks").resets == pytest.approx([400] * 3, abs=0.1)
    hello = run.planner.hellos[0]
    assert (hello.task, hello.limits.pace, hello.limits.high) == ("toy", 1, [800, 300, 1])
    assert hello.expectation.units["state"].words == ["mm", "mm", "cm"]
    play = task.read(tmp_path / "play")
    assert play.lengths.tolist() == [16] * 3
    assert play.actions[:3, 0] == pytest.approx([410, 420, 430])
    assert play.observations["state"][:3, 0] == pytest.approx([400, 405, 415], abs=1)  # 40 ms behind, and a tick


def test_a_run_that_is_cut_short_keeps_its_report(run):
    status, output = run(gantry_task(), "--cycles=2", "--json", "--pace=2", "--model=other")
    assert status == 1
    assert "no terminal" in output.err
    assert [cycle["outcome"] for cycle in json.loads(output.out)["cycles"]] == ["end"]
    assert (run.planner.hellos[0].task, run.planner.hellos[0].limits.pace) == ("other", 2)


def test_an_unfit_model_is_refused_before_homing(run, monkeypatch):
    monkeypatch.setattr(Arm, "home", lambda _: pytest.fail("it homed"))
    status, output = run(gantry_task(), pace_cap=0, fitness="No play.")
    assert status == 1
    assert "unfit" in output.err


def test_a_dry_run_plans_and_commands_nothing(run, monkeypatch):
    for method in ("start", "send", "stop"):
        monkeypatch.setattr(toy_arm.Gantry, method, lambda *_: pytest.fail("it touched the arm"))
    status, output = run(gantry_task(), "--dry-run", "--cycles=2")
    assert status == 0
    assert "It would home to: tool_x = 0.4" in output.out
    assert "x = 500, y = 0, puck_x = 40" in output.out
    assert " ".join(output.out.split()).count("to_x 500 → 510 520 530 540 550 560") == 2


def test_the_view_can_be_saved_and_read_back(run, tmp_path):
    def answer(query):
        paths = np.random.default_rng(query.step).uniform(0, 500, (5, 6, 3))
        view = pb.View(contour=pack(paths[0]), predicted=pack(paths[1]), candidates=pack(paths[2:]))
        if query.step == 2:
            view.contour.CopyFrom(pack([1, 2]))  # which must not stop the arm
        return chunk_for(query, [[450, 100, 0]] * 6, view=view if query.want_view else None, slow_reason="Misfit.")

    task = gantry_task(cameras={"top": {"width": 64, "height": 48}}, timeout_s=1)
    assert run(task, f"--view={tmp_path / 'run.rrd'}", answer=answer)[0] == 0
    rows = {}
    for chunk in RrdReader(tmp_path / "run.rrd").stream():
        rows[chunk.entity_path] = rows.get(chunk.entity_path, 0) + chunk.num_rows
    assert (rows["/camera/top"], rows["/latency/round_trip_ms"], rows["/reasons"]) == (10, 1 + 5, 5)
    for kind in ("contour", "plan", "candidates"):
        assert rows[f"/space/xy_mm/point/{kind}"] == rows[f"/values/{kind}"] == 4
