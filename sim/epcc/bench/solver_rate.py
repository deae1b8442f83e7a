"""How near a plan runs to the core's matrix-multiply rate."""

import time

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from epcc.models.bundle import Bundle
from epcc.planner.problem import Budget
from epcc.planner.runtime import Graph
from epcc.planner.search import blank_inputs, lean_settings
from epcc.planner.stages import Stages

_SIZE = 384  # large enough to hide a call's overhead, and small enough for the cache
_TRIES = 200


def core_gflop_s() -> float:
    """In float32, on one thread of the runtime that plans run on: the best of many square products."""
    layer, rows = nn.Linear(_SIZE, _SIZE, bias=False), torch.randn(_SIZE, _SIZE)
    product, times_s = Graph(layer, layer.forward, rows), []
    for _ in range(_TRIES):
        started = time.thread_time()
        product(rows.numpy())
        times_s.append(time.thread_time() - started)
    return 2e-9 * _SIZE**3 / min(times_s)


def plan_flops(bundle: Bundle, budget: Budget) -> int:
    """Of the matrix products in a plan's contour and solve, with a multiplication and an addition counted apart."""
    settings = bundle.manifest.planner
    stages = Stages(bundle.model, lean_settings(settings) if budget == "lean" else settings)
    state, polyline, warm_start, noise, limits = blank_inputs(stages)
    with FlopCounterMode(display=False) as counter:
        stages.contour(state, torch.zeros(1, bundle.model.generator.noise_size))
        if budget == "shortcut":
            stages.shortcut(state, polyline, limits)
        else:
            stages.solve(state, polyline, warm_start, noise, limits)
    return int(counter.get_total_flops())
