import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import STATE

from epcc.models.settings import CostSettings
from epcc.planner.cost import ContouringCost
from epcc.planner.problem import ActionLimits, Problem
from epcc.planner.stages import Stages
from epcc.sim.pusht import PushT

LIMITS = ActionLimits(*np.array([[0, 0], [512, 512], [90, 90]], np.float32))


def scenes(stages, robots):
    """States and contours of robots at different starts."""
    observed = torch.tensor(np.array([PushT().reset(seed=seed)[0]["state"] for seed in range(robots)]))
    state = stages.begin(stages.encode(observed)[:, None].repeat(1, 2, 1), observed[:, None, :2].repeat(1, 2, 1))
    torch.manual_seed(0)
    return observed, state, stages.contour(state, torch.randn(robots, stages.model.generator.noise_size))


def problem_at(planner, state=STATE, **changes):
    history = np.stack([state, state])
    nothing = np.zeros((0, 2), np.float32)
    return replace(Problem(planner.encode(history), history[:, :2], nothing, nothing, LIMITS, (0,)), **changes)


def cost_by_the_book(model, settings, state, polyline, actions):
    """The equations of ContouringCost, minimised over every progress sequence by enumeration."""
    objects = model.encoder.mask("object").numpy()
    metric = (objects + settings.robot_weight * (1 - objects)) / model.generator.step.numpy()
    states = [state, *model.world.rollout(state, actions[:, None])]
    latents = np.array([model.world.latent(each)[0] for each in states], float)
    points = polyline.double().numpy() * metric
    arc = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    grid = np.linspace(0, 1, settings.contour_points)
    contour = np.array([np.interp(grid * arc[-1], arc, axis) for axis in points.T]).T

    checkpoints, weights = latents[1:], np.ones(settings.horizon)
    if settings.kind == "racing" and settings.coasting_steps:
        coasting = np.diff(latents, axis=0) * objects * settings.coasting_steps
        checkpoints = np.vstack([checkpoints + settings.lead * coasting, checkpoints[-1] + coasting[-1]])
        weights = np.append(weights, settings.rest_weight)
    steps = [index for index, nu in enumerate(grid) if nu <= settings.max_progress]
    options = []
    for path in np.cumsum(list(itertools.product(steps, repeat=len(weights))), axis=1):
        if path[-1] < len(grid):
            contouring = weights @ ((checkpoints * metric - contour[path]) ** 2).sum(axis=1)
            if settings.kind == "paper":
                options.append((contouring, -settings.paper_weight * grid[path[-1]]))
            else:
                options.append((contouring, -settings.progress_weight * arc[-1] * weights @ grid[path]))
    changes = np.diff(np.vstack([model.world.last_action(state), actions]), axis=0)
    return [*min(options, key=sum), settings.smoothness_weight * (changes**2).sum()]


@pytest.mark.parametrize(
    "changes", [{}, {"coasting_steps": 5}, {"kind": "paper"}, {"kind": "paper", "coasting_steps": 5}]
)
def test_the_cost_and_its_terms_are_the_documented_equations(bundle, changes):
    model, settings = bundle.model, CostSettings(horizon=4, contour_points=9, max_progress=0.4, **changes)
    _, state, polyline = scenes(Stages(model, bundle.manifest.planner), 2)
    actions = model.world.last_action(state)[:, None, None] + torch.randn(2, 3, 4, 2).cumsum(dim=2)
    cost = ContouringCost(model, settings)
    track = cost.track(polyline)
    costs = cost(state, track, actions.flatten(2))
    for robot, candidate in itertools.product(range(2), range(3)):
        expected = cost_by_the_book(model, settings, state[robot, None], polyline[robot], actions[robot, candidate])
        terms = cost.terms(track, costs, torch.full((2, 1), candidate))[robot]
        np.testing.assert_allclose(terms, expected, rtol=1e-3, atol=0.05)
        assert costs.total[robot, candidate].item() == pytest.approx(sum(expected), rel=1e-3, abs=0.05)


@pytest.mark.parametrize("task", ["pusht", "slippery-pusht"])
def test_a_plan_is_the_same_alone_in_a_batch_and_as_an_exported_graph(planners, task):
    planner = planners[task]
    stages = planner.stages
    observed, state, polyline = scenes(stages, 3)
    noise = np.random.default_rng(5).standard_normal((1, *stages.solver.noise_shape), np.float32)
    warm_start = observed[:, None, :2].repeat(1, stages.horizon, 1)
    limits = torch.tensor(np.stack(LIMITS)).repeat(3, 1, 1)
    plans, terms = stages.solve(state, polyline, warm_start, torch.tensor(noise).repeat(3, 1, 1, 1), limits)
    for robot in range(3):
        alone = [tensor[robot, None].numpy() for tensor in (state, polyline, warm_start, limits)]
        [exported], [exported_terms] = planner.solve(*alone, [np.random.default_rng(5)], lean=False)
        np.testing.assert_allclose(exported[0], plans[robot, 0], atol=0.05)
        np.testing.assert_allclose(list(exported_terms.values()), terms[robot], rtol=1e-3, atol=0.1)


def test_the_search_never_loses_its_warm_start(planners):
    planner = planners["pusht"]
    plan = planner.plan(problem_at(planner))
    again = planner.plan(problem_at(planner, warm_start=plan.actions))
    assert sum(again.cost_terms.values()) <= sum(plan.cost_terms.values()) + 0.01


def test_the_search_itself_keeps_within_limits(planners):
    planner = planners["pusht"]
    limits = ActionLimits(*np.array([[90, 0], [130, 512], [7, 3]], np.float32))
    actions = planner.plan(problem_at(planner, limits=limits)).actions
    assert (np.abs(np.diff(actions, axis=0, prepend=STATE[None, :2])) <= limits.max_motion + 1e-3).all()
    assert 90 - 1e-3 <= actions[:, 0].min() <= actions[:, 0].max() <= 130 + 1e-3
    assert np.abs(actions[-1] - STATE[:2]).max() > 10


def test_a_plan_starts_where_the_committed_actions_end(planners):
    planner = planners["pusht"]
    committed = np.array([[140, 150], [180, 160], [220, 170]], np.float32)
    environment = PushT()
    environment.reset(options={"state": STATE})
    reached = [environment.step(action)[0]["state"] for action in committed][-1]
    plan = planner.plan(problem_at(planner, committed=committed, want_view=True))
    np.testing.assert_allclose(plan.view.contour[0], reached, atol=1)
    assert plan.view.predicted[0, :2] == pytest.approx(environment.step(plan.actions[0])[0]["state"][:2], abs=1)


def test_coasting_is_measured_from_play(planners):
    assert planners["pusht"].stages.cost.settings.coasting_steps == 0
    retention = np.exp(-0.1 / 0.75)
    coasting_steps = planners["slippery-pusht"].stages.cost.settings.coasting_steps
    assert coasting_steps == pytest.approx(retention / (1 - retention), rel=0.15)


def test_only_a_contour_that_leaves_the_objects_be_gets_the_lean_search(planners, monkeypatch):
    planner, solve, budgets = planners["pusht"], planners["pusht"].solve, []
    monkeypatch.setattr(planner, "solve", lambda *given: budgets.append((len(given[0]), given[-1])) or solve(*given))
    done = np.array([180, 200, 256, 256, np.pi / 4], np.float32)
    problems = [problem_at(planner, state) for state in (STATE, done, STATE + 9)]
    together = planner.plan_together(problems)
    assert sorted(budgets) == [(1, True), (2, False)]
    assert [plan.budget for plan in together] == ["full", "lean", "full"]
    for problem, plan in zip(problems, together, strict=True):
        np.testing.assert_allclose(plan.actions, planner.plan(problem).actions, atol=0.05)


def test_rows_of_any_length_are_rolled_as_the_world_model_steps(planners):
    planner, stages = planners["slippery-pusht"], planners["slippery-pusht"].stages
    start = problem_at(planner)
    path = STATE[:2] + np.float32([[30, 25]]) * np.arange(1, 6, dtype=np.float32)[:, None]
    states = [stages.begin(torch.tensor(start.latents[None]), torch.tensor(start.executed[None]))]
    for action in torch.tensor(path):
        states.append(stages.advance(states[-1], action[None]))
    lengths = [5, 0, 1, 4, 2, 3]
    stepped, ends = planner._roll([start] * 6, [path[:length] for length in lengths])
    np.testing.assert_allclose(ends, torch.cat(states)[lengths], atol=1e-4)
    np.testing.assert_allclose(stepped[2:], states[1].expand(4, -1), atol=1e-4)
