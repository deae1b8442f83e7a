"""The most robots that one server core holds, beside a server that runs a peer's solver one request at a time."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from epcc.bench.fleet.swarm import TASK, UNTIL_THE_HOLD, Stretch, Swarm
from epcc.bench.launch import RunningServer, running_server
from epcc.bench.scores import score
from epcc.bench.trials import Faults, Rig
from epcc.client.link import GrpcLink

MAX_P99_MS, MAX_HELD, MIN_THROUGHPUT = 50, 0.001, 0.9
PEER_ROUNDS = (3, 2, 1)  # each that keeps MIN_THROUGHPUT of ours gets its turn
_LONE_EPISODES = 200
_STEP = 1.2


@dataclass(frozen=True)
class Capacity:
    server: str
    lone_throughput: float
    held: Stretch | None  # the largest fleet that passed
    tried: list[Stretch]

    @property
    def robots(self) -> int:
        return self.held.robots if self.held else 0


@dataclass(frozen=True)
class FleetBenchmark:
    robots: int
    peer_robots: int  # of the peer's best budget
    ratio: float | None
    servers: list[Capacity]

    def summary(self) -> str:
        lines = [f"{'server':<36}{'robots':>7}{'p99 ms':>8}{'held':>8}{'throughput':>12}{'alone':>8}"]
        for one in self.servers:
            held = one.held
            figures = f"{held.p99_ms:>8.1f}{held.held_share:>8.2%}{held.throughput:>12.4f}" if held else " " * 28
            lines.append(f"{one.server:<36}{one.robots:>7}{figures}{one.lone_throughput:>8.4f}")
        return "\n".join([*lines, f"{self.robots} robots on one core, against the peer's {self.peer_robots}"])


def run_benchmark(seconds: float, seed: int) -> FleetBenchmark:
    with one_core_server("--task", TASK.name) as server:
        lone, _ = lone_robot(server.address, seed)
        ours = _search("EPCC", server, lone, lone, 160, seconds, seed)
    servers = [ours]
    for rounds in PEER_ROUNDS:
        with one_core_server(str(rounds), module="epcc.bench.fleet.peer_server") as server:
            own, plan_s = lone_robot(server.address, seed)
            guess = round(0.7 * 2 / TASK.rate_hz / plan_s) if own >= MIN_THROUGHPUT * lone else 0
            servers.append(_search(f"stable-worldmodel CEM, 64×{rounds}", server, own, lone, guess, seconds, seed))
    peer = max(one.robots for one in servers[1:])
    return FleetBenchmark(ours.robots, peer, ours.robots / peer if peer else None, servers)


def lone_robot(address: str, seed: int) -> tuple[float, float]:
    """The throughput of a robot that has the server to itself, so that each plan is one step old; and a plan's time."""
    with Rig(UNTIL_THE_HOLD, GrpcLink([address]), Faults(delay_s=0.01)) as rig:
        result = rig.evaluate(_LONE_EPISODES, seed=seed, label="A lone robot")
    return score(result.completions_s, TASK.hold_s, TASK.limit_s).throughput, result.round_trip_ms["median"] / 1e3


@contextmanager
def one_core_server(*arguments: str, module: str | None = None) -> Iterator[RunningServer]:
    """The server has the first core, and this process the others."""
    if not hasattr(os, "sched_setaffinity") or len(cores := os.sched_getaffinity(0)) < 2:
        raise OSError("This benchmark needs Linux and two cores: one for the server, and one for the robots.")
    try:
        os.sched_setaffinity(0, {min(cores)})  # the server inherits it
        with running_server(*arguments, module=module) as server:
            os.sched_setaffinity(0, cores - {min(cores)})
            yield server
    finally:
        os.sched_setaffinity(0, cores)


def most_robots(
    trial: Callable[[int], Stretch], passes: Callable[[Stretch], bool], guess: int
) -> tuple[Stretch | None, list[Stretch]]:
    """Steps away from the guess until the verdict turns, then halves the gap, to within 5%."""
    best, tried, low, high, count = None, [], 0, None, guess
    while count > low:
        tried.append(stretch := trial(count))
        print(
            f"  {stretch.robots} of {count} robots: p99 {stretch.p99_ms:.0f} ms, held {stretch.held_share:.2%}",
            file=sys.stderr,
        )
        if passes(stretch):
            best, low = stretch, stretch.robots
            if stretch.refused:  # the server takes no more
                break
        else:
            high = stretch.robots
        if high and high - low <= max(1, 0.05 * high):
            break
        count = round(_STEP * low) + 1 if high is None else (low + high) // 2 if low else int(high / _STEP)
    return best, tried


def on_time(stretch: Stretch) -> bool:
    return stretch.p99_ms <= MAX_P99_MS and stretch.held_share < MAX_HELD and not stretch.dropped


def _search(
    name: str, server: RunningServer, own: float, lone: float, guess: int, seconds: float, seed: int
) -> Capacity:
    seeds = iter(range(seed + 1, seed + 1000))  # no start comes twice

    def trial(count: int) -> Stretch:
        with Swarm([server.address], next(seeds)) as swarm:
            swarm.add(count)
            time.sleep(seconds / 5)
            return swarm.measure(lambda: time.sleep(seconds))

    print(name, file=sys.stderr)
    return Capacity(
        name, own, *most_robots(trial, lambda one: on_time(one) and one.throughput >= MIN_THROUGHPUT * lone, guess)
    )
