"""Network delay in simulated time, so that results do not depend on how fast the machine is."""

import time
from collections import deque

import numpy as np

from epcc.client.link import Link
from epcc.v1 import planner_pb2 as pb


class SimulatedNetwork:
    """A link whose clock moves only when told to. Each reply is real, and is withheld until its time has come.

    A round trip takes `delay_s` plus a uniform 0..`jitter_s`, planning included, and replies stay in order.
    """

    def __init__(self, link: Link, delay_s: float = 0.0, jitter_s: float = 0.0) -> None:
        self.round_trips_s: list[float] = []  # of chunks, on the real clock
        self._link, self._delay_s, self._jitter_s = link, delay_s, jitter_s
        self._random = np.random.default_rng(0)
        self._now = 0.0
        self._replies: deque[tuple[float, pb.PlanResponse]] = deque()

    @property
    def delays(self) -> bool:
        return bool(self._delay_s or self._jitter_s)

    @property
    def routes(self) -> int:
        return self._link.routes

    def tick(self, seconds: float) -> None:
        self._now += seconds

    def open(self, anywhere: bool = False) -> None:
        self._replies.clear()
        self._link.open(anywhere)

    def send(self, request: pb.PlanRequest) -> None:
        started = time.perf_counter()
        self._link.send(request)
        if request.HasField("report"):
            return
        while (reply := self._link.receive(60.0)) and reply.HasField("move"):
            pass  # it answers nothing, and there is nowhere else to go
        if reply:
            self._replies.append((self._now + self._delay_s + self._random.uniform(0, self._jitter_s), reply))
        if request.HasField("query"):
            self.round_trips_s.append(time.perf_counter() - started)

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        deadline = self._now + max(0.0, timeout_s)
        if not self._replies or self._replies[0][0] > deadline + 1e-9:
            self._now = deadline
            return None
        due, reply = self._replies.popleft()
        self._now = max(self._now, due)
        return reply

    def now(self) -> float:
        return self._now

    def close(self) -> None:
        self._link.close()
