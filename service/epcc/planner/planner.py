"""The contouring controller, for one robot or for many at once."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from epcc.data.episodes import Floats
from epcc.models.bundle import Bundle
from epcc.models.settings import PlannerSettings
from epcc.planner.ending import Ending
from epcc.planner.guard import Guard
from epcc.planner.noise import normal, seeded
from epcc.planner.problem import Misfit, Plan, Problem, Profile, Stretch, UntrustedError, View
from epcc.planner.runtime import Graph
from epcc.planner.search import Search, lean_settings
from epcc.planner.sharing import ContourStore, SharedContours
from epcc.planner.shortcuts import Shortcuts
from epcc.planner.sight import Sight
from epcc.planner.stages import Stages
from epcc.planner.surprise import Surprise

_MAX_LATENT = 20.0  # spreads from the centre of play: beyond it a sensor or a unit is wrong
_STRIDE = 2  # steps of the world model in one call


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
        self.see = Sight(model.task, model.eyes)
        # Two rows are usual here: two new observations, and a robot's past beside its future.
        self._encode = Graph(stages, stages.encode, torch.zeros(2, len(model.task.modelled)), batched=True)
        history = [torch.zeros(2, world.history, size) for size in (world.latent_size, space.size)]
        self._begin = Graph(stages, stages.begin, *history, batched=True)
        states, actions = torch.zeros(2, world.state_size), torch.zeros(2, _STRIDE, space.size)
        self._stride = Graph(stages, stages.stride, states, actions, batched=True)
        self._contour = Graph(stages, stages.contour, states[:1], torch.zeros(1, self._contour_noise), batched=True)
        self._searches = {False: Search(stages), True: Search(Stages(model, lean_settings(settings)))}
        racing = settings.shortcuts and settings.cost.kind == "racing"
        self._shortcuts = Shortcuts(stages, model.pilot) if racing and model.pilot else None

    def use_gpu(self, batch: int) -> None:
        """Moves the heavy stages of `plan_together` to the GPU, where that is quicker for `batch` robots or fewer."""
        self._contour.use_gpu(batch)
        for solver in filter(None, (*self._searches.values(), self._shortcuts)):
            solver.graph.use_gpu(batch)

    def encode(self, observed: Floats) -> Floats:
        return self._encode(observed)[0]

    def check(self, latents: Floats) -> None:
        if self.profile.pace_cap == 0:
            raise UntrustedError(self.profile.verdict)
        if not np.abs(latents).max() <= _MAX_LATENT:
            raise UntrustedError("The observation is far outside what the model was trained on. Check its units.")

    def plan(self, problem: Problem) -> Plan:
        return self.plan_together([problem])[0]

    @np.errstate(over="ignore", invalid="ignore")  # an exploding rollout fails every comparison, and needs no warning
    def plan_together(
        self, problems: Sequence[Problem], lean: bool = False, store: ContourStore | None = None
    ) -> list[Plan]:
        """Each plan is what it would be alone, within rounding.

        `lean` searches for one small round only, as does any plan whose contour is idle.
        """
        started = time.perf_counter()
        states, misfits, surprises = self._advance(problems)
        holds = list(map(self._guard.hold_reason, misfits))
        free = [row for row, hold in enumerate(holds) if not hold]
        reviewed = [(problems[row], misfits[row], surprises[row]) for row in free]
        plans = iter(self._plan(_rows(states, free), reviewed, lean, store, started) if free else ())
        return [
            Plan(problem.executed[:0], misfit=misfit, surprise=surprise, hold_reason=hold) if hold else next(plans)
            for problem, misfit, surprise, hold in zip(problems, misfits, surprises, holds, strict=True)
        ]

    def _plan(
        self,
        state: Floats,
        reviewed: Sequence[tuple[Problem, Misfit, float | None]],
        lean: bool,
        store: ContourStore | None,
        started: float,
    ) -> list[Plan]:
        problems = [problem for problem, _, _ in reviewed]
        randoms = [seeded(problem.seed) for problem in problems]
        advanced = time.perf_counter()
        noise = normal(randoms, (self._contour_noise,))
        keys: Sequence[int | None] = [None] * len(problems)
        if store:
            polylines, keys = self._shared(
                state, problems, store, lambda rows: self._contour(state[rows], noise[rows])[0]
            )
        else:
            [polylines] = self._contour(state, noise)
        reaches = self._ending.reach(state[:, : polylines.shape[2]], polylines)
        drawn = time.perf_counter()
        limits = np.array([self._guard.limit(misfit, problem.limits) for problem, misfit, _ in reviewed])
        misfits = [misfit for _, misfit, _ in reviewed]
        given = (state, polylines, self._warm_starts(problems), limits)
        shortcuts = self._shortcuts(state, polylines, limits, misfits) if self._shortcuts else {}
        leans = {row: lean or reach.idle for row, reach in enumerate(reaches) if row not in shortcuts}
        solved = shortcuts | self._solve_each(given, randoms, leans)
        stamps = {"advance": advanced - started, "contour": drawn - advanced, "solve": time.perf_counter() - drawn}
        timings = {stage: seconds / len(problems) for stage, seconds in stamps.items()}
        answers = []
        for row, (problem, misfit, surprise) in enumerate(reviewed):
            plans, terms = solved[row]
            ended_s, at_end = self._ending.add(problem.ended_s, reaches[row].short, problem.steps_since_plan)
            answers.append(
                Plan(
                    plans[0],
                    terms,
                    timings,
                    self._view(state[row], polylines[row], plans) if problem.want_view else None,
                    keys[row],
                    misfit,
                    surprise,
                    self._guard.slow_reason(misfit),
                    ended_s=ended_s,
                    at_end=at_end,
                    budget="shortcut" if row in shortcuts else "lean" if leans[row] else "full",
                )
            )
        return answers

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
        return self._searches[lean](state, polylines, warm_starts, limits, randoms)

    def _solve_each(
        self, given: Sequence[Floats], randoms: Sequence[np.random.Generator], leans: dict[int, bool]
    ) -> dict[int, tuple[Floats, dict[str, float]]]:
        """By row, the plans and terms from `solve` of each robot in `leans`, at its own budget."""
        solved: dict[int, tuple[Floats, dict[str, float]]] = {}
        for lean in set(leans.values()):
            rows = [row for row, own in leans.items() if own == lean]
            state, polylines, warm_starts, limits = (_rows(array, rows) for array in given)
            plans, terms = self.solve(state, polylines, warm_starts, limits, [randoms[row] for row in rows], lean)
            solved |= {row: (plans[index], terms[index]) for index, row in enumerate(rows)}
        return solved

    def _advance(self, problems: Sequence[Problem]) -> tuple[Floats, list[Misfit], list[float | None]]:
        """The states (B, S) where the committed actions end.

        The same call predicts what each robot has done since its last plan, for the guard and the operators' metric.
        """
        misfits, count = [problem.misfit for problem in problems], len(problems)
        surprises: list[float | None] = [None] * count
        known = {row: problem.stretch for row, problem in enumerate(problems) if problem.stretch}
        stretches = list(known.values())
        actions = [problem.committed for problem in problems] + [one.actions for one in stretches]
        stepped, states = self._roll([*problems, *stretches], actions)
        if not known:
            return states, misfits, surprises
        before, first, last = np.array(
            [(one.latents[-1], one.outcomes[0], one.outcomes[-1]) for one in stretches]
        ).swapaxes(0, 1)
        size, steps = before.shape[1], [len(one.actions) for one in stretches]
        weighed = self._guard.weigh([misfits[row] for row in known], steps, before, states[count:, :size], last)
        ratios = self._surprise(before, stepped[count:, :size], first)
        for (row, stretch), misfit, ratio in zip(known.items(), weighed, ratios, strict=True):
            misfits[row], surprises[row] = misfit, ratio if len(stretch.outcomes) == len(stretch.actions) else None
        return states[:count], misfits, surprises

    def _roll(
        self, starts: Sequence[Problem | Stretch], actions: Sequence[Floats], retentions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The states (B, S) after each row's first action, if it has one, and after all of them."""
        [states] = self._begin(np.array([one.latents for one in starts]), np.array([one.executed for one in starts]))
        if retentions is not None:  # (B,) of other tables than its own
            states[:, -1] = retentions
        stepped, rows = states, list(range(len(starts)))
        for step in range(0, max(map(len, actions)), _STRIDE):
            taken = np.zeros((len(rows), _STRIDE, len(self._absolute)), np.float32)
            pieces = [actions[row][step : step + _STRIDE] for row in rows]
            for padded, piece in zip(taken, pieces, strict=True):
                padded[: len(piece)] = piece
            [reached] = self._stride(_rows(states, rows), taken)
            stepped = stepped if step else reached[:, 0]
            for index, (row, piece) in enumerate(zip(rows, pieces, strict=True)):
                if len(piece):
                    states[row] = reached[index, len(piece) - 1]
            rows = [row for row in rows if len(actions[row]) > step + _STRIDE]
        return stepped, states

    def _warm_starts(self, problems: Sequence[Problem]) -> Floats:
        """(B, H, A): what is left of the last plan, then holding still."""
        warm_starts = np.empty((len(problems), self.profile.horizon, len(self._absolute)), np.float32)
        for row, problem in enumerate(problems):
            left, committed = problem.warm_start, problem.committed
            latest = left if len(left) else committed if len(committed) else problem.executed
            warm_starts[row] = latest[-1] * self._absolute
            warm_starts[row, : len(left)] = left
        return warm_starts

    def _view(self, state: Floats, polyline: Floats, plans: Floats) -> View:
        predicted = self.stages.predict(torch.from_numpy(state[None]), torch.from_numpy(plans)).numpy()
        contour = self.stages.model.encoder.decode(torch.from_numpy(polyline)).numpy()
        shown = len(self.profile.task.observed)
        return View(contour[:, :shown], predicted[0, :, :shown], predicted[1:, :, :shown])


def _rows(array: Floats, rows: list[int]) -> Floats:
    """`rows` ascend. Most often they are all, and need no copy."""
    return array if len(rows) == len(array) else array[rows]
