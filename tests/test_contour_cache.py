"""Sharing contours, through a real Redis too."""

import signal

import numpy as np
import pytest
import redis
from conftest import eventually
from programs import require_program
from test_planner import problem_at

from epcc.bench.launch import INSTALL_REDIS, running_redis
from epcc.planner.problem import ActionLimits, Problem
from epcc.service import contours
from epcc.service.contours import ContourCache


@pytest.fixture
def shared(monkeypatch):
    require_program("redis-server", INSTALL_REDIS)
    monkeypatch.setattr(contours, "_WAIT_S", 5.0)  # so that a busy machine does not look like a miss
    monkeypatch.setattr(contours, "_REST_S", 600.0)
    with running_redis("--requirepass", "s3cret") as server:
        yield server, redis.Redis.from_url(server.address, password="s3cret")


def contour(planner, cache, seed, shift=0.0, **changes):
    """Its start, its offsets and its key."""
    problem = problem_at(planner, seed=(seed,), want_view=True, **changes)
    problem.latents[:, 0] += shift
    [plan] = planner.plan_together([problem], store=cache)
    return plan.view.contour[0, :4], plan.view.contour[:, :4] - plan.view.contour[0, :4], plan.contour_key


def same(one, other):
    return np.allclose(one[1], other[1], atol=0.01)


def test_a_neighbour_gets_the_same_contour_from_its_own_place(planners):
    cache = ContourCache()
    first, near, far = (contour(planners["pusht"], cache, seed, shift) for seed, shift in enumerate([0, 1e-3, 0.5]))
    assert (same(first, near), same(first, far)) == (True, False)
    assert 0.05 < near[0][0] - first[0][0] < 0.2
    assert not same(first, contour(planners["slippery-pusht"], cache, 3))


def test_a_robot_that_stalls_gets_a_fresh_contour(planners):
    cache = ContourCache()
    first = contour(planners["pusht"], cache, 0)
    stalled = contour(planners["pusht"], cache, 1, recent_contours=[first[2], 7])
    assert not same(first, stalled)
    assert same(stalled, contour(planners["pusht"], cache, 2))


def test_contours_are_never_shared_across_goals(planners):
    planner, hold = planners["cube"], np.zeros((2, 5), np.float32)
    limits = ActionLimits(*np.float32([[-1], [1], [0.05]]).repeat(5, axis=1))

    def key(target_x):
        latents = planner.encode(np.float32([[0.4, 0, 0.2, 0, 0, 0.4, 0.1, 0.02, target_x, -0.1]] * 2))
        return planner.plan_together([Problem(latents, hold, hold[:0], hold[:0], limits, (0,))], store=ContourCache())[
            0
        ].contour_key

    assert key(0.4) == key(0.4) != key(0.4001)


def test_the_local_cache_is_bounded():
    cache = ContourCache()
    cache.put({key: bytes(1000) for key in range(20_000)})
    assert 5_000 < sum(map(bool, cache.get(range(20_000)))) < 10_000


def test_another_replica_finds_the_contour_in_redis_until_it_expires(planners, shared):
    server, client = shared
    first = contour(planners["pusht"], ContourCache(server.address, "s3cret"), 0)
    [name] = eventually(client.keys)
    assert 0 < client.ttl(name) <= 300
    assert same(first, contour(planners["pusht"], ContourCache(server.address, "s3cret"), 1))


@pytest.mark.parametrize("garbage", ["text", "damaged", "huge values", "a list"])
def test_garbage_in_redis_is_a_miss(planners, shared, garbage):
    server, client = shared
    key = contour(planners["pusht"], ContourCache(server.address, "s3cret"), 0)[2]
    [name] = eventually(client.keys)
    stored, huge = client.getdel(name), np.full(16 * 6, 1e9, "<f4").tobytes()
    values = {
        "text": b"hello",
        "damaged": stored[:-9] + b"\0" + stored[-8:],
        "huge values": contours._check(key, huge) + huge,
    }
    client.rpush(name, b"x") if garbage == "a list" else client.set(name, values[garbage])
    assert same(
        contour(planners["pusht"], ContourCache(server.address, "s3cret"), 1), contour(planners["pusht"], None, 1)
    )


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL, None], ids=["paused", "killed", "wrong password"])
def test_plans_go_on_without_redis_and_it_is_then_left_alone(planners, shared, caplog, fault):
    server, _ = shared
    cache = ContourCache(server.address, "s3cret" if fault else "guess")
    if fault:
        server.process.send_signal(fault)
    plans = [contour(planners["pusht"], cache, seed) for seed in range(3)]
    assert same(plans[0], plans[2])
    assert [record.message for record in caplog.records] == ["Planning goes on without Redis"]
    assert cache._shared._start(pytest.fail) is None
