"""`epcc tune`, in built-in tasks and in environments of the user's own."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from conftest import STATE, copy_bundle
from gymnasium import spaces

from epcc.bench import tuning
from epcc.bench.environments import find_course
from epcc.bench.scores import gain
from epcc.bench.trials import Rig
from epcc.bench.tuning_space import Space
from epcc.cli.main import main
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.local import LocalLink
from epcc.sim.tasks import Purpose, start_seed


class Scripted(gymnasium.Env):
    """Each step gives the next (terminated, info) of the script, and then the last for ever."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,))
    action_space = spaces.Box(0, 512, (2,), np.float64)
    script = ((False, {}),)

    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)  # refuses a large one
        self.steps = 0
        return STATE, {}

    def step(self, action):
        assert self.action_space.contains(action)
        terminated, info = self.script[min(self.steps, len(self.script) - 1)]
        self.steps += 1
        return STATE, 0.0, terminated, False, info


class Discrete(Scripted):
    action_space = spaces.Discrete(4)


class Narrow(Scripted):
    observation_space = spaces.Box(0, 1, (3,))


class Misnamed(Scripted):
    observation_space = spaces.Dict({"observation": Scripted.observation_space})


gymnasium.register("Scripted-v0", Scripted, max_episode_steps=7)
NO, YES = (False, {"success": False}), (False, {"success": True})


@pytest.mark.parametrize(
    ("script", "hold_s", "completion_s"),
    [
        ([NO, YES], 0, 0.2),
        ([(False, {"is_success": np.True_})], 0, 0.1),
        ([YES, NO, NO, YES], 0.2, 0.4),
        ([YES, NO], 0.2, None),
        ([(False, {}), (True, {})], 0.3, 0.2),  # termination is success, and cannot be held
        ([(True, {"success": False})], 0, None),
        ([NO, (True, {})], 0, None),
        ([NO] * 7 + [YES], 0, None),  # after the environment's own limit
    ],
)
def test_success_comes_from_the_info_or_else_from_termination(
    script, hold_s, completion_s, bundle, planners, monkeypatch
):
    monkeypatch.setattr(Scripted, "script", script)
    course = find_course("Scripted-v0", bundle.manifest.task, hold_s)
    assert course.limit_s == 0.7
    with Rig(course, LocalLink(planners), model="pusht") as rig:
        assert rig.run(start_seed(Purpose.TUNE, 0, 0)).completion_s == completion_s


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env", "Nowhere-v0"], "Nowhere"),
        (["--env", "no_such_module:make"], "No module named 'no_such_module'"),
        (["--env", "test_tune:absent"], "has no 'absent'"),
        (["--env", "builtins:dict"], "returns a gymnasium.Env"),
        (["--env", "test_tune:Discrete"], "expected a Box of shape (2,)"),
        (["--env", "test_tune:Narrow"], "or a Box of shape (5,)"),
        (["--env", "test_tune:Misnamed"], "lack ['state']"),
        (["--env", "pusht", "--limit", "3"], "hold of 5 s"),
        (["--env", "pusht", "--rollouts", "100"], "already takes 144"),
        (["--env", "pusht", "--out", str(PRETRAINED / "pusht")], "the original is kept"),
    ],
)
def test_a_mistake_is_named_before_any_trial(flags, cause, tmp_path, capsys):
    assert main(["tune", str(PRETRAINED / "pusht"), "--out", str(tmp_path / "out"), *flags]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_search_grows_only_when_asked_and_no_further(bundle):
    original = bundle.manifest.planner
    for rollouts in (None, 400):
        space = Space(bundle.manifest, rollouts)
        assert space.settings(space.values(original)) == original
        largest = space.settings({name: each.high for name, each in space.distributions.items()})
        assert largest.search.samples * largest.search.rounds == (rollouts or 144)
        assert (largest.replan_steps, largest.cost.horizon) == (original.replan_steps, original.cost.horizon)


def test_a_gain_is_judged_start_by_start():
    mean, (low, high) = gain([1, 4, None], [0.5, 4, 10], hold_s=0, limit_s=10)
    assert mean == pytest.approx(1.2 / 3)
    assert (high - low) / 2 == pytest.approx(1.96 * np.std([1, 0, 0.2], ddof=1) / 3**0.5)


@pytest.fixture
def tune(tmp_path, capsys, monkeypatch):
    """Runs the command where an episode's time is `clock(settings, whether the start is a fresh one)`."""
    runs = []

    def tune(clock, trials):
        def run(_, settings, episodes):
            runs.append(ran := [])
            for episode in episodes:
                ran.append(episode)
                yield clock(settings, episode >= 30)

        runs.clear()
        monkeypatch.setattr(tuning.Tuner, "_run", run)
        status = main(["tune", str(tmp_path / "model"), "--env", "pusht", "--trials", str(trials), "--json"])
        return (json.loads(capsys.readouterr().out) if status == 0 else status), list(runs)

    copy_bundle(tmp_path / "model")
    return tune


def best_at_three(settings, _):
    return 1 + abs(np.log(settings.cost.progress_weight / 3))


def test_it_starts_from_the_bundle_prunes_and_resumes(tune, tmp_path, bundle):
    seen = []

    def interrupted(settings, fresh):
        seen.append(settings)
        if len(set(seen)) == 4:
            raise KeyboardInterrupt
        return best_at_three(settings, fresh)

    assert tune(interrupted, 12)[0] == 130
    assert seen[0] == bundle.manifest.planner
    result, (*trials, original, tuned) = tune(best_at_three, 12)
    assert len(trials) == 12 - 3
    assert min(map(len, trials)) < 10 and max(map(len, trials)) == 30
    assert original == tuned and not set(tuned) & {episode for trial in trials for episode in trial}
    written = load_bundle(tmp_path / "model-tuned").manifest
    assert written.planner.cost.progress_weight == result["changes"]["cost.progress_weight"][1] < 12
    assert written.model_copy(update={"planner": bundle.manifest.planner}) == bundle.manifest


def test_a_gain_that_fresh_starts_do_not_bear_out_is_not_written(tune, tmp_path):
    result, _ = tune(lambda settings, fresh: 2 if fresh else best_at_three(settings, fresh), 12)
    assert result["changes"] and result["out"] is None
    assert not (tmp_path / "model-tuned").exists()


OWN = """
import gymnasium, numpy as np

class Reach(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (5,))
    action_space = gymnasium.spaces.Box(0, 512, (2,))

    def reset(self, *, seed=None, options=None):
        return np.array([100, 150, 300, 320, 2.0]), {}

    def step(self, action):
        return np.array([*action, 300, 320, 2.0]), 0, np.hypot(*action - [100, 150]) > 30, False, {}
"""


def test_an_environment_of_ones_own_needs_no_simulator_of_ours(tmp_path):
    (tmp_path / "cell.py").write_text(OWN)
    program = (
        "import sys; sys.modules.update(pymunk=None, mujoco=None, ogbench=None, cv2=None);"
        "from epcc.cli.main import main; sys.exit(main())"
    )
    flags = ["--env=cell:Reach", "--out=out", "--trials=2", "--episodes=2", "--check-episodes=10", "--limit=2"]
    command = [sys.executable, "-P", "-c", program, "tune", PRETRAINED / "pusht", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "original: success 100.0%" in done.stdout
