"""Training the pilot, in imagination. Gradients pass through the world model, and a critic values what lies beyond."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from epcc.models.model import Model
from epcc.models.pilot import Pilot, PilotShape, StateNetwork
from epcc.models.settings import PlannerSettings
from epcc.training.destination import Destination, find_destination, object_region
from epcc.training.imagination import ImaginedRobots, action_limits, searched_states
from epcc.training.optimise import optimise
from epcc.training.steps import Steps

_BATCH, _ROBOTS = 256, 8192
_UNROLL_S, _MOST_UNROLL = 0.4, 12
_DISCOUNT_S, _LIFE_S = 2.0, 5.0  # an imagined robot starts over after about that life
_TRACE = 0.8  # λ of the critic's targets
_VALUE_UNIT, _MOST_VALUE = 10.0, 40.0
_AWAY, _ASTRAY = 1.2, 0.6  # weights, for a second
_FRINGE = 0.02  # wider than the one that it leaves to the contour, so that it learns to keep clear of that
_SMOOTHNESS = 0.003
_OVERREACH = 0.02  # without it, a policy that is pressed against a limit gets no gradient, and stays there
_TRIALS, _ARRIVALS = 48, 0.9
_MOST_TIME = 0.85  # of the search's. Imagination flatters the pilot, which was trained there.


class Trainee:
    """A pilot that is not yet part of its model."""

    def __init__(
        self, model: Model, shape: PilotShape, destination: Destination, demonstrations: Steps, play: Steps
    ) -> None:
        self._model, self._shape = model, shape
        self.pilot = Pilot(model.encoder, model.world.state_size, model.actions.size, shape)
        self.pilot.destination.copy_(destination.latent)
        self.pilot.metric.copy_(destination.metric)
        self.pilot.region.copy_(destination.region)
        self._robots, self._range = ImaginedRobots(model, demonstrations, play), _Range(model, demonstrations)
        self._trial_steps = round(demonstrations.episodes.lengths.mean() / 2)

    def train(self, steps: int) -> None:
        critic = StateNetwork(self._model.encoder, self._model.world.state_size, 1, self._shape)
        _train(self._model, self.pilot, critic, self._robots, self._range, steps)

    def join_if_quicker(self, settings: PlannerSettings) -> None:
        """Than the contour, in imagination."""
        model, pilot = self._model, self.pilot.requires_grad_(False).eval()
        if _beats_the_contour(model, pilot, settings, self._robots, self._trial_steps):
            model.pilot, model.shape = pilot, model.shape.model_copy(update={"pilot": self._shape})


def trainee_for(
    model: Model, shape: PilotShape, settings: PlannerSettings, demonstrations: Steps, play: Steps
) -> Trainee | None:
    """Only where shortcuts are safe to take.

    A grasp or a coasting object forgives too little: there, a pilot's gambles on the world model's errors cost more
    than they save.
    """
    if not settings.shortcuts or model.task.grips or model.world.tables or settings.cost.coasting_steps:
        return None
    destination = find_destination(model, demonstrations)
    return Trainee(model, shape, destination, demonstrations, play) if destination else None


class _Range:
    """Of the latent and the absolute actions: what the demonstrations cover, less the objects' fringe."""

    def __init__(self, model: Model, demonstrations: Steps) -> None:
        self._world, self._space = model.world, model.actions
        latents = model.encoder(demonstrations.observed)
        (low, high), region = latents.aminmax(dim=0), object_region(model, latents, _FRINGE)
        least, most = self._space.hold(self._space.encode(demonstrations.actions)).aminmax(dim=0)
        self._low = torch.cat([low.maximum(region[0]), least])
        self._high = torch.cat([high.minimum(region[1]), most])
        self._units = torch.cat([model.generator.step, torch.ones(self._space.size)])

    def excess(self, state: Tensor) -> Tensor:
        """(B, S) → (B,) how far beyond it a state is, in steps."""
        values = torch.cat([self._world.latent(state), self._space.hold(self._world.last_action(state))], dim=1)
        return ((values - values.clamp(self._low, self._high)) / self._units).abs().sum(dim=1)


def _train(
    model: Model, pilot: Pilot, critic: StateNetwork, imagined: ImaginedRobots, shown: _Range, steps: int
) -> None:
    world, rate_hz = model.world, model.task.rate_hz
    unroll, discount = min(_MOST_UNROLL, max(2, round(_UNROLL_S * rate_hz))), math.exp(-1 / (_DISCOUNT_S * rate_hz))
    robots = imagined.draw(_ROBOTS)
    stirred = imagined.stirred(robots)
    for network in (pilot, critic):
        network.features.fit(stirred)
    steady = deepcopy(critic).requires_grad_(False)  # trails the critic, and is what both learn from
    shake = _Shake(model, stirred)

    def loss() -> Tensor:
        for trailing, leading in zip(steady.parameters(), critic.parameters(), strict=True):
            trailing.lerp_(leading.detach(), 0.2)
        batch = torch.randperm(_ROBOTS)[:_BATCH]
        states, costs, strain = [robots[batch]], [], torch.zeros(_BATCH)
        for _ in range(unroll):
            urge = pilot(states[-1])
            wanted = _wanted(model, states[-1], urge + 0.1 * torch.rand(_BATCH, 1) * torch.randn_like(urge))
            action = _within_bounds(model, wanted)
            strain = strain + ((urge.abs() - 1).clamp(min=0).square() + (wanted - action).square()).sum(dim=1)
            jerk = (action - world.last_action(states[-1])).square().sum(dim=1)
            states.append(shake.step(states[-1], action))
            states[-1].register_hook(_tame)  # type: ignore[no-untyped-call]
            # Flat within the destination, and nearly so far from it: what counts is arriving soon.
            away = pilot.distance(world.latent(states[-1])).pow(4).log1p()
            astray = shown.excess(states[-1]).clamp(max=100)
            costs.append((_AWAY * away + _ASTRAY * astray) / rate_hz + _SMOOTHNESS * jerk)
        visited = torch.stack(states[:-1]).detach()
        total = target = _VALUE_UNIT * steady(states[-1])[:, 0]
        later = [*(_VALUE_UNIT * steady(state)[:, 0] for state in visited[1:]), target]
        targets = []
        for cost, value in zip(reversed(costs), reversed(later), strict=True):
            total = cost + discount * total
            target = (cost + discount * value.lerp(target, _TRACE)).detach()
            targets.append(target.clamp(0, _MOST_VALUE))
        robots[batch] = imagined.going_on(states[-1].detach(), restart=unroll / (_LIFE_S * rate_hz))
        values = _VALUE_UNIT * critic(visited.flatten(0, 1))[:, 0]
        return smooth_l1_loss(values, torch.cat(targets[::-1])).add((total + _OVERREACH * strain).mean())

    for frozen in (model, steady):
        frozen.train()  # they, too, run in the faster precision
    networks = nn.ModuleList([pilot, critic])
    optimise(networks, loss, steps, "Pilot", rate=0.01, line=1, carried=[robots, *steady.parameters()])
    model.eval()


class _Shake:
    """Steps the world model, and moves the objects by about the error that it expects of itself."""

    def __init__(self, model: Model, moving: Tensor) -> None:
        self._world = world = model.world
        typical = model.encoder.balance(world.latent(moving) - world.previous_latent(moving))
        self._spread = (typical * model.encoder.mask("object") / 2)[:, None] * torch.eye(len(typical), world.state_size)

    def step(self, state: Tensor, action: Tensor) -> Tensor:
        [state], doubts = self._world.doubtful_rollout(state, [action])
        if doubts is None:
            return state
        return state + doubts.detach().T.clamp(max=1).exp() * torch.randn(len(state), len(self._spread)) @ self._spread


def _tame(slope: Tensor) -> Tensor:
    """Through a collision, one robot's gradient can outweigh all the others'."""
    sizes = slope.norm(dim=1, keepdim=True)
    tamed: Tensor = slope * (3 * sizes.median() / sizes.clamp(min=1e-12)).clamp(max=1)
    return tamed


def _wanted(model: Model, state: Tensor, urge: Tensor) -> Tensor:
    return model.actions.hold(model.world.last_action(state)) + urge.tanh() * model.actions.play_motion


def _within_bounds(model: Model, actions: Tensor) -> Tensor:
    return actions.clamp(*model.actions.encode(action_limits(model)[:2]))


@torch.no_grad()
def _beats_the_contour(
    model: Model, pilot: Pilot, settings: PlannerSettings, imagined: ImaginedRobots, steps: int
) -> bool:
    """Whether it nearly always arrives within so many steps, and on average clearly sooner than the search does."""
    piloted = [imagined.draw(_TRIALS)]
    for _ in range(steps):
        state = piloted[-1]
        piloted.append(model.world.next(state, _within_bounds(model, _wanted(model, state, pilot(state)))))
    ours, theirs = (
        (~(pilot.distance(model.world.latent(states)) < 1.5)).cummin(dim=0).values.sum(dim=0)
        for states in (torch.stack(piloted[1:]), searched_states(model, settings, piloted[0], steps)[:steps])
    )
    return bool((ours < steps).float().mean() >= _ARRIVALS and ours.sum() < _MOST_TIME * theirs.sum())
