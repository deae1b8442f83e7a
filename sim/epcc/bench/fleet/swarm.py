"""Stepping many robots on the wall clock, and scoring a stretch of their work."""

import gc
import heapq
import itertools
import random
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from epcc.bench.fleet.robots import Audit, Replayer, Robot
from epcc.bench.fleet.wire import FleetLink, Network, Traffic
from epcc.bench.scores import score
from epcc.client import Credentials, PlannerError, Session
from epcc.client.link import Link
from epcc.sim.tasks import TASKS, Purpose, start_seed

TASK = TASKS["pusht"]
UNTIL_THE_HOLD = replace(TASK, hold_s=0, limit_s=TASK.limit_s - TASK.hold_s)
_GRACE_S = 8.0  # for the cycles of a stretch to end. Those that still have not count as failures.

Member = Robot | Replayer


@dataclass(frozen=True)
class Stretch:
    robots: int
    refused: int
    cycles: int
    dropped: int
    throughput: float  # as in `epcc eval`, the hold counted though not run
    held_share: float
    median_ms: float  # of the round trips
    p99_ms: float
    lean_share: float
    up_kbit_s: float  # a robot
    down_kbit_s: float


class Swarm:
    def __init__(self, addresses: Sequence[str], seed: int, credentials: Credentials | None = None) -> None:
        self.network, self.members, self.audits = Network(draws=random.Random(seed)), list[Member](), list[Audit]()
        self.refused = 0
        self._addresses, self._credentials, self._random = list(addresses), credentials, random.Random(seed)
        self._starts = (start_seed(Purpose.REPORT, seed, episode) for episode in itertools.count())
        self._names = (f"robot-{number}" for number in itertools.count())
        self._due: list[tuple[float, int, Member]] = []
        self.lock, self._closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._run, name="epcc-swarm", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        gc.collect()
        gc.freeze()  # or a full collection here would look like a slow server
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._thread.join()
        self.dismiss(list(self.members))
        gc.unfreeze()

    def add(self, count: int, audited: bool = False, repeatable: bool = False) -> None:
        """Simulated Push-T robots, whose starts never repeat."""
        for _ in range(count):
            self.join(TASK.name, lambda session, link: Robot(TASK, session, link, self._starts), audited, repeatable)

    def join(
        self, task: str, build: Callable[[Session, Link], Member], audited: bool = False, repeatable: bool = False
    ) -> None:
        link: Link = FleetLink(
            self._random.sample(self._addresses, len(self._addresses)), self.network, self._credentials
        )
        if audited:
            self.audits.append(link := Audit(link))
        try:
            member = build(Session(link, task, robot=next(self._names), repeatable=repeatable), link)
        except PlannerError as error:
            if not error.retry_after_s:
                raise
            self.refused += 1
            return
        with self.lock:
            self.members.append(member)
            period_s = member.session.task.replan_steps / member.session.task.rate_hz
            heapq.heappush(self._due, (time.monotonic() + self._random.uniform(0, period_s), id(member), member))

    def dismiss(self, members: Iterable[Member]) -> None:
        for member in members:
            with self.lock:
                self.members.remove(member)
                self._due = sorted(entry for entry in self._due if entry[2] is not member)
                member.session.close()

    def measure(self, during: Callable[[], object]) -> Stretch:
        """Scores the cycles that are under way at any time while `during` runs."""
        self.network.traffic = traffic = Traffic()
        began, firsts = time.monotonic(), {member: max(0, len(member.cycles) - 1) for member in self.members}
        during()
        self.network.traffic, seconds = Traffic(), time.monotonic() - began
        cycles = [cycle for member in self.members for cycle in member.cycles[firsts.get(member, 0) :]]
        deadline = time.monotonic() + _GRACE_S
        while time.monotonic() < deadline and not all(cycle.over for cycle in cycles):
            time.sleep(0.1)
        median, p99 = 1e3 * np.quantile(traffic.round_trips_s or [np.inf], [0.5, 0.99], method="higher")
        kbit_s = 8e-3 / seconds / len(self.members)
        return Stretch(
            robots=len(self.members),
            refused=self.refused,
            cycles=len(cycles),
            dropped=sum(cycle.dropped for cycle in cycles),
            throughput=score([cycle.completion_s for cycle in cycles], TASK.hold_s, TASK.limit_s).throughput,
            held_share=sum(cycle.held_steps for cycle in cycles) / sum(cycle.steps for cycle in cycles),
            median_ms=float(median),
            p99_ms=float(p99),
            lean_share=traffic.lean_plans / max(1, len(traffic.round_trips_s)),
            up_kbit_s=traffic.bytes_up * kbit_s,
            down_kbit_s=traffic.bytes_down * kbit_s,
        )

    def _run(self) -> None:
        while not self._closed:
            with self.lock:
                while self._due and self._due[0][0] <= time.monotonic() and not self._closed:
                    due, key, member = self._due[0]
                    member.step()
                    # A robot that is served late does not hurry its next step, as its table would not.
                    due = max(due, time.monotonic() - 0.01) + 1 / member.session.task.rate_hz
                    heapq.heapreplace(self._due, (due, key, member))
            time.sleep(0.001)
