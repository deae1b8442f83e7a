"""One admitted robot: reading its messages, scheduling its queries, and knowing how it fares."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from google.protobuf.message import DecodeError

from epcc.planner.planner import Planner
from epcc.service import metrics
from epcc.service.conversation import Conversation
from epcc.service.scheduler import Job, Scheduler
from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import PlannerError, invalid

_PATIENT_S = 1.0  # the deadline of a robot that waits for its plan
_UNANSWERED_S = 0.005  # the least time between messages that get no answer
_IDLE_S = 2.0
_MAX_REPORTED = 10_000  # steps or cycles in one report


def decode(request: bytes) -> pb.PlanRequest:
    try:
        return pb.PlanRequest.FromString(request)
    except DecodeError:
        raise invalid("The message does not decode; expected an epcc.v1.PlanRequest.") from None


class Stream:
    def __init__(self, hello: pb.Hello, planner: Planner, authorization: str | None) -> None:
        self.hello, self.planner, self.authorization = hello, planner, authorization
        self.opened = self._asked = self._turn = time.monotonic()
        self.halted = ""
        self._conversation = Conversation(planner, hello)
        self._robot = pb.Robot(
            name=hello.robot, group=hello.group, task=hello.task, model_digest=planner.profile.digest
        )
        self._holding = ""
        self._query: pb.Query | None = None  # only the newest is kept, so that a robot never waits on stale ones
        self._ending: PlannerError | None = None
        self._move_due = self._moved = False
        self._changed = asyncio.Event()

    def end(self, error: PlannerError) -> None:
        """Once the query in hand is answered."""
        self._ending = error
        self._changed.set()

    def ask_to_move(self) -> None:
        if self.hello.adaptive and not self._moved:
            self._move_due = self._moved = True
            self._changed.set()

    def describe(self) -> pb.Robot:
        robot, quiet_s = self._robot, time.monotonic() - self._asked
        robot.seconds_since_query, robot.reason = quiet_s, self.halted or self._holding
        robot.health = (
            pb.HEALTH_HALTED
            if self.halted
            else pb.HEALTH_IDLE
            if quiet_s > _IDLE_S
            else pb.HEALTH_HOLDING
            if self._holding
            else pb.HEALTH_MOVING
        )
        return robot

    async def run(
        self, requests: AsyncIterator[bytes], write: Callable[[pb.PlanResponse], Awaitable[None]], scheduler: Scheduler
    ) -> None:
        """Until the robot has finished. Raises what it is refused for."""
        await write(self._conversation.welcome(takes_reports=True))
        reader = asyncio.create_task(self._read(requests))
        reader.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                self._changed.clear()
                if query := self._query:
                    self._query = None
                    response = await scheduler.submit(self._job(query))
                    self._holding = response.chunk.hold_reason
                    await write(response)
                if self._ending:
                    raise self._ending
                if self._move_due:
                    self._move_due = False
                    await write(pb.PlanResponse(move=pb.Move()))
                if reader.done() and not self._query:
                    return reader.result()
                await self._changed.wait()
        finally:
            if not reader.cancel() and not reader.cancelled():
                reader.exception()  # marks it as seen

    def _job(self, query: pb.Query) -> Job:
        """A robot that asks more often than once a step gets ever later deadlines, and so yields to others."""
        period_s = 1 / self.planner.profile.task.rate_hz
        self._turn = min(max(self._asked, self._turn + period_s), self._asked + 2 * _PATIENT_S)
        committed = query.committed.shape[0] if query.committed.shape else 0
        deadline = self._turn + (committed * period_s or _PATIENT_S)
        return Job(deadline, self._asked, self.hello.task, self.planner, self._conversation, query, self.hello.adaptive)

    async def _read(self, requests: AsyncIterator[bytes]) -> None:
        reported = -math.inf
        async for data in requests:
            request, now = decode(data), time.monotonic()
            if request.HasField("report"):
                self._note(request.report)
                flooding, reported = now - reported < 2 * _UNANSWERED_S, now
            else:
                flooding = self._query is not None
                self._query, self._asked = self._conversation.admit(request), now
                self._changed.set()
            if flooding:  # unread messages hold the sender back, at no cost to the others
                await asyncio.sleep(_UNANSWERED_S)

    def _note(self, report: pb.Report) -> None:
        task, robot = self.hello.task, self._robot
        steps, held, successes, failures = (
            min(count, _MAX_REPORTED) for count in (report.steps, report.held_steps, report.successes, report.failures)
        )
        metrics.series(metrics.CLIENT_STEPS, task).inc(steps)
        metrics.series(metrics.HELD_STEPS, task).inc(held)
        metrics.series(metrics.CYCLES, task, "success").inc(successes)
        metrics.series(metrics.CYCLES, task, "failure").inc(failures)
        round_trips_s = [seconds for seconds in report.round_trips_s[:32] if 0 <= seconds < 3600]
        for seconds in round_trips_s:
            metrics.series(metrics.ROUND_TRIP, task).observe(seconds)
        robot.round_trip_s = max(round_trips_s, default=robot.round_trip_s)
        robot.held_steps += held
        robot.successes += successes
        robot.failures += failures
        self.halted = report.halted[:500]
