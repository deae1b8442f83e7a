"""Play aimed at where a world model is wrong. It sees only observations and the learned models."""

import logging
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from epcc.bench.trials import Course
from epcc.client import Session
from epcc.data.episodes import Episodes, Floats
from epcc.data.recorder import Recorder
from epcc.models.bundle import Bundle
from epcc.planner.planner import Planner
from epcc.planner.problem import Plan, Problem
from epcc.planner.surprise import Surprise
from epcc.service.local import LocalLink
from epcc.sim.observation import Observation
from epcc.sim.tasks import Environment, Purpose, start_seed

_DETOURS = 8  # drawn for each plan
_WIDEST = 0.5  # their spread, as a share of the search's first noise
_PACE = 3.0  # against the demonstrations', roughly, of a model with no cap
# As shares of the time that the task should take at that pace:
_PATIENCE, _LONGEST = 0.5, 2.0
_TRIES = 10  # starts on end at which the planner may refuse to move


class Explorer(Planner):
    """Does the task with no regard for its own doubts, and takes the detours that it doubts most.

    So it goes where the model is too hopeful, which is where a planner would be led astray. All limits still apply.
    """

    def __init__(self, bundle: Bundle) -> None:
        settings = bundle.manifest.planner
        super().__init__(bundle, settings.changed({"cost": {"doubt_weight": 0}}))
        self.erred = False  # whether it has been wrong since this was last cleared
        self._model, self._widest, self._ratios = bundle.model, _WIDEST * settings.search.first_noise, Surprise(bundle)

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        if (stretch := problem.stretch) and plan.misfit and plan.misfit.error is not None:
            outcome = stretch.outcomes[-1:]
            [ratio] = self._ratios(stretch.latents[-1:], outcome - plan.misfit.error, outcome)
            self.erred |= (ratio or 0) > len(stretch.actions)
        return plan if plan.hold_reason or plan.slow_reason else replace(plan, actions=self._detour(problem, plan))

    def _detour(self, problem: Problem, plan: Plan) -> Floats:
        """(H, A). Each episode has a spread of its own, so some keep close to the plan."""
        world, space, limits = self._model.world, self._model.actions, problem.limits
        absolute, steps = space.absolute.numpy(), self.profile.replan_steps
        spread = self._widest * np.random.default_rng(problem.seed[:1]).random() * space.scale.numpy()
        spread[self.profile.task.grips] = 0  # a grip that flutters would drop what it holds
        noise = spread * np.random.default_rng([*problem.seed, 1]).standard_normal((steps, _DETOURS, space.size))
        detours, last = np.repeat(plan.actions[:, None], _DETOURS, axis=1), problem.executed[-1]
        for step in range(steps):
            low, high = last * absolute - limits.max_motion, last * absolute + limits.max_motion
            wanted = detours[step] + noise[step] + absolute * noise[:step].sum(axis=0)
            last = detours[step] = wanted.clip(low, high).clip(limits.low, limits.high)
        state = self.stages.begin(torch.tensor(problem.latents[None]), torch.tensor(problem.executed[None]))
        _, doubts = world.doubtful_rollout(state.expand(_DETOURS, -1), space.encode(torch.tensor(detours[:steps])))
        return detours[:, 0 if doubts is None else int(doubts.exp().sum(dim=0).argmax())]


def explore(bundle: Bundle, course: Course, recorder: Recorder, steps: int, seed: int) -> None:
    """Adds episodes until the recording has so many steps. Every step that the robot takes is in it."""
    if (done := sum(recorder.lengths)) >= steps:
        return
    logging.getLogger("epcc.client").setLevel(logging.ERROR)  # being slowed and held is to be expected
    explorer, shown = Explorer(bundle), bundle.manifest.data["demonstrations"]
    task_steps = shown.steps / shown.episodes / (explorer.profile.pace_cap or _PACE)
    patience = max(_PATIENCE * task_steps, course.rate_hz)
    longest = round(max(_LONGEST * task_steps, 2 * patience))
    with (
        course.make() as environment,
        Session(LocalLink({"explorer": explorer}), "explorer", realtime=False) as session,
        tqdm(total=steps, initial=done, desc="Targeted play", unit="step", disable=None) as progress,
    ):
        while left := steps - sum(recorder.lengths):
            for attempt in range(_TRIES):
                start = start_seed(Purpose.PLAY, seed, _TRIES * len(recorder.lengths) + attempt)
                if episode := _play(environment, session, explorer, start, min(left, longest), patience):
                    recorder.add(episode)
                    progress.update(len(episode.actions))
                    break
            else:
                reason = session.chunk and session.chunk.hold_reason
                raise ValueError(f"The planner would not move from {_TRIES} starts of {course.name}. {reason}")


def _play(
    environment: Environment, session: Session, explorer: Explorer, start: int, longest: int, patience: float
) -> Episodes | None:
    """It ends once the model has been right for `patience` steps, or the planner holds or has reached its end."""
    keys = [*explorer.profile.task.observations, *explorer.profile.task.cameras]
    dull = -patience  # twice as long at first: the robot has yet to reach anything
    observations: list[Observation] = []
    actions: list[Floats] = []
    session.reset(start)
    observation, _ = environment.reset(seed=start)
    while len(actions) < longest and dull < patience:
        explorer.erred = False
        action = session.act(observation)
        if session.chunk and (session.chunk.hold_reason or session.chunk.at_end):
            break
        observations.append({key: np.array(observation[key]) for key in keys})  # an environment may reuse its arrays
        actions.append(action)
        dull = 0 if explorer.erred else dull + 1
        observation, _, terminated, truncated, _ = environment.step(action)
        if terminated or truncated:
            break
    return Episodes.single(observations, actions) if actions else None
