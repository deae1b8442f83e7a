"""The baselines that run imitation faster."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import STATE
from hypothesis import given
from hypothesis import strategies as st

from epcc.bench.imitation import Backbone, ImitationManifest, ImitationModel
from epcc.bench.methods import method_link, own_folder, policy_folder, sail, sped_up, sup
from epcc.bench.methods.derived import inherit
from epcc.bench.methods.lag import Lag, fit_axes
from epcc.bench.methods.retiming import held, retime
from epcc.bench.methods.sail_labels import critical_steps, waypoints
from epcc.bench.methods.skip_labels import key_steps, skipping_chunks
from epcc.bench.trials import Faults, Rig
from epcc.cli.main import main
from epcc.data.episodes import Episodes
from epcc.data.replay import write_replay
from epcc.models.folder import BundleError, read_folder
from epcc.models.task import TaskSpec
from epcc.planner.problem import ActionLimits, Problem
from epcc.sim.tasks import TASKS, Purpose, start_seed
from epcc.training.steps import read_steps
from epcc.training.task_file import read_task_file

METHODS = ["sped-up", "sail", "skip", "sup"]
PUSH_T = TASKS["pusht"]
ARM = TaskSpec(
    name="arm",
    rate_hz=10,
    observations={"state": [{"name": name, "unit": "m", "role": "robot"} for name in "xy"]},
    action=[
        {"name": "to_x", "unit": "m", "low": -99, "high": 99, "commands": "x"},
        {"name": "by_y", "unit": "m", "low": -2, "high": 1, "relative": True},
        {"name": "grip", "unit": "share", "low": 0, "high": 1, "initial": 0, "gripper": True},
    ],
)
HOOK = np.array([(step, 0) for step in range(40)] + [(39 - step, step / 5) for step in range(1, 40)], np.float32)


def pusher_path(commands):
    environment = PUSH_T.make()
    seen = [environment.reset(options={"state": STATE})[0]]
    return seen + [environment.step(command)[0] for command in commands]


@pytest.fixture(scope="module")
def wandering():
    commands = (STATE[:2] + np.random.default_rng(0).normal(0, 6, (60, 2)).cumsum(axis=0)).astype(np.float32)
    return Episodes.single(pusher_path(commands)[:-1], commands)


def at_rest(seed=0):
    hold, limits = np.tile(STATE[:2], (2, 1)), ActionLimits(np.zeros(2), np.full(2, 512), np.full(2, np.inf))
    return Problem(np.tile(STATE, (2, 1)), hold, hold[:0], hold[:0], limits, (seed,))


@given(st.integers(0, 1000), st.floats(1, 6))
def test_a_retimed_chunk_ends_where_the_chunk_does_and_keeps_its_bounds(seed, rate):
    chunk = np.random.default_rng(seed).uniform([-9, -2, 0], [9, 1, 1], (16, 3)).astype(np.float32)
    chunk[:, 2] = chunk[:, 2].round()
    faster = retime(chunk, rate, np.zeros(3, np.float32), ARM)
    assert 16 / rate - 1e-3 <= len(faster) <= 16
    assert (faster[-1, 0], faster[:, 1].sum()) == pytest.approx((chunk[-1, 0], chunk[:, 1].sum()), abs=1e-3)
    assert -2.001 <= faster[:, 1].min() <= faster[:, 1].max() <= 1.001
    assert set(faster[:, 2]) <= {0, 1}
    assert retime(chunk, 1, np.zeros(3, np.float32), ARM) == pytest.approx(chunk, abs=1e-4)


def test_each_step_may_have_its_own_rate_and_the_robot_then_holds_still():
    chunk = np.array([[step, 0.1, 1] for step in range(1, 7)], np.float32)
    faster = held(retime(chunk, np.array([1, 1, 4, 4, 4, 4]), np.zeros(3), ARM), 4, ARM)
    assert faster == pytest.approx(np.array([[1, 0.1, 1], [2, 0.1, 1], [6, 0.4, 1], [6, 0, 1]]))


def test_the_lag_model_predicts_the_pusher_far_faster_than_it_was_shown(wandering):
    task = read_task_file(PUSH_T.task_file).spec
    lag = Lag(fit_axes(task, read_steps(wandering, task)))
    commands = np.random.default_rng(1).uniform(30, 480, (10, 2)).astype(np.float32)
    reached = np.array([seen["state"][:2] for seen in pusher_path(commands)[1:]])
    assert lag.start(at_rest()).run(commands) == pytest.approx(reached, abs=0.05)


def test_stiff_tracking_reaches_sails_poses_on_time():
    def commands(stiffness):
        settings = sail.Settings(rate=1.5, stiffness=stiffness, guided=False)
        return sail.controller(PUSH_T, settings).plan(at_rest()).actions

    poses = commands(0)
    stiff, soft = (np.array([seen["state"][:2] for seen in pusher_path(one)[1:]]) for one in (commands(1), poses))
    assert stiff == pytest.approx(poses, abs=0.05)
    assert np.abs(soft - poses).max() > 10


def test_sup_runs_a_chunk_faster_the_more_it_may_stray():
    def steps(tolerance):
        return len(sup.controller(PUSH_T, sup.Settings(tolerance=tolerance, max_rate=4)).chunk(at_rest()))

    assert (steps(0), steps(100)) == (16, 4)


def test_sail_takes_care_at_tight_turns_and_at_the_grip():
    assert waypoints(HOOK) == [0, 39, 78]
    turn = np.linspace(0, 2 * np.pi, 12)
    loop = np.stack([20 + np.sin(turn), 1 - np.cos(turn)], axis=1)
    path, actions = np.concatenate([HOOK[:20], loop, HOOK[21:40]]), np.zeros((51, 3))
    actions[45:, 2] = 1
    critical = critical_steps(path, actions, ARM)
    assert critical[23:29].all()
    assert critical[45]
    assert not critical[np.r_[:18, 34:43]].any()


def test_skip_keeps_a_reversal_and_jumps_over_straight_lines():
    key = key_steps(HOOK, np.zeros((len(HOOK), 3)), ARM, 75, by_axis=True)
    assert key[37:42].all()
    assert not key[np.r_[10:28, 52:68]].any()

    actions, key = np.array([[step, 0.25, 0] for step in range(30)], np.float32), np.isin(np.arange(30), [10, 11])
    chunks = skipping_chunks(actions, key, ARM)
    assert chunks[0, :5, 1] == pytest.approx([2.5 / 3] * 3 + [0.25] * 2)  # ten moves in three, within the bound of 1
    assert chunks[0, 3:] == pytest.approx(actions[10:23])
    assert chunks[10] == pytest.approx(actions[10:26])
    assert chunks[12] == pytest.approx(actions[12:28])  # no key step is left
    push_t = read_task_file(PUSH_T.task_file).spec
    assert skipping_chunks(actions[:, :2], key, push_t)[0] == pytest.approx(actions[10:26, :2])


def test_fine_tuning_starts_from_the_policy_whatever_the_hints():
    manifest, policy, _ = read_folder(policy_folder(PUSH_T), ImitationManifest, ImitationModel)
    model = Backbone(manifest, hints=3).eval()
    inherit(model, policy)
    observed, noise = torch.from_numpy(at_rest().latents)[None], torch.linspace(-1, 1, 32)[None]
    assert torch.allclose(model(observed, noise, torch.ones(1, 3)), policy(observed, noise), atol=1e-2)


@pytest.mark.parametrize("method", METHODS)
def test_each_sets_the_cube_down_well_before_imitation_does(method):
    def time_s(method):
        with Rig(TASKS["cube"], method_link(method, TASKS["cube"])) as rig:
            return np.median([rig.run(start_seed(Purpose.TUNE, 1, one)).completion_s or 99 for one in range(3)])

    assert time_s(method) < 0.8 * time_s("dp")


@pytest.mark.parametrize(
    ("method", "name", "delay_s"),
    [("sail", "pusht", 0.3), ("sup", "pusht", 0.3), *((method, "pusht-pixels", 0) for method in METHODS)],
)
def test_they_succeed_under_delay_and_from_a_camera(method, name, delay_s):
    with Rig(TASKS[name], method_link(method, TASKS[name]), Faults(delay_s)) as rig:
        assert any(rig.run(start_seed(Purpose.TUNE, 1, one)).completion_s for one in range(10))


@pytest.mark.parametrize(("delay", "steps"), [(0, 3), (2, 5), (5, 10), (12, 16)])
def test_a_chunk_is_slowed_until_it_outlasts_the_delay(delay, steps):
    controller = sped_up.controller(PUSH_T, sped_up.Settings(rate=6, replan_steps=3))
    assert len(controller.chunk(replace(at_rest(), committed=np.tile(STATE[:2], (delay, 1))))) == steps


@pytest.mark.parametrize("method", METHODS[1:])
def test_the_shipped_weights_build_on_the_shipped_policies(method):
    for task in TASKS.values():
        manifest = json.loads((own_folder(method)(task) / "manifest.json").read_bytes())
        assert manifest["policy"] == read_folder(policy_folder(task), ImitationManifest, ImitationModel)[2]


@pytest.mark.parametrize("method", METHODS[1:])
def test_train_makes_weights_that_eval_runs(method, wandering, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_replay([wandering], tmp_path / "demos.zarr")
    assert main(f"train pusht --method {method} --demos demos.zarr --out mine --effort 0.001".split()) == 0
    assert json.loads((tmp_path / "mine/manifest.json").read_bytes())["demonstrations"]["steps"] == 60
    assert main(f"eval pusht --method {method} --bundle mine --episodes 1".split()) == 0
    assert main(f"train pusht --method {method} --demos demos.zarr --play demos.zarr --out mine".split()) == 1
    assert "--demos alone" in capsys.readouterr().err


def test_weights_for_another_method_or_task_are_refused():
    with pytest.raises(BundleError, match="trained for skip, not for sail"):
        method_link("sail", PUSH_T, own_folder("skip")(PUSH_T))
    with pytest.raises(BundleError, match="epcc train pusht --method sup"):
        method_link("sup", TASKS["slippery-pusht"], own_folder("sup")(TASKS["cube"]))


def test_a_policy_is_read_again_once_it_has_been_replaced(tmp_path):
    for name in ("pusht", "cube"):
        shutil.copytree(policy_folder(TASKS[name]), tmp_path, dirs_exist_ok=True)
        with Rig(TASKS[name], method_link("dp", TASKS[name], tmp_path)) as rig:
            assert rig.run(start_seed(Purpose.TUNE, 1, 0)).served.rate_hz == TASKS[name].rate_hz
