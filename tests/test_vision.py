"""Learning to see, on a task that shares nothing with the built-in ones."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import toy
import toy_cameras
import zarr
from PIL import Image
from toy_cameras import SeenTow

from epcc.cli.main import main
from epcc.data.episodes import DataError, Episodes
from epcc.data.frames import Frames
from epcc.data.replay import Replay, write_replay
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.service.local import connect_local
from epcc.training.task_file import read_task_file
from epcc.training.vision.seeing import see
from epcc.training.vision.survey import sample_rows
from epcc.training.vision.training import train_eyes
from epcc.v1.arrays import unpack


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen")
    (folder / "tow.toml").write_text(toy_cameras.TASK_FILE)
    write_replay([toy.record(SeenTow.expert, range(1000, 1080), 110, SeenTow)], folder / "demos.zarr")
    write_replay([toy.record(SeenTow.play, range(2000, 2400), 20, SeenTow)], folder / "play.zarr")
    return folder


def train(files, out, *flags, task="tow.toml"):
    data = ["--demos", str(files / "demos.zarr"), "--play", str(files / "play.zarr")]
    return main(["train", str(files / task), *data, "--out", str(out), *map(str, flags)])


@pytest.fixture(scope="module")
def trained(files):
    assert train(files, files / "models/tow", "--effort", 0.1) == 0
    return files / "models/tow"


def test_training_discovers_each_object_with_its_role_and_symmetry_and_leaves_the_robot_out(trained):
    cameras = load_bundle(trained).manifest.task.cameras
    assert sorted((seen.role, seen.symmetry) for seen in cameras["top"].objects) == [("goal", 0), ("object", 2)]
    assert [(seen.role, seen.symmetry) for seen in cameras["side"].objects] == [("object", 0)]
    assert Image.open(trained.with_name("tow-attention.png")).width > 500


def test_the_planner_sees_where_things_are_and_outruns_the_demonstrations(trained):
    errors, ratios = [], []
    with connect_local("tow", trained.parent, realtime=False, view=True) as planner:
        names = [value.name for camera in planner.task.cameras for value in camera.values]
        goal = next(index for index, name in enumerate(names) if "goal" in name) - len(names)
        for seed in range(8):
            planner.reset(seed)
            steps = toy.steps_to_finish(seed, lambda scene: planner.act(scene.observe()), kind=SeenTow)
            ratios.append(toy.steps_to_finish(seed, lambda scene: scene.expert(None), kind=SeenTow) / steps)
            seen = unpack(planner.chunk.view.contour, "contour")[0, goal:][:2]
            errors.append(np.linalg.norm(seen - (32, 28) - 380 / toy_cameras.SCALE * SeenTow(seed).goal))
    assert np.median(errors) < 1
    assert np.median(ratios) > 1.3


def test_another_bundles_encoder_is_reused_unchanged(files, trained, tmp_path, capsys):
    assert train(files, tmp_path / "again", "--encoder", trained, "--effort", 0.002) == 0
    before, after = (load_bundle(folder).model.eyes.state_dict() for folder in (trained, tmp_path / "again"))
    assert all(before[name].equal(after[name]) for name in before)
    assert train(files, tmp_path / "other", "--encoder", PRETRAINED / "pusht-pixels") == 1
    assert "its cameras are ['pixels 96×96']" in capsys.readouterr().err


def frozen(frames, episodes):
    return np.repeat(frames[episodes.starts], episodes.lengths, axis=0)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frames, _: np.zeros_like(frames), "collapsed: nothing in its play varies"),
        (lambda frames, _: np.random.default_rng(0).integers(256, size=frames.shape, dtype=np.uint8), "collapsed"),
        (frozen, "uninformative: nothing that it shows moves"),
        (lambda frames, _: np.random.default_rng(0).permutation(frames), "uninformative: object 1 jumps"),
    ],
    ids=["black", "noise", "frozen", "shuffled"],
)
def test_a_camera_that_shows_nothing_of_use_fails_training_with_the_reason(files, spoil, reason):
    task = read_task_file(files / "tow.toml")
    task = task.model_copy(update={"cameras": {"top": task.cameras["top"]}})
    play = task.read(files / "play.zarr").head(2000)
    play = replace(play, frames={"top": Frames(spoil(play.frames["top"].stack[:], play))})
    with pytest.raises(DataError, match=f"camera 'top' .*{reason}"):
        train_eyes(task.spec, play)


def test_an_encoder_that_has_learned_nothing_fails_training(files, tmp_path, capsys):
    assert train(files, tmp_path / "model", "--effort", 0.001) == 1
    assert "uninformative" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()
    assert (tmp_path / "model-attention.png").exists()


def test_demonstrations_from_another_scene_are_refused(files, trained):
    model = load_bundle(trained).model
    shown = read_task_file(files / "tow.toml").read(files / "demos.zarr").head(200)
    elsewhere = replace(shown, frames={key: Frames(frames.stack[:] // 255) for key, frames in shown.frames.items()})
    with pytest.raises(DataError, match=r"uninformative on demos\.zarr"):
        see(model.task, model.eyes, elsewhere)


class Repeated:
    """A long recording that takes no memory."""

    def __init__(self, frame, steps):
        self.frame, self.shape = frame, (steps, *frame.shape)

    def __getitem__(self, rows):
        return np.tile(self.frame, (rows.stop - rows.start, 1, 1, 1))


def test_frames_are_never_all_in_memory():
    assert sum(map(len, sample_rows(10**8, 50_000))) == 50_000
    frames = Frames(Repeated(np.zeros((96, 96, 3), np.uint8), 20_000))  # 550 MB
    tracemalloc.start()
    read = sum(len(block) for block in frames.blocks(0, len(frames), 96, 96))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (read, peak < 50e6) == (20_000, True)


def stored(tmp_path, frames):
    steps = np.zeros((len(frames), 2), np.float32)
    write_replay([Episodes({"state": steps}, steps, np.array([len(frames)]))], tmp_path / "r.zarr")
    zarr.open_group(tmp_path / "r.zarr/data").create_array("img", data=frames, config={"write_empty_chunks": True})
    return Replay(tmp_path / "r.zarr")


FRAMES = np.random.default_rng(0).integers(256, size=(5, 8, 6, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "frames",
    [FRAMES, FRAMES.astype(np.float32), FRAMES / 255, FRAMES.transpose(0, 3, 1, 2), FRAMES.astype(np.int64)],
    ids=["uint8", "0..255", "0..1", "channels first", "int64"],
)
def test_frames_read_the_same_however_they_are_stored(tmp_path, frames):
    episodes = stored(tmp_path, frames).episodes(["x"], ["view"], {"view": "img", "x": "state[1:]"})
    np.testing.assert_array_equal(np.concatenate(list(episodes.frames["view"].blocks(0, 5, 8, 6))), FRAMES)
    assert episodes.observations["x"].shape == (5, 1)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (FRAMES[..., :1], r"has shape \(5, 8, 6, 1\)"),
        (FRAMES / 127.5 - 1, "has values from -1"),
        (FRAMES.astype(np.uint16) * 256, "expected 0..255"),
        (np.full(FRAMES.shape, np.nan), "has values from nan"),
    ],
)
def test_frames_that_are_not_rgb_levels_are_refused(tmp_path, frames, cause):
    with pytest.raises(DataError, match=cause):
        list(stored(tmp_path, frames).episodes([], ["img"]).frames["img"].blocks(0, 5, 8, 6))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("height = 56", "height = 32", "would distort"),
        ("top = {", "above = {", "data/above is missing"),
        ("top = {", "drone = {", "both a camera and a vector"),
        ("[shape]", "[sources]\ntpo = 'img'\n[shape]", "'tpo' is not one of the keys: drone, top, side"),
    ],
)
def test_a_task_file_that_does_not_fit_its_cameras_is_refused_before_training(files, tmp_path, capsys, old, new, cause):
    (files / "wrong.toml").write_text(toy_cameras.TASK_FILE.replace(old, new))
    assert train(files, tmp_path / "model", task="wrong.toml") == 1
    assert cause in capsys.readouterr().err
