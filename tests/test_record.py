import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from mock_planner import MockPlanner
from recordings import ctrl_c_in_a_write
from toy_arm import (
    GRIP,
    JOINTS,
    REACH,
    ScriptedLink,
    assert_within_limits,
    creeping,
    elbow_task,
    gantry_task,
    session_for,
    welcome_for,
    with_first_action,
)

from epcc.arm.arm import Arm
from epcc.arm.player import Player
from epcc.arm.recording import Progress, record
from epcc.arm.stillness import Stillness
from epcc.arm.touch import Touch
from epcc.cli.main import main
from epcc.data.episodes import Episodes
from epcc.data.replay import write_replay
from epcc.models.coverage import Coverage
from epcc.models.task import TaskSpec

PUCK = {"puck_x": 0.4}


def demonstrations(relative=False, grasps=False):
    """Straight lines of 4 s, in mm, which take the puck along. They reach beyond the arm's limits."""
    random, episodes, share = np.random.default_rng(0), [], np.linspace(0, 1, 41)[:, None]
    for _ in range(20):
        start, end = random.uniform((150, -350), (850, 350), (2, 2))
        path = start + share * (end - start)
        grip = grasps * (np.abs(share[1:] - 0.5) < 0.25)
        moves = np.diff(path, axis=0) if relative else path[1:]
        state = np.hstack([path, path[:, :1] / 10])[:-1]
        episodes.append(Episodes.single([{"state": row} for row in state], np.hstack([moves, grip])))
    return Episodes.join(episodes)


def play(seconds, task=None, shown=None, prepare=lambda arm: None):
    requests = []
    with Arm(task or gantry_task(), simulated_time=True, operator=requests.append) as arm:
        player = Player(arm, shown or demonstrations(), 3, [0], prepare(arm), say=lambda _: None)
        return arm, list(player.episodes(seconds)), requests


def speed(episode):
    return np.linalg.norm(np.diff(episode.observations["state"][:, :2], axis=0), axis=1).mean()


def move_the_puck(arm):
    arm.robot.tracker.gives = lambda: {"puck_x": 0.5 + 0.2 * np.sin(arm.now())}


@pytest.mark.parametrize("relative", [False, True])
def test_play_ramps_up_from_slow_and_keeps_to_the_limits(relative):
    shown = demonstrations(relative)
    arm, episodes, _ = play(200, gantry_task(relative), shown, move_the_puck)
    usual = np.mean([speed(shown.only(np.arange(rows.start, rows.stop))) for rows in shown.slices()])
    assert speed(episodes[0]) < 1.1 * usual
    assert np.mean([speed(episode) for episode in episodes[6:]]) > 2 * usual
    assert_within_limits(arm.robot, arm.settings)
    assert arm.now() < 201


def test_blind_play_is_the_same_wherever_the_objects_are():
    def elsewhere(arm):
        arm.robot.tracker.gives = lambda: {"puck_x": 0.3 - 0.2 * np.cos(3 * arm.now())}

    first, second = (Episodes.join(play(45, prepare=prepare)[1]) for prepare in (move_the_puck, elsewhere))
    assert np.array_equal(first.actions, second.actions)
    assert not np.array_equal(first.observations["state"], second.observations["state"])


def test_it_asks_for_a_reset_only_when_nothing_moves_any_more():
    assert len(play(90, prepare=move_the_puck)[2]) == 1
    assert ["no longer moves anything" in request for request in play(90)[2]] == [False, True]


@pytest.mark.parametrize("changes", [False, True])
def test_a_camera_alone_shows_whether_anything_moves(changes):
    def film(arm):
        def frame():
            image = np.zeros((32, 32, 3), np.uint8)
            image[:4, changes * int(arm.now() / 4) :][:, :4] = 200
            return {"top": image}

        arm.robot.tracker.gives = frame

    task = gantry_task(cameras={"top": {"width": 32, "height": 32}})
    task = task.model_copy(update={"observations": {"state": task.observations["state"][:2]}})
    assert len(play(90, task, prepare=film)[2]) == (1 if changes else 2)


def test_a_hold_ends_the_episode_and_keeps_it():
    def bump(arm):
        def sense():
            arm.robot.report["force_n"] = 99 if 10 < arm.now() < 10.15 else 0
            return {"puck_x": 0.5 + 0.2 * np.sin(arm.now())}

        arm.robot.tracker.gives = sense
        arm._operator = lambda _: arm.robot.report.update(force_n=0) or arm.wait(1)

    episodes = play(35, prepare=bump)[1]
    assert 70 < len(episodes[0].actions) < 100
    assert len(episodes[1].actions) == 200


def test_after_a_slow_write_play_waits_for_the_operator():
    requests = []
    with Arm(gantry_task(), simulated_time=True, operator=requests.append) as arm:
        move_the_puck(arm)
        for _ in Player(arm, demonstrations(), 3, [0], say=lambda _: None).episodes(30):
            arm.wait(4)
    assert ["has not moved" in request for request in requests] == [False, True]


def test_play_goes_back_slowly_from_where_the_operator_left_the_arm():
    def bump(arm):
        def operator(_):
            if arm.robot.report.pop("stopped", ""):
                arm.robot.targets = np.array([0.79, 0, 0.3, 0])

        arm.robot.tracker.gives = lambda: arm.robot.report.update(stopped="bump" * (3 < arm.now() < 3.15)) or PUCK
        arm._operator = lambda request: (operator(request), arm.wait(0.5))

    arm, episodes, _ = play(8, with_first_action(gantry_task(), high=600), prepare=bump)
    assert episodes[-1].observations["state"][0, 0] == pytest.approx(790)
    assert np.abs(np.diff(episodes[-1].actions[:, 0], prepend=790)).max() < 30
    assert arm.robot.targets[2] == pytest.approx(0.1, abs=1e-3)  # which no action sets


def test_play_waits_for_a_tracker_that_the_reset_has_hidden():
    def hide(arm):
        arm.robot.tracker.gives = lambda: PUCK if arm.now() > 2 else {}

    assert len(play(5, prepare=hide)[1]) == 1
    assert not play(5, prepare=lambda arm: setattr(arm.robot.tracker, "gives", dict))[1]  # and it ends on time


def test_going_home_for_a_look_does_not_open_the_gripper():
    task = gantry_task(cameras={"top": {"width": 64, "height": 48}}, home={"gripper": 0})
    task = task.model_copy(update={"observations": {"state": task.observations["state"][:2]}})
    with Arm(task, simulated_time=True) as arm:
        arm.move([500, 0, 1])
        Stillness(arm, demonstrations(), guided=False).lasted([])
    assert arm.robot.targets[3] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda angles: np.degrees(angles - 1), "mostly outside the arm's limits"),
        (lambda angles: angles + 2 * np.pi, "over half a turn"),
        (lambda angles: angles % (2 * np.pi), "over half a turn"),
    ],
)
def test_demonstrations_in_another_unit_or_turn_move_nothing(change, message):
    task = elbow_task(limits={"joints": JOINTS | {"low": [-7, 0.3], "high": [7, 2.6]}, "reach": REACH, "grip": GRIP})
    path = np.column_stack([change(np.linspace(-0.6, 0.3, 41)), np.full(41, 1.7), np.zeros(41)])
    with pytest.raises(ValueError, match=message):
        play(1, task, Episodes.single([{"state": row} for row in path[:-1]], path[1:]))


def test_a_planner_and_blind_play_take_turns():
    links = []

    def guide(arm):
        move_the_puck(arm)
        links.append(ScriptedLink(arm, creeping))
        return session_for(arm, links[0])

    arm, episodes, _ = play(20, prepare=guide)
    steps = np.diff(episodes[0].actions[:, :2], axis=0)
    planned = np.isclose(steps, (10, 0), atol=1e-3).all(axis=1)
    assert planned.sum() > 10
    assert (np.abs(steps[:, 1]) > 1).sum() > 10
    assert len({query.episode for query in links[0].queries}) > 2
    assert_within_limits(arm.robot, arm.settings)


def test_a_gripper_feels_an_object_as_it_did_in_the_demonstrations():
    fingers = {"name": "fingers", "unit": "share", "role": "robot"}
    grip = {"name": "grip", "unit": "share", "low": 0, "high": 1, "commands": "fingers", "gripper": True}
    spec = TaskSpec(name="hand", rate_hz=10, observations={"state": [fingers]}, action=[grip])
    commands = np.repeat([[1.0], [0.0]], 10, axis=0)  # this one shuts towards 0
    shown = Episodes.single([{"state": np.maximum(row, 0.4)} for row in commands], commands)
    touch = Touch(gantry_task().model_copy(update=dict(spec)), shown)
    for fingers_at, command, steps, felt in [(0.4, 0, 2, False), (0.4, 0, 3, True), (1, 1, 9, True), (0, 0, 5, False)]:
        for _ in range(steps):
            touch.feel({"state": np.array([fingers_at])}, np.array([command]))
        assert touch.has_object == felt
    renamed = gantry_task().robot.model_copy(update={"names": {"grip": "valve"}})
    assert not Touch(gantry_task().model_copy(update=dict(spec) | {"robot": renamed}), shown).has_object


@pytest.mark.parametrize(
    ("changes", "moving_steps", "enough"),
    [({}, 2e4, True), ({}, 7e3, False), ({"pace": 1.2}, 2e4, False), ({"covered": 0.5}, 2e4, False), ({}, None, None)],
)
def test_enough_play_is_fast_covers_the_demonstrations_and_moves_things(changes, moving_steps, enough):
    progress = Progress(90, 200, 40_000, replace(Coverage(3, 0.95, 1, 0.95, moving_steps, {}), **changes))
    assert progress.enough is enough
    assert ("enough to train on" in progress.summary()) == bool(enough)


def do_nothing(arm):
    pass


@pytest.fixture
def paths(tmp_path):
    task = gantry_task(reset="test_record:do_nothing")
    (tmp_path / "task.toml").write_text(tomli_w.dumps(task.model_dump(exclude_defaults=True)))
    write_replay([demonstrations()], tmp_path / "demos.zarr")
    return [str(tmp_path / "task.toml"), "--demos", str(tmp_path / "demos.zarr"), "--out", str(tmp_path / "play")]


def test_an_unfit_guide_is_refused(paths, capsys):
    planner = MockPlanner(welcome_for(gantry_task(), pace_cap=0))
    planner.server.start()
    try:
        assert main(["record", *paths, f"--server=127.0.0.1:{planner.port}", "--minutes=0.1", "--simulated-time"]) == 1
    finally:
        planner.server.stop(None).wait()
    assert "cannot guide play" in capsys.readouterr().err


def test_a_second_session_adds_new_play_to_the_set(paths, tmp_path, capsys):
    task = gantry_task()
    for episodes in (2, 4):
        assert main(["record", *paths, "--minutes=0.5", "--simulated-time", "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["episodes"], report["enough"]) == (episodes, False)
    first, _, third, _ = (task.read(tmp_path / "play").actions[rows] for rows in task.read(tmp_path / "play").slices())
    assert not np.allclose(first, third)


def test_ctrl_c_during_a_write_does_not_lose_the_episode(paths, tmp_path, capsys):
    with ctrl_c_in_a_write():
        assert main(["record", *paths, "--minutes=1", "--simulated-time", "--json"]) == 130
    assert json.loads(capsys.readouterr().out)["episodes"] == 1
    assert gantry_task().read(tmp_path / "play").lengths.tolist() == [200]


def test_reviews_read_a_long_session_s_play_a_bounded_number_of_times():
    shown, times = demonstrations(), [0]
    arm = SimpleNamespace(task=gantry_task(), now=lambda: times[-1])
    log = SimpleNamespace(recorder=SimpleNamespace(lengths=[]), write=lambda _: None)

    def episodes(until):
        while arm.now() < until:
            times.append(arm.now() + 60)
            yield shown.head(10)

    reports = list(record(arm, SimpleNamespace(episodes=episodes), log, shown, 600))
    assert [report.minutes for report in reports[:20]] == list(range(2, 42, 2))
    assert reports[-1].episodes == 600
    assert sum(report.steps for report in reports) < 22 * reports[-1].steps


def test_demonstrations_that_stand_still_are_refused():
    shown = demonstrations()
    with pytest.raises(ValueError, match="never move the arm"):
        play(1, shown=replace(shown, actions=0 * shown.actions))
