"""A drafted task as a commented task file."""

import json
import re
from collections.abc import Iterator

from epcc.models.task import ActionValue, Camera, ObservedValue
from epcc.training.inspection.draft import Draft

_HEAD = """\
# Drafted by `epcc init`. The keys, names and ranges are the recording's. Units, roles, angles, grippers, and whether
# an action is absolute or relative are GUESSES from names and numbers: check each. docs/training.md has the keys.
"""
_BOUNDS = """
# low and high bound what plans ask for: the recorded range or, for a relative action, room to go faster.
# They are not the arm's limits. You write those under [robot]."""
_ROBOT = """
# To move an arm, uncomment this and fill in each ___ from the arm's manual and your own cell.
# Nothing here is drafted, because a recording cannot say what is safe.
# [robot]
# driver = ___  # a built-in driver's name, or "package.module:Class"
# options = {}  # the driver's own, such as its address
# names = {}  # the driver's name for each of this file's, where they differ
# home = { ___ = ___ }  # by the driver's names
# max_force_n = ___
#
# [robot.limits.arm]  # a table for each group of values that share a unit
# values = [___]  # the driver's names
# low = [___]
# high = [___]
# speed = ___  # a second
# acceleration = ___  # a second squared
# tracking_error = ___"""


def task_text(draft: Draft) -> str:
    return "\n".join(_lines(draft)) + "\n"


def _lines(draft: Draft) -> Iterator[str]:
    task = draft.task
    yield from (_HEAD, f"name = {_value(task.name)}", f"rate_hz = {_value(task.rate_hz)}{_comment(draft.rate_note)}")
    yield from (_BOUNDS, "action = [")
    yield from (f"    {_table(value)},{_comment(draft.notes['action', value.name])}" for value in task.action)
    yield from ("]", "", '# role is "robot", "object" (the default) or "goal". Values of one unit share a scale.')
    yield "[observations]"
    for key, values in task.observations.items():
        yield f"{_key(key)} = ["
        yield from (f"    {_table(value)},{_comment(draft.notes[key, value.name])}" for value in values)
        yield "]"
    yield from (_comment(f"Left out {array}: {reason}").lstrip() for array, reason in draft.left_out.items())
    if task.cameras or draft.spare_cameras:
        yield from ("", "[cameras]")
        yield from (f"{_key(key)} = {_table(camera)}" for key, camera in task.cameras.items())
        for key, (spare, reason) in draft.spare_cameras.items():
            line = f"{_key(key)} = {_table(spare)}  # left out: {reason}" if spare else f"Left out {key}: {reason}"
            yield _comment(line).lstrip()
    if task.sources:
        yield from ("", "[sources]", *(f"{_key(key)} = {_value(source)}" for key, source in task.sources.items()))
    yield _ROBOT


def _table(record: ActionValue | ObservedValue | Camera) -> str:
    fields = record.model_dump(exclude_defaults=True)
    return "{ " + ", ".join(f"{key} = {_value(value)}" for key, value in fields.items()) + " }"


def _value(value: object) -> str:
    """JSON's strings, numbers and booleans are TOML's too, apart from one character."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(whole, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _comment(text: str) -> str:
    """A name from the recording cannot end it."""
    return "  # " + "".join(letter if letter.isprintable() else " " for letter in text) if text else ""
