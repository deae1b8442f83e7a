"""An interrupted training goes on where it stopped, and only with the same inputs."""

import shutil
import subprocess
import sys

import pytest
import torch
import toy
from conftest import eventually, train_toy

from epcc.cli.main import main
from epcc.data.replay import write_replay
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.shelf import Shelf
from epcc.training.optimise import optimise, repeatable
from epcc.training.work import NOWHERE, Work, file_stamps

ROBOT = '\n[robot]\ndriver = "mine:Arm"\n'


def fit_line(work, stop_at=None):
    """The weights, and how many batches this run drew."""
    with repeatable(0), work.checkpoints():
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
        drift, batches = torch.zeros(3), []

        def loss():
            if len(batches) == stop_at:
                raise KeyboardInterrupt
            batches.append(torch.randn(8, 3) + drift.add_(0.1))
            return model(batches[-1]).square().mean()

        for _ in range(2):
            optimise(model, loss, 10, "Line", carried=[drift])
    return torch.nn.utils.parameters_to_vector(model.parameters()).tolist(), len(batches)


@pytest.mark.parametrize("stop_at", [4, 10, 17])
def test_a_loop_resumes_at_its_step_and_ends_on_the_same_bits(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr("epcc.training.optimise._CHECKPOINT_S", 0)
    with pytest.raises(KeyboardInterrupt):
        fit_line(Work(tmp_path), stop_at)
    assert fit_line(Work(tmp_path)) == (fit_line(NOWHERE)[0], 20 - stop_at)


def test_a_damaged_checkpoint_is_trained_again(tmp_path):
    weights, _ = fit_line(Work(tmp_path))
    damaged = tmp_path / "loop-2.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-5])
    assert fit_line(Work(tmp_path)) == (weights, 10)


def test_a_killed_training_resumes_to_the_same_bundle_and_is_never_served(toy_files, tmp_path, capsys):
    models = shutil.copytree(PRETRAINED / "pusht", tmp_path / "models/other").parent
    # It waits where the world model and the generator are finished.
    script = (
        "import sys, threading, epcc.training.pipeline as pipeline, epcc.cli.main as cli;"
        "pipeline.train_proposal = lambda *_: threading.Event().wait(); cli.main(sys.argv[1:])"
    )
    flags = ["--demos", "demos.zarr", "--play", "play.zarr", "--effort", "0.002", "--out", models / "tow"]
    with subprocess.Popen([sys.executable, "-c", script, "train", "tow.toml", *flags], cwd=toy_files) as training:
        try:
            eventually(lambda: len(list(models.glob(".tow.training/*/*/loop-1.safetensors"))) >= 2, 300)
        finally:
            training.kill()
    assert list(Shelf(models).routes()) == ["other"]

    (tmp_path / "with-robot.toml").write_text(toy.TASK_FILE + ROBOT)
    assert train_toy(toy_files, models / "tow", 0.002, tmp_path / "with-robot.toml") == 0
    printed = capsys.readouterr()
    assert "Resuming" in printed.out
    assert "World model:   0%" not in printed.err
    assert sorted(path.name for path in models.iterdir()) == ["other", "tow", "tow-prediction-error.png"]
    assert train_toy(toy_files, tmp_path / "straight", 0.002) == 0
    assert "World model:   0%" in capsys.readouterr().err
    assert load_bundle(models / "tow").digest == load_bundle(tmp_path / "straight").digest


def test_other_inputs_never_meet_earlier_work(tmp_path, monkeypatch):
    places = []

    def interrupt(*_, work, **__):
        places.append(work.path)
        raise KeyboardInterrupt

    def start(*flags, task=toy.TASK_FILE, play=range(3)):
        shutil.rmtree("play.zarr", ignore_errors=True)
        write_replay([toy.record(toy.Tow.play, play, 10)], tmp_path / "play.zarr")
        (tmp_path / "tow.toml").write_text(task)
        assert main(["train", "tow.toml", "--demos", "demos.zarr", "--play", "play.zarr", "--out", "m", *flags]) == 130
        return places[-1]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("epcc.training.pipeline.train", interrupt)
    write_replay([toy.record(toy.Tow.expert, range(3), 10)], tmp_path / "demos.zarr")
    assert start() == start(task=toy.TASK_FILE + ROBOT)
    start("--seed", "1")
    start("--effort", "2")
    start("--play", "demos.zarr")
    start("--world", str(PRETRAINED / "pusht"))
    start("--contours", str(PRETRAINED / "pusht"))
    start("--play", "demos.zarr", "--tables")
    start(play=range(1, 4))
    start(task=toy.TASK_FILE.replace("high = 40", "high = 41"))
    assert len(set(places)) == len(places) - 1


def test_rewritten_frames_count_as_other_data(tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/0.mp4").write_bytes(b"1")
    before = file_stamps(tmp_path), file_stamps(tmp_path / "videos/0.mp4")
    (tmp_path / "videos/0.mp4").write_bytes(b"22")
    assert before[0] == before[1] != file_stamps(tmp_path)
