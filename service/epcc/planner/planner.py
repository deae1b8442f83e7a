"""The contouring controller, for one robot or for many at once."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings
from epcc.planner.cost import TERMS
from epcc.planner.ending import Ending
from epcc.planner.guard import Guard
from epcc.planner.problem import Misfit, Plan, Problem, Profile, Stretch, UntrustedError, View
from epcc.planner.runtime import Graph
from epcc.planner.sharing import ContourStore, SharedContours
from epcc.planner.sight import Sight
from epcc.planner.stages import Stages
from epcc.planner.surprise import Surprise

_MAX_LATENT = 20.0  # spreads from the centre of play: beyond it a sensor or a unit is wrong
_LEAN_SAMPLES = 32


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
            demonstration_s=bundle.manifest.demonstration_s,
            fitness=bundle.manifest.fitness,
        )
        self._absolute = space.absolute.numpy()
        self._contour_noise = model.generator.noise_size
        self._shared, self._surprise = SharedContours(stages, bundle.digest, settings), Surprise(bundle)
        self._guard, self._ending = Guard(bundle, self.profile.demonstrated_motion), Ending(model)
        state, action = torch.zeros(1, world.state_size), torch.zeros(1, space.size)
        history = [torch.zeros(1, world.history, size) for size in (world.latent_size, space.size)]
        self.see = Sight(model.task, model.eyes)
        self._encode = Graph(stages, stages.encode, torch.zeros(2, len(model.task.modelled)), batched=True)
        self._begin = Graph(stages, stages.begin, *history, batched=True)
        self._advance = Graph(stages, stages.advance, state, action, batched=True)
        self._contour = Graph(stages, stages.contour, state, torch.zeros(1, self._contour_noise), batched=True)
        samples = max(settings.search.elites, min(settings.search.samples, _LEAN_SAMPLES))
        lean = Stages(model, settings.changed({"search": {"samples": samples, "rounds": 1}}))
        self._searches = {False: _Search(stages), True: _Search(lean)}

    def encode(self, observed: Floats) -> Floats:
        return self._encode(observed)[0]

    def check(self, latents: Floats) -> None:
        if self.profile.pace_cap == 0:
            raise UntrustedError(self.profile.verdict)
        if not (np.abs(latents) <= _MAX_LATENT).all():
            raise UntrustedError("The observation is far outside what the model was trained on. Check its units.")

    def plan(self, problem: Problem) -> Plan:
        return self.plan_together([problem])[0]

    def plan_together(
        self, problems: Sequence[Problem], lean: bool = False, store: ContourStore | None = None
    ) -> list[Plan]:
        """Each plan is what it would be alone, within rounding. `lean` searches for one small round only."""
        started = time.perf_counter()
        misfits, surprises = self._review(problems)
        holds = list(map(self._guard.hold_reason, misfits))
        free = [row for row, hold in enumerate(holds) if not hold]
        plans = iter(
            self._plan([(problems[row], misfits[row], surprises[row]) for row in free], lean, store, started)
            if free
            else ()
        )
        return [
            Plan(problem.executed[:0], misfit=misfit, surprise=surprise, hold_reason=hold) if hold else next(plans)
            for problem, misfit, surprise, hold in zip(problems, misfits, surprises, holds, strict=True)
        ]

    def _plan(
        self,
        reviewed: Sequence[tuple[Problem, Misfit, float | None]],
        lean: bool,
        store: ContourStore | None,
        started: float,
    ) -> list[Plan]:
        problems = [problem for problem, _, _ in reviewed]
        randoms = [np.random.default_rng(problem.seed) for problem in problems]
        state = self._roll(problems, [problem.committed for problem in problems])[-1]
        advanced = time.perf_counter()
        noise = np.array([random.standard_normal(self._contour_noise, np.float32) for random in randoms])
        keys: Sequence[int | None] = [None] * len(problems)
        if store:
            polylines, keys = self._shared(
                state, problems, store, lambda rows: self._contour(state[rows], noise[rows])[0]
            )
        else:
            [polylines] = self._contour(state, noise)
        short = self._ending.short(state[:, : polylines.shape[2]], polylines)
        drawn = time.perf_counter()
        warm_starts = np.array([self._warm_start(problem) for problem in problems])
        limits = np.array([self._guard.limit(misfit, problem.limits) for problem, misfit, _ in reviewed])
        plans, terms = self.solve(state, polylines, warm_starts, limits, randoms, lean)
        stamps = {"advance": advanced - started, "contour": drawn - advanced, "solve": time.perf_counter() - drawn}
        timings = {stage: seconds / len(problems) for stage, seconds in stamps.items()}
        endings = [self._ending.add(one.ended_s, short[row], one.steps_since_plan) for row, one in enumerate(problems)]
        return [
            Plan(
                plans[row, 0],
                terms[row],
                timings,
                self._view(state[row], polylines[row], plans[row]) if problem.want_view else None,
                keys[row],
                misfit,
                surprise,
                self._guard.slow_reason(misfit),
                ended_s=ended_s,
                at_end=at_end,
            )
            for row, ((problem, misfit, surprise), (ended_s, at_end)) in enumerate(zip(reviewed, endings, strict=True))
        ]

    def solve(
        self,
        state: Floats,
        polylines: Floats,
        warm_starts: Floats,
        limits: Floats,
        randoms: Sequence[np.random.Generator],
        lean: bool,
    ) -> tuple[Floats, list[dict[str, float]]]:
        """Plans (B, E, H, A), best first, and the best one's cost terms. The arrays are those of `Stages.solve`."""
        search = self._searches[lean]
        noise = np.array([random.standard_normal(search.noise_shape, np.float32) for random in randoms])
        plans, terms = search.graph(state, polylines, warm_starts, noise, limits)
        return plans, [dict(zip(TERMS, row, strict=True)) for row in terms.tolist()]

    def _review(self, problems: Sequence[Problem]) -> tuple[list[Misfit], list[float | None]]:
        """Predicts what each robot has done since its last plan, for the guard and for the operators' metric."""
        misfits = [problem.misfit for problem in problems]
        surprises: list[float | None] = [None] * len(problems)
        known = {row: problem.stretch for row, problem in enumerate(problems) if problem.stretch}
        if not (stretches := list(known.values())):
            return misfits, surprises
        states = self._roll(stretches, [one.actions for one in stretches])
        before, first, last = np.array(
            [(one.latents[-1], one.outcomes[0], one.outcomes[-1]) for one in stretches]
        ).swapaxes(0, 1)
        size, steps = before.shape[1], [len(one.actions) for one in stretches]
        weighed = self._guard.weigh([misfits[row] for row in known], steps, before, states[-1][:, :size], last)
        ratios = self._surprise(before, states[1][:, :size], first)
        for (row, stretch), misfit, ratio in zip(known.items(), weighed, ratios, strict=True):
            misfits[row], surprises[row] = misfit, ratio if len(stretch.outcomes) == len(stretch.actions) else None
        return misfits, surprises

    def _roll(
        self, starts: Sequence[Problem | Stretch], actions: Sequence[Floats], retentions: Floats | None = None
    ) -> list[Floats]:
        """The states (B, S) at first and after each step. A row whose actions have run out stays as it is."""
        states = self._begin(np.array([one.latents for one in starts]), np.array([one.executed for one in starts]))
        if retentions is not None:  # (B,) of other tables than its own
            states[0][:, -1] = retentions
        for step in range(max(map(len, actions))):
            rows = [row for row, each in enumerate(actions) if step < len(each)]
            taken = np.array([actions[row][step] for row in rows])
            if len(rows) == len(actions):
                states += self._advance(states[-1], taken)
            else:
                states.append(states[-1].copy())
                [states[-1][rows]] = self._advance(states[-1][rows], taken)
        return states

    def _warm_start(self, problem: Problem) -> Floats:
        """(H, A): what is left of the last plan, then holding still."""
        last = next(actions for actions in (problem.warm_start, problem.committed, problem.executed) if len(actions))[
            -1
        ]
        warm_start = np.empty((self.profile.horizon, len(last)), np.float32)
        warm_start[: len(problem.warm_start)] = problem.warm_start
        warm_start[len(problem.warm_start) :] = last * self._absolute
        return warm_start

    def _view(self, state: Floats, polyline: Floats, plans: Floats) -> View:
        predicted = self.stages.predict(torch.from_numpy(state[None]), torch.from_numpy(plans)).numpy()
        contour = self.stages.model.encoder.decode(torch.from_numpy(polyline)).numpy()
        shown = len(self.profile.task.observed)
        return View(contour[:, :shown], predicted[0, :, :shown], predicted[1:, :, :shown])


class _Search:
    def __init__(self, stages: Stages) -> None:
        world, self.noise_shape = stages.model.world, stages.solver.noise_shape
        shapes = [
            (world.state_size,),
            (1 + len(stages.model.generator.reach), world.latent_size),
            (stages.horizon, world.action_size),
            self.noise_shape,
            (3, world.action_size),
        ]
        self.graph = Graph(stages, stages.solve, *(torch.zeros(1, *shape) for shape in shapes), batched=True)
