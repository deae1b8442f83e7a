"""The registry of methods, their one tuner, and the ablations."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
import torch
from conftest import copy_bundle

from epcc.bench import methods
from epcc.bench.methods import (
    METHODS,
    TUNABLE,
    bundle_folder,
    expert_only,
    fingerprint,
    method_link,
    method_module,
    own_folder,
    select,
    tuned_on,
    tuned_settings,
    tuner,
)
from epcc.bench.methods.goal_frames import fit_goal, last_frames
from epcc.bench.trials import Rig
from epcc.cli.main import main
from epcc.data.episodes import Episodes
from epcc.models.bundle import load_bundle
from epcc.models.task import Record
from epcc.service.local import LocalLink
from epcc.sim.tasks import TASKS, Purpose, find_task, start_seed

PUSHT = TASKS["pusht"]
START = start_seed(Purpose.TUNE, 9, 0)


def test_the_names_cost_no_torch():
    code = "import sys, epcc.cli.main; sys.exit('torch' in sys.modules or 'optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("method", TUNABLE)
def test_the_first_trial_has_the_defaults(method):
    module, study = method_module(method), optuna.create_study()
    study.enqueue_trial(module.Settings().model_dump())
    assert module.suggest(study.ask(), PUSHT) == module.Settings()


def test_cameras_and_other_tables_inherit_their_settings():
    assert tuned_on(TASKS["slippery-pusht-pixels"]) == tuned_on(find_task("pusht", 0.25)) == "slippery-pusht"
    assert tuned_on(find_task("slippery-pusht", 0)) == "pusht"
    assert tuned_settings("select", TASKS["pusht-pixels"]) == tuned_settings("select", PUSHT) != select.Settings()


def test_a_fingerprint_follows_weights_and_settings(tmp_path, monkeypatch):
    ours = ["epcc", "dp", "play-goal", "expert-only", "select", "epcc-ws", "epcc-paper"]
    assert len({fingerprint(method, task) for method in ours for task in (PUSHT, TASKS["cube-pixels"])}) == 14
    copy_bundle(tmp_path / "same")
    copy_bundle(tmp_path / "other", seed=1)
    before = fingerprint("select", PUSHT)
    assert fingerprint("select", PUSHT, tmp_path / "same") == before != fingerprint("select", PUSHT, tmp_path / "other")
    monkeypatch.setattr(methods, "TUNED", tmp_path)
    methods.store_settings("select", PUSHT, select.Settings(chunks=1))
    assert fingerprint("select", PUSHT) != before
    with pytest.raises(ValueError, match=", ".join(METHODS)):
        fingerprint("mpc", PUSHT)


class Dial(Record):
    turn: float = 0.1


@pytest.fixture
def dial(monkeypatch, tmp_path):
    """A method that is the quicker the further it is turned, and fails above `most`. It lists the starts it met."""
    method = SimpleNamespace(Settings=Dial, controller=lambda _, settings: settings, most=0.8, met=[])
    method.suggest = lambda trial, _: Dial(turn=trial.suggest_float("turn", 0, 1))

    class FakeRig(Rig):
        def __init__(self, task, link):
            self.turn = link[task.name].turn

        def __exit__(self, *_):
            pass

        def run(self, start):
            method.met.append(start)
            return SimpleNamespace(completion_s=None if self.turn > method.most else 10 - 9 * self.turn)

    monkeypatch.setattr(tuner, "Rig", FakeRig)
    monkeypatch.setattr(tuner, "LocalLink", dict)
    monkeypatch.setattr(tuner, "method_module", lambda _: method)
    monkeypatch.setattr(methods, "TUNED", tmp_path)
    return method


def test_the_tuner_finds_good_settings_on_tuning_starts_and_stops_poor_trials(dial, tmp_path, capsys):
    assert main(["tune-method", "select", "pusht", "cube"]) == 0
    stored = json.loads((tmp_path / "select.json").read_text())
    assert list(stored) == ["pusht", "cube"]
    assert 0.7 < stored["pusht"]["turn"] <= 0.8
    assert set(dial.met) == {start_seed(Purpose.TUNE, 0, episode) for episode in range(60)}
    assert len(dial.met) < 2 * 16 * 30
    assert main(["tune-method", "select", "cube-pixels"]) == 1
    assert "takes the settings of cube" in capsys.readouterr().err


def test_a_method_that_never_succeeds_keeps_its_defaults(dial):
    dial.most = -1
    settings, scores = tuner.tune("select", PUSHT, 16, 30)
    assert (settings, scores.success_rate, len(dial.met)) == (Dial(), 0, 16 * 7)


@pytest.mark.parametrize(("method", "task"), [("play-goal", "pusht"), ("select", "cube"), ("epcc-ws", "pusht")])
def test_an_ablation_solves_a_task(method, task):
    with Rig(TASKS[task], method_link(method, TASKS[task])) as rig:
        assert rig.run(START).completion_s < 10


def test_expert_only_is_neither_capped_nor_held_where_its_model_is_wrong():
    task = replace(TASKS["slippery-pusht"], limit_s=20)
    planner = expert_only.controller(task, expert_only.Settings(reach=1))
    played = load_bundle(bundle_folder(PUSHT)).model.actions
    assert planner.profile.max_motion == pytest.approx((played.play_motion * played.scale).numpy())
    with Rig(task, LocalLink({task.name: planner})) as rig:
        trial = rig.run(START)
    assert planner.profile.pace_cap is None
    assert not any(chunk.slow_reason or chunk.hold_reason for chunk in trial.chunks)
    assert np.ptp([seen["state"][2:4] for seen in trial.observations], axis=0).max() > 20


@pytest.mark.parametrize("name", ["pusht", "pusht-pixels", "cube", "cube-pixels"])
def test_what_is_shipped_fits_the_bundles_and_holds_no_play(name):
    task = TASKS[name]
    lender = load_bundle(bundle_folder(task))
    fit_goal(own_folder("play-goal")(task), lender.model)
    expert = expert_only.load(own_folder("expert-only")(task), lender)
    assert expert.manifest.data == {"demonstrations": lender.manifest.data["demonstrations"]}


def test_weights_for_another_encoder_are_refused():
    slippery, cube = (bundle_folder(TASKS[name]) for name in ("slippery-pusht", "cube"))
    with pytest.raises(ValueError, match="another encoder"):
        expert_only.load(own_folder("expert-only")(PUSHT), load_bundle(slippery))
    for method in ("select", "play-goal"):
        with pytest.raises(ValueError, match="other values"):
            method_link(method, PUSHT, cube)


def test_the_goal_is_where_demonstrations_end(bundle):
    state = np.arange(35, dtype=np.float32).reshape(7, 5)
    shown = Episodes({"state": state}, np.full((7, 2), 100, np.float32), np.array([4, 5, 7]), credit="Ann")
    manifest, frames = last_frames(shown, bundle.model)
    assert (frames.observed.numpy() == state[[3, 4, 6]]).all()
    assert manifest.demonstrations.credit == "Ann"


def test_the_goal_follows_an_observed_target():
    model = load_bundle(bundle_folder(TASKS["cube"])).model
    matrix, offset = fit_goal(own_folder("play-goal")(TASKS["cube"]), model)
    observed = torch.tensor([0.3, 0.1, 0.2, 0, 0, 0.35, 0.2, 0.02, 0.5, -0.15])
    goal = model.encoder.decode(model.encoder(observed) @ matrix + offset)
    assert goal[5:].tolist() == pytest.approx([0.5, -0.15, 0.02, 0.5, -0.15], abs=0.005)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eval pusht --method select --cost paper", "--cost"),
        ("eval pusht --method select --server 127.0.0.1:1", "--server does not apply"),
        ("train-ablations slippery-pusht --demos nowhere", "trained for pusht"),
    ],
)
def test_a_mistake_is_named(line, words, capsys):
    assert main(line.split()) == 1
    assert words in capsys.readouterr().err
