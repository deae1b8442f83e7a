"""One world model for several tables, which differ in how long objects coast on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from epcc.data.episodes import DataError, Episodes
from epcc.models.bundle import Table
from epcc.models.model import Model
from epcc.training.defaults import default_settings
from epcc.training.steps import Steps

_NUMBER = " table"  # the key of a column that no task can have
_KINDS = 8  # of table that the planner tells apart
_MOVING = 0.3  # typical steps of play
_MIN_STEPS = 200
_MODE_SHARE = 0.15
_MOST_RETENTION = 0.97
_MIN_SPAN = 0.02  # of retention, between the extremes


def numbered(play: Episodes, steps: Sequence[int]) -> Episodes:
    """Marks each row with its table, so that the episodes may be reordered. `steps` counts the rows of each."""
    numbers = np.repeat(np.arange(len(steps), dtype=np.float32), steps)[:, None]
    return replace(play, observations={**play.observations, _NUMBER: numbers})


def with_retentions(model: Model, play: Steps) -> Steps:
    """Measures each table of `numbered` play.

    A push may do anything to an object's speed, but every untouched step keeps the same share of it. So the
    retention is the commonest ratio of two successive speeds.
    """
    numbers = torch.from_numpy(play.episodes.observations[_NUMBER][:, 0]).long()
    rows = play.windows(1, 1)
    objects = (model.encoder(play.observed) * model.encoder.mask("object"))[rows]
    before, after = objects.diff(dim=1).norm(dim=2).unbind(dim=1)
    moving = (before > _MOVING * before.square().mean().sqrt()) & (rows[:, 2] > rows[:, 1])
    retentions = []
    for number in range(int(numbers.max()) + 1):
        if len(ratios := (after / before)[moving & (numbers == number)]) < _MIN_STEPS:
            raise DataError(f"Objects move in only {len(ratios)} steps of --play number {number + 1}. Record more.")
        retentions.append(min(_mode(ratios), _MOST_RETENTION))
    if max(retentions) - min(retentions) < _MIN_SPAN:
        raise DataError("Objects coast equally far in every --play, so these are one table. Leave out --tables.")
    return replace(play, retentions=torch.tensor(retentions)[numbers, None])


def kinds_of_table(model: Model, play: Steps, scarcity: float) -> tuple[Table, ...]:
    """From the least slippery in the play to the most, closer together where objects stop sooner."""
    assert play.retentions is not None
    low, high = ((retention / (1 - retention)).sqrt() for retention in play.retentions.aminmax())
    return tuple(
        Table(retention=round(steps / (1 + steps), 4), planner=default_settings(model.task, steps, scarcity))
        for steps in torch.linspace(low, high, _KINDS).square().tolist()
    )


def likeliest_table(model: Model, tables: Sequence[Table], recording: Steps) -> Table:
    """The one on which the world model predicts the objects of a recording best."""
    world, rows = model.world, recording.windows(model.world.history - 1, 1)
    latents, actions = model.encoder(recording.observed)[rows], model.actions.encode(recording.previous)[rows]

    def error(table: Table) -> float:
        state = world.state(latents[:, :-1], actions[:, :-1], torch.full((len(rows), 1), table.retention))
        gaps = world.latent(world.next(state, actions[:, -1])) - latents[:, -1]
        return float((gaps * model.encoder.mask("object")).norm(dim=1).mean())

    return min(tables, key=error)


def _mode(values: Tensor) -> float:
    """The middle of the narrowest interval that holds a fixed share of them."""
    ordered, count = values.sort().values, round(_MODE_SHARE * len(values))
    return float(ordered[int((ordered[count:] - ordered[:-count]).argmin()) + count // 2])
