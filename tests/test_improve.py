"""`epcc improve`, on the toy task in an environment of the user's own."""

import json
import shutil
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import toy
from conftest import copy_bundle
from gymnasium import spaces

from epcc.bench import exploring, improving
from epcc.bench.environments import find_course
from epcc.bench.rounds import open_round, promote
from epcc.cli.main import main
from epcc.data.recorder import Recorder
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.shelf import Shelf
from epcc.sim.tasks import TASKS
from epcc.training.task_file import read_task_file

ENV = "test_improve:Towing"
SLOW = {"verdict": "limited", "max_pace": 1.0, "reasons": ["Play was slow."]}


class Towing(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (9,))
    action_space = spaces.Box(-40, 40, (4,))
    starts, steps, interrupt_at, units = (), 0, None, 1

    def reset(self, *, seed=None, options=None):
        self.scene, self.seen, Towing.starts = toy.Tow(seed), np.zeros(9), (*Towing.starts, seed)
        return self.observe(), {}

    def observe(self):
        self.seen[:] = self.units * np.concatenate([*self.scene.observe().values()])  # always the same array
        return self.seen

    def step(self, action):
        Towing.steps += 1
        if Towing.steps == self.interrupt_at:
            raise KeyboardInterrupt
        self.scene.step(action)
        return self.observe(), 0.0, False, False, {"success": self.scene.done}


class Snagging(Towing):
    def step(self, action):
        self.scene.load += self.scene.random.normal(0, 0.004, 2)
        return super().step(action)


@pytest.fixture(scope="module")
def exported():
    return {}


@pytest.fixture(autouse=True)
def _fresh(monkeypatch, exported):
    """Each bundle is exported once for all the tests."""

    def once(kind):
        return lambda one: exported.get((kind, one.digest)) or exported.setdefault((kind, one.digest), kind(one))

    monkeypatch.setattr(exploring, "Explorer", once(exploring.Explorer))
    monkeypatch.setattr(improving, "Planner", once(improving.Planner))
    Towing.starts, Towing.steps = (), 0


@pytest.fixture
def serving(toy_models, tmp_path):
    """A tuned bundle whose pace is capped, so that retraining has something to gain."""
    folder = shutil.copytree(toy_models / "tow", tmp_path / "models/tow")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["planner"]["cost"]["progress_weight"] = 9.5
    manifest["planner"]["search"] |= {"samples": 32, "rounds": 1}
    (folder / "manifest.json").write_text(json.dumps(manifest | {"fitness": SLOW}))
    return folder


@pytest.fixture
def improve(serving, toy_files):
    def improve(*flags):
        data = [f"--demos={toy_files}/demos.zarr", f"--play={toy_files}/play.zarr"]
        usual = [f"--env={ENV}", "--minutes=0.25", "--check-episodes=10", "--limit=5", "--effort=0.015"]
        return main(["improve", str(serving), *data, *usual, *flags])

    return improve


def test_an_interrupted_round_resumes_and_a_better_candidate_is_served(
    improve, serving, toy_files, monkeypatch, capsys
):
    before, shelf, folder = load_bundle(serving), Shelf(serving.parent), serving.with_name("tow-rounds") / "1"
    task, stamp = read_task_file(toy_files / "tow.toml"), shelf.stamp("tow")
    monkeypatch.setattr(Towing, "interrupt_at", 200)
    assert improve() == 130
    kept = task.read(folder / "play")
    assert load_bundle(serving).digest == before.digest

    Towing.starts, Towing.steps, Towing.interrupt_at = (), 0, None
    assert improve("--json") == 0
    result, play = json.loads(capsys.readouterr().out), task.read(folder / "play")
    assert result["replaced"] and result["gain_interval"][0] > 0 and result["minutes"] == 0.25
    assert len(play.actions) == 300 and np.array_equal(play.actions[: len(kept.actions)], kept.actions)
    assert np.abs(play.actions[:, :3]).max() <= 4  # the cap on the pace held
    first = next(play.slices())
    assert np.allclose(
        np.diff(play.observations["drone"][first, :3], axis=0), play.actions[first][:-1, :3] / 1e3, atol=1e-6
    )
    played, old, new = Towing.starts[:-20], Towing.starts[-20:-10], Towing.starts[-10:]
    assert len(played) == len(play.ends) - len(kept.ends) and old == new and not set(old) & set(played)

    after = shelf.load("tow")
    assert list(shelf.routes()) == ["tow"] and shelf.stamp("tow") != stamp
    assert after.digest == load_bundle(folder / "candidate").digest != load_bundle(folder / "before").digest
    assert load_bundle(folder / "before").digest == before.digest
    assert (after.manifest.planner, after.manifest.task) == (before.manifest.planner, before.manifest.task)
    assert after.manifest.data["play"].steps == before.manifest.data["play"].steps + 300


def test_without_a_gain_the_bundle_stays_and_later_rounds_use_the_play(improve, serving, monkeypatch, capsys):
    lessons, stamp = [], Shelf(serving.parent).stamp("tow")

    def no_better(task, demonstrations, play, *_, contours, **__):
        lessons.append(len(play.actions) - contours.manifest.data["play"].steps)
        manifest = contours.manifest.model_copy(update={"seed": 1})
        return SimpleNamespace(manifest=manifest, model=contours.model, fitness=manifest.fitness)

    monkeypatch.setattr("epcc.training.pipeline.train", no_better)
    monkeypatch.setattr("epcc.training.picture.draw_report", lambda *_: None)
    monkeypatch.setattr(improving, "Planner", lambda _, same=improving.Planner: same(load_bundle(serving)))
    quick = ("--minutes=0.05", "--limit=0.2")
    monkeypatch.setattr(Towing, "interrupt_at", 60 + 4 * 5 + 1)  # in the check
    assert improve(*quick) == 130
    assert improve(*quick) == improve(*quick) == 0
    assert Towing.steps == 2 * (60 + 20 * 4) + 1  # only the interrupted episode ran twice
    first, second = Towing.starts[0], Towing.starts[-1]
    assert Towing.starts.count(first) == 1 and Towing.starts.count(second) == 2  # each round has starts of its own
    assert improve(*quick, "--env=test_improve:Snagging") == 0
    assert lessons == [60, 60, 120, 60]
    said = capsys.readouterr()
    assert said.out.count("tow stays") == 3 and said.err.count("Leaving out") == 2
    assert Shelf(serving.parent).stamp("tow") == stamp


@pytest.fixture
def explore(serving, toy_files, tmp_path):
    def explore(name, steps):
        bundle, task = load_bundle(serving), read_task_file(toy_files / "tow.toml")
        recorder = Recorder(tmp_path / name, task.rate_hz, task.names)
        exploring.explore(bundle, find_course(f"test_improve:{name}", task.spec), recorder, steps, seed=0)
        return recorder.lengths

    return explore


def test_episodes_go_on_while_the_model_is_wrong_and_every_step_counts(explore, monkeypatch):
    wrong = explore("Snagging", 300)
    monkeypatch.setattr(exploring.Surprise, "__call__", lambda *_: [0.5])
    right = explore("Towing", 300)
    assert right[0] == max(right) == 130 < wrong[0]  # a demonstration's length
    assert Towing.steps == sum(right) + sum(wrong) == 600


def test_a_planner_that_never_moves_records_nothing_and_says_why(explore, monkeypatch, tmp_path):
    monkeypatch.setattr(Towing, "units", 1000)
    with pytest.raises(ValueError, match=r"would not move.*Check its units"):
        explore("Towing", 100)
    assert not (tmp_path / "Towing").exists()


@pytest.mark.parametrize(
    ("flag", "changes", "cause"),
    [
        ("--demos={}/play.zarr", {}, "Cannot reuse those contours"),
        ("--play={}/absent", {}, "no recording"),
        (f"--task={TASKS['pusht'].task_file}", {}, "differ in rate_hz and observations and action"),
        ("--seed=0", {"fitness": SLOW | {"verdict": "unfit", "max_pace": 0}}, "unfit to move"),
        ("--seed=0", {"data": {}}, "learned from no play"),
    ],
)
def test_a_mistake_is_named_before_any_play(flag, changes, cause, improve, serving, toy_files, capsys):
    copy_bundle(serving, shutil.copytree(serving, serving.parents[1] / "copy"), **changes)
    assert improve(flag.format(toy_files)) == 1
    assert cause in capsys.readouterr().err
    assert list(serving.parent.iterdir()) == [serving]


@pytest.mark.parametrize("name", TASKS)
def test_retraining_keeps_the_settings_and_reads_the_files_sources(name):
    manifest, file = load_bundle(PRETRAINED / name).manifest, read_task_file(TASKS[name].task_file)
    task = improving.retraining_task(manifest, file)
    assert (task.name, task.sources, task.planner) == (name, file.sources, manifest.planner.model_dump())


def test_a_version_that_someone_else_put_in_place_is_left_alone(tmp_path):
    place = tmp_path / "pusht"
    copy_bundle(place)
    first = open_round(place, "pusht")
    copy_bundle(first.candidate, seed=1)
    promote(first, place)
    assert open_round(place, "pusht") == first  # as after an interruption just then
    theirs = copy_bundle(place, seed=2)
    with pytest.raises(ValueError, match="changed during this round"):
        promote(first, place)
    assert load_bundle(open_round(place, "pusht").before).digest == theirs == load_bundle(place).digest
