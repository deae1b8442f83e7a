"""Training says whether its model is fit to run: with play, without it, and with another bundle's world model."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import toy

from epcc.cli.main import main
from epcc.data.episodes import DataError, Episodes
from epcc.data.replay import write_replay
from epcc.models.bundle import PRETRAINED, Bundle, load_bundle
from epcc.training.evidence import Band, Evidence
from epcc.training.pipeline import train
from epcc.training.steps import interleaved
from epcc.training.task_file import read_task_file
from epcc.training.verdict import judge

GOOD = Evidence(0.4, "object", {"robot": 0.0, "object": 0.2}, [Band(0, 1, 0.1), Band(1, 2, 0.2)], 1.0, 4.0, 0.8)
SHOWN = toy.record(toy.Tow.expert, range(40), 100)
PLAYED = toy.record(toy.Tow.play, range(100), 40)
EFFORT = 0.003


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """Starting a second one would take most of each test's time."""

    @contextmanager
    def first(name, network, train, *_):
        train()
        yield

    monkeypatch.setattr("epcc.training.pipeline.on_second_core", first)
    monkeypatch.setattr("epcc.training.imagination._SPAN_S", 1.0)


@pytest.fixture
def task(toy_files):
    return read_task_file(toy_files / "tow.toml")


def changed(episodes, key, factors):
    return replace(episodes, observations={**episodes.observations, key: episodes.observations[key] * factors})


def as_bundle(trained):
    return Bundle(trained.manifest, trained.model, "digest")


@pytest.mark.parametrize(
    ("changes", "verdict", "cap", "words"),
    [
        ({}, "fit", None, "4.0×"),
        ({"bands": [Band(0, 1, 0.6), Band(1, 2, 0.2)]}, "fit", None, "4.0×"),
        ({"bands": [Band(0, 1, 0.1), Band(1, 2, 0.2), Band(2, 3, 0.7)]}, "limited", 2, "70% beyond 2×"),
        ({"bands": [Band(0, 1, 0.6)]}, "limited", 1, "too much"),
        ({"bands": []}, "limited", 1, "too little of the objects' motion"),
        ({"play_pace": 1.3}, "limited", 1.3, "no faster"),
        ({"progress": 0.3}, "limited", 1, "30% of the gap"),
        ({"progress": 0.0, "play_pace": 1.3}, "unfit", 0, "0% of the gap"),
    ],
)
def test_the_gravest_finding_sets_the_cap_and_comes_first(changes, verdict, cap, words):
    fitness = judge(replace(GOOD, **changes))
    assert (fitness.verdict, fitness.max_pace) == (verdict, cap)
    assert words in fitness.reasons[0]


def test_a_good_model_is_fit_and_its_bundle_says_so(toy_models):
    manifest = load_bundle(toy_models / "tow").manifest
    assert (manifest.fitness.verdict, manifest.fitness.max_pace, manifest.demonstration_s) == ("fit", None, 6.5)


@pytest.mark.parametrize(
    ("shown", "played", "words"),
    [
        (SHOWN, changed(PLAYED, "scene", np.float32([0, 0, 0, 1, 1])), "100% of the objects' motion"),
        (SHOWN, replace(PLAYED, actions=np.random.default_rng(0).permutation(PLAYED.actions)), "the model misses"),
        (changed(SHOWN, "drone", np.float32([1000, 1000, 1000, 1])), PLAYED, "same units"),
    ],
    ids=["play never moves the load", "shuffled actions", "other units"],
)
def test_recordings_that_cannot_teach_the_task_make_an_unfit_model(task, shown, played, words):
    fitness = train(task, shown, played, effort=EFFORT).manifest.fitness
    assert (fitness.verdict, fitness.max_pace) == ("unfit", 0)
    assert words in " ".join(fitness.reasons)


def test_actions_that_are_a_step_out_of_time_are_pointed_out(task):
    shown = toy.record(toy.Tow.play, range(200, 220), 40)
    late = replace(shown, actions=shown.actions[shown.windows(1, 0)[:, 0]])
    assert "a step earlier or later" in " ".join(train(task, late, PLAYED, effort=EFFORT).manifest.fitness.reasons)


def test_demonstrations_that_hold_still_are_refused(task):
    with pytest.raises(DataError, match="never moves the robot"):
        train(task, toy.record(lambda _, last: last, range(3), 20), PLAYED)


def test_the_held_out_episodes_are_spread_over_all_the_play_and_stay_whole():
    lengths = [2 if number % 7 == 0 else 20 + number % 3 for number in range(300)]
    parts = [Episodes.single([{"n": [n, row]} for row in range(size)], [[n]] * size) for n, size in enumerate(lengths)]
    mixed = interleaved(Episodes.join(parts))
    order = mixed.actions[mixed.starts, 0].astype(int)
    assert sorted(order) == list(range(300))
    assert mixed.observations["n"].tolist() == [[n, row] for n in order for row in range(lengths[n])]
    assert np.bincount(order[-9:] // 100).min() >= 2
    assert mixed.lengths[-9:].min() >= 20


def test_several_recordings_of_play_all_count(toy_files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_replay([replace(PLAYED, credit="Ada")], tmp_path / "teleoperated.zarr")
    line = ["train", str(toy_files / "tow.toml"), "--demos", str(toy_files / "demos.zarr"), "--effort", str(EFFORT)]
    line += ["--out", "tow", "--play", str(toy_files / "play.zarr"), "--play", "teleoperated.zarr"]
    assert main(line) == 0
    source = load_bundle(tmp_path / "tow").manifest.data["play"]
    assert (source.name, source.steps, source.credit) == ("play.zarr + teleoperated.zarr", 19_000, "Ada")
    assert main([*line, "--play", "./teleoperated.zarr"]) == 1
    assert "given twice" in capsys.readouterr().err


def test_without_play_there_is_no_speed_up_even_through_a_reused_world_model(task):
    first = train(task, SHOWN, None, effort=EFFORT)
    for trained in (first, train(task, SHOWN, PLAYED, effort=EFFORT, earlier=as_bundle(first))):
        assert (trained.fitness.verdict, trained.fitness.max_pace) == ("limited", 1)
        assert "supports no speed-up" in trained.fitness.reasons[0]
        assert "play" not in trained.manifest.data


def test_a_reused_world_model_is_unchanged_and_serves_actions_that_it_did_not_need_before(task):
    level = toy.record(lambda scene, _: np.multiply(scene.expert(None), [1, 1, 0, 1]), range(40), 100)
    first = as_bundle(train(task, level, PLAYED, effort=EFFORT))
    second = train(task, SHOWN, None, effort=0.01, earlier=first)
    for part in ("encoder", "world", "inverse"):
        before, after = (getattr(model, part).state_dict() for model in (first.model, second.model))
        assert all(before[name].equal(after[name]) for name in before)
    assert first.model.actions.play_motion[2] == 0 < second.model.actions.play_motion[2]
    assert second.manifest.data["play"] == first.manifest.data["play"]

    format_2 = replace(first, manifest=first.manifest.model_copy(update={"play_motion": None, "fitness": None}))
    with pytest.raises(DataError, match=r"never moves dz.*--play"):
        train(task, SHOWN, None, earlier=format_2)
    third = train(task, SHOWN, PLAYED, effort=EFFORT, earlier=format_2)
    assert third.model.actions.play_motion.allclose(second.model.actions.play_motion)


def test_a_cap_is_inherited_unless_play_tests_the_world_model_again(task, toy_models):
    good = load_bundle(toy_models / "tow")
    capped = good.manifest.fitness.model_copy(update={"verdict": "unfit", "max_pace": 0})
    earlier = replace(good, manifest=good.manifest.model_copy(update={"fitness": capped}))
    assert train(task, SHOWN, None, effort=0.01, earlier=earlier).fitness.verdict == "unfit"
    assert train(task, SHOWN, PLAYED, effort=0.01, earlier=earlier).fitness.verdict == "fit"


def test_the_world_model_of_another_task_is_refused(toy_files, tmp_path, capsys):
    flags = ["--demos", toy_files / "demos.zarr", "--world", PRETRAINED / "cube", "--out", tmp_path / "tow"]
    assert main(["train", str(toy_files / "tow.toml"), *map(str, flags)]) == 1
    assert "it has the observed values ['effector_x (m, robot)'" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
