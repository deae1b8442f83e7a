"""Every format reads the same, untidy or not; what cannot be read is named with its file, episode and cause."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import recordings as files
from conftest import ROOT, require
from recordings import ACTIONS, CAMERA, ENDS, FRAMES, ROW, STATE, edit_column, edit_info

from epcc.data.episodes import DataError, Episodes
from epcc.data.formats import open_recording
from epcc.data.recorder import Recorder
from epcc.data.video import write_video
from epcc.models.task_file import BaseTaskFile

PARQUET, VIDEO = "data/chunk-000/episode_000002.parquet", f"videos/chunk-000/{CAMERA}/episode_000002.mp4"


def task(names="xyz", **changes):
    fields = {
        "name": "count",
        "rate_hz": 10,
        "observations": {"state": [{"name": name, "unit": "m", "role": "robot"} for name in names]},
        "action": [{"name": name, "unit": "m", "low": -99, "high": 99, "initial": 0} for name in "uv"],
        "cameras": {"top": {"width": 48, "height": 32}},
    }
    return BaseTaskFile.model_validate(fields | changes)


def zipped(path, inside):
    files.replay(path / inside)
    return Path(shutil.make_archive(path, "zip", path))


WRITERS = {
    "LeRobot 2": files.lerobot_v2,
    "LeRobot 2, images": partial(files.lerobot_v2, camera="image"),
    "LeRobot 2, float arrays": partial(files.lerobot_v2, camera="float32"),
    "LeRobot 3": files.lerobot_v3,
    "LeRobot 3, images": partial(files.lerobot_v3, camera="image"),
    "Zarr 2": files.replay,
    "Zarr 3": partial(files.replay, zarr_format=3),
    "robomimic": files.robomimic,
    "zip": lambda path: zipped(path, ""),
    "zip of a folder": lambda path: zipped(path, "lab/replay.zarr"),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_reads_the_same(tmp_path, write):
    episodes = task().read(write(tmp_path / "set"))
    np.testing.assert_equal((episodes.ends, episodes.observations["state"], episodes.actions), (ENDS, STATE, ACTIONS))
    for start, stop in [(0, len(FRAMES)), (40, 45), (2, 30)]:
        np.testing.assert_array_equal(next(episodes.frames["top"].blocks(start, stop, 32, 48)), FRAMES[start:stop])


def test_a_set_that_lerobot_itself_wrote_reads_right(tmp_path):
    python, path = require(ROOT / ".venv-lerobot/bin/python", "Run: make lerobot"), tmp_path / "set"
    subprocess.run([python, ROOT / "tests/lerobot_counting.py", path], check=True)
    assert all(1 < len(list(path.glob(f"{kind}/**/file-*"))) < 5 for kind in ("data", "videos"))  # for 5 episodes
    episodes = open_recording(path).episodes(["state", "environment_state"], ["front", "wrist"])
    episode, row = np.array([(e, i) for e in range(5) for i in range(20 + 7 * e)]).T
    np.testing.assert_array_equal(episodes.actions - 1, np.stack([episode, row, episode + row], axis=1))
    np.testing.assert_array_equal(episodes.observations["environment_state"][:, 0], row / 2)
    colours = np.stack([40 * episode + 30, 4 * row + 20, 128 + 0 * row], axis=1)
    np.testing.assert_array_equal(episodes.frames["wrist"].stack[:][:, 0, 0], colours)
    video = episodes.frames["front"].stack
    in_order = video[:]
    errors = in_order.mean(axis=(1, 2)) - colours
    assert abs(errors[:, 1].mean()) < 2  # a frame early or late would be 4
    assert np.abs(errors).max() < 10
    for start in (151, 33, 90, 89):
        np.testing.assert_array_equal(video[start : start + 3], in_order[start : start + 3])


@pytest.mark.parametrize(
    "names", [["z", "x", "y"], [["z", "x", "y"]], {"arm": ["z"], "hand": ["x", "y"]}, {"x": 1, "y": 2, "z": 0}]
)
def test_columns_are_found_by_name_however_the_names_are_nested(tmp_path, names):
    edit_info(files.lerobot_v2(tmp_path), lambda info: info["features"]["observation.state"].update(names=names))
    np.testing.assert_array_equal(task("yx").read(tmp_path).observations["state"], STATE[:, [2, 1]])


@pytest.mark.parametrize("declared", [{"names": None}, {"names": ["state"]}, {"shape": [5], "dtype": "int8"}])
def test_what_the_tables_hold_outranks_what_is_declared(tmp_path, declared):
    edit_info(files.lerobot_v2(tmp_path), lambda info: info["features"]["observation.state"].update(declared))
    edit_column(tmp_path / PARQUET, "timestamp", None)
    np.testing.assert_array_equal(task().read(tmp_path).observations["state"], STATE)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("state[2, 0:2]", STATE[:, [2, 0, 1]]),
        ("observation.state[z, -3, y] * 0.5", STATE[:, [2, 0, 1]] / 2),
        ("action * -1, state[z]", np.concatenate([-ACTIONS, STATE[:, 2:]], axis=1)),
        (["elsewhere", "state[a, b, c]", "state * 2"], 2 * STATE),
        ("elsewhere", STATE),
        ("states", STATE),
        ("stat[0], elsewhere", STATE),
        (["states * 2", "state"], STATE),
        (["state_abs * 2", "state2 * 2", "state_l * 2", "obs/state * 2", "tip * 2"], STATE),
    ],
)
def test_sources_pick_join_and_scale(tmp_path, source, expected):
    episodes = task(sources={"state": source, "action": "action[1, 0]"}).read(files.lerobot_v2(tmp_path))
    np.testing.assert_equal((episodes.observations["state"], episodes.actions), (expected, ACTIONS[:, ::-1]))


@pytest.mark.parametrize("write", [files.lerobot_v2, files.replay, files.robomimic])
@pytest.mark.parametrize(
    ("key", "source", "meant"),
    [
        ("state", "staet * 0.001", "state"),
        ("state", "State[2, 0, 1]", "state"),
        ("state", "stat[2], state[0:2]", "state"),
        ("state", ["elsewhere", "stare * 2", "action, action[0]"], "state"),
        ("action", "actoin[1, 0]", "action"),
        ("action", "sttate[0:2]", "state"),
    ],
)
def test_a_misspelt_source_is_refused_with_the_spelling(tmp_path, write, key, source, meant):
    with pytest.raises(DataError, match=rf"which sources\.{key} reads \(did you mean '{meant}'\?\)"):
        task(sources={key: source}).read(write(tmp_path / "set"))


def test_a_slip_is_seen_in_a_full_name_and_in_a_camera_s(tmp_path):
    files.lerobot_v2(tmp_path)
    with pytest.raises(DataError, match=r"did you mean 'observation\.state'"):
        task(sources={"state": "observations/state * 2"}).read(tmp_path)
    with pytest.raises(DataError, match="did you mean 'top'"):
        task(sources={"front": "tpo"}, cameras={"front": {"width": 48, "height": 32}}).read(tmp_path)


@pytest.mark.parametrize("write", [files.lerobot_v2, files.robomimic])
def test_a_source_for_another_recording_is_passed_over(tmp_path, write):
    sources = {"action": ["actions_abs", "action[1, 0]"], "top": "img"}
    episodes = task(sources=sources).read(write(tmp_path / "set"))
    np.testing.assert_equal((episodes.actions, episodes.frames["top"].stack[:]), (ACTIONS[:, ::-1], FRAMES))


def test_an_array_of_the_key_s_own_name_outranks_another_source(tmp_path):
    files.replay(tmp_path, state=-STATE)
    assert task(sources={"state": "obs/state"}).read(tmp_path).observations["state"][-1, 2] == -7
    assert task(sources={"state": "state * 2"}).read(tmp_path).observations["state"][-1, 2] == -14


def test_what_we_recorded_is_not_converted_again(tmp_path):
    converting = task(sources={"state": "state * 0.001", "action": "action[1, 0]"}, cameras={})
    Recorder(tmp_path, 10, converting.names).add(Episodes({"state": STATE}, ACTIONS, ENDS[-1:]))
    episodes = converting.read(tmp_path)
    np.testing.assert_equal((episodes.observations["state"], episodes.actions), (STATE, ACTIONS))


def test_a_recording_comes_to_the_task_s_rate(tmp_path):
    episodes = task(rate_hz=5).read(files.lerobot_v3(tmp_path))
    np.testing.assert_allclose(episodes.observations["state"], STATE[ROW % 2 == 0], atol=1e-5)
    np.testing.assert_array_equal(episodes.frames["top"].stack[:], FRAMES[ROW % 2 == 0])


def test_a_video_at_twice_the_rate_is_read_by_time(tmp_path):
    write_video(files.lerobot_v2(tmp_path) / VIDEO, [FRAMES[files.SLICES[2]].repeat(2, axis=0)], 32, 48, 20)
    np.testing.assert_array_equal(task().read(tmp_path).frames["top"].stack[:], FRAMES)


def test_a_missing_video_or_codec_blocks_only_the_camera(tmp_path):
    (files.lerobot_v2(tmp_path / "a") / VIDEO).unlink()
    about = files.replay(tmp_path / "b") / "data/obs/top/.zarray"
    about.write_text(about.read_text().replace('"blosc"', '"imagecodecs_jpegxl"'))
    for name, words in [("a", f"episode 2, in .*{VIDEO}"), ("b", "obs/top cannot be opened.*jpegxl")]:
        np.testing.assert_array_equal(task().read(tmp_path / name, cameras=False).actions, ACTIONS)
        with pytest.raises(DataError, match=words):
            task().read(tmp_path / name)


def change(key, edit):
    return lambda path: edit_column(path / PARQUET, key, edit)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: (path / PARQUET).unlink(), "episode_000002.parquet (episode 2) is missing"),
        (lambda path: (path / PARQUET).write_text("version https"), "episode_000002.parquet (episode 2) is damaged"),
        (lambda path: (path / VIDEO).write_text("version https"), "episode_000002.mp4 (episode 2) is damaged"),
        (lambda path: write_video(path / VIDEO, [FRAMES[:2]], 32, 48, 10), "2 frames for the episode's 5 rows"),
        (lambda path: (path / "meta/episodes.jsonl").unlink(), "episodes.jsonl is missing"),
        (lambda path: (path / "meta/info.json").write_text("{"), "info.json is damaged"),
        (lambda path: (path / "meta/info.json").unlink(), "is not a recording"),
        (lambda path: edit_info(path, lambda info: info.pop("features")), "info.json lacks 'features'"),
        (lambda path: edit_info(path, lambda info: info.update(codebase_version="v1.6")), "expected v2.0"),
        (lambda path: edit_info(path, lambda info: info.update(fps=0)), "gives its rate as 0"),
        (lambda path: edit_info(path, lambda info: info.update(fps=1000)), "cannot be seconds at 1000 Hz"),
        (change("action", None), "episode_000002.parquet (episode 2) has no column action"),
        (change("action", lambda rows: [[*row, 0] for row in rows]), "(episode 2): action has 3 values a row"),
        (change("action", lambda rows: [None, *rows[1:]]), "(episode 2): action has rows that are empty"),
        (change("action", lambda rows: [[1, None], *rows[1:]]), "non-finite value in row 7 (episode 2, in episode_0"),
        (change("action", lambda rows: [["a", "b"]] * len(rows)), "action does not hold numbers"),
        (change("timestamp", lambda rows: rows[::-1]), "timestamp goes back in row 8 (episode 2"),
    ],
)
def test_a_damaged_lerobot_set_is_refused_with_the_cause(tmp_path, damage, words):
    damage(files.lerobot_v2(tmp_path))
    with pytest.raises(DataError) as caught:
        task().read(tmp_path).frames["top"].stack[:]
    assert words in str(caught.value)


def test_a_missing_table_of_version_3_and_a_missing_column_are_named(tmp_path):
    files.lerobot_v3(tmp_path)
    with pytest.raises(DataError, match=r"has no column 'w'\. Its columns are: x, y, z"):
        task(sources={"state": "state[x, y, w]"}).read(tmp_path)
    with pytest.raises(DataError, match="has y in another place than the task does"):
        task("yxw").read(tmp_path)
    (tmp_path / "data/chunk-000/file-001.parquet").unlink()
    with pytest.raises(DataError, match=r"file-001\.parquet is missing or lacks episode 4"):
        open_recording(tmp_path)


def test_robomimic_s_nested_groups_read_and_its_odd_episodes_are_named(tmp_path):
    with h5py.File(files.robomimic(tmp_path / "a.hdf5"), "a") as file:
        del file["data/demo_10/obs/state"], file["data/demo_3/obs/top"]
        file["data/demo_3/obs/top"] = FRAMES[:1]
    recording = open_recording(tmp_path / "a.hdf5")
    episodes = recording.episodes(["arm/height"])
    np.testing.assert_equal((episodes.observations["arm/height"][:, 0], episodes.rate_hz), (ROW, 10))
    with pytest.raises(DataError, match=r"a\.hdf5: data/demo_10/obs/state is missing"):
        recording.episodes(["state"])
    with pytest.raises(DataError, match=r"data/demo_3/obs/top has shape \(1, 32, 48, 3\)"):
        recording.episodes([], ["top"])
    (tmp_path / "cut.hdf5").write_bytes((tmp_path / "a.hdf5").read_bytes()[:5000])
    with pytest.raises(DataError, match=r"cut\.hdf5 is damaged"):
        open_recording(tmp_path / "cut.hdf5")
