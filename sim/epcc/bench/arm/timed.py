"""Scoring a model on a stand-in arm in real time: copies of `epcc run`, a real server, and a slow network between."""

import json
import math
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from tqdm import tqdm

from epcc.arm.loading import find
from epcc.bench.arm.delay import delayed
from epcc.bench.arm.setup import with_options
from epcc.bench.launch import running_server
from epcc.bench.scores import Scores, score
from epcc.sim.stand_in.cell import Cell
from epcc.training.task_file import read_task_file

_ARMS, _FILMED_ARMS = 20, 10  # at once, which leaves half of two cores free. A busy machine would spoil the scores
_STAGGER_S = 2.5  # starting takes a whole core, which the running arms must not miss


@dataclass(frozen=True)
class ArmResult:
    scores: Scores
    median_cycle_s: float | None  # of successes, with the hold
    demonstration_s: float | None
    outcomes: dict[str, int]  # "failure" is a cycle that needed the operator
    held_share: float  # of the time

    def summary(self) -> str:
        outcomes = ", ".join(f"{outcome}: {count}" for outcome, count in self.outcomes.items())
        return f"{self.scores.summary()}\n{outcomes}; held for {self.held_share:.1%} of the time"


def run_benchmark(
    task_file: Path, bundle: Path, imitation: bool, pace: float, delay_ms: float, episodes: int, seed: int
) -> ArmResult:
    task = read_task_file(task_file)
    cell = find(task.robot.driver, "robot.driver") if task.robot and ":" in task.robot.driver else None
    if not (task.robot and task.robot.timeout_s and isinstance(cell, type) and issubclass(cell, Cell)):
        raise ValueError(f"{task_file} is not a stand-in's task file. `epcc stand-in` writes one.")
    bundle, arms = bundle.resolve(), min(_FILMED_ARMS if task.cameras else _ARMS, episodes)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if imitation:
            server = running_server(str(bundle), module="epcc.bench.arm.imitation_server")
        else:
            server = running_server("--models", str(bundle.parent), f"--task={bundle.name}")
        address = stack.enter_context(delayed(stack.enter_context(server).address, delay_ms / 1e3))
        runs = []
        for arm in range(arms):
            own = with_options(task, starts="report", seed=seed * _ARMS + arm, reset_s=0)
            (folder / f"{arm}.toml").write_text(tomli_w.dumps(own.model_dump(exclude_defaults=True)))
            flags = {"server": address, "model": bundle.name, "pace": pace, "cycles": len(range(arm, episodes, arms))}
            command = [
                "run",
                str(folder / f"{arm}.toml"),
                "--json",
                *(f"--{key}={flag}" for key, flag in flags.items()),
            ]
            report, log = (stack.enter_context((folder / f"{arm}.{kind}").open("w")) for kind in ("json", "log"))
            runs.append(subprocess.Popen([sys.executable, "-m", "epcc.cli", *command], stdout=report, stderr=log))
            stack.callback(runs[-1].terminate)
            time.sleep(_STAGGER_S * (arm + 1 < arms))
        reports = _await_reports(runs, folder, episodes)
    cycles = [cycle for report in reports for cycle in report["cycles"]]
    limit_s = task.robot.timeout_s
    times = [one["seconds"] if one["outcome"] == "success" and one["seconds"] <= limit_s else None for one in cycles]
    scores = score([seconds and seconds - cell.hold_s for seconds in times], cell.hold_s, limit_s)
    outcomes = [cycle["outcome"] for cycle in cycles]
    return ArmResult(
        scores,
        scores.median_ttc_s and scores.median_ttc_s + cell.hold_s,
        reports[0]["demonstration_s"],
        {outcome: outcomes.count(outcome) for outcome in sorted(set(outcomes))},
        sum(cycle["held_steps"] for cycle in cycles) / task.rate_hz / math.fsum(cycle["seconds"] for cycle in cycles),
    )


def _await_reports(runs: list[subprocess.Popen[bytes]], folder: Path, episodes: int) -> list[dict[str, Any]]:
    logs = [folder / f"{arm}.log" for arm in range(len(runs))]
    with tqdm(total=episodes, unit="cycle", leave=False, disable=None) as progress:
        while any(run.poll() is None for run in runs):
            time.sleep(0.5)
            progress.update(sum(log.read_text().count("\nCycle ") for log in logs) - progress.n)
    for run, log in zip(runs, logs, strict=True):
        if run.returncode:
            raise OSError(f"An arm's run failed: {log.read_text().splitlines()[-1]}")
    return [json.loads(log.with_suffix(".json").read_bytes()) for log in logs]
