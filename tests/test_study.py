"""Running the study."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
from conftest import copy_bundle, eventually

from epcc.bench.methods import METHODS, method_link
from epcc.bench.study.bundles import record_play, trained_folder
from epcc.bench.study.cells import Cell, Play
from epcc.bench.study.design import FULL, QUICK, Sweep, all_cells
from epcc.bench.study.episodes import Watched, measure
from epcc.bench.study.runner import Study, run_study
from epcc.bench.study.store import Outcome, open_store
from epcc.bench.trials import Faults, Rig
from epcc.cli.main import main
from epcc.sim.tasks import find_task


def stored(study, cell):
    with open_store(study.folder) as store:
        return store.outcomes(study.key(cell), study.episodes)


def test_shared_cells_are_equal_and_the_quick_design_leaves_out_no_experiment_or_method():
    sweeps = {sweep.name: sweep for sweep in FULL.sweeps()}
    shared = sweeps["coasting"].groups[0.75] + sweeps["delay-pusht"].groups[0] + sweeps["contact"].cells
    assert set(shared) - set(sweeps["main"].cells) == {Cell("slippery-pusht", "any-table")}
    assert sweeps["pace"].groups[3] == sweeps["amount-pusht"].groups[60]
    assert {cell.course.limit_s for cell in sweeps["coasting"].cells} == {60}
    assert len({str(cell) for cell in all_cells(sweeps.values())}) == len(all_cells(sweeps.values()))
    assert {sweep.experiment for sweep in QUICK.sweeps()} == {sweep.experiment for sweep in sweeps.values()}
    assert {cell.method for cell in all_cells(QUICK.sweeps())} == set(METHODS)


def test_the_quick_study_runs_everything_once(tmp_path, human_recording, capsys):
    assert main(["study", "--quick", "--out", str(tmp_path), "--demos", str(human_recording), "--workers", "1"]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["unfinished"] == []
    assert {cell["fitness"]["verdict"] for cell in results["cells"].values() if cell["play"]} == {"unfit"}
    assert all(2 < cell["measured_pace"] < 4 for cell in results["cells"].values() if cell["play"])
    ours = results["cells"][str(Cell("pusht", "epcc", limit_s=QUICK.limit_s))]["episodes"]
    assert np.add(ours["contact_s"], ours["free_s"]) == pytest.approx(ours["completion_s"])
    for name in ("report.html", "results.md"):
        assert "its figures mean nothing" in (tmp_path / name).read_text()
    assert (tmp_path / "sweeps.png").read_bytes().startswith(b"\x89PNG")

    capsys.readouterr()
    assert run_study(Study(tmp_path, 2, 0), QUICK.sweeps(), METHODS, None, 1, False) == []
    assert "Models to train: 0. Episodes to run: 0 of" in capsys.readouterr().out


def test_a_killed_study_leaves_no_process_and_resumes_where_it_stopped(tmp_path, capsys):
    cell, study = Cell("pusht", "dp", limit_s=QUICK.limit_s, delay_ms=200), Study(tmp_path, 100_000, 0)
    arguments = ["study", "--quick", "--out", str(tmp_path), "--only", "delay", "--methods", "dp", "--workers", "2"]
    with subprocess.Popen([sys.executable, "-m", "epcc.cli", *arguments, "--episodes", "100000"]) as process:
        try:
            eventually(lambda: (tmp_path / "episodes.sqlite-wal").exists() and stored(study, cell), 300)
            assert main(arguments) == 1
            assert "Another study is running" in capsys.readouterr().err
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()

    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) >= 2
    eventually(lambda: all(map(ended, children)))
    before = stored(study, cell)
    study = replace(study, episodes=len(before) + 3)
    assert run_study(study, [Sweep("delay", "delay", {200: [cell]})], ["dp"], None, 1, False) == []
    after = stored(study, cell)
    assert after[: len(before)] == before  # with their CPU times, which a second run would change
    with Rig(cell.course, method_link("dp", cell.course), Faults(delay_s=0.2)) as rig:
        assert [outcome.completion_s for outcome in after] == rig.evaluate(study.episodes).completions_s


def test_results_belong_to_their_model_and_seed(tmp_path):
    study, own, shipped = Study(tmp_path, 5, 0), Cell("pusht", "epcc", play=Play(100)), Cell("pusht", "epcc")
    copy_bundle(trained_folder(tmp_path, own))
    with open_store(tmp_path) as store:
        for cell in (own, shipped):
            store.add(study.key(cell), 0, Outcome(1.0, 0.5, 0.5, 1, 1, 0.1, None))
    assert stored(study, own)
    copy_bundle(trained_folder(tmp_path, own), seed=1)
    assert (len(stored(study, own)), len(stored(study, shipped))) == (0, 1)
    assert not stored(replace(study, seed=1), shipped)


def test_a_longer_recording_serves_a_shorter_need(tmp_path):
    (longer := tmp_path / "play/pusht-pace3/900.zarr").mkdir(parents=True)
    cell = Cell("pusht", "epcc", play=Play(100))
    assert record_play(tmp_path, [cell]) == {cell: longer}


def test_bad_requests_name_their_cause(tmp_path, toy_files, capsys):
    def refusal(*arguments):
        assert main(["study", "--out", str(tmp_path / "study"), *arguments]) == 1
        return capsys.readouterr().err

    assert "There is no study in" in refusal("--report-only")
    assert "do not run select" in refusal("--only", "main", "--methods", "select")
    words = refusal("--train-only")
    assert "Training for coasting and play needs the human Push-T demonstrations" in words
    assert "pusht.zip" in words
    assert "demos.zarr" in refusal("--train-only", "--demos", str(toy_files / "demos.zarr"))
    (tmp_path / "study/episodes.sqlite").write_text("not a database, though long enough to have its header")
    assert "Cannot use" in refusal("--report-only")


def test_a_tap_is_contact_and_the_coasting_after_it_is_not():
    watched = Watched(find_task("slippery-pusht"))
    table = watched.make()
    table.reset(options={"state": [300, 100, 300, 150, 0]})
    for _ in range(15):
        table.step(np.array([300, 160], np.float32))
    outcome = measure(watched, "pusht", 1.5, 0.0, clip=True)
    assert 0 < outcome.contact_s <= 0.3
    assert outcome.contact_s + outcome.free_s == pytest.approx(1.5)
    assert outcome.contact_path + outcome.free_path == pytest.approx(60, abs=0.1)
    assert outcome.states[-1][3] > outcome.states[6][3] + 10
    table.reset(options={"state": [30, 30, 300, 300, 0]})
    assert not any(table.step(np.zeros(2, np.float32))[-1]["contact"] for _ in range(8))  # a wall is not the block


def test_the_cube_is_in_contact_while_it_is_carried():
    task = find_task("cube")
    watched, expert = Watched(task), task.expert(np.random.default_rng(0))
    arm = watched.make()
    observation = arm.reset(seed=1)[0]
    while (action := expert(observation)) is not None:
        observation = arm.step(action)[0]
    contacts, lifted = np.array(watched.contacts), np.array(watched.states)[1:, 7] > 0.03
    assert lifted.any()
    assert contacts[lifted].all()
    assert not contacts[[0, 10, -1]].any()
