"""The contouring controller for one robot at a time."""

import time

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings
from epcc.planner.cost import TERMS
from epcc.planner.problem import Plan, Problem, Profile, UntrustedError, View
from epcc.planner.runtime import Graph
from epcc.planner.sight import Sight
from epcc.planner.stages import Stages

_MAX_LATENT = 20.0  # spreads from the centre of play: beyond it a sensor or a unit is wrong


class Planner:
    """Exports its stages on construction, so that the first plan is as quick as the rest."""

    def __init__(self, bundle: Bundle, settings: PlannerSettings | None = None) -> None:
        model, settings = bundle.model, settings or bundle.manifest.planner
        self.stages = stages = Stages(model, settings)
        world, space = model.world, model.actions
        self.profile = Profile(
            task=model.task,
            digest=bundle.digest,
            history=world.history,
            horizon=stages.horizon,
            replan_steps=settings.replan_steps,
            latents=model.encoder.sources,
            max_motion=(space.play_motion * space.scale).numpy(),
            demonstrated_motion=(model.generator.demonstrated_motion * space.scale).numpy(),
        )
        self._absolute = space.absolute.numpy()
        self._contour_noise = (1, model.generator.noise_size)
        state, action = torch.zeros(1, world.state_size), torch.zeros(1, space.size)
        history = [torch.zeros(1, world.history, size) for size in (world.latent_size, space.size)]
        self.see = Sight(model.task, model.eyes)
        self._encode = Graph(stages, stages.encode, torch.zeros(1, len(model.task.observed)))
        self._begin = Graph(stages, stages.begin, *history)
        self._advance = Graph(stages, stages.advance, state, action)
        self._contour = Graph(stages, stages.contour, state, torch.zeros(self._contour_noise))
        self._solve = Graph(
            stages,
            stages.solve,
            state,
            torch.zeros(1, 1 + len(model.generator.reach), world.latent_size),
            torch.zeros(1, stages.horizon, space.size),
            torch.zeros(1, *stages.solver.noise_shape),
            torch.zeros(1, 3, space.size),
        )

    def encode(self, observed: Floats) -> Floats:
        return np.concatenate([self._encode(row[None])[0] for row in observed])

    def plan(self, problem: Problem) -> Plan:
        started = time.perf_counter()
        if not (np.abs(problem.latents) <= _MAX_LATENT).all():
            raise UntrustedError("The observation is far outside what the model was trained on. Check its units.")
        random = np.random.default_rng(problem.seed)
        [state] = self._begin(problem.latents[None], problem.executed[None])
        for action in problem.committed:
            [state] = self._advance(state, action[None])
        advanced = time.perf_counter()
        [polyline] = self._contour(state, random.standard_normal(self._contour_noise, np.float32))
        drawn = time.perf_counter()
        plans, terms = self.solve(state, polyline, self._warm_start(problem), np.stack(problem.limits)[None], random)
        timings = {"advance": advanced - started, "contour": drawn - advanced, "solve": time.perf_counter() - drawn}
        return Plan(plans[0], terms, timings, self._view(state, polyline, plans) if problem.want_view else None)

    def solve(
        self, state: Floats, polyline: Floats, warm_start: Floats, limits: Floats, random: np.random.Generator
    ) -> tuple[Floats, dict[str, float]]:
        """Plans (E, H, A), best first, and the best one's cost terms. The arrays are those of `Stages.solve`."""
        noise = random.standard_normal((1, *self.stages.solver.noise_shape), np.float32)
        plans, terms = self._solve(state, polyline, warm_start, noise, limits)
        return plans[0], dict(zip(TERMS, terms[0].tolist(), strict=True))

    def _warm_start(self, problem: Problem) -> Floats:
        """(1, H, A): what is left of the last plan, then holding still."""
        last = np.concatenate([problem.executed, problem.committed, problem.warm_start])[-1]
        warm_start = np.tile(last * self._absolute, (1, self.profile.horizon, 1))
        warm_start[0, : len(problem.warm_start)] = problem.warm_start
        return warm_start

    def _view(self, state: Floats, polyline: Floats, plans: Floats) -> View:
        predicted = self.stages.predict(torch.from_numpy(state), torch.from_numpy(plans)).numpy()
        contour = self.stages.model.encoder.decode(torch.from_numpy(polyline[0])).numpy()
        return View(contour, predicted[0], predicted[1:])
