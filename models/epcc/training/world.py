"""Training the world model and the inverse model on play."""

import torch
from torch import Tensor

from epcc.data.episodes import DataError
from epcc.models.model import Model
from epcc.models.world import WorldModel
from epcc.training.optimise import optimise
from epcc.training.steps import Steps

_UNROLL = 2
_BATCH = 512
_DOUBT = 0.2  # weight of learning its own error
_FOLLOWING = 0.3  # of the gap to a command that a step closes, where the data does not say
_PLENTY = 280_000  # clips; with fewer, a network must be kept from learning them by heart
_DECAY, _MOST_DECAY = 0.02, 0.1
_HELD_OUT_SHARE = 0.03
_HELD_OUT_HORIZON = 8


def scarcity(clips: int) -> float:
    """How many times more play would be plenty; at least 1."""
    return max(1.0, _PLENTY / clips)


class Clips:
    """Every stretch of play with a full horizon ahead. Before an episode starts, the scene is taken to be at rest."""

    def __init__(self, model: Model, play: Steps, held_out: bool) -> None:
        self._world, self._play = model.world, play
        self._latents, self._actions = model.encoder(play.observed), model.actions.encode(play.previous)
        rows = play.windows(model.world.history - 1, _HELD_OUT_HORIZON if held_out else _UNROLL)
        ends = play.episodes.ends
        split = int(ends[max(0, len(ends) - 1 - max(1, round(len(ends) * _HELD_OUT_SHARE)))])
        self._rows = rows[(rows[:, -1] > rows[:, -2]) & ((rows[:, 0] >= split) == held_out)]
        if not len(self._rows):
            raise DataError(f"Play needs two or more episodes, each of more than {_HELD_OUT_HORIZON} steps.")

    @property
    def scarcity(self) -> float:
        return scarcity(len(self._rows))

    def draw_rows(self, count: int) -> Tensor:
        """(count, K + H) consecutive rows of the play."""
        return self._rows[torch.randint(len(self._rows), (count,))]

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """States (count, S), the actions that follow (H, count, A), and the latents after them (H, count, D)."""
        rows = self.draw_rows(count)
        past, future = rows[:, : self._world.history], rows[:, self._world.history :].T
        state = self._world.state(self._latents[past], self._actions[past], self._play.retention_at(rows[:, 0]))
        return state, self._actions[future], self._latents[future]


def train_world(model: Model, clips: Clips, steps: int) -> None:
    world = model.world
    state, actions, latents = clips.draw(100_000)
    weights = change_weights(model, clips)
    world.fit_linear(state, actions[0], latents[0], weights.reciprocal(), _following(model))
    model.inverse.fit(torch.cat([world.latent(state), *latents[: model.inverse.span - 1]], dim=1), actions[0])
    decay = min(_MOST_DECAY, _DECAY * clips.scarcity**0.8)
    optimise(world, lambda: prediction_loss(world, *clips.draw(_BATCH), weights), steps, "World model", decay=decay)


def _following(model: Model) -> Tensor:
    """(S + A, D): the change of latent, up to a constant, if each commanded value heads for its command."""
    world, encoder = model.world, model.encoder
    prior = torch.zeros(world.state_size + world.action_size, encoder.size)
    plain = {source.name: index for index, source in enumerate(encoder.sources) if not source.angle}
    for column, value in enumerate(model.task.action):
        if (index := plain.get(value.commands or "")) is not None and encoder.sources[index].unit == value.unit:
            prior[index, index] = -_FOLLOWING
            prior[world.state_size + column, index] = _FOLLOWING * model.actions.scale[column] / encoder.spread[index]
    return prior


def change_weights(model: Model, clips: Clips) -> Tensor:
    """(D,): counts each latent dimension in typical steps of play."""
    state, _, latents = clips.draw(100_000)
    typical_change = model.encoder.balance(latents[0] - model.world.latent(state))
    return typical_change.clamp(min=0.1 * float(typical_change.max()) + 1e-9).reciprocal()


def prediction_loss(world: WorldModel, state: Tensor, actions: Tensor, latents: Tensor, weights: Tensor) -> Tensor:
    """The first three are those of `Clips.draw`."""
    states, doubts = world.doubtful_rollout(state, actions.unbind())
    error = (world.latent(torch.stack(states)) - latents) * weights
    # Nearly the distance, not its square: a few chaotic collisions must not blur all the gentle contacts.
    distances = (error.square().sum(dim=-1) + 0.05**2).sqrt()
    if doubts is None:
        return distances.mean()
    # Draws exp(doubt) to the mean distance, however rare the large ones are. Only the slope is capped: a cap on the
    # doubt itself would leave nothing to pull back one that has passed it.
    slope = (doubts.clamp(max=5).exp() - distances).detach()
    return (distances + _DOUBT * slope * (doubts - doubts.detach())).mean()


@torch.no_grad()
def prediction_errors(model: Model, clips: Clips) -> tuple[Tensor, Tensor]:
    """Absolute errors (H, clips, O) in the task's units: the world model's, and those of predicting no change."""
    state, actions, latents = clips.draw(4000)
    predicted, unchanged = _predict(model.world, state, actions), model.world.latent(state).expand_as(latents)
    return model.encoder.distance(predicted, latents), model.encoder.distance(unchanged, latents)


@torch.no_grad()
def coasting_steps(model: Model, clips: Clips) -> float:
    """How many times its last step a moving object goes on for, once the robot holds still."""
    world, objects = model.world, model.encoder.mask("object")
    state = clips.draw(4000)[0]
    wait = max(1, round(0.4 * model.task.rate_hz))  # long enough for the robot itself to stop
    states = world.rollout(state, [model.actions.hold(world.last_action(state))] * 2 * wait)
    first, second, third = (
        ((world.latent(moment) - world.previous_latent(moment)) * objects).norm(dim=1)
        for moment in (state, states[wait - 1], states[-1])
    )
    moving = first > first.mean()
    if not moving.any() or (second / first)[moving].median() < 0.1:
        return 0.0
    retention = min(float((third / second)[moving].nanmedian()) ** (1 / wait), 1 - 1 / (5 * wait))
    return float(retention / (1 - retention))


def _predict(world: WorldModel, state: Tensor, actions: Tensor) -> Tensor:
    return world.latent(torch.stack(world.rollout(state, actions.unbind())))
