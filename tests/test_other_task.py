"""Nothing is wired to Push-T: the defaults train and serve a task of other actions, dimensions and units."""

import numpy as np
import pytest
import toy
from conftest import train_toy

from epcc.bench.launch import running_server
from epcc.bench.network import SimulatedNetwork
from epcc.client import Limits, Session, connect
from epcc.models.bundle import load_bundle
from epcc.service.local import LocalLink, connect_local
from epcc.service.registry import load_planners

STARTS = range(12)


def finish_times(planner, after_step=lambda: None):
    def act(scene):
        action = planner.act(scene.observe())
        after_step()
        return action

    times = []
    for seed in STARTS:
        planner.reset(seed)
        times.append(toy.steps_to_finish(seed, act))
    return np.array(times)


@pytest.fixture(scope="module")
def demonstrated():
    return np.array([toy.steps_to_finish(seed, lambda scene: scene.expert(None)) for seed in STARTS])


def test_plans_over_grpc_beat_the_demonstrations(toy_models, demonstrated):
    with (
        running_server("--models", str(toy_models)) as server,
        connect(server.address, "tow", realtime=False) as planner,
    ):
        times = finish_times(planner)
    assert (times < demonstrated).all()
    assert times.sum() < demonstrated.sum() / 3


def test_relative_actions_survive_delay(toy_models, demonstrated):
    network = SimulatedNetwork(LocalLink(load_planners(toy_models)), delay_s=0.15)
    with Session(network, "tow") as planner:
        times = finish_times(planner, lambda: network.tick(0.05))
    assert times.sum() < demonstrated.sum() / 2


def test_a_pace_of_one_keeps_to_the_demonstrations_steps(toy_models):
    scene = toy.Tow(0)
    with connect_local("tow", toy_models, realtime=False, limits=Limits(pace=1)) as planner:
        actions = []
        for _ in range(20):
            actions.append(planner.act(scene.observe()))
            scene.step(actions[-1])
    assert 3 < np.abs(actions)[:, :3].max() <= 4


def test_holding_is_zero_for_relative_actions_and_the_initial_value_for_the_valve(toy_models):
    with connect_local("tow", toy_models) as planner:
        assert planner.act(toy.Tow(0).observe()).tolist() == [0, 0, 0, 0.5]


def test_training_reports_its_held_out_error_with_a_picture(toy_models):
    manifest = load_bundle(toy_models / "tow").manifest
    assert manifest.held_out_error["load_x"][-1] < 0.002
    assert manifest.held_out_error["goal_x"][-1] < 1e-6
    assert manifest.data["play"].model_dump() == {"name": "play.zarr", "episodes": 300, "steps": 15000, "credit": ""}
    assert (toy_models / "tow-prediction-error.png").read_bytes().startswith(b"\x89PNG")


def test_training_is_repeatable_and_takes_the_task_files_planner_settings(toy_files, tmp_path):
    (toy_files / "changed.toml").write_text(toy.TASK_FILE + '\n[planner]\ncost = { kind = "paper", horizon = 12 }\n')
    for name in "ab":
        assert train_toy(toy_files, tmp_path / name, 0.002, "changed.toml") == 0
    first, second = load_bundle(tmp_path / "a"), load_bundle(tmp_path / "b")
    assert first.digest == second.digest
    assert (first.manifest.planner.cost.kind, first.manifest.planner.cost.horizon) == ("paper", 12)
