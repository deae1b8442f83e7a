"""What only the real server process does."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from conftest import STATE
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from test_protocol import hello, query

from epcc.bench.launch import running_server
from epcc.bench.trials import Rig
from epcc.client import PlannerError, connect
from epcc.client.link import GrpcLink
from epcc.service.local import LocalLink
from epcc.sim.pusht import PushT
from epcc.sim.tasks import TASKS
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack
from epcc.v1.planner_pb2_grpc import PlannerServiceStub


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address) as channel:
        yield channel


def test_health_reflection_and_the_task_list(server, channel):
    assert server.address.startswith("127.0.0.1:")
    for service in ("", "epcc.v1.PlannerService"):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == reply.SERVING
    reflection = ProtoReflectionDescriptorDatabase(channel)
    assert "epcc.v1.PlannerService" in reflection.get_services()
    assert reflection.FindFileContainingSymbol("epcc.v1.Query").name == "epcc/v1/planner.proto"
    tasks = PlannerServiceStub(channel).ListTasks(pb.ListTasksRequest()).tasks
    assert [task.name for task in tasks] == sorted(TASKS)


def test_an_oversized_message_is_refused_with_the_limit(channel):
    huge = query(observations={"state": pack(np.zeros(300_000))})
    with pytest.raises(grpc.RpcError) as caught:
        list(PlannerServiceStub(channel).Plan(iter([hello(), huge])))
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert str(2**20) in caught.value.details()


def test_bytes_that_are_no_message_are_refused(channel):
    with pytest.raises(grpc.RpcError) as caught:
        list(channel.stream_stream("/epcc.v1.PlannerService/Plan")(iter([b"\xff\xff\xff"])))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "expected an epcc.v1.PlanRequest" in caught.value.details()


def test_of_a_burst_of_queries_the_newest_wins(channel):
    burst = [hello(), *(query(step, 2) for step in range(1, 301))]
    steps = [response.chunk.step for response in PlannerServiceStub(channel).Plan(iter(burst))][1:]
    assert steps == sorted(steps)
    assert steps[-1] == 300
    assert len(steps) < 300


def test_robots_on_several_tasks_plan_as_if_alone_beside_one_that_misbehaves(server, channel, planners):
    def drive(task, link):
        with Rig(TASKS[task], link) as rig:
            return np.array(rig.run(start=3).actions)

    def misbehave():
        for _ in range(30):
            with pytest.raises(grpc.RpcError):
                list(PlannerServiceStub(channel).Plan(iter([hello(), query(state=[np.nan] * 5)])))

    tasks = ["pusht", "slippery-pusht"] * 2
    with ThreadPoolExecutor(5) as pool:
        nuisance = pool.submit(misbehave)
        together = list(pool.map(drive, tasks, [GrpcLink([server.address]) for _ in tasks]))
        nuisance.result()
    for task, actions in zip(tasks, together, strict=True):
        np.testing.assert_array_equal(actions, drive(task, LocalLink(planners)))


def test_a_second_server_does_not_share_the_port(server):
    command = [sys.executable, "-m", "epcc.cli", "serve", "--task", "pusht", "--port", server.address.split(":")[1]]
    second = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert second.returncode == 1
    assert f"Cannot listen on {server.address}" in second.stderr


def test_a_server_stops_cleanly_when_the_command_that_started_it_is_gone():
    with running_server("--task", "pusht") as server, connect(server.address, "pusht"):
        server.process.stdin.close()
        assert server.process.wait(30) == 0


def test_an_episode_moves_to_the_next_address_when_its_server_dies(server):
    def drive(addresses, at_step_five=lambda: None):
        environment, actions = PushT(), []
        observation, _ = environment.reset(seed=1)
        with connect(addresses, "pusht", realtime=False) as planner:
            planner.reset(1)
            for step in range(12):
                if step == 5:
                    at_step_five()
                actions.append(planner.act(observation).tolist())
                observation = environment.step(actions[-1])[0]
        return actions

    with running_server("--task", "pusht") as doomed:
        assert drive([doomed.address, server.address], doomed.process.kill) == drive(server.address)


def test_connect_passes_over_a_dead_address_and_names_it_if_there_is_no_other(server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{reserved.getsockname()[1]}"
        with connect([dead, server.address], "pusht", realtime=False) as planner:
            assert planner.act({"state": STATE}).shape == (2,)
        with pytest.raises(PlannerError, match=f"UNAVAILABLE: No planner at {dead}"):
            connect(dead, "pusht")
