"""Bundles, recordings and task files: damage is named, and nothing is lost."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
import zarr

from epcc.data.episodes import DataError, Episodes
from epcc.data.files import replacing
from epcc.data.replay import Replay, write_replay
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.models.folder import MANIFEST, WEIGHTS, BundleError, write_folder
from epcc.service.registry import load_planners
from epcc.training.steps import read_steps
from epcc.training.task_file import read_task_file


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(PRETRAINED / "pusht", tmp_path / "line-3")


def edit_manifest(folder, change):
    fields = json.loads((folder / MANIFEST).read_bytes())
    change(fields)
    (folder / MANIFEST).write_text(json.dumps(fields))


def test_a_bundle_keeps_its_digest_when_written_again_or_resaved(folder):
    earlier = load_bundle(PRETRAINED / "cube-pixels")
    write_folder(folder, earlier.manifest, earlier.model)
    bundle = load_bundle(folder)
    write_folder(folder, bundle.manifest, bundle.model)
    assert load_bundle(folder).digest == bundle.digest
    text = (folder / MANIFEST).read_text()
    (folder / MANIFEST).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_bundle(folder).digest == bundle.digest
    edit_manifest(folder, lambda fields: fields["planner"]["search"].update(rounds=2))
    assert load_bundle(folder).digest != bundle.digest


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / WEIGHTS).unlink(), WEIGHTS),
        (lambda folder: (folder / MANIFEST).unlink(), MANIFEST),
        (lambda folder: (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-1] + b"!"), "checksum"),
        (lambda folder: (folder / MANIFEST).write_text('{"format_'), "is not JSON"),
        (lambda folder: (folder / MANIFEST).write_text("[" * 100_000), "recursion"),
        (lambda folder: (folder / MANIFEST).write_text("[]"), "JSON object"),
        (lambda folder: edit_manifest(folder, lambda f: f.update(format_version=6)), "format version is 6"),
        (lambda folder: edit_manifest(folder, lambda f: f["task"].pop("rate_hz")), "task.rate_hz: Field required"),
        (lambda folder: edit_manifest(folder, lambda f: f["shape"]["world"].update(width=7)), "size mismatch"),
        (lambda folder: edit_manifest(folder, lambda f: f["planner"]["search"].update(samples=10**9)), "samples"),
    ],
)
def test_a_damaged_bundle_is_refused_by_name(folder, damage, words):
    damage(folder)
    with pytest.raises(BundleError, match="line-3") as caught:
        load_planners(folder.parent)
    assert words in str(caught.value)


def test_non_finite_weights_are_refused(folder):
    spoilt = load_bundle(folder)
    spoilt.model.world.head.bias[0] = np.nan
    write_folder(folder, spoilt.manifest, spoilt.model)
    with pytest.raises(BundleError, match=r"world\.head\.bias holds non-finite"):
        load_bundle(folder)


def test_a_folder_of_other_files_is_never_replaced(bundle, folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(BundleError, match="left alone"):
        write_folder(folder, bundle.manifest, bundle.model)
    assert (folder / "notes.txt").read_text() == "mine"


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    target = tmp_path / "picture.gif"
    target.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("picture.gif", "earlier")]


def test_an_interruption_in_the_middle_of_the_swap_restores_the_earlier_bundle(bundle, folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_folder(folder, bundle.manifest.model_copy(update={"seed": 9}), bundle.model)
    assert load_bundle(folder).digest == bundle.digest
    assert list(folder.parent.iterdir()) == [folder]


@pytest.fixture
def recording(tmp_path):
    steps = np.arange(10, dtype=np.float32).reshape(5, 2)
    write_replay(
        [Episodes({"state": steps}, -steps, np.array([2, 5]), rate_hz=10, credit="A lab")], tmp_path / "r.zarr"
    )
    return tmp_path / "r.zarr"


def test_a_recording_reads_back_and_is_never_overwritten(recording):
    episodes = Replay(recording).episodes(["state"])
    assert (episodes.ends.tolist(), episodes.rate_hz, episodes.credit) == ([2, 5], 10, "A lab")
    assert episodes.observations["state"][4].tolist() == (-episodes.actions[4]).tolist() == [8, 9]
    assert episodes.windows(1, 1).tolist() == [[0, 0, 1], [0, 1, 1], [2, 2, 3], [2, 3, 4], [3, 4, 4]]
    with pytest.raises(DataError, match="never overwritten"):
        write_replay([episodes], recording)


def put(path, index, value):
    zarr.open_array(path)[index] = value


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: shutil.rmtree(path), "no recording at"),
        (lambda path: shutil.rmtree(path / "meta"), "meta/episode_ends"),
        (lambda path: shutil.rmtree(path / "data/state"), "data/state is missing. The recording has: action"),
        (lambda path: (path / "data/state/0.0").write_bytes(b"cut"), "data/state is damaged"),
        (lambda path: (path / "data/state/0.0").unlink(), "data/state lacks 1 of its 1 chunks"),
        (lambda path: put(path / "data/action", (3, 1), np.nan), "non-finite value in row 3 (episode 1)"),
        (lambda path: put(path / "meta/episode_ends", 0, 7), "increasing"),
        (lambda path: put(path / "meta/episode_ends", 1, 7), "expected (7, size)"),
    ],
)
def test_a_damaged_recording_is_refused_with_the_cause(recording, damage, words):
    damage(recording)
    with pytest.raises(DataError) as caught:
        Replay(recording).episodes(["state"])
    assert words in str(caught.value)


def test_a_recording_of_another_task_is_refused(recording, bundle):
    with pytest.raises(DataError, match=r"r\.zarr has 2 values under 'state'; pusht has 5"):
        read_steps(Replay(recording).episodes(["state"]), bundle.manifest.task)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("rate_hz", "rate", "rate: Extra inputs are not permitted"),
        ("rate_hz = 20", "rate_hz = nan", "rate_hz"),
        ("rate_hz = 20", "rate_hz = ", "not UTF-8 TOML"),
        ("initial = 0.5", 'commands = "valve"', "not one of: x, y, z"),
        (", initial = 0.5", "", "give either commands"),
        ("low = -40", "low = 1", "bounds must hold 0"),
        ('unit = "deg"', 'unit = "degrees"', "'rad' or 'deg'"),
        ('"load_y"', '"load_x"', "repeated: load_x"),
        (', role = "robot"', "", 'role = "robot"'),
        ("[shape]", "[planner]\ncost = { horizn = 3 }\n[shape]", "cost.horizn"),
        ("[shape]", "[sources]\nscene = 'state[0:2'\n[shape]", "sources.scene: cannot read"),
        ("[shape]", "[sources]\nscene = 'state * ten'\n[shape]", "sources.scene: cannot read"),
        ("[shape]", "colour = 1\n[shape]", "observations.colour"),
        ('name = "tow"', 'name = "tow"\nzzz = 1', "the keys here are: name, rate_hz"),
    ],
)
def test_a_wrong_task_file_is_refused_with_the_cause(tmp_path, old, new, words):
    (tmp_path / "tow.toml").write_text(toy.TASK_FILE.replace(old, new))
    with pytest.raises(ValueError, match=r"tow\.toml") as caught:
        read_task_file(tmp_path / "tow.toml")
    assert words in str(caught.value)


ROBOT = """
[cameras]
top = { width = 64, height = 64 }
[sources]
scene = "state"
[planner]
cost = { horizon = 8 }
[robot]
driver = "ur"
names = { load_x = "block_x" }
sensors = { eye = { driver = "opencv", options = {} } }
limits.tool = { values = ["tool_x"], low = [0], high = [1], speed = 1, acceleration = 1 }
"""


@pytest.mark.parametrize(
    ("written", "key"),
    [
        *((f"{key} =", key) for key in ("rate_hz", "relative", "angle", "height", "history", "generator", "cost")),
        *((f"{key} =", key) for key in ("horizon", "driver", "options", "acceleration", "load_x")),
        *((f"[{key}]", key) for key in ("observations", "cameras", "planner", "robot")),
        ('scene = "', "scene"),
    ],
)
def test_a_misspelt_key_anywhere_gets_a_suggestion(tmp_path, written, key):
    typo = written.replace(key, key[:2] + key[3:])
    (tmp_path / "tow.toml").write_text((toy.TASK_FILE + ROBOT).replace(written, typo, 1))
    with pytest.raises(ValueError, match=f"did you mean '{key}'"):
        read_task_file(tmp_path / "tow.toml")


def test_a_task_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "clean.toml").write_text(toy.TASK_FILE)
    (tmp_path / "windows.toml").write_text(toy.TASK_FILE, encoding="utf-8-sig", newline="\r\n")
    assert read_task_file(tmp_path / "windows.toml") == read_task_file(tmp_path / "clean.toml")


def test_a_bundle_of_format_1_opens_whole_and_keeps_its_digest():
    """Before retraining this one, keep a copy of it among the tests."""
    assert json.loads((PRETRAINED / "slippery-pusht/manifest.json").read_text())["format_version"] == 1
    bundle = load_bundle(PRETRAINED / "slippery-pusht")
    assert (bundle.digest[:12], bundle.model.world.doubt_head) == ("84bba7eecee1", None)


def test_a_bundle_of_format_2_opens_whole_and_keeps_its_digest():
    """Before retraining this one, keep a copy of it among the tests."""
    assert json.loads((PRETRAINED / "cube-pixels/manifest.json").read_text())["format_version"] == 2
    bundle = load_bundle(PRETRAINED / "cube-pixels")
    assert (bundle.digest[:12], bundle.manifest.fitness) == ("2931a0f69851", None)


def test_a_bundle_of_format_4_opens_whole_and_keeps_its_digest():
    """Before retraining this one, keep a copy of it among the tests. Format 3 is the same without tables."""
    assert json.loads((PRETRAINED / "any-table/manifest.json").read_text())["format_version"] == 4
    bundle = load_bundle(PRETRAINED / "any-table")
    assert (bundle.digest[:12], len(bundle.manifest.tables), bundle.model.pilot) == ("cea8395cb410", 8, None)
