"""TLS, tokens and rights, against real servers."""

import json
import logging
from types import SimpleNamespace

import grpc
import pytest
import trustme
from conftest import STATE, eventually

from epcc.bench.launch import running_server
from epcc.cli.main import main
from epcc.client import Credentials, PlannerError, connect
from epcc.client.link import GrpcLink
from epcc.service import logs
from epcc.service.tokens import Rights, Tokens, issue
from epcc.v1 import planner_pb2 as pb
from epcc.v1.planner_pb2_grpc import PlannerServiceStub


def write_certificates(folder, authority):
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("robot", "robot.example")):
        authority.issue_cert(identity).private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    return ["--task=pusht", f"--tls-cert={folder}/server.pem", f"--tls-key={folder}/server.pem"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    file = folder / "tokens.toml"
    rights = {"arm": {"tasks": ["pusht"], "group": "line-a"}, "other": {"tasks": ["cube"]}, "ops": {"admin": True}}
    tokens = {name: issue(file, Rights(name=name, **given), None) for name, given in rights.items()}
    with running_server(*write_certificates(folder, trustme.CA()), f"--tokens={file}") as server:
        yield SimpleNamespace(address=server.address, folder=folder, file=file, tokens=tokens, ca=folder / "ca.pem")


def attempt(address, **credentials):
    try:
        with connect(address, "pusht", credentials=Credentials(**credentials), realtime=False) as planner:
            planner.act({"state": STATE})
    except PlannerError as error:
        return error.code.name
    return "OK"


def test_a_token_opens_its_own_tasks_and_no_others(site):
    tried = {name: attempt(site.address, ca=site.ca, token=token) for name, token in site.tokens.items()}
    assert tried == {"arm": "OK", "other": "PERMISSION_DENIED", "ops": "PERMISSION_DENIED"}
    assert attempt(site.address, ca=site.ca) == attempt(site.address, ca=site.ca, token="guess") == "UNAUTHENTICATED"
    other = Credentials(ca=site.ca, token=site.tokens["other"])
    with other.channel(site.address) as channel:
        assert not PlannerServiceStub(channel).ListTasks(pb.ListTasksRequest(), metadata=other.metadata()).tasks
        with pytest.raises(grpc.RpcError) as caught:
            PlannerServiceStub(channel).ListTasks(pb.ListTasksRequest())
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert not any(token in site.file.read_text() for token in site.tokens.values())


def test_a_robot_talks_only_to_the_server_that_it_trusts(site, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    assert attempt(site.address, ca=tmp_path / "ca.pem", token=site.tokens["arm"]) == "UNAVAILABLE"
    assert attempt(site.address, token=site.tokens["arm"]) == "UNAVAILABLE"


def test_listing_robots_needs_the_admin_right_and_shows_the_tokens_name(site, tmp_path, capsys):
    def robots(name):
        (tmp_path / "token").write_text(site.tokens[name] + "\r\n")
        status = main(["robots", site.address, f"--ca={site.ca}", f"--token-file={tmp_path}/token", "--json"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)["robots"]

    with connect(site.address, "pusht", credentials=Credentials(ca=site.ca, token=site.tokens["arm"]), robot="liar"):
        assert "needs a token with the admin right" in robots("arm")
        assert {(robot["name"], robot["group"]) for robot in robots("ops")} == {("arm", "line-a")}


def test_a_token_is_rotated_mid_episode_and_the_old_one_stops_working(site, tmp_path, capsys):
    def new_token():
        assert main(["token", "rotating", "--task=pusht", f"--file={site.file}"]) == 0
        (tmp_path / "token").write_text(token := capsys.readouterr().out)
        eventually(lambda: attempt(site.address, ca=site.ca, token=token) == "OK")
        return token

    before = site.file.read_text()
    old = new_token()
    with_old = site.file.read_text()
    rotating = connect(
        site.address, "pusht", credentials=Credentials(ca=site.ca, token_file=tmp_path / "token"), realtime=False
    )
    stuck = connect(site.address, "pusht", credentials=Credentials(ca=site.ca, token=old), realtime=False)
    with rotating, stuck:
        rotating.act({"state": STATE})
        new_token()
        site.file.write_text(before + site.file.read_text().removeprefix(with_old))
        eventually(lambda: attempt(site.address, ca=site.ca, token=old) == "UNAUTHENTICATED")
        with pytest.raises(PlannerError, match="UNAUTHENTICATED"):
            [stuck.act({"state": STATE}) for _ in range(6)]
        [rotating.act({"state": STATE}) for _ in range(6)]
        assert rotating.chunk.step == 6


def test_an_expired_token_is_refused_and_a_damaged_file_changes_nothing(tmp_path, capsys):
    file = tmp_path / "tokens.toml"
    for days in (0, 1):
        assert main(["token", 'a "name"\n[[token]]', "--admin", f"--days={days}", f"--file={file}"]) == 0
    expired, valid = capsys.readouterr().out.split()
    tokens = Tokens(file)
    file.write_text("[[token")
    tokens.refresh()
    assert tokens.rights(f"Bearer {valid}").name == 'a "name"\n[[token]]'
    with pytest.raises(PlannerError, match="expired"):
        tokens.rights(f"Bearer {expired}")
    assert main(["token", "x", "--admin", f"--file={file}"]) == 1
    assert file.read_text() == "[[token"


def test_mutual_tls_with_certificates_that_are_replaced_while_it_serves(tmp_path, capsys):
    flags = write_certificates(tmp_path, trustme.CA())
    robot = {"ca": tmp_path / "ca.pem", "certificate": tmp_path / "robot.pem", "key": tmp_path / "robot.pem"}
    with running_server(*flags, f"--tls-client-ca={tmp_path}/ca.pem") as server:
        assert (attempt(server.address, **robot), attempt(server.address, ca=robot["ca"])) == ("OK", "UNAVAILABLE")
        assert (
            main(
                [
                    "robots",
                    server.address,
                    *(f"--{flag}={path}" for flag, path in zip(("ca", "cert", "key"), robot.values(), strict=True)),
                ]
            )
            == 1
        )
        assert "admin right" in capsys.readouterr().err

        old = (tmp_path / "robot.pem").rename(tmp_path / "old.pem")
        write_certificates(tmp_path, trustme.CA())
        assert attempt(server.address, **robot) == "OK"
        assert attempt(server.address, ca=robot["ca"], certificate=old, key=old) == "UNAVAILABLE"
        (tmp_path / "server.pem").write_text("half written")
        assert attempt(server.address, **robot) == "OK"


@pytest.mark.parametrize("flags", ["", "--tokens=t", "--tls-cert=c --tls-key=k"])
def test_a_reachable_address_needs_both_encryption_and_authentication(flags, capsys):
    assert main(["serve", "--host=0.0.0.0", *flags.split()]) == 1
    assert "--insecure" in capsys.readouterr().err


@pytest.mark.parametrize(
    "address", ["planner.example:1", "192.0.2.1:1", "dns:///localhost.example:1", "localhost.example"]
)
def test_a_token_is_never_sent_to_another_machine_in_the_clear(address):
    with pytest.raises(ValueError, match="in the clear"):
        Credentials(token="secret").check(address)
    assert "secret" not in repr(Credentials(token="secret"))


def test_logs_are_json_lines_without_tracebacks_or_the_messages_of_exceptions(capsys):
    root, handlers = logging.getLogger(), logging.getLogger().handlers[:]
    logs.configure("info")
    try:
        raise KeyError("s3cret")
    except KeyError:
        logging.getLogger("epcc.test").exception("It failed", extra={"robot": 'a\n{"level": "forged"}'})
    root.handlers[:] = handlers
    [line] = capsys.readouterr().err.splitlines()
    assert "s3cret" not in line
    assert json.loads(line)["cause"].startswith("KeyError at test_security.py:")


def test_a_token_file_that_is_briefly_missing_is_a_passing_failure(tmp_path):
    (file := tmp_path / "token").write_text("secret")
    link = GrpcLink(["127.0.0.1:1"], Credentials(token_file=file))
    file.unlink()
    link.open()
    with pytest.raises(PlannerError, match="UNAVAILABLE: Cannot read the credentials"):
        link.receive(0)
