"""An exported bundle in a real TorchServe."""

import io
import json
import os
import shutil
import socket
import time
import zipfile
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from ipaddress import ip_address

import numpy as np
import psutil
import pytest
from conftest import STATE
from google.protobuf.proto import serialize_length_prefixed
from grpc import StatusCode
from programs import require_program

from epcc.bench.torchserve_bench import run_benchmark, running_torchserve
from epcc.bench.trials import Faults, Rig
from epcc.cli.main import main
from epcc.client import Expect, PlannerError, Session
from epcc.client.link import GrpcLink
from epcc.client.torchserve import TorchServeLink
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.sim.tasks import TASKS, Purpose, start_seed
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack

HELLO = pb.PlanRequest(hello=pb.Hello(task="pusht"))
PROTOBUF = "application/x-protobuf"


def query(state=STATE, step=0):
    return pb.PlanRequest(
        query=pb.Query(step=step, observations={"state": pack(state[None])}, executed=pack(state[None, :2]))
    )


def framed(*requests):
    body = io.BytesIO()
    for request in requests:
        serialize_length_prefixed(request, body)
    return body.getvalue()


def post(torchserve, body, content_type=PROTOBUF):
    headers = {"content-type": content_type, "authorization": f"Bearer {torchserve.token}"}
    with closing(HTTPConnection("127.0.0.1", torchserve.port, timeout=60)) as connection:
        connection.request("POST", "/predictions/pusht", body, headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.fixture(scope="module")
def extra():
    if not (find_spec("ts") and find_spec("model_archiver")):
        missing = "TorchServe is missing. Install it: pip install '.[torchserve]'"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)


@pytest.fixture(scope="module")
def java(extra):
    require_program("java", "apt-get install default-jre-headless")


@pytest.fixture(scope="module")
def torchserve(java):
    with running_torchserve("pusht") as running:
        yield running


@pytest.mark.parametrize("faults", [Faults(), Faults(delay_s=0.2)], ids=["waiting", "delayed"])
def test_an_episode_has_the_same_actions_as_through_grpc(torchserve, server, faults):
    trials = []
    for link in (torchserve.link(), GrpcLink([server.address])):
        with Rig(TASKS["pusht"], link, faults) as rig:
            trials.append(rig.run(start_seed(Purpose.TUNE, 0, 0)))
    assert trials[0].completion_s is not None
    assert trials[0].served == trials[1].served
    np.testing.assert_array_equal(trials[0].actions, trials[1].actions)


def test_every_port_is_on_loopback(torchserve):
    processes = psutil.Process(torchserve.pid).children(recursive=True)
    listening = [one.laddr for process in processes for one in process.net_connections() if one.status == "LISTEN"]
    assert torchserve.port in {address.port for address in listening}
    assert all(ip_address(address.ip.removeprefix("::ffff:")).is_loopback for address in listening)


REFUSED = {
    "empty": (b"", PROTOBUF, 400, "expected a Hello"),
    "garbage": (b"\xff" * 20, PROTOBUF, 400, "does not decode"),
    "endless": (b"\xff" * 9 + b"\x01", PROTOBUF, 400, "does not decode"),
    "truncated": (framed(HELLO, query())[:-3], PROTOBUF, 400, "does not decode"),
    "json": (b'{"hello": {}}', "application/json", 400, "expected a Hello"),
    "two queries": (framed(HELLO, query(), query(step=1)), PROTOBUF, 400, "at most one Query"),
    "wrong shape": (framed(HELLO, query(STATE[:4])), PROTOBUF, 400, "observations['state']"),
    "other task": (framed(pb.PlanRequest(hello=pb.Hello(task="cube"))), PROTOBUF, 404, "expected one of: pusht"),
    "no hello": (framed(query()), PROTOBUF, 409, "must open with a Hello"),
    "missing steps": (framed(HELLO, query(step=9)), PROTOBUF, 409, "Steps are missing"),
    "too large": (bytes(2 << 20), PROTOBUF, 413, "the limit is"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_has_a_status_and_a_reason_and_spoils_nothing(torchserve, case):
    body, content_type, expected, reason = REFUSED[case]
    status, reply = post(torchserve, body, content_type)
    assert status == json.loads(reply)["code"] == expected
    assert reason in json.loads(reply)["message"]
    status, reply = post(torchserve, framed(HELLO, query()))
    assert status == 200 and pb.PlanResponse.FromString(reply).chunk.cost_terms


def test_a_fault_reaches_the_log_and_neither_the_caller_nor_the_batch(extra, monkeypatch, planners, caplog):
    from ts.context import Context, RequestProcessor

    from epcc.service.torchserve import PlanHandler

    context, handler = Context("pusht", "", None, 2, None, "0"), PlanHandler()
    context.request_processor = [RequestProcessor({}), RequestProcessor({})]
    handler._planner = planners["pusht"]
    monkeypatch.setattr(planners["pusht"], "plan", lambda _: 1 / 0)
    failed, welcomed = handler.handle([{"body": framed(HELLO, query())}, {"body": framed(HELLO)}], context)
    assert [context.get_response_status(index)[0] for index in range(2)] == [500, 200]
    assert json.loads(failed)["message"] == "The planner failed. The server's log has the cause."
    assert "ZeroDivisionError" in caplog.text
    assert pb.PlanResponse.FromString(welcomed).welcome.task.name == "pusht"


def test_the_link_raises_the_codes_of_the_native_service(torchserve):
    for link, task, expect, code in [
        (torchserve.link(), "cube", None, StatusCode.NOT_FOUND),
        (torchserve.link(), "pusht", Expect(rate_hz=50), StatusCode.FAILED_PRECONDITION),
        (TorchServeLink(f"http://127.0.0.1:{torchserve.port}", "wrong"), "pusht", None, StatusCode.UNAUTHENTICATED),
    ]:
        with pytest.raises(PlannerError) as refusal:
            Session(link, task, expect=expect, deadline_s=60)
        assert refusal.value.code == code


def test_a_real_time_robot_gets_plans(torchserve):
    with Session(torchserve.link(), "pusht", deadline_s=60, max_hold_s=60) as robot:
        deadline = time.monotonic() + 60
        while not robot.chunk and time.monotonic() < deadline:
            robot.act({"state": STATE})
            time.sleep(0.1)
        assert robot.chunk.first_step > robot.chunk.step


def test_a_silent_server_never_blocks_the_link_and_a_lost_one_is_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        link = TorchServeLink(f"http://127.0.0.1:{listener.getsockname()[1]}")
        link.open()
        link.send(HELLO)
        with listener.accept()[0]:
            assert link.receive(0.05) is None
        with closing(link), pytest.raises(PlannerError) as failure:
            link.receive(60)
    assert failure.value.code == StatusCode.UNAVAILABLE


def test_the_link_refuses_a_bare_address_and_a_token_in_the_clear():
    with pytest.raises(ValueError, match="inference address"):
        TorchServeLink("127.0.0.1:8080")
    with pytest.raises(ValueError, match="not encrypted"):
        TorchServeLink("http://planner.invalid", token="key")


def test_an_archive_holds_the_bundle_under_its_folders_name(extra, tmp_path, bundle):
    shutil.copytree(PRETRAINED / "pusht", tmp_path / "left-cell")
    assert main(["export", str(tmp_path / "left-cell"), "--out", str(tmp_path / "any.mar")]) == 0
    zipfile.ZipFile(tmp_path / "any.mar").extractall(tmp_path / "unpacked")
    model = json.loads((tmp_path / "unpacked/MAR-INF/MANIFEST.json").read_text())["model"]
    assert (model["modelName"], model["modelVersion"]) == ("left-cell", bundle.digest[:12])
    assert load_bundle(tmp_path / "unpacked/bundle").digest == bundle.digest


@pytest.mark.parametrize(
    ("source", "out", "reason"),
    [("absent", "a.mar", "Cannot load"), ("left cell", "a.mar", "cannot route"), ("pusht", "a.zip", "ends in .mar")],
)
def test_a_refused_export_writes_nothing(extra, tmp_path, monkeypatch, capsys, source, out, reason):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(PRETRAINED / "pusht", "left cell")
    assert main(["export", source, "--out", out]) == 1
    assert reason in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["left cell"]


def test_the_benchmark_times_the_same_plans_both_ways(java):
    result = run_benchmark(1, 0)
    assert result.torchserve.plans == result.grpc.plans > 0
    assert f"TorchServe   median {result.torchserve.median_ms:.2f} ms" in result.summary()
