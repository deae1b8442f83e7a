"""A recording's columns, and what their names and numbers suggest. Everything here is a guess."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from epcc.data.episodes import DataError, Floats
from epcc.data.recording import PREFIXES, Recording

_AXES = "x y z rx ry rz roll pitch yaw quat"
_GRIP = "grip gripper finger fingers hand jaw claw thumb grasp squeeze suction opening"
_JOINT = "joint joints qpos motor shoulder elbow wrist waist forearm"
_BOOKKEEPING = "timestamp timestamps time index stage next reward rewards done dones success action actions"
_DERIVED = "vel qvel velocity speed effort force torque wrench contact contacts sin cos"
_MOST_VALUES = 64  # of a key


@dataclass
class Column:
    key: str
    name: str
    values: Floats  # (steps,)
    within: NDArray[np.bool]  # (steps - 1,) the next row is of the same episode
    is_named: bool

    def says(self, words: str) -> bool:
        return has_word(f"{self.key} {self.name}", words)

    @property
    def is_grip(self) -> bool:
        return is_grip(f"{self.key} {self.name}")

    @property
    def is_joint(self) -> bool:
        return self.says(_JOINT) and not self.is_grip and not self.says("x y z")

    @property
    def size(self) -> float:
        return float(np.abs(self.values).max())

    @cached_property
    def turn(self) -> float:
        """A whole turn if the column is seen to wrap around, or else 0."""
        steps = np.abs(np.diff(self.values)[self.within])
        for turn in (math.tau, 360.0):
            jumps = steps[steps > turn / 2]
            if (
                0 < len(jumps) < 0.2 * len(steps)
                and np.median(jumps) > 0.85 * turn
                and np.ptp(self.values) < 1.01 * turn
            ):
                return turn
        return 0.0

    @cached_property
    def changes(self) -> Floats:
        """To the next row; 0 at an episode's end."""
        return np.append(self.wrap(np.diff(self.values)) * self.within, np.float32(0))

    def wrap(self, differences: Floats) -> Floats:
        return (differences + self.turn / 2) % self.turn - self.turn / 2 if self.turn else differences


def has_word(text: str, words: str) -> bool:
    """`kLeftHand` and `left_hand.pos` both have "hand"."""
    return not {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}.isdisjoint(words.split())


def is_grip(name: str) -> bool:
    """`hand_x` is where a hand is, not how far it is shut."""
    return has_word(name, _GRIP) and not has_word(name, _AXES)


def task_key(recording: Recording, array: str) -> str:
    """The shortest key that finds the array."""
    keys = [array.removeprefix(prefix) for prefix in PREFIXES if array.startswith(prefix)]
    return next((key for key in keys if recording.find(key, array in recording.cameras) == array), array)


def columns_of(recording: Recording, array: str, key: str) -> list[Column]:
    values, names = recording.column(array), recording.names.get(array, ())
    is_named = len(set(names) - {""}) == values.shape[1]
    if not is_named:
        names = (key,) if values.shape[1] == 1 else tuple(f"{key}_{index}" for index in range(values.shape[1]))
    within = np.ones(len(values) - 1, bool)
    within[recording.ends[:-1] - 1] = False
    return [Column(key, name, column, within, is_named) for name, column in zip(names, values.T.copy(), strict=True)]


def observed_columns(recording: Recording) -> tuple[list[Column], dict[str, str]]:
    """The columns that a task should observe, and why other arrays are left out."""
    arrays = [array for array in recording.shapes if array not in recording.cameras]
    arrays = [array for array in arrays if array.startswith(PREFIXES)] or [
        array for array in arrays if not has_word(array, _BOOKKEEPING)
    ]
    kept, left_out = dict[str, list[Column]](), {}
    for array in sorted(arrays, key=lambda array: -math.prod(recording.shapes[array][1:])):
        shape = recording.shapes[array]
        try:
            if len(shape) > 2 or math.prod(shape[1:]) > _MOST_VALUES:
                left_out[array] = f"each row has the shape {shape[1:]}"
            elif has_word(array, _DERIVED):
                left_out[array] = "its name suggests that it follows from positions"
            else:
                columns = columns_of(recording, array, task_key(recording, array))
                earlier = [column.values for others in kept.values() for column in others]
                if all(
                    one.changes.any() and any(np.array_equal(one.values, old) for old in earlier) for one in columns
                ):
                    left_out[array] = "it repeats other columns"
                else:
                    kept[array] = columns
        except DataError as error:
            left_out[array] = str(error)
    observed = [column for array in arrays for column in kept.get(array, ())]
    if not observed:
        reasons = "".join(f" {array} is left out: {reason}" for array, reason in left_out.items())
        raise DataError(f"{recording.path} has no vector observations, and a task needs the robot's own.{reasons}")
    names = [column.name for column in observed]
    for column in observed:
        if names.count(column.name) > 1:
            column.name = f"{column.key}_{column.name}"
    return observed, left_out


def units(columns: list[Column]) -> list[tuple[str, bool]]:
    """Each column's unit, and whether it is an angle that wraps around. Like columns are judged together."""
    kinds = [_kind(column) for column in columns]
    result = []
    for column, kind in zip(columns, kinds, strict=True):
        like = [other for other, other_kind in zip(columns, kinds, strict=True) if other_kind == kind]
        largest = max(other.size for other in like)
        if column.turn:
            unit = "deg" if column.turn == 360 else "rad"
        elif kind == "grip":
            unit = grip_unit(column)
        elif kind in ("joint", "rotation", "angle"):
            unit = "deg" if (column.size > 45 if kind == "angle" else largest > 4 * math.pi) else "rad"
        elif kind == "length":
            is_image = all(other.values.min() > -0.05 * largest for other in like) and len(like) % 2 == 0
            unit = "m" if largest < 5 else "px" if is_image else "mm"
        else:
            unit = kind
        result.append((unit, kind == "angle"))
    return result


def grip_unit(column: Column) -> str:
    if column.size < 0.15 and column.values.any():
        return "m"
    return "share" if column.size < 1.05 else "grip"


def _kind(column: Column) -> str:
    if column.turn:
        return "angle"
    if column.says("quat quaternion qx qy qz qw"):
        return "quaternion"
    if column.is_grip:
        return "grip"
    if column.is_joint:
        return "joint"
    fills_a_turn = 5.5 < np.ptp(column.values) <= 6.284 and (column.size <= 3.142 or 0 <= column.values.min() < 0.8)
    if column.says("angle theta yaw heading") or (fills_a_turn and not column.is_named):
        return "angle"
    return "rotation" if column.says("rx ry rz roll pitch rot rotation rotvec euler") else "length"
