import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from epcc.bench.trials import Rig
from epcc.client import Session
from epcc.service.local import LocalLink
from epcc.sim.cube import Cube
from epcc.sim.cube_layout import ACTION_RANGE, CUBE, EFFECTOR, REST_HEIGHT, TARGET, sight
from epcc.sim.cube_policies import DEMONSTRATION_STEP, CubeExpert, CubePlay, holds_cube
from epcc.sim.tasks import TASKS, Purpose, start_seed
from epcc.v1.limits import Envelope


@pytest.fixture(scope="module")
def cube():
    return Cube()


def run(environment, policy, seed, steps):
    observation, _ = environment.reset(seed=seed)
    states, successes = [], []
    while len(states) < steps and (action := policy(observation)) is not None:
        observation, _, _, _, info = environment.step(action)
        states.append(observation["state"])
        successes.append(info["is_success"])
    return np.array(states), successes


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice to normalise the spaces
def test_the_environment_follows_gymnasiums_rules():
    with gymnasium.make("epcc/Cube-v0", pixels=True) as environment:
        check_env(environment.unwrapped, skip_render_check=True, skip_close_check=True)


def test_targets_vary_and_start_fourteen_centimetres_away(cube):
    states = np.array([cube.reset(seed=seed)[0]["state"] for seed in range(100)])
    assert 0.14 <= np.linalg.norm(states[:, CUBE][:, :2] - states[:, TARGET], axis=1).min() < 0.16
    assert (states[:, TARGET].std(axis=0) > [0.05, 0.15]).all()


def test_the_arm_moves_as_ogbenchs_own_does_apart_from_its_sag(cube):
    from ogbench.manipspace.envs.cube_env import CubeEnv

    theirs = CubeEnv("single", mode="data_collection")
    theirs.reset(seed=5)
    cube.reset(seed=5)
    for action in np.random.default_rng(0).uniform(-1, 1, (5, 5)):
        ours, info = cube.step(action * ACTION_RANGE)[0]["state"], theirs.step(action)[-1]
    np.testing.assert_allclose(ours[EFFECTOR] - info["proprio/effector_pos"], [0, 0, 0.011], atol=0.003)
    np.testing.assert_allclose(ours[4], info["proprio/gripper_opening"][0], atol=0.01)


def test_the_demonstrator_is_slow_and_succeeds(cube):
    runs = [run(cube, CubeExpert(np.random.default_rng(seed)), seed, 312)[1] for seed in range(10)]
    assert all(successes[-1] for successes in runs)
    assert 5 < np.median([successes.index(True) for successes in runs]) / 20 < 8


def test_play_is_fast_and_grasps_carries_drops_and_knocks_but_ignores_the_target(cube):
    states, successes = zip(
        *(run(cube, CubePlay(np.random.default_rng(seed), 3), seed, 100) for seed in range(30)), strict=True
    )
    states = np.array(states)
    held = np.array([[holds_cube(state) for state in episode] for episode in states])
    high, steps = states[..., CUBE][..., 2] > 3 * REST_HEIGHT, np.diff(states, axis=1)
    assert np.linalg.norm(steps[..., EFFECTOR], axis=2).mean() == pytest.approx(3 * DEMONSTRATION_STEP, rel=0.2)
    assert (held & high).mean() > 0.05
    assert (held[:, :-1] & ~held[:, 1:] & high[:, 1:]).sum() >= 5
    assert ((np.linalg.norm(steps[..., CUBE], axis=2) > 0.005) & ~held[:, 1:] & ~high[:, 1:]).mean() > 0.02
    assert np.mean(successes) < 0.1


def test_holding_still_keeps_the_arm_in_place_and_the_cube_gripped(cube, planners):
    with Session(LocalLink(planners), "cube", realtime=False) as planner:
        observation, _ = cube.reset(seed=1)
        while observation["state"][CUBE][2] < 0.07:
            observation = cube.step(action := planner.act(observation))[0]
        hold = Envelope.of(planner.task).hold(action)
    states = [cube.step(hold)[0]["state"] for _ in range(100)]
    assert math.dist(states[2][EFFECTOR], states[-1][EFFECTOR]) < 0.01
    assert holds_cube(states[-1])


def test_the_camera_shows_the_cube_where_it_is_and_never_signals_success():
    with Cube(pixels=True) as environment:
        observation, _ = environment.reset(seed=2)
        expert = CubeExpert(np.random.default_rng(0))
        frames = [observation]
        while (action := expert(observation)) is not None:
            observation = environment.step(action)[0]
    for seen in (frames[0], observation):
        red, green, blue = seen["pixels"].astype(int).transpose(2, 0, 1)
        centre = np.argwhere(red > np.maximum(green, blue) + 40).mean(axis=0)[::-1] + 0.5
        np.testing.assert_allclose(centre, sight(seen["state"]).thing, atol=1)


def test_a_target_that_becomes_covered_is_remembered_but_one_never_seen_is_not_guessed(planners):
    def without_target(seen):
        red, green, _ = seen["pixels"].astype(int).transpose(2, 0, 1)
        return seen | {"pixels": np.where((green > red + 40)[..., None], seen["pixels"][-1, 0], seen["pixels"])}

    with Cube(pixels=True) as environment, Session(LocalLink(planners), "cube-pixels", realtime=False) as planner:
        observation, _ = environment.reset(seed=2)
        assert not planner.act(without_target(observation)).any()
        assert "does not show pixels_goal" in planner.chunk.hold_reason
        planner.reset(0)
        action = planner.act(observation)
        for _ in range(120):
            observation, _, _, _, info = environment.step(action)
            action = planner.act(without_target(observation))
    assert info["is_success"]


@pytest.mark.parametrize("name", ["cube", "cube-pixels"])
def test_the_cube_is_carried_to_the_target_several_times_faster_than_demonstrated(name, planners):
    with Rig(TASKS[name], LocalLink(planners)) as rig:
        trials = [rig.run(start_seed(Purpose.TUNE, 9, episode)) for episode in range(12)]
    placed = [trial for trial in trials if trial.placed]
    assert len(placed) >= 10
    assert np.median([trial.completion_s for trial in placed]) < 6.8 / 2.5
    assert np.mean([max(seen["state"][CUBE][2] for seen in trial.observations) > 0.04 for trial in placed]) > 0.8
