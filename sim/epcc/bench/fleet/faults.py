"""What robots go through when replicas, Redis, links and models fail under them. All on loopback."""

import json
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from epcc.bench.fleet.capacity import MIN_THROUGHPUT, lone_robot
from epcc.bench.fleet.swarm import TASK, Stretch, Swarm
from epcc.bench.launch import RunningServer, running_redis, running_server
from epcc.models.bundle import PRETRAINED
from epcc.models.folder import MANIFEST

_JITTER_S = 0.15


class Site:
    """Two replicas with Redis. Either can hold all the robots, so together they are half full."""

    def __init__(self, stack: ExitStack, robots: int, seconds: float, seed: int) -> None:
        self.robots, self.seconds, self._stack = robots, seconds, stack
        self.models = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(PRETRAINED / TASK.name, self.models / TASK.name)
        self.redis = stack.enter_context(running_redis())
        self.replicas = [self.start(0), self.start(0)]
        self.swarm = stack.enter_context(Swarm([replica.address for replica in self.replicas], seed))
        self.swarm.add(robots, audited=True)

    def start(self, port: int | str) -> RunningServer:
        flags = {
            "port": port,
            "models": self.models,
            "redis": self.redis.address,
            "max-streams": self.robots,
            "log-level": "error",
        }
        return self._stack.enter_context(running_server(*(f"--{flag}={value}" for flag, value in flags.items())))

    def restart(self, index: int, how: signal.Signals = signal.SIGTERM) -> None:
        self.replicas[index].process.send_signal(how)
        self.replicas[index].process.wait()
        self.replicas[index] = self.start(self.replicas[index].address.rpartition(":")[2])

    def pause(self, server: RunningServer) -> None:
        server.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(self.seconds)
        finally:
            server.process.send_signal(signal.SIGCONT)


def _kill(site: Site) -> None:
    site.replicas[0].process.kill()
    time.sleep(site.seconds)


def _rolling_restart(site: Site) -> None:
    site.restart(0)
    site.restart(1)
    time.sleep(site.seconds / 2)


def _kill_redis(site: Site) -> None:
    site.redis.process.kill()
    time.sleep(site.seconds)


def _jitter(site: Site) -> None:
    site.swarm.network.jitter_s = _JITTER_S
    time.sleep(site.seconds)


def _swap_model(site: Site) -> None:
    manifest = site.models / TASK.name / MANIFEST
    fields = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(fields | {"seed": fields["seed"] + 1}))
    earlier, deadline = site.swarm.members[0].session.task.model_digest, time.monotonic() + 120
    while any(member.session.task.model_digest == earlier for member in site.swarm.members):
        if time.monotonic() > deadline:
            raise TimeoutError("The robots did not all take up the new model.")
        time.sleep(0.2)


def _overload(site: Site) -> None:
    site.swarm.add(5 * site.robots, audited=True)
    time.sleep(site.seconds)


FAULTS: dict[str, Callable[[Site], None]] = {
    "kill -9 of a replica": _kill,
    "rolling restart": _rolling_restart,
    "Redis paused": lambda site: site.pause(site.redis),
    "Redis killed": _kill_redis,
    "a silent replica": lambda site: site.pause(site.replicas[0]),
    "jitter": _jitter,
    "model swap": _swap_model,
    "three times the capacity": _overload,
}


@dataclass(frozen=True)
class Outcome:
    fault: str
    stretch: Stretch
    unplanned_actions: int  # expired ones among them


@dataclass(frozen=True)
class Blackout:
    """Both replicas are killed, and one comes back."""

    robots: int
    halted: int
    moved_by_themselves: int
    moved_once_told: int
    unplanned_actions: int


@dataclass(frozen=True)
class FaultBenchmark:
    passed: bool
    lone_throughput: float
    outcomes: list[Outcome]
    blackout: Blackout

    def summary(self) -> str:
        lines = [
            f"{'fault':<28}{'robots':>7}{'refused':>8}{'cycles':>7}{'dropped':>8}{'held':>8}{'expired':>8}{'throughput':>11}"
        ]
        for outcome in self.outcomes:
            one = outcome.stretch
            lines.append(
                f"{outcome.fault:<28}{one.robots:>7}{one.refused:>8}{one.cycles:>7}{one.dropped:>8}{one.held_share:>8.2%}"
                f"{outcome.unplanned_actions:>8}{one.throughput / self.lone_throughput:>11.0%}"
            )
        dark = self.blackout
        lines.append(
            f"With no replica, {dark.halted} of {dark.robots} robots halted. With one back, {dark.moved_by_themselves}"
            f" moved by themselves, and {dark.moved_once_told} once told to."
        )
        return "\n".join([*lines, "Passed" if self.passed else "Failed"])


def run_benchmark(robots: int, seconds: float, seed: int) -> FaultBenchmark:
    with running_server("--task", TASK.name) as server:
        lone = lone_robot(server.address, seed)[0]
    outcomes = list(suffer(FAULTS, robots, seconds, seed))
    dark = black_out(robots, seed)
    endured = all(
        not (one.stretch.dropped or one.unplanned_actions) and one.stretch.throughput > MIN_THROUGHPUT * lone
        for one in outcomes
    )
    return FaultBenchmark(endured and dark == Blackout(robots, robots, 0, robots, 0), lone, outcomes, dark)


def suffer(faults: Iterable[str], robots: int, seconds: float, seed: int) -> Iterable[Outcome]:
    for number, fault in enumerate(faults, start=1):
        print(fault, file=sys.stderr)
        with ExitStack() as stack:
            site = Site(stack, robots, seconds, seed + number)
            time.sleep(1)
            stretch = site.swarm.measure(lambda: FAULTS[fault](site))  # noqa: B023
        yield Outcome(fault, stretch, sum(audit.unplanned for audit in site.swarm.audits))


def black_out(robots: int, seed: int) -> Blackout:
    def count(seconds: float, test: Callable[[int], bool]) -> int:
        """How many robots pass the test, once all do or the time is up."""
        deadline = time.monotonic() + seconds
        while (passing := sum(map(test, range(robots)))) < robots and time.monotonic() < deadline:
            time.sleep(0.1)
        return passing

    def has_moved(index: int) -> bool:
        return site.swarm.audits[index].moves > moves[index]

    with ExitStack() as stack:
        site = Site(stack, robots, 0, seed)
        sessions = [member.session for member in site.swarm.members]
        time.sleep(1)
        for replica in site.replicas:
            replica.process.kill()
        halted = count(30, lambda index: bool(sessions[index].halted))
        moves = [audit.moves for audit in site.swarm.audits]
        site.restart(0, signal.SIGKILL)
        by_themselves = count(3, has_moved)
        with site.swarm.lock:
            for session in sessions:
                session.resume()
        once_told = count(30, has_moved)
    return Blackout(robots, halted, by_themselves, once_told, sum(audit.unplanned for audit in site.swarm.audits))
