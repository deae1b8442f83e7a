"""Measuring one solver setting: one robot, one thread, in a worker process."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch

from epcc.bench.peers import PeerPlanner, PeerSetting
from epcc.bench.trials import Rig
from epcc.data.episodes import Floats
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.planner.planner import Planner
from epcc.planner.problem import Plan, Problem
from epcc.service.local import LocalLink
from epcc.sim.tasks import TASKS, Purpose

TASK = TASKS["pusht"]
OURS = "EPCC"


@dataclass(frozen=True)
class Point:
    solver: str
    samples: int
    rounds: int
    assisted: bool  # a peer that was given our runtime and proposal network
    cpu_ms: float  # a plan, on average: encode, advance, contour and solve
    success_rate: float
    throughput: float
    throughput_error: float

    @property
    def label(self) -> str:
        return f"{self.solver}, assisted" if self.assisted else self.solver


class _Timed:
    """A controller that adds up the CPU time of another."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.profile, self.see, self.check = planner, planner.profile, planner.see, planner.check
        self.plans, self.cpu_s = 0, 0.0

    def encode(self, observed: Floats) -> Floats:
        started = time.process_time()
        latents = self.planner.encode(observed)
        self.cpu_s += time.process_time() - started
        return latents

    def plan(self, problem: Problem) -> Plan:
        started = time.process_time()
        plan = self.planner.plan(problem)
        self.cpu_s += time.process_time() - started
        self.plans += 1
        return plan


def measure(setting: PeerSetting | dict[str, object], episodes: int, purpose: Purpose, seed: int) -> Point:
    """`setting` is a peer's, or changes to our search settings."""
    torch.set_num_threads(1)
    bundle = load_bundle(PRETRAINED / TASK.name)
    planner: Planner
    if isinstance(setting, PeerSetting):
        planner, name = (
            PeerPlanner(bundle, setting),
            (setting.solver, setting.samples, setting.rounds, setting.assisted),
        )
    else:
        settings = bundle.manifest.planner.changed({"search": setting})
        planner, name = Planner(bundle, settings), (OURS, settings.search.samples, settings.search.rounds, False)
    timed = _Timed(planner)
    with Rig(TASK, LocalLink({TASK.name: timed})) as rig:
        rig.evaluate(1, Purpose.TUNE)  # warms up
        timed.plans, timed.cpu_s = 0, 0.0
        scores = rig.evaluate(episodes, purpose, seed).scores
    return Point(
        *name, 1e3 * timed.cpu_s / timed.plans, scores.success_rate, scores.throughput, scores.throughput_error
    )


def workers() -> ProcessPoolExecutor:
    # At most four: each holds torch, and more would compete for caches and blur the timings.
    return ProcessPoolExecutor(min(4, os.cpu_count() or 1), multiprocessing.get_context("spawn"))
