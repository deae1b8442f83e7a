"""Other packages' solvers, in the place of ours.

Everything else is shared: the exported stages before the search, the world model, the cost with its exact progress,
the limits, and the first guesses that follow the contour.
"""

import contextlib
import importlib
import importlib.util
import io
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from pytorch_mppi import mppi
from torch import Tensor

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.planner.cost import Track
from epcc.planner.planner import Planner
from epcc.planner.runtime import Graph
from epcc.planner.sequences import Bounds

CEM, MPPI = "stable-worldmodel CEM", "pytorch-mppi"
INSTALL_CEM = "pip install --no-deps stable-worldmodel==0.1.1"

Score = Callable[[Tensor], Tensor]  # motions (N, H·A) → costs (N,)


@dataclass(frozen=True)
class PeerSetting:
    solver: str
    samples: int
    rounds: int
    noise: float  # at first, in typical steps of play
    greed: float  # CEM's share of elites, or MPPI's temperature
    best_guess: bool = True  # start from the best of our first guesses, not from the last plan
    assisted: bool = False  # also gets our proposals and shortcuts, and scores on our exported graph, not in torch


def cem_solver_class() -> Any:
    """The package's own `__init__` files import torchvision and much else that its CEM does not use."""
    for name in ("stable_worldmodel", "stable_worldmodel.solver"):
        if name not in sys.modules:
            if not (spec := importlib.util.find_spec(name)):
                raise OSError(f"The solver benchmark needs stable-worldmodel. Run: {INSTALL_CEM}")
            sys.modules[name] = importlib.util.module_from_spec(spec)
    return importlib.import_module("stable_worldmodel.solver.cem").CEMSolver


class PeerPlanner(Planner):
    def __init__(self, bundle: Bundle, setting: PeerSetting) -> None:
        super().__init__(bundle, bundle.manifest.planner.changed({"shortcuts": setting.assisted}))
        self._setting, self._graphs = setting, dict[int, Graph]()
        self._shape = (self.profile.horizon, len(self.profile.task.action))
        self._search = (_Cem if setting.solver == CEM else _Mppi)(setting, *self._shape)

    @torch.no_grad()
    def solve(
        self,
        state: Floats,
        polylines: Floats,
        warm_starts: Floats,
        limits: Floats,
        randoms: Sequence[np.random.Generator],
        lean: bool,
    ) -> tuple[Floats, list[dict[str, float]]]:
        [random] = randoms  # the peers take one robot at a time
        torch.manual_seed(int(random.integers(2**63)))
        start, contour, warm, limit = map(torch.from_numpy, (state, polylines, warm_starts, limits))
        sequences, space = self.stages.sequences, self.stages.model.actions
        bounds = sequences.bounds(start, *limit.unbind(dim=1))
        track = None if self._setting.assisted else self.stages.cost.track(contour)

        def score(motions: Tensor) -> Tensor:
            if track:
                return self._costs(motions, start, track, bounds)
            return self._exported_costs(motions.contiguous(), start, contour, limit)

        warm = space.encode(warm).flatten(1)
        if self._setting.assisted:
            guesses = sequences.seeds(start, contour, warm, bounds)
        else:
            going_on = sequences.motions(warm[:, None], bounds)
            guesses = torch.cat([going_on, torch.zeros_like(going_on), sequences.follow(contour, bounds)], dim=1)
        guesses = sequences.limit(guesses, bounds)[0]
        first = guesses[score(guesses).argmin() if self._setting.best_guess else 0]
        motions = sequences.limit(self._search(score, first, guesses, bounds).reshape(1, 1, -1), bounds)
        return space.decode(sequences.actions(motions, bounds).reshape(1, 1, *self._shape)).numpy(), [{}]

    def _costs(self, motions: Tensor, state: Tensor, track: Track, bounds: Bounds) -> Tensor:
        sequences = self.stages.sequences
        actions = sequences.actions(sequences.limit(motions[None], bounds), bounds)
        total: Tensor = self.stages.cost(state, track, actions).total
        return total[0]

    def _exported_costs(self, *inputs: Tensor) -> Tensor:
        def costs(motions: Tensor, state: Tensor, polyline: Tensor, limits: Tensor) -> Tensor:
            bounds = self.stages.sequences.bounds(state, *limits.unbind(dim=1))
            return self._costs(motions, state, self.stages.cost.track(polyline), bounds)

        if (count := len(inputs[0])) not in self._graphs:
            self._graphs[count] = Graph(self.stages, costs, *inputs)
        return torch.from_numpy(self._graphs[count](*(tensor.numpy() for tensor in inputs))[0])


class _Cem:
    def __init__(self, setting: PeerSetting, horizon: int, action_size: int) -> None:
        self._shape = (1, horizon, action_size)
        self._solver = cem_solver_class()(
            model=SimpleNamespace(),
            num_samples=setting.samples,
            n_steps=setting.rounds,
            var_scale=setting.noise,
            topk=max(2, round(setting.greed * setting.samples)),
        )
        config = SimpleNamespace(horizon=horizon, action_block=1)
        self._solver.configure(action_space=Box(-1, 1, (1, action_size)), n_envs=1, config=config)

    def __call__(self, score: Score, first: Tensor, guesses: Tensor, bounds: Bounds) -> Tensor:
        self._solver.model.get_cost = lambda _, candidates: score(candidates[0].flatten(1))[None]
        self._solver.torch_gen.manual_seed(torch.initial_seed())
        with contextlib.redirect_stdout(io.StringIO()):  # it prints its time after every solve
            motions: Tensor = self._solver.solve({"robots": [0]}, first.reshape(self._shape).clone())["actions"]
        return motions


class _Mppi(mppi.SpecificActionSampler):  # type: ignore[misc]
    """Given the whole sequence as one step, so that it pays no overhead per step. It also samples our guesses."""

    def __init__(self, setting: PeerSetting, horizon: int, action_size: int) -> None:
        super().__init__()
        self._rounds = setting.rounds
        self._solver = mppi.MPPI(
            dynamics=lambda state, _: state,
            running_cost=lambda _, motions: self._score(motions),
            nx=1,
            noise_sigma=setting.noise**2 * torch.eye(horizon * action_size),
            num_samples=setting.samples,
            horizon=1,
            lambda_=setting.greed,
            specific_action_sampler=self,
        )

    def sample_trajectories(self, state: Tensor, info: Tensor) -> Tensor:
        return torch.cat([self._solver.U, info])  # the nominal plan too, so that a round cannot lose it

    def __call__(self, score: Score, first: Tensor, guesses: Tensor, bounds: Bounds) -> Tensor:
        self._score = score
        solver = self._solver
        solver.U, solver.u_min, solver.u_max = first[None], -bounds.max_motion[0], bounds.max_motion[0]
        for _ in range(self._rounds):
            motions: Tensor = solver.command(torch.zeros(1), shift_nominal_trajectory=False, info=guesses)
        return motions
