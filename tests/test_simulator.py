import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from epcc.bench.collect import collect_play
from epcc.data.episodes import Episodes
from epcc.data.replay import Replay
from epcc.sim.pusht import PushT
from epcc.sim.pusht_layout import at_goal
from epcc.sim.pusht_play import DEMONSTRATION_STEP
from epcc.sim.tasks import TASKS, Purpose, start_seed


def test_the_human_episodes_replay_open_loop(human_recording):
    recording, environment = Replay(human_recording).episodes(["state"]), PushT()
    faithful = 0
    for rows in recording.slices():
        states = recording.observations["state"][rows]
        environment.reset(options={"state": states[0]})
        replayed = np.array([environment.step(action)[0]["state"] for action in recording.actions[rows][:-1]])
        faithful += np.abs(replayed - states[1:])[:, :4].max() < 1
    assert len(recording.ends) == 206
    assert faithful >= 204


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice to normalise the spaces
@pytest.mark.parametrize("name", ["epcc/PushT-v0", "epcc/SlipperyPushT-v0"])
def test_the_environments_follow_gymnasiums_rules(name):
    check_env(gymnasium.make(name).unwrapped)


@pytest.mark.parametrize("coasting_s", [0, 0.3, 0.75])
def test_a_pushed_block_slows_with_the_coasting_time(coasting_s):
    environment = PushT(coasting_s)
    environment.reset(options={"state": [256, 100, 256, 130, 0]})
    heights = [environment.step(target)[0]["state"][3] for target in [(256, 125)] * 3 + [(256, 60)] * 8]
    speeds = np.diff(heights)[-4:]
    assert heights[-1] > 132
    np.testing.assert_allclose(speeds[1:], speeds[:-1] * (math.exp(-0.1 / coasting_s) if coasting_s else 0), atol=1e-3)


@pytest.mark.parametrize("coasting_s", [-1, math.nan, math.inf])
def test_an_impossible_coasting_time_is_refused(coasting_s):
    with pytest.raises(ValueError, match="coasting time"):
        PushT(coasting_s)


@pytest.mark.parametrize(
    ("shift", "degrees", "expected"),
    [(19.9, 0, True), (20.1, 0, False), (0, 19.9, True), (0, -20.1, False), (0, 360, True)],
)
def test_the_goal_is_twenty_pixels_and_twenty_degrees(shift, degrees, expected):
    assert at_goal(np.array([0, 0, 256 + shift, 256, math.radians(45 + degrees)])) == expected


@pytest.mark.parametrize("pace", [1, 3, 5])
def test_play_has_about_the_chosen_pace_and_moves_the_block(pace):
    play = Episodes.join(list(collect_play(TASKS["pusht"], 20_000, pace, seed=0)))
    steps = np.concatenate([np.diff(play.observations["state"][rows], axis=0) for rows in play.slices()])
    assert len(play.actions) == 20_000
    assert np.linalg.norm(steps[:, :2], axis=1).mean() == pytest.approx(pace * DEMONSTRATION_STEP, rel=0.15)
    assert (np.linalg.norm(steps[:, 2:4], axis=1) > 0.1).mean() > 0.3


def test_no_start_serves_two_purposes_or_seeds():
    starts = {start_seed(purpose, seed, episode) for purpose in Purpose for seed in range(3) for episode in range(300)}
    assert len(starts) == len(Purpose) * 3 * 300
