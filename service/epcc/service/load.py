"""How many robots a server can hold, from what plans have been measured to cost."""

import time
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from epcc.planner.planner import Planner

NEW, RESUMING = 1.0, 1.3  # the load up to which each kind of stream is admitted
_BUSY = 0.75  # share of the cores in use at a load of 1. The rest absorbs bursts, and robots from a lost replica.
_MEMORY = 0.02  # weight of each new measurement
_FIRST_GUESS_S = {False: 1.2e-3, True: 0.3e-3}
_FRAME_GUESS_S = 0.15e-3


class Costs:
    """CPU seconds a plan: on a worker, by model and budget, and on the event loop and gRPC's own threads."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._working = WeakKeyDictionary[Planner, dict[bool, float]]()
        self._transport = 0.3e-3
        self._plans, self._worked_s, self._process_s = 0, 0.0, time.process_time()

    def of(self, planner: Planner, lean: bool) -> float:
        return self._costs(planner)[lean] + self._transport

    def measured(self, planner: Planner, lean: bool, plans: int, cpu_s: float) -> None:
        costs = self._costs(planner)
        # Small batches cost more a plan than those of a full server, which are the ones that set its capacity.
        if not lean or plans >= 4:
            costs[lean] += _MEMORY * (min(cpu_s / plans, 3 * costs[lean]) - costs[lean])
        self._plans, self._worked_s = self._plans + plans, self._worked_s + cpu_s

    def update(self) -> None:
        """Call about once a second."""
        now = time.process_time()
        if self._plans > 300:  # with fewer, idling and waking up would count as their cost
            transport = (now - self._process_s - self._worked_s) / self._plans
            self._transport += 0.2 * (min(max(0.0, transport), 2 * self._transport) - self._transport)
        self._plans, self._worked_s, self._process_s = 0, 0.0, now

    def load(self, streams: Iterable[tuple[Planner, int]]) -> float:
        """Of so many streams of each model, all in real time."""
        demand = sum(
            count * planner.profile.task.rate_hz / planner.profile.replan_steps * self.of(planner, lean=True)
            for planner, count in streams
        )
        return demand / (_BUSY * self._cores)

    def _costs(self, planner: Planner) -> dict[bool, float]:
        if planner not in self._working:
            frames = len(planner.profile.task.cameras) * min(planner.profile.history, planner.profile.replan_steps)
            self._working[planner] = {lean: cost + frames * _FRAME_GUESS_S for lean, cost in _FIRST_GUESS_S.items()}
        return self._working[planner]
