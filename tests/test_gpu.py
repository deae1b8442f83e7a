"""Which batches go to a GPU and, on a machine that has one, that it plans as the CPU does."""

import copy
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from epcc.bench import gpu_bench
from epcc.bench.fleet.swarm import Swarm
from epcc.bench.launch import running_server
from epcc.cli.main import main
from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.planner import runtime
from epcc.planner.adaptive import planner_for
from epcc.planner.gpu import GpuGraph
from epcc.planner.problem import ActionLimits, Problem

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs an NVIDIA GPU, and torch's CUDA build.")


def problems_for(planner, count):
    """Robots in random places, with random actions to come, and every third at half pace."""
    random, encoder, task = np.random.default_rng(0), planner.stages.model.encoder, planner.profile.task
    low, high = np.float32([(value.low, value.high) for value in task.action]).T
    space, problems = planner.stages.model.actions, []
    for seed in range(count):
        observed = encoder.decode(torch.tensor(random.normal(0, 0.7, (1, encoder.size)), dtype=torch.float32))
        latents = planner.encode(observed.numpy()).repeat(planner.profile.history, axis=0)
        actions = space.decode(torch.tensor(random.normal(0, 0.5, (5, space.size)), dtype=torch.float32)).numpy()
        limits = ActionLimits(low, high, planner.profile.max_motion * (1 if seed % 3 else 0.5))
        problems.append(Problem(latents, actions[:2], actions[2:], actions[:0], limits, (seed,)))
    return problems


def share_alike(planner, plans, others):
    step = planner.stages.model.actions.scale.numpy()
    gaps = [np.abs((one.actions - other.actions) / step).max() for one, other in zip(plans, others, strict=True)]
    return np.mean(np.less(gaps, 2e-3))


@pytest.fixture
def gpu_always_wins(monkeypatch):
    """Holds the length of each batch that went there."""
    lengths, call = [], GpuGraph.__call__
    monkeypatch.setattr(runtime, "bisect_left", lambda *_, **__: 0)
    monkeypatch.setattr(GpuGraph, "__call__", lambda graph, *rows: lengths.append(len(rows[0])) or call(graph, *rows))
    return lengths


@pytest.mark.parametrize(("gpu_s", "expected"), [(0.5, [2, 4, 5, 40]), (4.5, [5, 40]), (17, [])])
def test_batches_go_to_the_gpu_from_where_it_is_quicker_and_single_rows_never(monkeypatch, gpu_s, expected):
    sent = []

    def pretend(rows):
        sent.append(len(rows))
        return [-rows]

    def clock(run, **_):
        """The CPU takes a second a row."""
        sent.clear()
        rows = len(run()[0])
        return [gpu_s if sent else rows]

    monkeypatch.setattr(runtime, "GpuGraph", lambda *_: pretend)
    monkeypatch.setattr(runtime.timeit, "repeat", clock)
    graph = runtime.Graph(torch.nn.Module(), torch.neg, torch.zeros(1, 3), batched=True)
    graph.use_gpu(16)
    sent.clear()
    for rows in (1, 2, 4, 5, 40):
        assert (graph(np.ones((rows, 3), np.float32))[0] == -1).all()
    assert sent == expected


@pytest.mark.parametrize("command", [["serve", "--gpu"], ["bench", "gpu"]])
def test_asking_for_a_gpu_that_is_not_there_names_the_cause(monkeypatch, capsys, command):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert main(command) == 1
    assert "was built without CUDA" in capsys.readouterr().err


class OnDeviceOnly(TorchDispatchMode):
    def __torch_dispatch__(self, operation, _, arguments=(), keywords=None):
        assert all(leaf.is_meta for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)), operation
        return operation(*arguments, **keywords or {})


@pytest.mark.parametrize("task", ["pusht", "cube", "any-table"])
def test_the_stages_need_nothing_from_the_host_so_a_cuda_graph_can_hold_them(monkeypatch, task):
    """torch's meta device has no values, so reading one back fails there too."""
    given = []
    monkeypatch.setattr(runtime, "GpuGraph", lambda stage, examples, _: given.append((stage, examples)))
    monkeypatch.setattr(runtime.timeit, "repeat", lambda *_, **__: [1])
    pickle.loads(pickle.dumps(planner_for(load_bundle(PRETRAINED / task)))).use_gpu(16)
    assert len(given) >= 3
    for stage, examples in given[:4]:
        moved = copy.deepcopy(stage).to("meta")
        inputs = [torch.from_numpy(example[:1].repeat(16, axis=0)).to("meta") for example in examples]
        with torch.no_grad(), OnDeviceOnly():
            assert {len(result) for result in tree_leaves(moved(*inputs))} == {16}


@needs_gpu
@pytest.mark.parametrize("task", ["pusht", "slippery-pusht", "cube", "any-table"])
def test_a_batch_on_the_gpu_agrees_with_single_plans_on_the_cpu(gpu_always_wins, task):
    planner = pickle.loads(pickle.dumps(planner_for(load_bundle(PRETRAINED / task))))  # as a serving replica gets it
    planner.use_gpu(16)
    problems = problems_for(planner, 40)
    for lean in (False, True):
        gpu_always_wins.clear()
        alone = [planner.plan_together([problem], lean)[0] for problem in problems]
        assert not gpu_always_wins
        together = planner.plan_together(problems, lean)
        assert sum(gpu_always_wins) >= 2 * len(problems) - 2  # each contour, and each solve that has company
        assert [plan.budget for plan in together] == [plan.budget for plan in alone]
        assert share_alike(planner, together, alone) >= 0.95  # rounding may break a tie between candidates differently


@needs_gpu
def test_threads_share_the_gpu_while_another_model_loads(gpu_always_wins):
    planner, loading = (planner_for(load_bundle(PRETRAINED / task)) for task in ("pusht", "slippery-pusht"))
    planner.use_gpu(16)
    problems = problems_for(planner, 64)
    batches = [problems[start : start + 4 + start % 12] for start in range(48)] * 4
    expected = list(map(planner.plan_together, batches))
    with ThreadPoolExecutor(4) as pool:
        loaded = pool.submit(lambda: [loading.use_gpu(16) for _ in range(3)])
        for plans, others in zip(pool.map(planner.plan_together, batches), expected, strict=True):
            assert share_alike(planner, plans, others) == 1
        loaded.result()


@needs_gpu
def test_a_server_on_the_gpu_drives_a_fleet_while_it_takes_a_new_model(tmp_path):
    shutil.copytree(PRETRAINED / "pusht", tmp_path / "pusht")
    with (
        running_server("--gpu", "--models", str(tmp_path), "--workers=1", "--metrics-port=0") as server,
        Swarm([server.address], 0) as swarm,
    ):

        def add_model():
            shutil.copytree(PRETRAINED / "cube", tmp_path / "cube")
            for _ in range(120):
                if server.metric("epcc_model_info", task="cube"):
                    return
                time.sleep(0.5)
            pytest.fail("The new model was not loaded.")

        swarm.add(60)
        stretch = swarm.measure(add_model)
    assert (stretch.robots, stretch.dropped) == (60, 0) and stretch.throughput > 0.1


@needs_gpu
def test_the_benchmark_compares_both_on_each_batch(monkeypatch):
    monkeypatch.setattr(gpu_bench, "_CALLS", 3)
    result = gpu_bench.run_benchmark(episodes=2, seed=0)
    assert len(result.comparisons) == 6 and result.gpu in result.summary()
    assert all(one.agreeing > 0.9 and one.gpu.plans_per_s > 0 for one in result.comparisons)
