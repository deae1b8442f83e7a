import json
import socket
import time

import mujoco
import numpy as np
import pytest
import torch

from epcc.arm.arm import Arm
from epcc.bench.arm.delay import delayed
from epcc.bench.arm.setup import TASK_FILES, with_options
from epcc.cli.main import main
from epcc.data.episodes import Episodes
from epcc.data.replay import write_replay
from epcc.models.model import Model
from epcc.models.overhead import overhead
from epcc.models.task import Camera
from epcc.sim.stand_in import pushing
from epcc.sim.stand_in.teleoperator import pick_and_place
from epcc.sim.stand_in.ur5e import pointing_down, tool_place
from epcc.training.retries import Retries
from epcc.training.steps import read_steps
from epcc.training.task_file import read_task_file


def stand_in(name):
    return Arm(with_options(read_task_file(TASK_FILES / f"{name}.toml"), reset_s=0), simulated_time=True)


def block_centre(frame):
    """In a frame's pixels, from its top left corner."""
    redness = np.clip(frame[..., 0].astype(float) - frame[..., 2], 0, None)
    rows, columns = np.indices(redness.shape) + 0.5
    return np.array([np.average(columns, weights=redness), np.average(rows, weights=redness)])


def test_the_kinematics_agree_with_mujoco():
    cell = pushing.Pushing()
    for joints in [*np.random.default_rng(0).normal(size=(5, 6)), pointing_down(0.7, -0.2, 0.03, pushing.ROD)]:
        cell.data.qpos[:6] = joints
        mujoco.mj_kinematics(cell.model, cell.data)
        place = np.concatenate(list(tool_place(np.array([joints]), pushing.ROD).values()))
        assert place == pytest.approx(cell.data.site("tip").xpos)
    assert place == pytest.approx([0.7, -0.2, 0.03])


def test_the_block_slides_as_far_as_its_friction_says():
    with stand_in("push") as arm:
        arm.robot.data.qpos[6:8], arm.robot.data.qvel[6] = (0.4, 0.1), 0.3
        arm.wait(2)
        assert arm.observe()["block"][0] - 0.4 == pytest.approx(0.3**2 / (2 * pushing.FRICTION * 9.81), rel=0.05)


def test_the_oblique_camera_lags_and_its_corners_give_a_view_from_above():
    with stand_in("push-camera") as arm:
        camera, cell = arm.task.cameras["front"], arm.robot

        def error():
            across, down = 0.56 * (block_centre(overhead([arm.observe()["front"]], camera)[0]) / 128 - 0.5)
            return pushing.CORNER + 0.256 + (down, across) - cell.data.body("block").xipos[:2]

        for place in [(0.4, -0.15), (0.65, 0.1), (0.6, -0.18)]:
            cell.data.qpos[6:8] = place
            arm.wait(0.2)
            assert np.abs(error()).max() < 0.012  # its near side shows too
        at_rest, cell.data.qvel[7] = error(), 0.5
        arm.wait(0.2)
        assert 0.055 < (at_rest - error())[1] / cell.data.qvel[7] < 0.11


def test_the_camera_works_in_real_time_too():
    task = read_task_file(TASK_FILES / "push-camera.toml")
    patient = task.robot.model_copy(update={"watchdog_s": 60, "max_sensor_age_s": 60})
    with Arm(task.model_copy(update={"robot": patient})) as arm:
        assert arm.observe()["front"].std() > 10


def test_corners_that_cross_or_go_the_wrong_way_are_refused():
    for corners in [[(0, 0), (1, 1), (1, 0), (0, 1)], [(0, 0), (0, 1), (1, 1), (1, 0)], [(0, 0)] * 4]:
        with pytest.raises(ValueError, match="clockwise"):
            Camera(width=32, height=32, corners=corners)


def test_a_cycle_that_needed_the_operator_has_failed():
    with stand_in("push") as arm:
        arm.robot.data.qpos[[6, 7, 9]] = pushing.to_metres(np.array([256, 256, np.pi / 4]))
        arm.wait(0.1)
        assert arm.done() is None
        arm.wait(4.9)
        assert arm.done() is None
        arm.wait(0.1)
        assert arm.done() is True
        arm.robot.rescue()
        assert arm.done() is False


@pytest.fixture(scope="module")
def placed():
    with stand_in("place") as arm:
        arm.reset_scene("")
        observations, actions, verdicts = [], [], []
        for action in pick_and_place(arm.observe()["environment_state"], 30, np.random.default_rng(0)):
            observations.append(arm.observe())
            actions.append(action)
            arm.step(action)
            verdicts.append(arm.done())
    return arm.task, Episodes.single(observations, actions), verdicts


def test_the_teleoperator_places_the_cube(placed):
    _, episode, verdicts = placed
    assert episode.observations["environment_state"][:, 2].max() > 0.1
    assert verdicts[-1] is True
    assert verdicts.index(True) > 0.85 * len(verdicts)


def test_a_made_up_failed_grasp_leaves_the_cube_behind_and_goes_back_before_the_grasp(placed):
    task, episode, _ = placed
    model, shown = Model(task.spec, task.shape), read_steps(episode, task)
    assert torch.equal(shown.observed[1:, -1], shown.actions[:-1, -1])
    model.generator.step.fill_(0.002)
    rows, gaps = Retries(model, shown).draw(200)
    assert (shown.observed[rows, -1] == 0).all()
    assert not gaps[:, 7:10].any()
    assert gaps[:, 6].max() == pytest.approx(0.8, abs=0.05)  # around the cube, the fingers stop at 0.57


def test_push_t_demonstrations_are_scaled_to_the_table(tmp_path):
    state = np.array([[100, 200, 256, 256, 0.8]] * 5, np.float32)
    write_replay([Episodes({"state": state}, state[:, :2] + 10, np.array([5]))], tmp_path / "human.zarr")
    assert main(["stand-in", "push", "--demos", str(tmp_path / "human.zarr"), "--out", str(tmp_path / "cell")]) == 0
    tracked, filmed = (
        read_task_file(tmp_path / f"cell/{name}.toml").read(tmp_path / "cell/demos.zarr")
        for name in ("push", "push-camera")
    )
    assert tracked.observations["block"][0] == pytest.approx([0.516, 0, 0.8])
    assert tracked.actions[0] == pytest.approx([0.37, -0.046])
    assert block_centre(filmed.frames["front"].stack[:1][0]) == pytest.approx([70.5, 57.5], abs=3)


def test_the_relay_delays_both_ways():
    with socket.create_server(("127.0.0.1", 0)) as far, delayed(f"127.0.0.1:{far.getsockname()[1]}", 0.2) as address:
        host, port = address.split(":")
        with socket.create_connection((host, int(port))) as near, far.accept()[0] as other:
            started = time.monotonic()
            near.sendall(b"there")
            other.sendall(other.recv(99) + b" and back")
            assert near.recv(99) == b"there and back"
            assert time.monotonic() - started > 0.19


def test_the_benchmark_scores_imitation_in_real_time(tmp_path, placed, capsys):
    written = (TASK_FILES / "place.toml").read_text()
    (tmp_path / "task.toml").write_text(written.replace("timeout_s = 20", "timeout_s = 1\nwatchdog_s = 60"))
    write_replay([placed[1]], tmp_path / "demos.zarr")
    task, bundle = str(tmp_path / "task.toml"), str(tmp_path / "dp")
    assert (
        main(["train", task, "--demos", str(tmp_path / "demos.zarr"), "--method=dp", "--effort=0.001", "--out", bundle])
        == 0
    )
    capsys.readouterr()
    assert main(["bench", "arm", task, "--bundle", bundle, "--imitation", "--episodes=2", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert (scores["episodes"], scores["success_rate"], scores["throughput"]) == (2, 0, -1)
