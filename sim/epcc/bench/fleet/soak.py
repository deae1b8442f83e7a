"""A server's memory over a long run, with robots coming and going."""

import random
import time
from dataclasses import dataclass

import numpy as np
import psutil
from tqdm import trange

from epcc.bench.fleet.swarm import TASK, Swarm
from epcc.bench.launch import running_server

_CROWD = 100  # robots, for measuring the size of a stream


@dataclass(frozen=True)
class Soak:
    minutes: float
    streams_opened: int
    memory_mb: list[float]  # the server's resident size at each tenth of the run
    growth_mb_per_hour: float  # over the second half
    stream_mb: float

    def summary(self) -> str:
        return (
            f"{self.streams_opened} robots came and went in {self.minutes:g} min. The server's memory in MB: "
            f"{', '.join(f'{size:.0f}' for size in self.memory_mb)}\n"
            f"It grew by {self.growth_mb_per_hour:.1f} MB an hour over the second half."
            f" A stream takes {self.stream_mb:.3f} MB."
        )


def run_benchmark(robots: int, minutes: float, seed: int) -> Soak:
    draws, seconds, sizes = random.Random(seed), max(10, round(60 * minutes)), []
    with running_server("--task", TASK.name, "--max-streams", str(10 * _CROWD), "--log-level=error") as server:
        memory = psutil.Process(server.process.pid).memory_info
        empty = memory().rss
        with Swarm([server.address], seed) as swarm:  # first, while there is no freed memory for them to reuse
            swarm.add(_CROWD)
            time.sleep(2)
            stream_mb = (memory().rss - empty) / 1e6 / _CROWD
        with Swarm([server.address], seed + 1) as swarm:
            swarm.add(robots)
            for _ in trange(seconds, desc="Soak", unit="s", disable=None):
                swarm.dismiss(draws.sample(swarm.members, turnover := max(1, robots // 10)))
                swarm.add(turnover)
                swarm.network.traffic.round_trips_s.clear()
                time.sleep(1)
                sizes.append(memory().rss / 1e6)
    late = sizes[seconds // 2 :]
    growth = 3600 * float(np.polyfit(range(len(late)), late, 1)[0])
    return Soak(
        minutes,
        robots + seconds * turnover,
        [sizes[tenth * seconds // 10 - 1] for tenth in range(1, 11)],
        growth,
        stream_mb,
    )
