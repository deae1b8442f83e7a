import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import toy
from hypothesis import settings

import epcc.sim  # noqa: F401  It picks how MuJoCo draws, before any test imports that.
from epcc.bench.launch import running_server
from epcc.cli.main import main
from epcc.client.link import GrpcLink
from epcc.data.replay import write_replay
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.local import LocalLink
from epcc.service.registry import load_planners

ROOT = Path(__file__).parents[1]
STATE = np.array([100, 150, 300, 320, 2.0], np.float32)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def require(path, remedy):
    """Skips where something is missing, except in CI."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is missing. {remedy}")
    return path


@pytest.fixture(scope="session")
def human_recording():
    return require(ROOT.parent / "shared/data/pusht_cchi_v7_replay.zarr", "See docs/training.md for where to get it.")


@pytest.fixture(scope="session")
def bundle():
    return load_bundle(PRETRAINED / "pusht")


@pytest.fixture(scope="session")
def planners():
    return load_planners(None)


@pytest.fixture(scope="session")
def server():
    with running_server() as running:
        yield running


@pytest.fixture(params=["grpc", "in-process"])
def new_link(request):
    """Tests that take this run against the real service and against the in-process planner."""
    if request.param == "grpc":
        address = request.getfixturevalue("server").address
        return lambda: GrpcLink([address])
    planners = request.getfixturevalue("planners")
    return lambda: LocalLink(planners)


@pytest.fixture
def talk(new_link):
    """Sends requests on a new stream, one at a time, and returns the last response."""

    def talk(*requests):
        link = new_link()
        link.open()
        try:
            for request in requests:
                link.send(request)
                response = link.receive(30)
            return response
        finally:
            link.close()

    return talk


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / "tow.toml").write_text(toy.TASK_FILE)
    write_replay([toy.record(toy.Tow.expert, range(1000, 1200), 130)], folder / "demos.zarr")
    write_replay([toy.record(toy.Tow.play, range(2000, 2300), 50)], folder / "play.zarr")
    return folder


def train_toy(files, out, effort, task="tow.toml"):
    data = ["--demos", str(files / "demos.zarr"), "--play", str(files / "play.zarr")]
    return main(["train", str(files / task), *data, "--out", str(out), "--effort", str(effort)])


@pytest.fixture(scope="session")
def toy_models(toy_files):
    assert train_toy(toy_files, toy_files / "models/tow", 0.1) == 0
    return toy_files / "models"


def eventually(test, seconds=60):
    """The first true result of `test`. The limit is for failing, so it is far longer than any test needs."""
    deadline = time.monotonic() + seconds
    while not (result := test()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def copy_bundle(folder, source="pusht", **changes):
    """A pretrained bundle with changes to its manifest, and so another digest."""
    shutil.copytree(PRETRAINED / source, folder, dirs_exist_ok=True)
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    return load_bundle(folder).digest
