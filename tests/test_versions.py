"""Adding, replacing, pinning and rolling back models while serving."""

import shutil
import socket
import subprocess
import time

import pytest
from conftest import STATE, copy_bundle, eventually
from programs import require_program

from epcc.bench.launch import running_server
from epcc.client import Expect, PlannerError, connect
from epcc.models.folder import BundleError
from epcc.service import registry as registry_module
from epcc.service.registry import load_registry, shelf_routes
from epcc.service.routes import Route
from epcc.service.shelf import Shelf
from epcc.v1 import planner_pb2 as pb


@pytest.fixture
def unexported(monkeypatch):
    """Exporting takes a second a model, and these tests never plan."""

    class Unexported:
        def __init__(self, bundle, settings):
            self.profile = type("Profile", (), {"digest": bundle.digest, "task": bundle.model.task})

    monkeypatch.setattr(registry_module, "Planner", Unexported)


def version(registry, task="pusht", digest="", **fields):
    return registry.find(pb.Hello(task=task, expectation=pb.Expectation(model_digest=digest), **fields)).profile.digest


def refresh(registry):
    return registry.apply(shelf_routes(registry.shelf, None))


def test_a_replaced_version_stays_for_its_episodes_and_can_be_rolled_back_to(tmp_path, unexported):
    first = copy_bundle(tmp_path / "pusht", seed=1)
    registry = load_registry(tmp_path)
    second, added = copy_bundle(tmp_path / "pusht", seed=2), copy_bundle(tmp_path / "new", seed=3)
    assert not refresh(registry)
    assert (version(registry), version(registry, "new")) == (second, added)
    assert version(registry, digest=first, resuming=True) == first
    with pytest.raises(PlannerError, match="UNAVAILABLE: It lacks model"):
        version(registry, digest=added, resuming=True)  # it is loaded, but as another task's
    copy_bundle(tmp_path / "pusht", seed=1)
    shutil.rmtree(tmp_path / "new")
    refresh(registry)
    assert (version(registry), list(registry.offers)) == (first, ["pusht"])


def test_a_bundle_is_read_once(tmp_path, unexported, monkeypatch):
    copy_bundle(tmp_path / "pusht")
    reads, load = [], Shelf.load
    monkeypatch.setattr(Shelf, "load", lambda shelf, location: reads.append(location) or load(shelf, location))
    refresh(load_registry(tmp_path))
    assert reads == ["pusht"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"half"), "does not match the checksum"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json"),
        (lambda folder: copy_bundle(folder, "cube"), "other observations, actions or rate"),
        (lambda folder: (folder.parent / "routes.toml").write_text('[pusht]\nbundle = "absent"'), "no folder"),
    ],
)
def test_a_bad_bundle_leaves_the_old_one_serving(tmp_path, unexported, spoil, cause):
    digest = copy_bundle(tmp_path / "pusht")
    registry = load_registry(tmp_path)
    spoil(tmp_path / "pusht")
    assert cause in refresh(registry)["pusht"]
    assert version(registry) == digest


def test_groups_are_pinned_and_a_steady_share_of_the_rest_tries_a_version(tmp_path, unexported):
    old, current, new, kept = (copy_bundle(tmp_path / f"v{number}", seed=number) for number in range(4))
    routes = (
        '[pusht]\nbundle = "v1"\ngroups = { careful = "v0" }\ntrial = { bundle = "v2", share = 0.2 }\nkeep = ["v3"]'
    )
    (tmp_path / "routes.toml").write_bytes(b"\xef\xbb\xbf" + routes.replace("\n", "\r\n").encode())
    registry = load_registry(tmp_path)
    robots = [f"arm-{number}" for number in range(500)]
    versions = [version(registry, robot=robot) for robot in robots]
    assert (set(versions), versions.count(new)) == ({current, new}, pytest.approx(100, abs=25))
    assert versions == [version(registry, robot=robot) for robot in robots]
    assert {version(registry, robot=robot, group="careful") for robot in robots} == {old}
    assert version(registry, digest=kept, resuming=True) == kept
    (tmp_path / "routes.toml").write_text('[pusht]\nbundel = "v1"')
    with pytest.raises(BundleError, match=r"routes\.toml: pusht\.bundle: Field required; pusht\.bundel"):
        refresh(registry)


def test_models_come_from_an_s3_bucket_and_its_secrets_stay_out_of_errors(tmp_path, unexported, monkeypatch):
    rclone = require_program("rclone", "micromamba install -c conda-forge rclone")
    digest = copy_bundle(tmp_path / "bucket/models/pusht")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "ENDPOINT": f"http://127.0.0.1:{port}",
        "ALLOW_HTTP": "true",
        "ACCESS_KEY_ID": "planner",
        "SECRET_ACCESS_KEY": "long-enough",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    command = [
        rclone,
        "serve",
        "s3",
        tmp_path,
        f"--addr=127.0.0.1:{port}",
        "--auth-key=planner,long-enough",
        "--dir-cache-time=0s",
        "--config=",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as store:
        try:
            assert any("Starting s3 server" in line for line in store.stderr)
            registry = load_registry("s3://bucket/models")
            assert version(registry) == digest
            newer = copy_bundle(tmp_path / "bucket/models/pusht", seed=11)
            assert (refresh(registry), version(registry)) == ({}, newer)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
            errors = registry.apply({"pusht": Route(bundle="s3://bucket/models/pusht?signature=s3cret")})
            assert "Cannot read s3://bucket/models/pusht:" in errors["pusht"]
            assert ("s3cret" in errors["pusht"], version(registry)) == (False, newer)
        finally:
            store.kill()


def test_a_shelf_lists_bundles_and_passes_over_anything_else(tmp_path):
    copy_bundle(tmp_path / "a b#c")
    copy_bundle(tmp_path / ".draft")
    (tmp_path / "notes").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "a b#c")
    assert list(Shelf(tmp_path).routes()) == ["a b#c", "link"]


def test_a_robot_takes_up_a_new_model_between_episodes_and_never_within_one(tmp_path):
    old = copy_bundle(tmp_path / "pusht")

    def planned_by(session):
        session.act({"state": STATE})
        time.sleep(0.05)
        return session.chunk and session.chunk.resume.model_digest

    def new_episode_by(session):
        session.reset()
        return eventually(lambda: planned_by(session))

    def default():
        with connect(server.address, "pusht") as session:
            return session.task.model_digest

    with (
        running_server(f"--models={tmp_path}") as server,
        connect(server.address, "pusht", max_hold_s=600) as robot,
        connect(server.address, "pusht", max_hold_s=600, expect=Expect(model_digest=old)) as pinned,
    ):
        assert new_episode_by(robot) == old
        new = copy_bundle(tmp_path / "pusht", seed=5)
        eventually(lambda: planned_by(robot) == old and planned_by(pinned) == old and default() == new)
        eventually(lambda: planned_by(robot) == old and robot._line._should_move)
        assert (new_episode_by(robot), robot.task.model_digest, new_episode_by(pinned)) == (new, new, old)
