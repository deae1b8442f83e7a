"""Measuring one solver setting: one robot, one thread, in a worker process."""

import math
import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch

from epcc.bench.peers import PeerPlanner, PeerSetting
from epcc.bench.trials import Rig
from epcc.data.episodes import Floats
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.planner.planner import Planner
from epcc.planner.problem import Budget, Plan, Problem
from epcc.service.local import LocalLink
from epcc.sim.tasks import TASKS, Purpose

TASK = TASKS["pusht"]
OURS, OUR_SEARCH = "EPCC", "EPCC, no shortcuts"


@dataclass(frozen=True)
class Point:
    solver: str
    samples: int
    rounds: int
    assisted: bool  # a peer that was given our runtime, proposals and shortcuts
    cpu_ms: float  # a plan, on average: encode, advance, contour and solve
    success_rate: float
    throughput: float
    throughput_error: float
    working_cpu_ms: float  # the same, over the plans before an episode's successful hold began
    budgets: dict[Budget, float]  # the share of all plans that had each

    @property
    def label(self) -> str:
        return f"{self.solver}, assisted" if self.assisted else self.solver


class _Timing(NamedTuple):
    at_s: float  # in its episode
    cpu_s: float
    budget: Budget


class _Timed:
    """A controller that notes the CPU time of another."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.profile, self.see, self.check = planner, planner.profile, planner.see, planner.check
        self.episodes: list[list[_Timing]] = []
        self._encoding_s = 0.0

    def encode(self, observed: Floats) -> Floats:
        started = time.process_time()
        latents = self.planner.encode(observed)
        self._encoding_s += time.process_time() - started
        return latents

    def plan(self, problem: Problem) -> Plan:
        started = time.process_time()
        plan = self.planner.plan(problem)
        cpu_s, self._encoding_s = self._encoding_s + time.process_time() - started, 0.0
        _, step = problem.seed
        if not step:
            self.episodes.append([])
        self.episodes[-1].append(_Timing(step / TASK.rate_hz, cpu_s, plan.budget))
        return plan


def measure(setting: PeerSetting | dict[str, object], episodes: int, purpose: Purpose, seed: int) -> Point:
    """`setting` is a peer's, or changes to our settings."""
    torch.set_num_threads(1)
    bundle = load_bundle(PRETRAINED / TASK.name)
    planner: Planner
    if isinstance(setting, PeerSetting):
        planner, name = (
            PeerPlanner(bundle, setting),
            (setting.solver, setting.samples, setting.rounds, setting.assisted),
        )
    else:
        settings = bundle.manifest.planner.changed(setting)
        solver = OURS if settings.shortcuts else OUR_SEARCH
        planner, name = Planner(bundle, settings), (solver, settings.search.samples, settings.search.rounds, False)
    timed = _Timed(planner)
    with Rig(TASK, LocalLink({TASK.name: timed})) as rig:
        rig.evaluate(1, Purpose.TUNE)  # warms up
        timed.episodes.clear()
        result = rig.evaluate(episodes, purpose, seed)
    scores, plans = result.scores, [plan for episode in timed.episodes for plan in episode]
    working = [
        plan
        for episode, completion_s in zip(timed.episodes, result.completions_s, strict=True)
        for plan in episode
        if plan.at_s < (math.inf if completion_s is None else completion_s)
    ]
    all_ms, working_ms = (1e3 * fmean(plan.cpu_s for plan in each) for each in (plans, working))
    budgets = {budget: count / len(plans) for budget, count in Counter(plan.budget for plan in plans).items()}
    return Point(*name, all_ms, scores.success_rate, scores.throughput, scores.throughput_error, working_ms, budgets)


def workers() -> ProcessPoolExecutor:
    # At most four: each holds torch, and more would compete for caches and blur the timings.
    return ProcessPoolExecutor(min(4, os.cpu_count() or 1), multiprocessing.get_context("spawn"))
