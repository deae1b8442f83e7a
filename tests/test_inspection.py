"""`epcc init` drafts what the data shows, and `epcc inspect` judges play against demonstrations."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import toy
from conftest import ROOT, require

from epcc.cli.main import main
from epcc.data.episodes import Episodes
from epcc.data.recorder import Recorder
from epcc.data.replay import write_replay
from epcc.models.coverage import compare
from epcc.models.task_file import BaseTaskFile
from epcc.models.toml_file import parse_toml

TOW = parse_toml(toy.TASK_FILE.encode(), BaseTaskFile, "tow")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def shown():
    return replace(toy.record(toy.Tow.expert, range(40), 60), rate_hz=20)


def draft(path):
    assert main(["init", str(path)]) == 0
    task = parse_toml(Path("task.toml").read_bytes(), BaseTaskFile, "task.toml")
    task.read(Path(path))
    assert task.robot is None
    return task


def record(path, episodes, names, rate_hz=20):
    recorder = Recorder(Path(path), rate_hz, names)
    for rows in episodes.slices():
        frames = {key: one.take(np.arange(rows.start, rows.stop)) for key, one in episodes.frames.items()}
        recorder.add(replace(episodes.only(np.arange(rows.start, rows.stop)), frames=frames))
    return path


def test_the_draft_of_the_toy_task_is_the_task(shown):
    task = draft(record("demos", shown, TOW.names))
    assert (task.observations, task.rate_hz) == (TOW.observations, 20)
    kinds = [(value.unit, value.relative) for value in task.action]
    assert kinds == [("mm", True)] * 3 + [("share", False)]
    assert task.action[3].commands == "opening"


def test_the_draft_of_the_human_recording_is_push_t(human_recording):
    task = draft(human_recording)
    kinds = [(value.unit, value.role, value.angle) for value in task.observed]
    assert kinds == [("px", "robot", False)] * 2 + [("px", "object", False)] * 2 + [("rad", "object", True)]
    assert [value.commands for value in task.action] == ["state_0", "state_1"]
    assert (task.rate_hz, task.cameras) == (10, {})
    assert "rate_hz = 10  # GUESS" in Path("task.toml").read_text()


def test_the_draft_of_the_humanoid_has_its_joints_and_hands_and_no_camera():
    task = draft(require(ROOT.parent / "shared/data/lerobot_v21_unitree_g1", "See docs/recordings.md."))
    assert [(value.unit, value.gripper) for value in task.action] == [("rad", False)] * 14 + [("share", True)] * 12
    assert [value.commands for value in task.action] == task.names["state"]
    assert ({value.role for value in task.observed}, task.rate_hz, task.cameras) == ({"robot"}, 30, {})


def test_the_draft_of_a_robomimic_file_finds_relative_actions_and_the_gripper():
    random = np.random.default_rng(0)
    with h5py.File("lift.hdf5", "w") as file:
        for number in range(8):
            moves, shut = random.normal(0, 0.5, (60, 4)).clip(-1, 1), np.arange(60) > 20 + number
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"] = np.column_stack([moves, 2.0 * shut - 1])
            demo["obs/robot0_eef_pos"] = 0.012 * (moves.cumsum(axis=0) - moves)[:, :3]
            demo["obs/robot0_gripper_qpos"] = 0.04 - 0.02 * np.roll(shut, 1)[:, None] * [1, 1]
            demo["obs/robot0_joint_vel"], demo["rewards"] = moves, shut
            demo["obs/object"] = demo["obs/robot0_eef_pos"][:] * shut[:, None]
    task = draft("lift.hdf5")
    assert [(value.relative, value.high, value.gripper) for value in task.action] == [(True, 1, False)] * 4 + [
        (False, 1, True)
    ]
    assert task.action[4].initial == -1
    roles = {key: {value.role for value in values} for key, values in task.observations.items()}
    assert roles == {"object": {"object"}, "robot0_eef_pos": {"robot"}, "robot0_gripper_qpos": {"robot"}}


def test_a_draft_copes_with_degrees_constant_columns_unwrapped_angles_and_odd_names():
    names = ["shoulder_pan.pos", 'elbow "2"\n[robot] é', "wrist_roll.pos"]
    times = np.arange(80)[:, None] / 20
    joints = np.column_stack([90 * np.sin(times), 40 * np.cos(2 * times), 0 * times + 12])
    frames = np.zeros((80, 120, 160, 3), np.uint8)
    rows = [{"state": row, "dial": 5 * t, "front": frame} for row, t, frame in zip(joints, times, frames, strict=True)]
    episode = Episodes.single(rows[:-1], joints[1:])
    task = draft(record("a", episode, {"state": names, "dial": ["dial_angle"], "action": names}))
    assert [(value.unit, value.commands) for value in task.action] == [("deg", name) for name in names]
    assert [(value.unit, value.angle) for value in task.observed] == [("deg", False)] * 3 + [("rad", True)]
    Path("task.toml").unlink()
    task = draft(record("b", replace(episode, observations={"state": joints[:-1]}), {"state": names, "action": names}))
    assert (task.cameras["front"].width, task.cameras["front"].height) == (128, 96)


def test_a_draft_never_overwrites_and_its_limits_are_blanks(shown, capsys):
    write_replay([shown], Path("demos.zarr"))
    draft("demos.zarr")
    text = Path("task.toml").read_text()
    assert main(["init", "demos.zarr"]) == 1
    assert ("never overwritten" in capsys.readouterr().err, Path("task.toml").read_text()) == (True, text)
    start = text.index("# [robot]")
    assert not any(letter.isdigit() for letter in text[start:])
    with pytest.raises(ValueError, match="TOML"):
        parse_toml((text[:start] + text[start:].replace("\n# ", "\n")[2:]).encode(), BaseTaskFile, "task.toml")


def every(episodes, stride):
    """The same paths at `stride` times the pace."""
    rows = np.flatnonzero(np.arange(len(episodes.actions)) % stride == 0)
    return replace(episodes.only(rows), ends=episodes.ends // stride)


def test_pace_and_coverage_follow_the_play(shown):
    same, fast = compare(TOW, shown, shown), compare(TOW, shown, every(shown, 3))
    assert (same.pace, same.robot, fast.pace) == (1, 1, pytest.approx(3, abs=0.1))
    assert fast.covered > 0.9
    assert compare(TOW, shown, shown.head(60)).covered < 0.3
    assert compare(TOW, shown, shown.head(1)).pace == 0
    low = replace(shown, observations={**shown.observations, "drone": shown.observations["drone"] * [1, 1, 0, 1]})
    found = compare(TOW, shown, low)
    assert (found.in_range["z"] < 0.3, found.in_range["x"], found.covered < 0.3) == (True, 1, True)


def test_a_tracker_s_noise_is_not_a_moving_object(shown):
    random = np.random.default_rng(0)

    def tracked(scene):
        noisy = scene + random.normal(0, 1, scene.shape) * [2e-4, 2e-4, 0.05, 0, 0]
        return replace(shown, observations={**shown.observations, "scene": noisy})

    scene = shown.observations["scene"]
    found = compare(TOW, tracked(scene), tracked(np.repeat(scene[shown.starts], shown.lengths, axis=0)))
    assert (found.moving_steps, found.objects, found.robot) == (0, 0, 1)


def test_inspect_compares_play_in_another_format_and_at_another_rate(shown, capsys):
    write_replay([shown], Path("demos.zarr"))
    Path("tow.toml").write_text(toy.TASK_FILE)
    record("slow", shown, TOW.names, rate_hz=20)
    record("fast", shown, TOW.names, rate_hz=60)
    assert main(["inspect", "fast", "--demos", "demos.zarr", "--task", "tow.toml", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rate_hz"], facts["steps"], facts["demonstrations"]["rate_hz"]) == (60, 2400, 20)
    assert facts["coverage"]["pace"] == pytest.approx(3, abs=0.1)
    assert (facts["coverage"]["fast_enough"], facts["coverage"]["covers"]) == (True, True)
    assert not list(Path().glob("*.png"))
    # In a process of its own, to show that it needs no torch.
    program = "import sys; sys.modules['torch'] = None; from epcc.cli.main import main; sys.exit(main())"
    line = [sys.executable, "-c", program, "inspect", "demos.zarr", "--play", "slow"]
    assert "1.00× the demonstrations': too slow" in subprocess.check_output(line, text=True)
    assert Path("demos-inspection.png").read_bytes().startswith(b"\x89PNG")
