"""Robots for loading a server: the real client in real time, on a simulated table or a replayed one."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from epcc.client import PlannerError, Session
from epcc.client.link import Link
from epcc.data.episodes import Floats
from epcc.sim.observation import Observation
from epcc.sim.tasks import SimTask
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import unpack
from epcc.v1.limits import Envelope


@dataclass
class Cycle:
    began: float  # on the monotonic clock
    steps: int = 0
    held_steps: int = 0  # apart from the first, which no plan can reach
    completion_s: float | None = None
    over: bool = False
    dropped: bool = False  # it ended in a halt or an error


class Robot:
    """Runs cycle after cycle, each until the hold at the goal would begin."""

    def __init__(self, task: SimTask, session: Session, link: Link, starts: Iterator[int]) -> None:
        self.session, self.cycles = session, list[Cycle]()
        self._task, self._link, self._starts, self._environment = task, link, starts, task.make()
        self._observation: Observation = {}

    def step(self) -> None:
        if not self.cycles or self.cycles[-1].over:
            self.cycles.append(Cycle(self._link.now()))
            self.session.reset(start := next(self._starts))
            self._observation = self._environment.reset(seed=start)[0]
        cycle, held = self.cycles[-1], self.session.held_steps
        try:
            action = self.session.act(self._observation)
        except PlannerError as error:
            print(f"An episode was dropped: {error}", file=sys.stderr)
            cycle.over = cycle.dropped = True
            return
        if isinstance(self._link, Audit):
            self._link.executed(action, first=not cycle.steps)
        cycle.held_steps += bool(cycle.steps) * (self.session.held_steps - held)
        cycle.steps += 1
        cycle.dropped |= bool(self.session.halted)
        self._observation, _, _, _, info = self._environment.step(action)
        elapsed_s = cycle.steps / self._task.rate_hz
        if info["is_success"] or elapsed_s >= self._task.limit_s - self._task.hold_s:
            cycle.over, cycle.completion_s = True, elapsed_s if info["is_success"] else None
            self.session.finish(info["is_success"])


class Replayer:
    """Sends a recorded episode over and over, whatever the plans say. Rendering would cost more than planning."""

    def __init__(self, session: Session, link: Link, observations: Sequence[Observation]) -> None:
        self.session, self.cycles = session, list[Cycle]()
        self._link, self._observations = link, itertools.cycle(enumerate(observations))
        send = link.send

        def forget_misfit(request: pb.PlanRequest) -> None:
            """It does not follow its plans, so the planner would hold it, which costs less than planning."""
            if request.query.resume.misfit:
                del request.query.resume.misfit[:]
            send(request)

        link.send = forget_misfit  # type: ignore[method-assign]

    def step(self) -> None:
        step, observation = next(self._observations)
        if not step:
            self.cycles.append(Cycle(self._link.now(), over=True))
            self.session.reset(len(self.cycles))
        held = self.session.held_steps
        self.session.act(observation)
        self.cycles[-1].steps += 1
        self.cycles[-1].held_steps += bool(step) * (self.session.held_steps - held)


class Audit:
    """A link that checks, apart from the client's own buffer, that each action was planned for that very moment."""

    def __init__(self, link: Link) -> None:
        self.unplanned = 0  # actions that were neither that nor a hold
        self.moves = 0
        self.routes, self.open, self.now, self.close = link.routes, link.open, link.now, link.close
        self._link, self._tick = link, 0
        self._first_ticks: dict[int, int] = {}  # by episode
        self._planned = defaultdict[int, list[Floats]](list)  # by tick
        self._last = np.zeros(0, np.float32)

    def send(self, request: pb.PlanRequest) -> None:
        if request.HasField("query"):
            self._first_ticks = {request.query.episode: self._tick - request.query.step}
        self._link.send(request)

    def receive(self, timeout_s: float) -> pb.PlanResponse | None:
        response = self._link.receive(timeout_s)
        if response and response.HasField("welcome"):
            self._envelope = Envelope.of(response.welcome.task, response.welcome.limits)
        if response and response.chunk.episode in self._first_ticks:
            first = self._first_ticks[response.chunk.episode] + response.chunk.first_step
            for tick, action in enumerate(unpack(response.chunk.actions, "actions"), first):
                self._planned[tick].append(action)
        return response

    def executed(self, action: Floats, first: bool) -> None:
        wanted = [None, *self._planned.pop(self._tick, [])]
        if not first and not any(np.array_equal(action, self._envelope.follow(self._last, one)) for one in wanted):
            self.unplanned += 1
        self.moves += not first and not np.array_equal(action, self._envelope.hold(self._last))
        self._last, self._tick = action, self._tick + 1
