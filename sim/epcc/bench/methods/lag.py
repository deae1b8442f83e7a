"""How the robot's position trails its commands: a linear model, fitted to the demonstrations, that knows no objects."""

from collections.abc import Sequence

import numpy as np

from epcc.data.episodes import Floats
from epcc.models.task import Record, TaskSpec
from epcc.planner.problem import Problem
from epcc.training.steps import Steps


class Axis(Record):
    """move = momentum · last move + gain · push + after · last push.

    A push is a relative action, or an absolute one less the position.
    """

    action: int
    observed: int  # the position
    relative: bool
    momentum: float
    gain: float
    after: float


def fit_axes(task: TaskSpec, shown: Steps) -> tuple[Axis, ...]:
    """One for each action that moves the robot. A relative one moves the value of its unit that it best explains."""
    rows = shown.windows(1, 1).numpy()
    before, now, then = rows[(np.diff(rows) > 0).all(axis=1)].T
    observed, actions = shown.observed.double().numpy(), shown.actions.double().numpy()
    axes = []
    for index, action in enumerate(task.action):
        fits = []
        for place, value in enumerate(task.modelled):
            is_alike = value.role == "robot" and value.unit == action.unit
            if action.gripper or value.angle or not (is_alike if action.relative else value.name == action.commands):
                continue
            position = observed[:, place]
            push, move = actions[:, index] - position * (not action.relative), position[then] - position[now]
            if push[now].any() and move.any():
                causes = np.stack([position[now] - position[before], push[now], push[before]], axis=1)
                explained = abs(push[now] @ move) / np.linalg.norm(move)
                fits.append((explained, place, *np.linalg.lstsq(causes, move)[0]))
        if fits:
            _, place, momentum, gain, after = max(fits)
            axes.append(
                Axis(action=index, observed=place, relative=action.relative, momentum=momentum, gain=gain, after=after)
            )
    if not axes:
        raise ValueError(f"No action moves the robot in {shown.episodes.name}, so there is no path to speed up.")
    return tuple(axes)


class Lag:
    """The axes as arrays (P,)."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.actions, self.observed = [axis.action for axis in axes], [axis.observed for axis in axes]
        self.absolute = np.array([not axis.relative for axis in axes], np.float32)
        terms = np.array([(axis.momentum, axis.gain, axis.after) for axis in axes], np.float32)
        self.momentum, self.gain, self.after = terms.T
        # The lasting move that a unit of a relative action makes; 1 for an absolute one.
        self.travel = np.where(self.absolute, 1, (self.gain + self.after) / (1 - self.momentum))

    def start(self, problem: Problem) -> "Motion":
        return self.after_seeing(problem.latents, problem.executed[-1])

    def after_seeing(self, observed: Floats, last_action: Floats) -> "Motion":
        """From the last two observations (2, O), and the action between them."""
        before, position = observed[:, self.observed]
        push = last_action[self.actions] - self.absolute * before
        return Motion(self, position, self.momentum * (position - before) + self.after * push)


class Motion:
    """The model, running."""

    def __init__(self, lag: Lag, position: Floats, drift: Floats) -> None:
        self._lag, self.position = lag, position
        self._drift = drift  # the next move, were there no push

    def command_for(self, position: Floats) -> Floats:
        """The command (P,) that gets there in one step."""
        push = (position - self.position - self._drift) / self._lag.gain
        return np.asarray(push + self._lag.absolute * self.position)

    def step(self, command: Floats) -> Floats:
        """(..., P) → the position that it leads to."""
        push = command - self._lag.absolute * self.position
        move = self._drift + self._lag.gain * push
        self.position, self._drift = self.position + move, self._lag.momentum * move + self._lag.after * push
        return np.asarray(self.position)

    def run(self, actions: Floats) -> Floats:
        """(T ≥ 1, ..., A) → positions (T, ..., P)"""
        return np.stack([self.step(command) for command in actions[..., self._lag.actions]])
