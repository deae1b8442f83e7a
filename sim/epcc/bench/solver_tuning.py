"""Tuning the peers, closed loop, on starts that are never reported."""

import itertools
from dataclasses import asdict, replace
from functools import partial

from tqdm import tqdm

from epcc.bench.peers import CEM, MPPI, PeerSetting, cem_solver_class
from epcc.bench.solver_trial import measure, workers
from epcc.sim.tasks import Purpose

_BUDGET = (128, 3)
_NOISES = (0.4, 0.8, 1.2, 1.8, 2.6)
_GREEDS = {CEM: (0.025, 0.06), MPPI: (2.0, 15.0)}


def tune_peers(episodes: int, seed: int) -> list[dict[str, object]]:
    """Each peer's settings with their throughput, best first: a grid, then its two leaders with the other start."""
    cem_solver_class()  # fails now if it is missing
    rows: list[dict[str, object]] = []
    with workers() as pool:

        def throughputs(settings: list[PeerSetting]) -> dict[PeerSetting, float]:
            points = pool.map(partial(measure, episodes=episodes, purpose=Purpose.TUNE, seed=seed), settings)
            shown = tqdm(points, settings[0].solver, len(settings))
            return {setting: point.throughput for setting, point in zip(settings, shown, strict=True)}

        for assisted, (solver, greeds) in itertools.product((False, True), _GREEDS.items()):
            grid = itertools.product(_NOISES, greeds)
            tried = throughputs([PeerSetting(solver, *_BUDGET, *pair, assisted=assisted) for pair in grid])
            leaders = sorted(tried, key=tried.__getitem__)[-2:]
            tried |= throughputs([replace(setting, best_guess=False) for setting in leaders])
            ranked = sorted(tried, key=tried.__getitem__, reverse=True)
            rows += [asdict(setting) | {"throughput": tried[setting]} for setting in ranked]
    return rows
