"""Real-time robots against real replicas that fail. Speed and throughput are for the benchmarks."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from conftest import STATE, eventually
from programs import require_program
from test_protocol import hello, query

from epcc.bench.fleet import faults
from epcc.bench.fleet.capacity import most_robots
from epcc.bench.fleet.swarm import Stretch, Swarm
from epcc.bench.launch import INSTALL_REDIS, running_server
from epcc.cli.main import main
from epcc.client import PlannerError, connect
from epcc.v1 import MAX_MESSAGE_BYTES
from epcc.v1 import planner_pb2 as pb
from epcc.v1.planner_pb2_grpc import PlannerServiceStub


@pytest.mark.parametrize(
    "fault", ["kill -9 of a replica", "rolling restart", "a silent replica", "three times the capacity"]
)
def test_with_a_replica_left_no_episode_is_dropped_and_nothing_expired_runs(fault):
    require_program("redis-server", INSTALL_REDIS)
    [outcome] = faults.suffer([fault], robots=4, seconds=4, seed=0)
    assert (outcome.stretch.dropped, outcome.unplanned_actions) == (0, 0)
    assert (outcome.stretch.robots, outcome.stretch.refused) == ((8, 16) if "capacity" in fault else (4, 0))
    assert outcome.stretch.throughput > 0


def test_with_no_replica_every_robot_halts_until_its_program_says_otherwise():
    require_program("redis-server", INSTALL_REDIS)
    assert faults.black_out(3, seed=0) == faults.Blackout(
        3, halted=3, moved_by_themselves=0, moved_once_told=3, unplanned_actions=0
    )


@pytest.fixture(scope="module")
def small():
    with running_server("--task=pusht", "--max-streams=8", "--metrics-port=0") as server:
        yield server


@pytest.fixture
def empty(small):
    eventually(lambda: not small.metric("epcc_streams"))
    return small


def test_a_full_server_refuses_with_a_retry_hint_and_a_new_replica_relieves_it(empty, server, capsys):
    with Swarm([empty.address], seed=0) as swarm:
        swarm.add(8)
        with pytest.raises(PlannerError, match="It is full, with 8 robots") as caught:
            connect(empty.address, "pusht")
        assert 1 <= caught.value.retry_after_s <= 3
        for member in swarm.members:  # as when a name gains an address
            member.session._link._addresses.append(server.address)
        eventually(lambda: main(["robots", server.address]) == 0 and "robot-" in capsys.readouterr().out, 120)
        assert not any(cycle.dropped for member in swarm.members for cycle in member.cycles)
    assert empty.metric("epcc_refusals_total", reason="capacity") >= 1


def test_operators_see_a_halted_robot_with_its_reason_and_its_cycles(empty, capsys):
    def listed():
        robot.act({"state": STATE * 1e4 * [0, 0, 1, 1, 0] + STATE})
        assert main(["robots", empty.address, "--json"]) == 0
        return [row for row in json.loads(capsys.readouterr().out)["robots"] if row["health"] == "halted"]

    with connect(empty.address, "pusht", robot="arm\x1b[2J", group="line-a", max_hold_s=1) as robot:
        robot.finish(True)
        robot.finish(False)
        [row] = eventually(listed)
        assert (row["group"], row["model_digest"], row["successes"], row["failures"]) == (
            "line-a",
            robot.task.model_digest,
            1,
            1,
        )
        assert "no usable plan" in row["reason"]
        assert row["held_steps"] > 0
        eventually(lambda: empty.metric("epcc_robots_halted", task="pusht") == 1)
        assert main(["robots", empty.address]) == 0
        assert "arm\\x1b[2J" in capsys.readouterr().out


def test_floods_and_stalls_up_to_the_limits_leave_the_others_served_under_a_memory_cap(empty):
    """Six streams each push large messages as fast as they can, and read nothing."""
    with open(f"/proc/{empty.process.pid}/status") as status:  # noqa: PTH123
        data_kb = next(int(line.split()[1]) for line in status if line.startswith("VmData"))
    resource.prlimit(empty.process.pid, resource.RLIMIT_DATA, ((data_kb << 10) + (200 << 20),) * 2)
    until = time.monotonic() + 3

    def flood(kind):
        def requests():
            yield hello()
            for step in range(1, 10**6):
                if time.monotonic() > until:
                    return
                yield (
                    query(step, 2, want_view=True)
                    if kind
                    else pb.PlanRequest(report=pb.Report(halted="x" * (MAX_MESSAGE_BYTES - 99)))
                )

        with grpc.insecure_channel(empty.address) as channel, suppress(grpc.RpcError):
            call = PlannerServiceStub(channel).Plan(requests())
            time.sleep(3)
            call.cancel()

    with ThreadPoolExecutor(6) as pool, connect(empty.address, "pusht", realtime=False) as planner:
        floods = pool.map(flood, [0, 1] * 3)
        while time.monotonic() < until:
            planner.reset(0)  # a robot that never moves is soon held
            planner.act({"state": STATE})
            assert not planner.held_steps
        list(floods)
    assert empty.process.poll() is None


def test_on_sigterm_streams_are_told_to_move_and_the_server_exits(empty):
    with grpc.insecure_channel(empty.address) as channel:
        call = PlannerServiceStub(channel).Plan(request for request in [hello(), None] if request or time.sleep(5))
        next(call)
        empty.process.terminate()
        with pytest.raises(grpc.RpcError) as caught:
            next(call)
    assert (caught.value.code(), caught.value.details()) == (
        grpc.StatusCode.UNAVAILABLE,
        "It is shutting down. Go on at another replica.",
    )
    assert empty.process.wait(30) == 0


@pytest.mark.parametrize(
    ("limit", "admitted", "guess"), [(137, 999, 20), (137, 999, 400), (137, 90, 60), (3, 999, 30), (0, 999, 9)]
)
def test_the_search_finds_the_largest_fleet_that_passes_from_any_guess(limit, admitted, guess):
    def trial(count):
        return Stretch(min(count, admitted), max(0, count - admitted), *[0] * 9)

    best, _ = most_robots(trial, lambda stretch: stretch.robots <= limit, guess)
    assert 0.95 * min(limit, admitted) <= (best.robots if best else 0) <= min(limit, admitted)
