"""Between a task's names and units, and those of the driver and the sensors."""

from collections.abc import Mapping, Sequence
from math import isclose, pi

import numpy as np
from numpy.typing import ArrayLike

from epcc.arm.robot import Robot, Vector
from epcc.arm.rules import Rules
from epcc.arm.senses import Senses
from epcc.client import Limits
from epcc.data.frames import Frames, Pixels
from epcc.models.task import ActionValue, Camera, TaskSpec
from epcc.v1.arrays import Floats

Observation = dict[str, Floats | Pixels]

_SIZES = ({"m": 1.0, "cm": 0.01, "mm": 0.001}, {"rad": 1.0, "deg": pi / 180})
_DISTORTION = 0.03  # as for recordings


def command_of(value: ActionValue, names: Mapping[str, str]) -> str:
    name = value.name if value.name in names else value.commands or value.name
    return names.get(name, name)


def conversion(name: str, unit: str, given: str) -> float:
    """How many of the task's `unit` make one of the `given` unit."""
    if given in ("", unit):
        return 1.0
    for sizes in _SIZES:
        if unit in sizes and given in sizes:
            return sizes[given] / sizes[unit]
    raise ValueError(f"The task has {name} in {unit!r}, which cannot be converted from the robot's {given!r}.")


class Actions:
    def __init__(self, task: TaskSpec, names: Mapping[str, str], robot: Robot, rules: Rules) -> None:
        commands = [command_of(value, names) for value in task.action]
        for value, command in zip(task.action, commands, strict=True):
            if command not in robot.commands:
                raise ValueError(
                    f"Action {value.name}: the robot has no command {command!r}. "
                    f"Under [robot.names], map {value.name} to one of: {', '.join(robot.commands)}."
                )
            if commands.count(command) > 1:
                raise ValueError(f"More than one action sets {command}.")
            if value.gripper and command not in robot.grips:  # a restart would take its measured place, and let go
                raise ValueError(f"Action {value.name} is a gripper, so the driver must list {command!r} in its grips.")
            if value.relative and value.unit.endswith("/s"):
                raise ValueError(f"Action {value.name} is a velocity. An arm takes only places, or changes of place.")
        self.columns = [list(robot.commands).index(command) for command in commands]
        self._relative = np.array([value.relative for value in task.action])
        units = [robot.units[command] for command in commands]
        self._scales = np.array([conversion(v.name, v.unit, unit) for v, unit in zip(task.action, units, strict=True)])
        kept = {
            name: (low, high, limit.speed / task.rate_hz)
            for limit in rules.commanded.values()
            for name, low, high in zip(limit.values, limit.low, limit.high, strict=True)
        }
        bounds: Vector = np.array([kept[command] for command in commands])
        self._low, self._high, motion = bounds[:, 0], bounds[:, 1], bounds[:, 2]
        self.bounds = self._low * self._scales, self._high * self._scales  # of `places`
        self.limits = Limits(
            low=(np.where(self._relative, -motion, self._low) * self._scales).tolist(),
            high=(np.where(self._relative, motion, self._high) * self._scales).tolist(),
            max_motion=(motion * self._scales).tolist(),
        )

    def targets(self, action: ArrayLike, last: Sequence[float]) -> list[float]:
        """Every command after `action`, from the `last` ones: inside its bounds, or no further out."""
        values = np.asarray(action, float)
        if values.shape != self._scales.shape or not np.isfinite(values).all():
            raise ValueError(f"An action needs {len(self._scales)} finite numbers, not {values.tolist()}.")
        targets = np.array(last)
        before = targets[self.columns]
        wanted = values / self._scales + self._relative * before
        targets[self.columns] = wanted.clip(np.minimum(self._low, before), np.maximum(self._high, before))
        return list(targets.tolist())

    def places(self, targets: Sequence[float]) -> Vector:
        """Of all the commands, those that actions set, in the actions' units."""
        return np.asarray(np.array(targets)[self.columns] * self._scales)

    def holding(self, targets: Sequence[float]) -> Floats:
        """The action that leaves `targets` as they are."""
        return np.where(self._relative, 0.0, self.places(targets)).astype(np.float32)


class Observations:
    def __init__(self, task: TaskSpec, names: Mapping[str, str], robot: Robot, senses: Senses) -> None:
        self._senses, units = senses, {**senses.units, **robot.units}
        self._cameras = {key: (names.get(key, key), camera) for key, camera in task.cameras.items()}
        self._vectors: dict[str, list[tuple[str, float]]] = {key: [] for key in task.observations}
        for key, values in task.observations.items():
            for value in values:
                name = names.get(value.name, value.name)
                self._vectors[key].append((name, conversion(value.name, value.unit, units.get(name, ""))))
        self._sensed = [name for values in self._vectors.values() for name, _ in values if name not in robot.units]
        self._sensed += [name for name, _ in self._cameras.values()]

    def sensed(self) -> dict[str, float | Pixels]:
        """All that the task needs of the sensors. Raises Held if any of it is stale or missing."""
        return {name: self._senses.get(name) for name in self._sensed}

    def of(self, given: Mapping[str, float | Pixels]) -> Observation:
        observation: Observation = {}
        for key, values in self._vectors.items():
            observation[key] = np.array([float(given[name]) * scale for name, scale in values], np.float32)
        return observation | {key: _resized(name, given[name], size) for key, (name, size) in self._cameras.items()}


def _resized(name: str, given: float | Pixels, camera: Camera) -> Pixels:
    frame = np.array(given)  # a copy, as a sensor may fill the same array again
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        raise ValueError(f"{name!r} is {frame.dtype} {frame.shape}; a frame is uint8 RGB (height, width, 3).")
    if not isclose(frame.shape[1] / frame.shape[0], camera.width / camera.height, rel_tol=_DISTORTION):
        raise ValueError(
            f"{name!r} is {frame.shape[1]}×{frame.shape[0]}, which the task's {camera.width}×{camera.height} would "
            "distort. Give the sensor the size, or the crop, that the demonstrations had."
        )
    resized: Pixels = next(Frames(frame[None]).blocks(0, 1, camera.height, camera.width))[0]
    return resized
