"""Guessing a task from a recording of demonstrations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from epcc.data.episodes import DataError
from epcc.data.recording import Recording
from epcc.data.resample import typical_period
from epcc.models.task import ActionValue, Camera, ObservedValue
from epcc.models.task_file import BaseTaskFile
from epcc.training.inspection.columns import (
    Column,
    columns_of,
    grip_unit,
    has_word,
    is_grip,
    observed_columns,
    task_key,
    units,
)
from epcc.training.inspection.links import Link, find_links

_ROBOT = "robot agent arm eef ee effector tcp tool pusher"
_SCENE = "object objects obj env environment scene block cube box goal target"
_ASSUMED_HZ = 10
_CAMERA_PX = 128  # the longer side
_FASTER = 4  # room that a relative action's bounds leave for play and plans


@dataclass(frozen=True)
class Draft:
    task: BaseTaskFile
    rate_note: str
    notes: dict[tuple[str, str], str]  # by key, or "action", and name
    spare_cameras: dict[str, tuple[Camera | None, str]]  # and why each is not used
    left_out: dict[str, str]  # arrays, and why


def draft_task(recording: Recording) -> Draft:
    observed, left_out = observed_columns(recording)
    actions, sources = _action_columns(recording)
    rate_hz, rate_note = _rate(recording)
    links = find_links(actions, observed)
    moved = {link.observed for link in links if link}
    roles = [_role(column, place in moved, recording) for place, column in enumerate(observed)]
    if "robot" not in roles:
        roles = [
            "robot" if column.key == observed[0].key else role for column, role in zip(observed, roles, strict=True)
        ]
    values, keys, notes = [], dict[str, list[ObservedValue]](), {}
    for column, role, (unit, angle) in zip(observed, roles, units(observed), strict=True):
        values.append(ObservedValue(name=column.name, unit=unit, role=role, angle=angle))
        keys.setdefault(column.key, []).append(values[-1])
        low, high = column.values.min(), column.values.max()
        notes[column.key, column.name] = f"always {low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
    kinds = [link.kind for link in links if link]
    mostly_relative = kinds.count("relative") > kinds.count("commands")
    drafted = []
    for column, link in zip(actions, links, strict=True):
        value, notes["action", column.name] = _action(column, link, values, rate_hz, mostly_relative)
        drafted.append(value)
    cameras, spare = _cameras(recording, needed="object" not in roles)
    name = recording.path.resolve().name.split(".")[0] or "task"
    task = BaseTaskFile.model_validate(
        {
            "name": name,
            "rate_hz": rate_hz,
            "observations": keys,
            "action": drafted,
            "cameras": cameras,
            "sources": sources,
        }
    )
    return Draft(task, rate_note, notes, spare, left_out)


def _action_columns(recording: Recording) -> tuple[list[Column], dict[str, str]]:
    """And their source, if they are spread over several arrays."""
    if array := recording.find("action"):
        return columns_of(recording, array, "action"), {}
    parts = [array for array in recording.shapes if array.startswith(("action.", "action/", "actions/"))]
    if not parts:
        raise DataError(f"{recording.path} has no array named action. It has: {', '.join(recording.shapes)}.")
    columns = [column for array in parts for column in columns_of(recording, array, array)]
    if len({column.name for column in columns}) < len(columns):
        for column in columns:
            column.name = f"{column.key}_{column.name}"
    return columns, {"action": ", ".join(parts)}


def _rate(recording: Recording) -> tuple[float, str]:
    if recording.rate_hz:
        return recording.rate_hz, "as recorded"
    if (times := recording.times()) is not None:
        return float(f"{1 / typical_period(times, recording.ends):.2g}"), "from the timestamps"
    return _ASSUMED_HZ, "GUESS: the recording does not say. Set the rate at which it was recorded"


def _role(column: Column, is_moved: bool, recording: Recording) -> Literal["robot", "object", "goal"]:
    is_scene = column.says(_SCENE)
    if not is_scene and (is_moved or column.is_joint or column.is_grip or column.says(_ROBOT)):
        return "robot"
    if is_moved and column.says(_ROBOT):
        return "robot"
    if not column.changes.any() and (np.ptp(column.values) or column.says("goal target")):
        return "goal"
    # LeRobot keeps this key for the robot's own state.
    is_own = recording.find(column.key) == "observation.state" and not recording.is_ours
    return "robot" if is_own and not is_scene else "object"


def _action(
    column: Column, link: Link | None, observed: Sequence[ObservedValue], rate_hz: float, mostly_relative: bool
) -> tuple[ActionValue, str]:
    """And the evidence for it."""
    values = column.values
    low, high = float(values.min()), float(values.max())
    is_switch = low < high and np.isin(values, (low, high)).all() and np.mean(column.changes != 0) < 0.2
    target = observed[link.observed] if link else None
    moves_arm = link is not None and link.kind == "relative"
    gripper = column.is_grip or bool(target and is_grip(target.name)) or bool(is_switch and not moves_arm)
    if not gripper and (link.kind == "relative" if link else mostly_relative and low <= 0 <= high):
        is_normalised = math.isclose(column.size, 1, rel_tol=1e-3)  # clipped to ±1, so nothing goes further
        brisk = float(np.quantile(np.abs(values), 0.99))
        bound = 1.0 if is_normalised else _outward(0, max(column.size, _FASTER * brisk))[1]
        unit = _relative_unit(target.unit, link.gain, rate_hz) if link and target else "command"
        note = f"{target.name} changes with it" if target else "GUESS: relative, like the others"
        return ActionValue(name=column.name, unit=unit, low=-bound, high=bound, relative=True), note
    low, high = (low, high) if gripper and is_switch else _outward(low, high)
    fields = {"name": column.name, "low": float(f"{low:.7g}"), "high": float(f"{high:.7g}"), "gripper": gripper}
    if link and target and link.kind == "commands":
        return ActionValue.model_validate(fields | {"unit": target.unit, "commands": target.name}), ""
    first = float(np.quantile(values[np.append(True, ~column.within)], 0.5, method="nearest"))
    fields |= {"unit": grip_unit(column) if gripper else "command", "initial": float(f"{first:.7g}")}
    note = f"{target.name} follows it, but not in its unit" if target else "GUESS: no observed value follows it"
    return ActionValue.model_validate(fields), f"{note}, so it starts as episodes do"


def _relative_unit(unit: str, gain: float, rate_hz: float) -> str:
    if 0.3 < gain < 1.5:  # a robot may cover only part of a step
        return unit
    if 0.7 < gain * rate_hz < 1.3:
        return f"{unit}/s"
    return "mm" if unit == "m" and 0.3 < 1000 * gain < 1.5 else "command"


def _outward(low: float, high: float) -> tuple[float, float]:
    """Round numbers that hold both."""
    width = high - low if high - low > 1e-4 * abs(high) else max(abs(high), 0.1) / 10
    digits = 1 - math.floor(math.log10(width))
    low, high = math.floor(low * 10**digits + 1e-4), math.ceil(high * 10**digits - 1e-4)
    low, high = (low - 1, high + 1) if low >= high else (low, high)
    return round(low / 10**digits, digits), round(high / 10**digits, digits)


def _cameras(recording: Recording, needed: bool) -> tuple[dict[str, Camera], dict[str, tuple[Camera | None, str]]]:
    """At most one is used: the first whole one that seems to stand still, and only if no vector shows the objects."""
    used, spare = dict[str, Camera](), dict[str, tuple[Camera | None, str]]()
    for array in recording.cameras:
        if array.startswith("next"):
            continue
        key = task_key(recording, array)
        if missing := recording.missing_frames(array):
            spare[key] = None, f"{len(missing)} of the {len(recording.ends)} episodes lack its frames"
            continue
        try:
            shape = recording.frames(array).stack.shape
        except DataError as error:
            spare[key] = None, str(error)
            continue
        height, width = shape[1:3]
        scale = max(min(1, _CAMERA_PX / max(height, width)), 32 / min(height, width))
        camera = Camera(width=min(256, round(width * scale)), height=min(256, round(height * scale)))
        if has_word(array, "wrist hand gripper"):
            spare[key] = camera, "it seems to move with the arm"
        elif used or not needed:
            spare[key] = camera, "one camera is often enough" if used else "the vectors already show the objects"
        else:
            used[key] = camera
    return used, spare
