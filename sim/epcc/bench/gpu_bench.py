"""Batches of plans on a GPU beside one CPU core, on the same problems in the same run."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import tqdm

from epcc.bench.trials import Rig
from epcc.data.episodes import Floats
from epcc.models.bundle import PRETRAINED, Bundle, load_bundle
from epcc.planner.gpu import require_gpu
from epcc.planner.planner import Planner
from epcc.planner.problem import Plan, Problem
from epcc.service.local import LocalLink
from epcc.service.scheduler import MAX_BATCH
from epcc.sim.tasks import TASKS

_TASKS = ("pusht", "slippery-pusht")
_BATCHES = (4, MAX_BATCH, 256)
_CALLS = 100
_SAME = 1e-3  # of the largest motion


@dataclass(frozen=True)
class Rate:
    median_ms: float  # of a batch
    p99_ms: float
    plans_per_s: float


@dataclass(frozen=True)
class Comparison:
    task: str
    batch: int
    cpu: Rate
    gpu: Rate
    agreeing: float  # the share of plans that are the same on both


@dataclass(frozen=True)
class GpuBenchmark:
    gpu: str
    comparisons: list[Comparison]

    def summary(self) -> str:
        columns = f"{'median ms':>11}{'p99 ms':>8}{'plans/s':>9}"
        lines = [f"{'':<23}{'One core':>28}{self.gpu:>28}", f"{'task':<17}{'batch':>6}{2 * columns}{'agreeing':>10}"]
        for one in self.comparisons:
            rates = (
                f"{rate.median_ms:>11.2f}{rate.p99_ms:>8.2f}{rate.plans_per_s:>9.0f}" for rate in (one.cpu, one.gpu)
            )
            lines.append(f"{one.task:<17}{one.batch:>6}{''.join(rates)}{one.agreeing:>10.2%}")
        return "\n".join(lines)


class _Noting(Planner):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.problems: list[Problem] = []

    def plan(self, problem: Problem) -> Plan:
        self.problems.append(problem)
        return super().plan(problem)


def run_benchmark(episodes: int, seed: int) -> GpuBenchmark:
    require_gpu()
    comparisons, random = [], np.random.default_rng(seed)
    for task in _TASKS:
        bundle = load_bundle(PRETRAINED / task)
        on_cpu, on_gpu = _Noting(bundle), Planner(bundle)
        with Rig(TASKS[task], LocalLink({task: on_cpu})) as rig:
            rig.evaluate(episodes, seed=seed, label=task)
        for size in tqdm(_BATCHES, desc=task, unit="size", leave=False, disable=None):
            on_gpu.use_gpu(size)
            draws = random.integers(len(on_cpu.problems), size=(_CALLS, size))
            batches = [[on_cpu.problems[index] for index in draw] for draw in draws]
            (cpu, expected), (gpu, actions) = (_time(planner, batches) for planner in (on_cpu, on_gpu))
            same = [
                np.allclose(one, other, rtol=0, atol=_SAME * on_cpu.profile.max_motion.min())
                for one, other in zip(expected, actions, strict=True)
            ]
            comparisons.append(Comparison(task, size, cpu, gpu, float(np.mean(same))))
    return GpuBenchmark(torch.cuda.get_device_name(), comparisons)


def _time(planner: Planner, batches: list[list[Problem]]) -> tuple[Rate, list[Floats]]:
    planner.plan_together(batches[0])  # warms up
    times_s, actions = [], []
    for batch in batches:
        started = time.perf_counter()
        plans = planner.plan_together(batch)
        times_s.append(time.perf_counter() - started)
        actions += [plan.actions for plan in plans]
    median, p99 = 1e3 * np.quantile(times_s, [0.5, 0.99])
    return Rate(float(median), float(p99), len(actions) / sum(times_s)), actions
