"""What training and planning do with the little, narrow data that a real arm gives."""

import numpy as np
import pytest
import torch

from epcc.bench.arm.setup import TASK_FILES
from epcc.data.episodes import Episodes
from epcc.models.features import whitening
from epcc.models.model import Model
from epcc.models.settings import PlannerSettings
from epcc.models.task import Camera
from epcc.planner.stages import Stages
from epcc.training.defaults import default_settings
from epcc.training.optimise import repeatable
from epcc.training.steps import read_steps
from epcc.training.task_file import TaskFile, read_task_file
from epcc.training.vision.survey import survey
from epcc.training.world import Clips, train_world


def test_joints_that_always_moved_together_are_expected_to_follow_their_own_commands():
    task = TaskFile(
        name="pair",
        rate_hz=30,
        observations={"q": [{"name": name, "unit": "rad", "role": "robot"} for name in "ab"]},
        action=[{"name": name, "unit": "rad", "low": -9, "high": 9, "commands": name} for name in "ab"],
    )
    random, episodes = np.random.default_rng(0), []
    for commands in random.normal(0, 0.02, (20, 100, 1)).cumsum(axis=1).repeat(2, axis=2):
        joints = [np.zeros(2)]
        for command in commands[:-1]:
            joints.append(joints[-1] + 0.5 * (command - joints[-1]) + random.normal(0, 1e-5, 2))
        episodes.append(Episodes.single([{"q": row} for row in joints], commands))
    with repeatable(0):
        model, steps = Model(task.spec, task.shape), read_steps(Episodes.join(episodes), task)
        model.fit_scales(steps.observed, steps.previous, steps.actions)
        train_world(model, Clips(model, steps, held_out=False), 1)
    stages, apart = Stages(model, PlannerSettings()), torch.tensor([0.05, -0.05])
    state = stages.begin(stages.encode(torch.zeros(1, 2, 2)), torch.zeros(1, 2, 2))
    assert stages.predict(state, apart.expand(1, 20, 2))[0, -1] == pytest.approx(apart, abs=0.005)


def test_a_value_that_never_varied_does_not_reach_the_networks():
    rows = torch.cat([torch.randn(1000, 2, generator=torch.Generator().manual_seed(0)), torch.ones(1000, 1)], dim=1)
    matrix, _ = whitening(rows)
    assert matrix[2].abs().max() < 1e-3
    assert (rows @ matrix)[:, :2].std(dim=0) == pytest.approx(torch.ones(2), abs=0.01)


def test_first_guesses_under_a_pace_limit_keep_their_heading(bundle):
    stages, space = Stages(bundle.model, bundle.manifest.planner), bundle.model.actions
    observed = torch.tensor([100.0, 100, 400, 400, 0]) + torch.arange(17)[:, None] * torch.tensor([24.0, 8, 0, 0, 0])
    polyline = stages.encode(observed)[None]
    state = stages.begin(polyline[:, :1].repeat(1, 2, 1), observed[None, :1, :2].repeat(1, 2, 1))
    bounds = stages.sequences.bounds(state, torch.zeros(1, 2), torch.full((1, 2), 512.0), torch.full((1, 2), 5.0))
    slowest = stages.sequences.limit(stages.sequences.follow(polyline, bounds), bounds)[0, 0].reshape(-1, 2)
    along, across = (slowest * space.scale)[1:].sum(dim=0)
    assert along / across == pytest.approx(3, rel=0.15)


def test_defaults_follow_the_rate_the_gripper_and_the_amount_of_play():
    push, place = (read_task_file(TASK_FILES / f"{name}.toml") for name in ("push", "place"))
    assert default_settings(push, scarcity=5) == PlannerSettings()
    plenty, scarce = (default_settings(push, coasting_steps=2, scarcity=scarcity).cost for scarcity in (1, 5))
    assert scarce.progress_weight < plenty.progress_weight < PlannerSettings().cost.progress_weight
    assert default_settings(push, played=False).cost.robot_weight > 1
    grasping = default_settings(place)
    assert (grasping.cost.horizon, grasping.replan_steps, grasping.search.guess_speed) == (12, 3, 0.333)
    assert grasping.cost.robot_weight > 1


@pytest.mark.parametrize("lag", [0, 2])
def test_a_fast_robot_is_not_taken_for_an_object_by_a_camera_that_lags(lag):
    random, episodes = np.random.default_rng(0), []
    for _ in range(30):
        places = (20 + 18 * np.sin(random.uniform(0, 6.3) + np.arange(22) * random.uniform(0.2, 0.6))).round()
        frames, (row, column) = np.full((20, 48, 48, 3), 200, np.uint8), random.integers((20, 2), 38)
        frames[:, row : row + 6, column : column + 6] = (220, 40, 40)
        for frame, left in zip(frames, places[2 - lag :].astype(int), strict=False):
            frame[:14, left : left + 4] = 30
        seen = [{"x": places[step + 2, None], "top": frame} for step, frame in enumerate(frames)]
        episodes.append(Episodes.single(seen, np.zeros((20, 1))))
    play = Episodes.join(episodes)
    with repeatable(0):
        found = survey("top", Camera(width=48, height=48), play, torch.tensor(play.observations["x"]), [range(600)])
    assert len(found.camera.objects) == 1
