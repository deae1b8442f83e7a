"""Where a pilot is trained, and when plans take its shortcuts."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from conftest import STATE
from test_planner import problem_at, scenes

from epcc.bench.trials import Rig
from epcc.client import Session
from epcc.data.episodes import Episodes
from epcc.models.bundle import Bundle
from epcc.models.model import Model, ModelShape
from epcc.planner.planner import Planner
from epcc.planner.problem import ActionLimits, Misfit
from epcc.service.local import LocalLink
from epcc.sim.tasks import TASKS, Purpose
from epcc.training import pilot, pipeline
from epcc.training.destination import find_destination
from epcc.training.optimise import repeatable
from epcc.training.steps import read_steps
from epcc.training.task_file import TaskFile

DONE = np.array([180, 200, 256, 256, np.pi / 4], np.float32)
CART = """
name = "cart"
rate_hz = 10
action = [
    { name = "dx", unit = "m", low = -1, high = 1, relative = true },
    { name = "dy", unit = "m", low = -1, high = 1, relative = true },
]
[observations]
state = [
    { name = "x", unit = "m", role = "robot" }, { name = "y", unit = "m", role = "robot" },
    { name = "load_x", unit = "m" }, { name = "load_y", unit = "m" },
]
"""


def free(planner, state=STATE, **changes):
    limits = ActionLimits(np.float32([0, 0]), np.float32([512, 512]), planner.profile.max_motion)
    return problem_at(planner, state, **{"limits": limits} | changes)


@pytest.fixture(scope="module")
def planner(bundle):
    return Planner(bundle)


@pytest.fixture(scope="module")
def searcher(bundle):
    return Planner(bundle, bundle.manifest.planner.changed({"shortcuts": False}))


def test_only_a_well_predicted_robot_at_full_pace_and_far_from_the_end_takes_a_shortcut(planner, searcher):
    full = free(planner).limits
    problems = [
        free(planner),
        free(planner, DONE),
        free(planner, limits=full._replace(max_motion=0.9 * full.max_motion)),
        free(planner, misfit=Misfit((1.5, 0.0))),
        free(planner, misfit=Misfit((0.0, 0.2))),
        free(planner, STATE + 9),
    ]
    together = planner.plan_together(problems)
    assert [plan.budget for plan in together] == ["shortcut", "lean", "full", "full", "full", "shortcut"]
    for problem, plan in zip(problems, together, strict=True):
        alone = (planner if plan.budget == "shortcut" else searcher).plan(problem)
        np.testing.assert_allclose(plan.actions, alone.actions, atol=0.05)
    assert searcher.plan(problems[0]).budget == "full"


def test_a_shortcut_keeps_to_the_robots_bounds_and_is_not_taken_where_they_bar_it(planner):
    full = free(planner).limits
    wide = planner.plan(free(planner, limits=full._replace(high=np.float32([512, 400]))))
    assert wide.budget == "shortcut" and wide.actions[:, 1].max() <= 400.01
    assert (np.abs(np.diff(wide.actions, axis=0, prepend=STATE[None, :2])) <= full.max_motion + 1e-3).all()
    assert planner.plan(free(planner, limits=full._replace(high=np.float32([150, 200])))).budget == "full"


def test_a_block_against_the_wall_is_left_to_the_contour(planner):
    assert planner.plan(free(planner, np.float32([261, 306, 118.5, 485.8, 3.0]))).budget == "full"


def test_a_shortcut_reports_its_cost_against_the_contour(planner):
    stages = planner.stages
    _, state, polyline = scenes(stages, 3)
    plans, terms, _ = stages.shortcut(state, polyline, torch.tensor(np.array([free(planner).limits] * 3)))
    costs = stages.cost(state, stages.cost.track(polyline), stages.model.actions.encode(plans).flatten(2))
    np.testing.assert_allclose(terms.sum(dim=1), costs.total[:, 0], rtol=1e-3)


def test_shortcuts_finish_push_t_sooner(planner, searcher):
    task, seconds = replace(TASKS["pusht"], hold_s=1), []
    for controller in (planner, searcher):
        with Rig(task, LocalLink({"pusht": controller})) as rig:
            seconds.append(sum(rig.evaluate(12, Purpose.TUNE).completions_s))
    assert seconds[0] < 0.85 * seconds[1]


def destination_of(corners, episodes=150):
    """Of demonstrations that carry a load along straight lines, from a random start through `corners(start)`."""
    random, task, recorded = np.random.default_rng(0), TaskFile.model_validate(tomllib.loads(CART)).spec, []
    for _ in range(episodes):
        start = random.uniform([2, -3], [6, 3])
        points = np.array([start, *corners(start, random)])
        arc = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        path = np.array([np.interp(np.r_[0 : arc[-1] : 0.05, arc[-1]], arc, axis) for axis in points.T]).T
        moves = np.diff(path, axis=0, append=path[-1:])
        recorded.append(Episodes.single([{"state": np.tile(point, 2)} for point in path], list(moves)))
    steps, model = read_steps(Episodes.join(recorded), task), Model(task, ModelShape())
    model.fit_scales(steps.observed, steps.previous, steps.actions)
    model.generator.step.fill_(0.05 / 2**0.5 / float(model.encoder.spread[0]))
    with repeatable(0):
        found = find_destination(model, steps)
    return found and model.encoder.decode(found.latent)[2:].tolist()


def test_demonstrations_that_head_for_one_place_give_a_destination():
    assert destination_of(lambda _, random: [random.normal((0, 1), 0.03)]) == pytest.approx([0, 1], abs=0.02)
    assert not destination_of(lambda *_: [(0, 1)], episodes=10)


@pytest.mark.parametrize(
    "corners",
    [
        pytest.param(lambda _, random: [random.uniform(-2, 2, 2)], id="ends that differ"),
        pytest.param(lambda _, random: [(0, random.choice([-2, 2]))], id="two ends"),
        pytest.param(lambda start, _: [(0, 0), start], id="there and back"),
        pytest.param(lambda *_: [(6, 3), (0, 0)], id="a place to visit first"),
        pytest.param(lambda *_: [(1.5, 2), (0, 2), (-1, 0)], id="round an obstacle"),
        pytest.param(lambda start, _: [(1, np.sign(start[1])), (-1, np.sign(start[1])), (-2, 0)], id="either side"),
    ],
)
def test_demonstrations_whose_way_or_end_matters_give_none(corners):
    assert not destination_of(corners)


class Homing(toy.Tow):
    def __init__(self, seed):
        super().__init__(seed)
        self.goal = np.array([0.05, -0.05])


def test_a_pilot_is_learned_for_another_task_and_kept_only_if_it_arrives(monkeypatch):
    task = TaskFile.model_validate(tomllib.loads(toy.TASK_FILE + "pilot = { width = 32, depth = 2 }"))
    shown = toy.record(Homing.expert, range(1000, 1100), 100, Homing)
    play = toy.record(Homing.play, range(2000, 2200), 50, Homing)
    monkeypatch.setattr(pipeline, "_PILOT_STEPS", 10_000)
    monkeypatch.setattr(pilot, "_MOST_TIME", 2)  # these demonstrations go straight, so their contour is as quick
    trained = pipeline.train(task, shown, play, effort=0.025)
    assert trained.manifest.shape.pilot == task.shape.pilot
    bundle = Bundle(trained.manifest, trained.model, "digest")
    planner, budgets = Planner(bundle), set()
    plan = planner.plan
    monkeypatch.setattr(planner, "plan", lambda problem: budgets.add((made := plan(problem)).budget) or made)
    with Session(LocalLink({"tow": planner}), "tow", realtime=False) as session:
        for seed in range(8):
            session.reset(seed)
            assert toy.steps_to_finish(seed, lambda scene: session.act(scene.observe()), kind=Homing) < 20
    assert "shortcut" in budgets

    hasty = pipeline.train(task, shown, play, effort=1e-4, earlier=bundle)
    assert (hasty.model.pilot, hasty.manifest.shape.pilot) == (None, None)
