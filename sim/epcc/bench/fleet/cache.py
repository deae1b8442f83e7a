"""What the contour cache saves and costs, where starts repeat and where they do not."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from tqdm import trange

from epcc.bench.fleet.swarm import TASK, UNTIL_THE_HOLD
from epcc.bench.launch import running_redis, running_server
from epcc.bench.scores import score
from epcc.bench.trials import Faults, Rig
from epcc.client.link import GrpcLink
from epcc.sim.tasks import Purpose, start_seed

_FIXTURES = 10  # starts that a repeating line has


@dataclass(frozen=True)
class CacheRun:
    cache: str
    starts: str
    hit_rate: float
    contour_ms: float  # the stage's mean, lookups included
    throughput: float
    throughput_error: float


@dataclass(frozen=True)
class CacheBenchmark:
    runs: list[CacheRun]

    def summary(self) -> str:
        rows = (
            f"{run.starts:<10}{run.cache:<12}{run.hit_rate:>6.1%}{run.contour_ms:>12.3f}"
            f"   {run.throughput:.4f} ± {run.throughput_error:.4f}"
            for run in self.runs
        )
        return "\n".join([f"{'starts':<10}{'cache':<12}{'hits':>6}{'contour ms':>12}   throughput", *rows])


def run_benchmark(episodes: int, seed: int) -> CacheBenchmark:
    return CacheBenchmark(
        [
            _run(cache, starts, episodes, seed)
            for starts in ("repeated", "random")
            for cache in ("none", "in process", "Redis")
        ]
    )


def _run(cache: str, starts: str, episodes: int, seed: int) -> CacheRun:
    with ExitStack() as stack:
        flags = (
            ["--redis", stack.enter_context(running_redis()).address]
            if cache == "Redis"
            else ["--no-cache"] * (cache == "none")
        )
        server = stack.enter_context(
            running_server("--task", TASK.name, "--metrics-port=0", "--log-level=error", *flags)
        )
        rig = stack.enter_context(
            Rig(UNTIL_THE_HOLD, GrpcLink([server.address]), Faults(delay_s=0.01), repeatable=False)
        )
        trials = [
            rig.run(
                start_seed(Purpose.REPORT, seed, episode % _FIXTURES if starts == "repeated" else episode),
                noise_seed=episode,
            )
            for episode in trange(episodes, desc=f"{starts} starts, {cache}", leave=False, disable=None)
        ]
        hits = server.metric("epcc_contour_lookups_total") - server.metric("epcc_contour_lookups_total", result="miss")
        plans = server.metric("epcc_plans_total")
    seconds = np.mean([chunk.timings_s["contour"] for trial in trials for chunk in trial.chunks if chunk])
    scores = score([trial.completion_s for trial in trials], TASK.hold_s, TASK.limit_s)
    return CacheRun(cache, starts, hits / plans, 1e3 * float(seconds), scores.throughput, scores.throughput_error)
