"""Runs the commands of docs/own-robot.md, only smaller."""

import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from conftest import ROOT, eventually

from epcc.bench.launch import running_server
from epcc.cli.main import main
from epcc.client import PlannerError, connect
from epcc.training.task_file import read_task_file

SMALL = {"stand-in": ["--episodes=8"], "train": ["--effort=0.004"], "record": ["--minutes=0.6"], "run": ["--cycles=1"]}


def is_served(address, model):
    try:
        with connect(address, model) as session:
            return session.pace_cap is None
    except PlannerError:
        return False


def test_the_guide_leads_from_recordings_to_a_moving_arm(tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-robot.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    address, trained, said = "", [], {}
    with ExitStack() as stack:
        for line in "".join(blocks).splitlines():
            program, command, *flags = shlex.split(line.replace("127.0.0.1:50051", address))
            if program == "cd":
                monkeypatch.chdir(command)
            elif command == "serve":
                address = stack.enter_context(running_server(*flags[:-1])).address
            else:
                if "--server" in flags:
                    eventually(lambda address=address: is_served(address, trained[-1].name))
                assert main([command, *flags, *SMALL.get(command, [])]) == 0, line
                said.setdefault(command, []).append(capsys.readouterr().out)
            if command == "train":  # for moments, so its verdict may forbid the rest
                trained.append(Path(flags[flags.index("--out") + 1]))
                manifest = trained[-1] / "manifest.json"
                manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"fitness": None}))

    draft, finished = read_task_file(Path("draft.toml")), read_task_file(Path("place.toml"))
    assert (draft.rate_hz, draft.grips, draft.robot) == (30, finished.grips, None)
    assert [(one.name, one.role) for one in draft.observed] == [(one.name, one.role) for one in finished.observed]
    assert "supports no speed-up" in " ".join(said["train"][0].split())
    assert "it would do this" in said["run"][0]
    assert "at up to 1×" in said["run"][1]
    assert "at up to 2×" in said["run"][2]
    assert "--server" in said["record"][0]
    assert np.ptp(finished.read(Path("play")).observations["state"][:, 0]) > 0.3
    assert len(finished.read(Path("runs")).actions) > 1
