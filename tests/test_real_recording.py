"""A recording that another project made, with 26 joints at 30 Hz and no play, goes all the way to a robot's plans."""

import json

import numpy as np
from conftest import ROOT, require

from epcc.bench.launch import running_server
from epcc.cli.main import main
from epcc.client import connect
from epcc.models.bundle import load_bundle
from epcc.training.task_file import read_task_file


def test_the_g1_recording_goes_through_inspect_init_train_and_serve(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("epcc.training.imagination._ROBOTS", 8)
    recording = require(ROOT.parent / "shared/data/lerobot_v21_unitree_g1", "It is a Unitree G1 set in LeRobot v2.1.")
    task_file, bundle = tmp_path / "g1.toml", tmp_path / "models/g1"
    assert main(["inspect", str(recording), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] > 1
    assert main(["init", str(recording), "--out", str(task_file)]) == 0

    assert main(["train", str(task_file), "--demos", str(recording), "--out", str(bundle), "--effort", "0.005"]) == 0
    assert "supports no speed-up" in " ".join(capsys.readouterr().out.split())
    assert load_bundle(bundle).manifest.fitness.max_pace == 1

    shown = read_task_file(task_file).read(recording)
    with (
        running_server("--models", str(bundle.parent)) as server,
        connect(server.address, "g1", realtime=False) as planner,
    ):
        planner.reset(0)
        actions = np.array(
            [planner.act({key: rows[step] for key, rows in shown.observations.items()}) for step in range(6)]
        )
    motions = np.abs(np.diff(actions, axis=0))
    assert actions.shape == (6, 26)
    assert motions.any()
    assert (motions <= np.abs(np.diff(shown.actions, axis=0)).max(axis=0)).all()
