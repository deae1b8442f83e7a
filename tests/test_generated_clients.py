"""The Node and C++ examples, the grpcurl example, and the protocol's promise to released clients."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from conftest import ROOT, require
from google.protobuf import json_format
from mock_planner import UNKNOWN_FIELD, MockPlanner
from programs import require_program

from epcc.sim.pusht import PushT
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack

PATIENCE_S = 120
# Clients count time in steps. With steps this long, no stall of the machine looks to them like a pause.
STEP_S = 128
NEVER_S = 10**9
LONG_CHUNK = 20_000  # outlasts any wait for its delivery
FIRST_HOLD = [-7, 0.25, 0]


@pytest.fixture(scope="session")
def node_client():
    node = require_program("node", "micromamba install -c conda-forge nodejs")
    require(ROOT / "clients/node/node_modules", "Run: npm ci --prefix clients/node")
    return [node, ROOT / "clients/node/main.js"]


@pytest.fixture(scope="session")
def cpp_client():
    install = "apt-get install cmake g++ make pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc"
    for name in ("cmake", "c++", "pkg-config", "protoc", "grpc_cpp_plugin"):
        require_program(name, install)
    build = ROOT / "clients/cpp/build"
    subprocess.run(["cmake", "-S", build.parent, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return [build / "epcc-client"]


class Robot:
    """The other end of a client's stdin and stdout."""

    def __init__(self, process):
        self.process = process
        self.announcement = process.stdout.readline()
        self.executed = []

    def act(self, values=None):
        """By default, the mock task's values: the step, then `x`, then the step again."""
        step = len(self.executed)
        print(*([step, FIRST_HOLD[0], step] if values is None else values), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise EOFError(self.process.stderr.read())
        self.executed.append(np.array(line.split(), np.float32).tolist())
        return self.executed[-1]

    def run(self, steps, pause_s=0):
        for _ in range(steps):
            self.act()
            time.sleep(pause_s)

    def run_until(self, condition):
        wait_until(lambda: self.act() and condition())

    @property
    def moving(self):
        return self.executed[-1][2] != 0

    def finish(self):
        """The exit status and stderr."""
        _, errors = self.process.communicate(timeout=PATIENCE_S)
        return self.process.returncode, errors


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


@pytest.fixture(params=["node_client", "cpp_client"])
def launch(request):
    command = request.getfixturevalue(request.param)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("EPCC_")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as stack:

        def launch(*arguments, **environment):
            words = [str(word) for word in (*command, *arguments)]
            process = stack.enter_context(subprocess.Popen(words, env=inherited | environment, text=True, **pipes))
            stack.callback(process.kill)
            return Robot(process)

        yield launch


@pytest.fixture
def mock():
    def vector(key, *names):
        return pb.ObservationKey(key=key, values=[pb.ObservedValue(name=name) for name in names])

    bounds = {"low": -1e6, "high": 1e6}
    task = pb.Task(
        name="mock",
        model_digest="digest",
        rate_hz=1 / STEP_S,
        observations=[vector("wrist", "clock", "x"), vector("base", "clock_again")],
        action=[
            pb.ActionValue(name="target", commands="x", **bounds),
            pb.ActionValue(name="grip", initial=FIRST_HOLD[1], **bounds),
            pb.ActionValue(name="spin", relative=True, **bounds),
        ],
        history_steps=3,
        chunk_steps=LONG_CHUNK,
        replan_steps=2,
        max_committed_steps=6,
    )
    planner = MockPlanner(pb.Welcome(task=task))
    yield planner
    planner.server.stop(0).wait()


@pytest.fixture
def connect(launch, mock):
    def connect(deadline_s=NEVER_S, max_hold_s=NEVER_S, address=None, **environment):
        mock.server.start()
        seconds = [deadline_s] if max_hold_s is None else [deadline_s, max_hold_s]
        return launch(address or f"127.0.0.1:{mock.port}", "mock", *seconds, **environment)

    return connect


def plan(query, rows=LONG_CHUNK, **fields):
    """Each action names its own step and its query's. The rows overlap the committed steps, to tempt the client."""
    actions = np.stack([query.step + np.arange(rows), np.full(rows, query.step), np.ones(rows)], axis=1)
    usual = {"episode": query.episode, "step": query.step, "first_step": query.step, "actions": pack(actions)}
    return pb.Chunk(**usual | fields)


def committed(query):
    return unpack(query.committed, "committed").tolist()


def await_query(robot, mock, index):
    robot.run_until(lambda: len(mock.queries) > index)
    return mock.queries[index]


def assert_kept_its_word(robot, mock):
    queries = list(mock.queries)
    robot.run(mock.welcome.task.max_committed_steps)
    for query in queries:
        assert robot.executed[query.step :][: len(committed(query))] == committed(query)


def test_a_client_pushes_the_block_to_the_goal(launch, server):
    robot = launch(server.address, "pusht", PATIENCE_S, NEVER_S)
    assert robot.announcement == "pusht at 10 Hz: pusher_x pusher_y block_x block_y block_angle -> target_x target_y\n"
    table = PushT()
    observation, info = table.reset(seed=0)
    assert not info["is_success"]
    while not info["is_success"]:
        assert len(robot.executed) < 10 * PATIENCE_S
        observation, *_, info = table.step(robot.act(observation["state"]))
        time.sleep(0.1)
    assert robot.finish() == (0, "")


def test_late_plans_change_no_committed_action_and_run_no_expired_one(connect, mock):
    robot = connect()
    delays = [1, 4, 0, 9, 2, 0]
    for index, delay in enumerate(delays):
        query = await_query(robot, mock, index)
        robot.run(delay)
        assert len(mock.queries) == index + 1, "one query is in flight"
        assert min(max(delays[:index], default=1), 6) <= len(committed(query)) <= 6
        mock.send(plan(query))
    robot.run_until(lambda: robot.executed[-1][1] == query.step)
    assert_kept_its_word(robot, mock)
    for step, (target, _, spin) in enumerate(robot.executed):
        assert not spin or target == step


def test_a_query_holds_the_newest_observations_and_the_actions_that_led_to_them(connect, mock):
    mock.answer = plan
    robot = connect()
    await_query(robot, mock, 8)
    led_to = [FIRST_HOLD, *robot.executed]
    for query in mock.queries[:8]:
        steps = range(max(0, query.step - 2), query.step + 1)
        assert unpack(query.observations["wrist"], "wrist").tolist() == [[step, FIRST_HOLD[0]] for step in steps]
        assert unpack(query.observations["base"], "base").tolist() == [[step] for step in steps]
        assert unpack(query.executed, "executed").tolist() == [led_to[step] for step in steps]
    assert min(np.diff([query.step for query in mock.queries])) >= mock.welcome.task.replan_steps


def test_a_plan_that_has_expired_or_answers_another_query_moves_nothing(connect, mock):
    mock.welcome.task.chunk_steps = 8
    robot = connect()
    query = await_query(robot, mock, 0)
    robot.run(8)
    mock.send(plan(query, 8))
    second = await_query(robot, mock, 1)
    mock.send(plan(second, 8, step=query.step, first_step=len(robot.executed) + 6))
    mock.send(plan(second, 8, episode=second.episode + 1, first_step=len(robot.executed) + 6))
    robot.run(20, pause_s=0.01)
    assert len(mock.queries) == 2
    assert robot.executed == [FIRST_HOLD] * len(robot.executed)


def test_an_empty_buffer_repeats_absolute_actions_and_zeroes_relative_ones(connect, mock):
    mock.welcome.task.chunk_steps = 30
    mock.answer = lambda query: plan(query, 30)
    robot = connect()
    robot.run_until(lambda: robot.moving)
    mock.answer = None
    robot.run(60)
    target, grip, _ = [action for action in robot.executed if action[2]][-1]
    assert robot.executed[-5:] == [[target, grip, 0]] * 5


def test_the_welcomes_limits_are_enforced_again(connect, mock):
    mock.welcome.limits.CopyFrom(pb.Limits(low=[-9, -1, -5], high=[3, 9, 5], max_motion=[4, 0.5, 2]))
    mock.answer = lambda query: plan(query, actions=pack([[500, -500, 500]] * LONG_CHUNK))
    robot = connect()
    robot.run_until(lambda: robot.moving)
    robot.run(3)
    assert robot.executed[-4:] == [[-3, -0.25, 2], [1, -0.75, 2], [3, -1, 2], [3, -1, 2]]
    assert_kept_its_word(robot, mock)


def test_the_resume_state_is_echoed_whole_or_left_out(connect, mock):
    robot = connect()
    resume = pb.Resume(model_digest="digest", latents=pack([[1, 2]]), plan_step=3)
    resume.MergeFromString(UNKNOWN_FIELD)
    mock.send(plan(await_query(robot, mock, 0), resume=resume))
    mock.send(plan(await_query(robot, mock, 1)))
    await_query(robot, mock, 2)
    assert [query.HasField("resume") for query in mock.queries] == [False, True, False]
    assert mock.queries[1].resume.SerializeToString() == resume.SerializeToString()


def test_a_query_is_abandoned_at_its_deadline_for_a_new_stream_to_the_same_model(connect, mock):
    robot = connect(deadline_s=4 * STEP_S)
    for index in range(2):
        robot.run(4)
        wait_until(lambda index=index: len(mock.queries) > index)
    assert [query.step for query in mock.queries] == [0, 4]
    assert [hello.expectation.model_digest for hello in mock.hellos] == ["", "digest"]
    wait_until(lambda: mock.streams_ended == 1)
    assert_kept_its_word(robot, mock)


def test_an_episode_outlives_a_lost_stream_but_not_a_refusal(connect, mock):
    robot = connect()
    await_query(robot, mock, 0)
    mock.send(grpc.StatusCode.UNAVAILABLE)
    mock.send(plan(await_query(robot, mock, 1)))
    robot.run_until(lambda: robot.moving)
    await_query(robot, mock, 2)
    mock.send(grpc.StatusCode.FAILED_PRECONDITION)
    with pytest.raises(EOFError, match="status 9: as the test asked"):
        robot.run_until(lambda: False)


@pytest.mark.parametrize(("steps", "halts"), [(5, False), (6, True)])
def test_only_a_hold_past_the_limit_halts(connect, steps, halts):
    robot = connect(max_hold_s=5 * STEP_S)
    robot.run(steps)
    assert ("Halted" in robot.finish()[1]) == halts


@pytest.mark.parametrize("answer", [None, lambda query: plan(query, hold_reason="lost")], ids=["silent", "untrusting"])
def test_nothing_moves_after_a_hold_of_three_seconds(connect, mock, answer):
    mock.welcome.task.rate_hz = 10
    mock.answer = answer
    robot = connect(max_hold_s=None)
    robot.run(31, pause_s=0.01)
    mock.answer = plan
    robot.run(20, pause_s=0.01)
    assert robot.executed == [FIRST_HOLD] * 51
    assert "Halted" in robot.finish()[1]


def test_a_pause_of_the_control_loop_drops_the_buffer(connect, mock):
    mock.welcome.task.rate_hz = 10
    mock.answer = plan
    robot = connect()
    robot.run_until(lambda: robot.moving)
    target, grip, _ = robot.executed[-1]
    time.sleep(0.4)
    assert robot.act() == [target, grip, 0]
    robot.run_until(lambda: robot.moving)


@pytest.mark.parametrize(
    ("actions", "complaint"), [([[1, 2, 3]], "not float32 of shape"), ([[1, np.nan, 3]] * LONG_CHUNK, "not finite")]
)
def test_a_malformed_chunk_is_never_executed(connect, mock, actions, complaint):
    mock.answer = lambda query: plan(query, actions=pack(actions))
    robot = connect()
    with pytest.raises(EOFError, match=complaint):
        robot.run_until(lambda: robot.moving)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ([1, 2], "needs 3 finite numbers"),
        ([1, 2, 3, 4], "needs 3 finite numbers"),
        ([1, "nan", 3], "needs 3 finite numbers"),
        ([1, 12, 3], "target starts more than a step outside its limits"),
    ],
)
def test_a_bad_first_observation_is_refused(connect, mock, values, complaint):
    mock.welcome.limits.CopyFrom(pb.Limits(high=[10, 10, 10], max_motion=[1, 1, 1]))
    with pytest.raises(EOFError, match=complaint):
        connect().act(values)


def test_a_task_with_cameras_is_refused(connect, mock):
    mock.welcome.task.cameras.add(key="top", width=96, height=96)
    assert connect().finish() == (1, "mock needs camera frames; this client sends vectors only.\n")


def test_the_servers_refusal_is_passed_on(launch, server):
    status, errors = launch(server.address, "juggling", PATIENCE_S).finish()
    assert status == 1
    assert "Unknown task 'juggling'" in errors


def test_a_token_goes_over_tls(connect, mock, tmp_path):
    openssl = require_program("openssl", "apt-get install openssl")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    names = "-subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *request.split(), *names.split()], cwd=tmp_path, check=True)
    pair = (tmp_path / "key.pem").read_bytes(), (tmp_path / "ca.pem").read_bytes()
    port = mock.server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    robot = connect(address=f"127.0.0.1:{port}", EPCC_CA=str(tmp_path / "ca.pem"), EPCC_TOKEN="secret")
    status, errors = robot.finish()
    assert status == 0, errors
    assert mock.metadata[0]["authorization"] == "Bearer secret"


def test_a_token_goes_in_the_clear_only_to_loopback(connect, launch, mock):
    connect(EPCC_TOKEN="secret").finish()
    # This address would reach the mock too, but is not a loopback one.
    status, errors = launch(f"0.0.0.0:{mock.port}", "mock", EPCC_TOKEN="secret").finish()
    assert status == 1
    assert "A token needs TLS" in errors
    assert [metadata["authorization"] for metadata in mock.metadata] == ["Bearer secret"]


def test_the_grpcurl_example_gets_a_plan(server):
    grpcurl = require_program("grpcurl", "micromamba install -c conda-forge grpcurl")
    (example,) = re.findall(r"```sh\n(grpcurl .*?)```", (ROOT / "docs/protocol.md").read_text(), re.DOTALL)
    environment = os.environ | {"ADDRESS": server.address, "PATH": f"{grpcurl.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", example], env=environment, text=True, timeout=PATIENCE_S)
    first, second = (json_format.Parse(text, pb.PlanResponse()) for text in re.split(r"\n(?={)", printed))
    assert first.welcome.task.name == "pusht"
    assert second.chunk.first_step == 1
    actions = unpack(second.chunk.actions, "actions", (8, 2))
    assert (actions != [100, 150]).any()


def check_against_the_release(folder):
    buf = require_program("buf", "pip install -e '.[dev]'")
    command = [buf, "breaking", folder, "--against", ROOT / "proto/released.binpb"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_protocol_breaks_no_released_client():
    checked = check_against_the_release(ROOT / "proto")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_removing_a_released_field_is_caught(tmp_path):
    copy = shutil.copytree(ROOT / "proto", tmp_path / "proto")
    proto = copy / "epcc/v1/planner.proto"
    proto.write_text(proto.read_text().replace("string hold_reason = 9;", ""))
    checked = check_against_the_release(copy)
    assert checked.returncode != 0
    assert '"hold_reason" on message "Chunk" was deleted' in checked.stdout
