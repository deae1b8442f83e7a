"""Batches, deadlines, budgets and admission."""

import asyncio
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from conftest import STATE
from test_planner import problem_at
from test_protocol import hello, query

from epcc.client import PlannerError
from epcc.service.conversation import Conversation
from epcc.service.fleet import Fleet
from epcc.service.load import Costs
from epcc.service.registry import Offer, Registry
from epcc.service.routes import Route
from epcc.service.scheduler import Job, Scheduler
from epcc.service.shelf import Shelf
from epcc.service.stream import Stream
from epcc.service.tokens import Rights
from epcc.v1.arrays import pack


@pytest.mark.parametrize("lean", [False, True])
def test_a_plan_does_not_depend_on_who_shares_its_batch(planners, lean):
    planner, random = planners["slippery-pusht"], np.random.default_rng(0)
    problems = [
        replace(
            problem_at(planner, seed=(seed,), committed=np.tile(STATE[:2] + seed, (seed % 3, 1))),
            latents=planner.encode(np.tile(STATE + random.normal(0, 20, 5).astype(np.float32), (2, 1))),
        )
        for seed in range(7)
    ]
    for problem, together in zip(problems, planner.plan_together(problems, lean), strict=True):
        np.testing.assert_allclose(together.actions, planner.plan_together([problem], lean)[0].actions, atol=0.05)


def served(planner, monkeypatch, jobs):
    """Queues (seconds to the deadline, seconds waited, adaptive, state) behind a busy worker."""
    batches, busy, release, plan_together = [], threading.Event(), threading.Event(), planner.plan_together

    def spy(problems, lean, store):
        busy.set()
        release.wait()
        batches.append(([problem.seed[0] for problem in problems], lean))
        return plan_together(problems, lean, store)

    async def run():
        scheduler, answers = Scheduler(1, None), []
        for seed, (due, waited, adaptive, state) in enumerate([(9, 0, False, STATE), *jobs]):
            asked, now = query(state=state, seed=seed).query, time.monotonic()
            job = Job(now + due, now - waited, "pusht", planner, Conversation(planner, hello().hello), asked, adaptive)
            answers.append(scheduler.submit(job))
            busy.wait()
        release.set()
        return await asyncio.gather(*answers, return_exceptions=True)

    monkeypatch.setattr(planner, "plan_together", spy)
    return asyncio.run(run())[1:], batches[1:]


def test_the_earliest_deadline_goes_first_and_adaptive_queries_go_together(planners, monkeypatch):
    jobs = [(50, -99, False, STATE), (40, -99, True, STATE), (10, -99, False, STATE), (20, -99, True, STATE)]
    assert served(planners["pusht"], monkeypatch, jobs)[1] == [([3], False), ([4, 2], False), ([1], False)]


def test_the_budget_shrinks_only_for_adaptive_robots_that_would_be_late(planners, monkeypatch):
    at_the_wall = np.float32([261, 306, 118, 486, 3])  # where there is no shortcut, which needs no search to cut
    jobs = [(0, 1, True, at_the_wall), (0.001, 1, False, at_the_wall), (0.002, 1, True, STATE)]
    answers, batches = served(planners["pusht"], monkeypatch, jobs)
    assert batches == [([1, 3], True), ([2], False)]
    assert [answer.chunk.lean for answer in answers] == [True, False, False]


def test_a_bad_query_spoils_nothing_else_in_its_batch(planners, monkeypatch):
    jobs = [(9, -99, True, state) for state in (STATE, STATE * np.nan, STATE * 1e6, STATE)]
    (first, refused, held, last), batches = served(planners["pusht"], monkeypatch, jobs)
    assert batches == [([1, 4], False)]
    assert isinstance(refused, PlannerError)
    assert (bool(first.chunk.hold_reason), bool(held.chunk.hold_reason), bool(last.chunk.hold_reason)) == (
        False,
        True,
        False,
    )


def test_a_robot_that_asks_too_often_yields_to_one_that_does_not(planners):
    async def deadlines():
        greedy, modest = (Stream(hello().hello, planners["pusht"], None) for _ in range(2))
        asked = query(committed=pack([STATE[:2]])).query
        return [greedy._job(asked).deadline for _ in range(10)][-1], modest._job(asked).deadline

    greedy, modest = asyncio.run(deadlines())
    assert greedy > modest + 0.5


@pytest.fixture
def fleet(planners):
    registry = Registry(Shelf())
    registry.offers = {name: Offer(Route(bundle=name), {name: planner}) for name, planner in planners.items()}
    return Fleet(registry, Scheduler(1, None), Rights(tasks=("*",)))


def fill(fleet, stack, task="pusht", resuming=False):
    request = hello(task).hello
    request.resuming = resuming
    with pytest.raises(PlannerError, match="UNAVAILABLE: It is full") as caught:
        while True:
            stack.enter_context(fleet.admit(request, None))
    assert caught.value.retry_after_s > 0
    return len(fleet.streams)


def test_past_capacity_new_streams_are_refused_but_resumed_ones_still_come_in(fleet):
    with ExitStack() as stack:
        capacity = fill(fleet, stack)
        assert fill(fleet, stack, resuming=True) > 1.2 * capacity
    with ExitStack() as stack:
        assert fill(fleet, stack, "cube-pixels") < capacity / 2  # twice the rate, and frames to see


def test_capacity_follows_what_plans_cost(planners):
    costs, planner = Costs(cores=1), planners["pusht"]
    before = costs.load([(planner, 100)])
    for _ in range(500):
        costs.measured(planner, lean=True, plans=8, cpu_s=8 * 0.01)
    assert before < 1 < 5 < costs.load([(planner, 100)])
