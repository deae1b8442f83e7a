"""Earliest deadline first, in batches, on worker threads. The search shrinks before a deadline is missed."""

import asyncio
import heapq
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from epcc.planner.planner import Planner
from epcc.planner.problem import Plan
from epcc.planner.sharing import ContourStore
from epcc.service import metrics
from epcc.service.conversation import Conversation, Turn, encode_together
from epcc.service.load import Costs
from epcc.v1 import planner_pb2 as pb

MAX_BATCH = 16
_PROMPT_S = 0.012  # a real-time query is answered within about this, if the lean budget can do it

Outcome = pb.PlanResponse | Exception


@dataclass(order=True)
class Job:
    deadline: float  # on the monotonic clock
    arrived: float
    task: str = field(compare=False)
    planner: Planner = field(compare=False)
    conversation: Conversation = field(compare=False)
    query: pb.Query = field(compare=False)
    adaptive: bool = field(compare=False)
    answer: asyncio.Future[pb.PlanResponse] = field(compare=False, default_factory=asyncio.Future)


class Scheduler:
    def __init__(self, workers: int, contours: ContourStore | None, max_batch: int = MAX_BATCH) -> None:
        self.costs = Costs(workers)
        self._workers, self._contours, self._max_batch = workers, contours, max_batch
        self._queue: list[Job] = []
        self._changed = threading.Condition()
        for _ in range(workers):
            threading.Thread(target=self._work, name="epcc-plan", daemon=True).start()

    def submit(self, job: Job) -> asyncio.Future[pb.PlanResponse]:
        with self._changed:
            heapq.heappush(self._queue, job)
            self._changed.notify()
        return job.answer

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                batch, lean = self._take()
            self._serve(batch, lean)
            del batch  # or an idle worker would keep a replaced model alive

    def _take(self) -> tuple[list[Job], bool]:
        """The most urgent job with those that can join it, and whether their budget must be lean."""
        first, now = self._queue[0], time.monotonic()
        if not first.adaptive:
            return [heapq.heappop(self._queue)], False
        waiting = sorted(self._queue)
        urgent = [job for job in waiting if job.adaptive]
        backlog_s = sum(self.costs.of(job.planner, lean=False) for job in urgent) / self._workers
        # A large model is not cut merely for being slow.
        allowed_s = max(_PROMPT_S, 2 * self.costs.of(first.planner, lean=False))
        lean = now + backlog_s > min(first.deadline, first.arrived + allowed_s)
        batch = [job for job in urgent if job.planner is first.planner]
        batch = batch[: min(self._max_batch, math.ceil(len(batch) / self._workers) + 3)]
        taken = set(map(id, batch))
        self._queue = [job for job in waiting if id(job) not in taken]
        return batch, lean

    def _serve(self, batch: list[Job], lean: bool) -> None:
        started, cpu_s = time.monotonic(), time.thread_time()
        outcomes: list[Outcome]
        try:
            outcomes = self._plan(batch, lean)
        except Exception as error:
            outcomes = [error] * len(batch)
        with suppress(RuntimeError):  # the server has stopped
            batch[0].answer.get_loop().call_soon_threadsafe(_deliver, batch, outcomes)
        metrics.BATCH_SIZE.observe(len(batch))
        for job, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, pb.PlanResponse):
                _measure_time(job, outcome.chunk, started)
        self.costs.measured(batch[0].planner, lean, len(batch), time.thread_time() - cpu_s)

    def _plan(self, batch: list[Job], lean: bool) -> list[Outcome]:
        """One robot's bad query must not spoil the batch."""
        first, outcomes, turns = batch[0], dict[int, Outcome](), dict[int, Turn]()
        for row, job in enumerate(batch):
            try:
                turns[row] = job.conversation.read(job.query)
            except Exception as error:
                outcomes[row] = error
        encoded = encode_together(first.planner, list(turns.values())) if turns else []
        for row, latents in zip(list(turns), encoded, strict=True):
            try:
                batch[row].conversation.pose(turns[row], latents)
            except Exception as error:
                outcomes[row] = error
                del turns[row]
        problems = [turn.problem for turn in turns.values() if turn.problem]
        store = self._contours if first.adaptive else None
        planned = first.planner.plan_together(problems, lean, store) if problems else []
        plans = iter(planned)
        for row, turn in turns.items():
            plan, chunk = next(plans) if turn.problem else None, turn.response.chunk
            chunk.lean = lean and not (plan and plan.budget == "shortcut")
            outcomes[row] = batch[row].conversation.finish(turn, plan)
            _measure_plan(batch[row], plan, chunk)
        return [outcomes[row] for row in range(len(batch))]


def _deliver(batch: list[Job], outcomes: list[Outcome]) -> None:
    for job, outcome in zip(batch, outcomes, strict=True):
        if job.answer.done():  # its robot has gone
            continue
        if isinstance(outcome, Exception):
            job.answer.set_exception(outcome)
        else:
            job.answer.set_result(outcome)


def _measure_time(job: Job, chunk: pb.Chunk, started: float) -> None:
    task, profile, took_s = job.task, job.planner.profile, time.monotonic() - job.arrived
    metrics.series(metrics.QUEUE_WAIT, task).observe(started - job.arrived)
    for stage, seconds in (*chunk.timings_s.items(), ("total", took_s)):
        metrics.series(metrics.PLAN_SECONDS, task, stage).observe(seconds)
    metrics.series(metrics.DEADLINE_MISSES, task).inc(0 < chunk.first_step - chunk.step < took_s * profile.task.rate_hz)


def _measure_plan(job: Job, plan: Plan | None, chunk: pb.Chunk) -> None:
    shortcut = plan and plan.budget == "shortcut"
    budget = "none" if chunk.hold_reason else "shortcut" if shortcut else "lean" if chunk.lean else "full"
    metrics.series(metrics.PLANS, job.task, budget).inc()
    if plan and plan.surprise is not None:
        metrics.series(metrics.PREDICTION_ERROR, job.task).observe(plan.surprise)
    if plan and "contouring" in chunk.cost_terms and not shortcut:  # which leaves the contour on purpose
        error = math.sqrt(max(0.0, plan.cost_terms["contouring"]) / job.planner.profile.horizon)
        metrics.series(metrics.CONTOURING_ERROR, job.task).observe(error)
