"""Nothing is wired to Push-T: the defaults train and serve a task of other actions, dimensions and units."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from conftest import train_toy

from epcc.bench.launch import running_server
from epcc.bench.network import SimulatedNetwork
from epcc.client import Limits, Session, connect
from epcc.data.episodes import DataError, Episodes
from epcc.models.bundle import Bundle, load_bundle
from epcc.planner.planner import Planner
from epcc.service.local import LocalLink, connect_local
from epcc.service.registry import load_planners
from epcc.training.pipeline import train
from epcc.training.task_file import TaskFile, read_task_file
from epcc.training.world import prediction_loss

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


@pytest.mark.parametrize(
    ("factors", "words"), [([1000, 1, 1, 1], "tow bounds it to -40..40 mm"), ([1, 1, 0, 1], "play never moves dz")]
)
def test_play_that_could_not_serve_the_task_is_refused(toy_files, factors, words):
    play = toy.record(toy.Tow.play, range(5), 20)
    play = replace(play, actions=play.actions * np.float32(factors))
    with pytest.raises(DataError, match=words):
        train(read_task_file(toy_files / "tow.toml"), toy.record(toy.Tow.expert, range(3), 20), play)


@pytest.mark.parametrize(("joints", "angle"), [(1, False), (3, True), (26, False)])
def test_a_robot_without_objects_trains_and_moves_the_demonstrated_way(joints, angle):
    names = [f"q{joint}" for joint in range(joints)]
    task = TaskFile(
        name="joints",
        rate_hz=30,
        observations={"q": [{"name": name, "unit": "rad", "role": "robot", "angle": angle} for name in names]},
        action=[{"name": name, "unit": "rad", "low": -2, "high": 2, "commands": name} for name in names],
    )

    def record(moves):
        paths = random.uniform(-0.3, 0.3, (40, 1, joints)) + moves.cumsum(axis=1)
        paths[..., 2:3] = 0  # a joint that never moves
        return Episodes.join([Episodes.single([{"q": q} for q in path[:-1]], path[1:]) for path in paths])

    random = np.random.default_rng(0)
    shown, played = record(np.full((40, 100, joints), 0.005)), record(random.normal(0, 0.03, (40, 100, joints)))
    trained = train(task, shown, played, effort=0.01)
    planner = Planner(Bundle(trained.manifest, trained.model, "digest"))
    position = np.zeros(joints)
    with Session(LocalLink({"joints": planner}), "joints", realtime=False) as session:
        session.reset(0)
        for _ in range(10):
            position = session.act({"q": position})
    assert np.delete(position, slice(2, 3)).mean() > 10 * 0.005
    assert not position[2:3].any()


@pytest.mark.parametrize(("doubt", "falls"), [(-30.0, False), (4.0, True), (300.0, True)])
def test_training_draws_any_doubt_back_towards_the_error(toy_models, doubt, falls):
    world = load_bundle(toy_models / "tow").model.world.requires_grad_(True)
    world.doubt_head.weight.data.zero_()
    world.doubt_head.bias.data.fill_(doubt)
    state, size = torch.zeros(4, world.state_size), world.latent_size
    prediction_loss(world, state, torch.zeros(1, 4, 4), torch.zeros(1, 4, size), torch.ones(size)).backward()
    assert (0 < world.doubt_head.bias.grad < 1e3) == falls
