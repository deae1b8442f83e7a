"""What blind play may know: where the arm is, and whether its gripper has closed on something."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epcc.arm.robot import Vector
from epcc.arm.wiring import command_of, conversion
from epcc.data.episodes import Episodes
from epcc.models.task import ActionValue
from epcc.models.task_file import BaseTaskFile

_CLOSING_S = 0.3  # a gripper that is still short of its target after this long has met something
_TELLING = 0.1  # of its stroke: a smaller shortfall in the demonstrations is no sign of anything

Columns = Mapping[str, NDArray[Any]]  # one observation, or a recording's


class _Follower:
    """The robot's own measure of what an action commands, in the action's unit."""

    def __init__(self, task: BaseTaskFile, action: ActionValue) -> None:
        names = task.robot.names if task.robot else {}
        for key, values in task.observations.items():
            for index, value in enumerate(values):
                if value.role == "robot" and names.get(value.name, value.name) == command_of(action, names):
                    self._key, self._index, self._scale = key, index, conversion(action.name, action.unit, value.unit)
                    return
        raise LookupError(action.name)

    def __call__(self, observations: Columns) -> Vector:
        return np.asarray(observations[self._key][..., self._index] * self._scale, float)


class Places:
    """Actions as places: an absolute one as it is, and for a relative one, where the robot is."""

    def __init__(self, task: BaseTaskFile) -> None:
        self.absolute = np.array([not value.relative for value in task.action])
        try:
            self._followers = {at: _Follower(task, value) for at, value in enumerate(task.action) if value.relative}
        except LookupError as name:
            raise ValueError(
                f"{name} is relative, so play needs the task to observe the value that it moves."
            ) from None

    def of(self, observations: Columns, actions: NDArray[Any]) -> Vector:
        places = actions.astype(float)
        for column, follower in self._followers.items():
            places[..., column] = follower(observations)
        return places


class Touch:
    """A gripper has an object if it stays as far short of its target as it does in the demonstrations."""

    def __init__(self, task: BaseTaskFile, demonstrations: Episodes) -> None:
        self.has_object = False  # when it was last shut
        self._wait, self._shut_steps = _CLOSING_S * task.rate_hz, 0
        self._follower = None
        for column, value in enumerate(task.action):
            if value.gripper and value.commands and not self._follower:
                try:
                    follower, targets = _Follower(task, value), demonstrations.actions[:, column]
                except LookupError:  # nothing measures its fingers
                    continue
                self._column, self._open = column, np.median(targets[demonstrations.starts])
                self._stroke = np.quantile(np.abs(targets - self._open), 0.95)
                shut = np.abs(targets - self._open) > 0.85 * self._stroke
                self._shortfall = (
                    np.median((targets - follower(demonstrations.observations))[shut]) if shut.any() else 0
                )
                self._follower = follower if abs(self._shortfall) > _TELLING * self._stroke else None

    def feel(self, observation: Columns, last_action: Vector) -> None:
        if self._follower:
            target = last_action[self._column]
            self._shut_steps = self._shut_steps + 1 if abs(target - self._open) > 0.85 * self._stroke else 0
            if self._shut_steps > self._wait:
                self.has_object = bool((target - self._follower(observation)) / self._shortfall > 0.5)
