"""Robots that move in the world model alone: for learning to plan, and to see whether plans lead anywhere."""

import torch
from torch import Tensor

from epcc.models.model import Model
from epcc.models.settings import PlannerSettings
from epcc.planner.stages import Stages
from epcc.training.steps import Steps

_ROBOTS = 24
_SPAN_S = 3.0  # of a demonstration that each has to cover
_MIN_GAP = 3.0  # steps of the demonstrations


class ImaginedRobots:
    """They start at rest: along the demonstrations, and twice as many where episodes of play begin."""

    def __init__(self, model: Model, demonstrations: Steps, play: Steps) -> None:
        self._world, self._space = world, space = model.world, model.actions
        firsts = torch.from_numpy(play.episodes.starts)
        shown = torch.randint(len(demonstrations.observed), (10_000,))
        played = firsts[torch.randint(len(firsts), (20_000,))]
        latents = model.encoder(torch.cat([demonstrations.observed[shown], play.observed[played]]))
        holds = space.encode(space.hold(torch.cat([demonstrations.previous[shown], play.previous[played]])))
        self._starts = world.state(*(rows[:, None].expand(-1, world.history, -1) for rows in (latents, holds)))
        self._reach = 1.1 * model.encoder(play.observed).abs().amax(dim=0).maximum(latents.abs().amax(dim=0))

    def draw(self, count: int, retention: float = 0.0) -> Tensor:
        """(count, S) starts. Only a model of several tables takes a retention."""
        state = self._starts[torch.randint(len(self._starts), (count,))]
        if self._world.tables:
            state[:, -1] = retention
        return state

    def stirred(self, state: Tensor) -> Tensor:
        """After enough random motions to fill the history."""
        for _ in range(self._world.history + 1):
            hold = self._space.hold(self._world.last_action(state))
            state = self._world.next(state, hold + 0.7 * torch.randn_like(hold))
        return state

    def going_on(self, state: Tensor, restart: float, retention: float = 0.0) -> Tensor:
        """With a new start for that share of the robots, and for those that have left what play covers."""
        goes_on = (torch.rand(len(state)) > restart) & (self._world.latent(state).abs() <= self._reach).all(dim=1)
        return state.where(goes_on[:, None], self.draw(len(state), retention))


def action_limits(model: Model) -> Tensor:
    """(3, A): low, high and the largest motion, in the task's units."""
    bounds = torch.tensor([[value.low, value.high] for value in model.task.action]).T
    return torch.cat([bounds, (model.actions.play_motion * model.actions.scale)[None]])


@torch.no_grad()
def searched_states(model: Model, settings: PlannerSettings, state: Tensor, steps: int) -> Tensor:
    """(B, S) → the states (at least `steps`, B, S) of robots that race along their contours."""
    stages, space, count, states = Stages(model, settings), model.actions, len(state), []
    limits = action_limits(model).expand(count, -1, -1)
    plans = space.hold(space.decode(model.world.last_action(state)))[:, None].expand(-1, stages.horizon, -1)
    for _ in range(0, steps, settings.replan_steps):
        polyline = stages.contour(state, torch.randn(count, model.generator.noise_size))
        plans = stages.solve(state, polyline, plans, torch.randn(count, *stages.solver.noise_shape), limits)[0][:, 0]
        for _ in range(settings.replan_steps):
            states.append(state := stages.advance(state, plans[:, 0]))
            plans = torch.cat([plans[:, 1:], space.hold(plans[:, -1:])], dim=1)
    return torch.stack(states)


@torch.no_grad()
def imagined_progress(model: Model, settings: PlannerSettings, demonstrations: Steps) -> float | None:
    """The median share of the way that plans cover, from a moment of a demonstration to one a few seconds later.

    They get as long as it took. The way is the objects' where those move, and otherwise the robot's. None where nothing
    goes far enough to tell.
    """
    world, span = model.world, max(1, round(_SPAN_S * model.task.rate_hz))
    rows = demonstrations.windows(0, span)
    latents = model.encoder(demonstrations.observed)
    for role in ("object", "robot"):
        metric = model.encoder.mask(role) / model.generator.step
        gaps = ((latents[rows[:, -1]] - latents) * metric).norm(dim=1)
        if len(far := torch.nonzero(gaps > _MIN_GAP)[:, 0]):
            break
    else:
        return None
    firsts = far[torch.randint(len(far), (_ROBOTS,))]
    history = demonstrations.windows(world.history - 1, 0)[firsts]
    state = world.state(latents[history], model.actions.encode(demonstrations.previous[history]))
    reached = world.latent(searched_states(model, settings, state, span))
    distances = ((reached - latents[rows[firsts, -1]]) * metric).norm(dim=2).nan_to_num(torch.inf)
    return float((1 - distances.amin(dim=0).minimum(gaps[firsts]) / gaps[firsts]).median())
