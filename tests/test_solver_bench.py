import json

import pytest
import torch
from test_planner import problem_at

from epcc.bench import solver_bench
from epcc.bench.peers import CEM, MPPI, PeerPlanner, PeerSetting
from epcc.bench.solver_rate import plan_flops
from epcc.bench.solver_trial import Point
from epcc.cli.main import main


def point(solver, cpu_ms, throughput):
    return Point(solver, 1, 1, False, cpu_ms, 1.0, throughput, 0.002, cpu_ms, {})


OURS = point("EPCC", 1, 0.150)


def test_the_rival_is_the_cheapest_setting_within_a_standard_error():
    peers = [point("a", 2, 0.147), point("a", 5, 0.1485), point("a", 9, 0.16), point("b", 7, 0.15)]
    assert solver_bench.rival(peers, OURS) == peers[1]


def test_a_peer_that_never_catches_up_is_timed_at_its_best():
    peers = [point("a", 2, 0.10), point("a", 4, 0.14), point("a", 9, 0.13), point("b", 7, 0.15)]
    assert solver_bench.rival(peers, OURS) == peers[1]


def cost_of_plan(planner, problem):
    plan, stages, model = planner.plan(problem), planner.stages, planner.stages.model
    state = stages.begin(torch.tensor(problem.latents[None]), torch.tensor(problem.executed[None]))
    track = stages.cost.track(model.encoder(torch.tensor(plan.view.contour[None])))
    return stages.cost(state, track, model.actions.encode(torch.tensor(plan.actions)).reshape(1, 1, -1)).total.item()


@pytest.mark.parametrize(("solver", "greed"), [(CEM, 0.1), (MPPI, 5.0)])
@pytest.mark.parametrize("assisted", [False, True])
def test_a_peer_lowers_our_cost_as_its_budget_grows(bundle, solver, greed, assisted):
    costs = []
    for samples, rounds in ((16, 1), (256, 8)):
        peer = PeerPlanner(
            bundle, PeerSetting(solver, samples, rounds, 0.3, greed, best_guess=False, assisted=assisted)
        )
        costs.append(sum(cost_of_plan(peer, problem_at(peer, want_view=True, seed=(seed,))) for seed in range(4)))
    assert costs[1] < costs[0]


def test_a_plans_arithmetic_is_mostly_that_of_its_rollouts(bundle):
    step = 2 * sum(weight.numel() for weight in bundle.model.world.parameters() if weight.ndim == 2)
    rollouts = 48 * 3 * 8 * step
    assert rollouts < plan_flops(bundle, "full") < 1.2 * rollouts
    assert rollouts / 9 < plan_flops(bundle, "lean") < rollouts / 5
    assert rollouts / 144 < plan_flops(bundle, "shortcut") < plan_flops(bundle, "lean")


def test_the_benchmark_runs_the_real_peers_and_draws_them(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(solver_bench, "_PEER_BUDGETS", [(128, 3)])
    monkeypatch.setattr(solver_bench, "_OUR_BUDGETS", [(24, 2)])
    assert main(["bench", "solver", "--episodes", "3", "--json", "--out", str(tmp_path / "plot.png")]) == 0
    result = json.loads(capsys.readouterr().out)
    ours = sorted(each["solver"] for each in result["points"][:3])
    assert ours == ["EPCC", "EPCC, no shortcuts", "EPCC, no shortcuts"]
    assert [each["solver"] for each in result["points"][3:]] == [CEM, MPPI, CEM, MPPI]
    assert all(each["success_rate"] > 0.5 for each in result["points"])
    assert result["speedup_at_equal_throughput"] == result["peer"]["cpu_ms"] / result["default"]["cpu_ms"]
    assert 0.3 < result["default"]["budgets"]["lean"] < 0.9 and result["default"]["budgets"]["shortcut"] > 0.05
    assert result["default"]["working_cpu_ms"] != result["default"]["cpu_ms"]
    assert min(result["plan_gflop_s"], result["core_gflop_s"]) > 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
