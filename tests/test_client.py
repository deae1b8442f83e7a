"""The client's interface, against the real service and the in-process planner."""

import subprocess
import sys
import time

import grpc
import numpy as np
import pytest
from conftest import STATE

from epcc.client import Expect, Limits, PlannerError, Session
from epcc.sim.pusht import PushT
from epcc.v1.arrays import unpack


def drive(planner, seed, steps):
    environment = PushT()
    observation, info = environment.reset(seed=seed)
    planner.reset(seed)
    actions = [observation["state"][:2]]
    for _ in range(steps):
        actions.append(planner.act(observation))
        observation, *_, info = environment.step(actions[-1])
    return np.array(actions), info["is_success"]


def test_a_seeded_episode_reaches_the_goal_and_repeats_after_another(new_link):
    with Session(new_link(), "pusht", realtime=False) as planner:
        actions, success = drive(planner, 0, 50)
        drive(planner, 1, 5)
        np.testing.assert_array_equal(drive(planner, 0, 50)[0], actions)
        assert success
        assert planner.held_steps == 0


def test_in_real_time_the_robot_holds_until_the_first_plan_and_then_moves(new_link):
    with Session(new_link(), "pusht", max_hold_s=60, deadline_s=60) as planner:
        assert planner.act({"state": STATE}).tolist() == STATE[:2].tolist()
        for _ in range(100):
            time.sleep(0.1)
            if (planner.act({"state": STATE}) != STATE[:2]).any():
                return
    pytest.fail("the robot never moved")


def test_the_robots_limits_are_kept(new_link):
    limits = Limits(low=[40, 40], high=[460, 460], max_motion=[10, 20])
    with Session(new_link(), "pusht", realtime=False, limits=limits) as planner:
        actions, _ = drive(planner, 2, 60)
    assert 40 <= actions.min() <= actions.max() <= 460
    shares = np.abs(np.diff(actions, axis=0)).max(axis=0) / [10, 20]
    assert 0.9998 < shares.min() <= shares.max() <= 1


def test_a_robot_outside_its_limits_is_not_yanked_into_them(new_link):
    limits = Limits(low=[200, 0], max_motion=[10, 10])
    with Session(new_link(), "pusht", limits=limits) as planner, pytest.raises(PlannerError, match="starts at 100 px"):
        planner.act({"state": STATE})


def test_a_matching_expectation_is_accepted(new_link, bundle):
    expect = Expect(10, {"action": ["target_x", "target_y"]}, {"state": ["px"] * 4 + ["rad"]}, bundle.digest)
    with Session(new_link(), "pusht", expect=expect) as planner:
        assert planner.task.model_digest == bundle.digest


def test_the_view_comes_on_request(new_link):
    with Session(new_link(), "pusht", realtime=False, view=True) as planner:
        planner.act({"state": STATE})
        view = planner.chunk.view
    np.testing.assert_allclose(unpack(view.contour, "contour")[0], STATE, atol=0.01)
    assert list(view.candidates.shape[1:]) == list(view.predicted.shape) == [8, 5]


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        (STATE, "expected a dict of ['state']"),
        ({"State": STATE}, "expected keys ['state'], got ['State']"),
        ({"state": STATE[None]}, "shape (1, 5); expected (5,)"),
        ({"state": [1, [2, 3]]}, "ragged"),
        ({"state": STATE.astype(str)}, "expected real numbers"),
        ({"state": STATE.astype(complex)}, "expected real numbers"),
        ({"state": None}, "expected real numbers"),
        ({"state": [1, 2, 3, np.inf, 5]}, "holds inf at [3]"),
        ({"state": [1, 2, 3, 1e300, 5]}, "holds 1e+300 at [3]"),
    ],
)
def test_a_bad_observation_is_refused_and_the_episode_goes_on(new_link, observation, words):
    def third_action(interruption):
        with Session(new_link(), "pusht", realtime=False) as planner:
            planner.reset(0)
            planner.act({"state": STATE})
            interruption(planner)
            planner.act({"state": STATE.tolist(), "unused": "anything"})
            return planner.act({"state": STATE.astype(int)}).tolist()

    def send_it(planner):
        with pytest.raises(PlannerError) as caught:
            planner.act(observation)
        assert caught.value.code == grpc.StatusCode.INVALID_ARGUMENT
        assert words in caught.value.message

    assert third_action(send_it) == third_action(lambda _: None)


def test_changing_an_array_after_act_changes_nothing(new_link):
    with Session(new_link(), "pusht", realtime=False) as planner:
        actions = []
        for spoil in (False, True):
            planner.reset(0)
            for _ in range(3):
                state = STATE.copy()
                action = planner.act({"state": state})
                last = action.tolist()
                if spoil:
                    state[:], action[:] = 0, 0
            actions.append(last)
    assert actions[0] == actions[1]


def test_a_closed_session_refuses_to_act(new_link):
    with Session(new_link(), "pusht") as planner:
        pass
    with pytest.raises(ValueError, match="closed"):
        planner.act({"state": STATE})


def test_the_client_and_the_command_line_import_nothing_heavy():
    code = "import sys, epcc.client, epcc.cli.main; print({'torch', 'pydantic', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
