"""What a stand-in's user would bring: a task file, and slow demonstrations."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm, trange

from epcc.arm.arm import Arm
from epcc.arm.log import EpisodeLog
from epcc.data.episodes import Episodes
from epcc.data.files import replacing
from epcc.data.frames import Frames
from epcc.data.replay import check_unused, write_replay
from epcc.sim import stand_in
from epcc.sim.pusht_layout import RATE_HZ
from epcc.sim.stand_in.pushing import Pushing, to_metres
from epcc.sim.stand_in.sensors import TYPICAL_AGE_S, Camera
from epcc.sim.stand_in.teleoperator import pick_and_place
from epcc.sim.tasks import find_task
from epcc.training.task_file import TaskFile, read_task_file

TASK_FILES = Path(stand_in.__file__).parent


def with_options(task: TaskFile, **options: object) -> TaskFile:
    """The same task, with more options for its driver."""
    assert task.robot
    return task.model_copy(update={"robot": task.robot.model_copy(update={"options": task.robot.options | options})})


def set_up_pushing(folder: Path, push_t: Path) -> None:
    """Push-T's demonstrations in metres. Its states are staged, not replayed: on this table they would slide away."""
    shown = read_task_file(find_task("pusht").task_file).read(push_t)
    cell = Pushing()
    with _new_folder(folder, "push.toml", "push-camera.toml") as draft, closing(Camera(cell)) as camera:

        def scaled(rows: slice) -> Episodes:
            state = shown.observations["state"][rows].astype(float)
            tool, block = to_metres(state[:, :2]), to_metres(state[:, 2:])
            steps = np.arange(len(state))
            moving = np.column_stack([tool, block[:, :2], np.unwrap(block[:, 2])])
            lagging = np.array([np.interp(steps - TYPICAL_AGE_S * RATE_HZ, steps, one) for one in moving.T])
            return replace(
                shown,
                rate_hz=RATE_HZ,
                observations={"tool": tool.astype(np.float32), "block": block.astype(np.float32)},
                actions=to_metres(shown.actions[rows].astype(float)).astype(np.float32),
                ends=np.array([len(state)]),
                frames={"front": Frames(np.array([camera.draw(cell.posed(row[:2], row[2:])) for row in lagging.T]))},
            )

        write_replay(map(scaled, tqdm(list(shown.slices()), "Demonstrations", disable=None)), draft / "demos.zarr")


def set_up_placing(folder: Path, episodes: int, seed: int) -> None:
    task = with_options(read_task_file(TASK_FILES / "place.toml"), starts="demonstrate", seed=seed, reset_s=0)
    random = np.random.default_rng(seed)
    with (
        _new_folder(folder, "place.toml") as draft,
        EpisodeLog(draft / "demos", task, "Scripted by EPCC") as log,
        Arm(task, simulated_time=True) as arm,
    ):
        for _ in trange(episodes, desc="Demonstrations", disable=None):
            arm.home()
            arm.reset_scene("for the next demonstration")
            for action in pick_and_place(arm.observe()["environment_state"].astype(float), task.rate_hz, random):
                log.add(arm.observe(), action.astype(np.float32))
                arm.step(action)
            log.write()


@contextmanager
def _new_folder(folder: Path, *task_files: str) -> Iterator[Path]:
    check_unused(folder)
    with replacing(folder) as draft:
        draft.mkdir()
        for name in task_files:
            shutil.copy(TASK_FILES / name, draft)
        yield draft
