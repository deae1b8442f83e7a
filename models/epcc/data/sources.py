"""A task file's `[sources]`: which arrays and columns of a recording make up a key."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_TERM = re.compile(r"\s*([^\[\],*]*[^\[\],*\s])\s*(?:\[([^\[\]]+)\])?\s*(?:\*([^,]+))?(?:,|$)")
_LABEL = re.compile(r"\d+|(?<![a-z])[a-z](?![a-z])")  # tells siblings apart: `camera_0`, `wrist_l`


@dataclass(frozen=True)
class Term:
    """Some columns of an array, times a factor: `state[0:2, gripper] * 0.001`."""

    array: str
    columns: tuple[str, ...] = ()  # each a name, an index or a range; none for all
    factor: float = 1.0

    def indices(self, width: int, names: Sequence[str]) -> list[int]:
        """Raises LookupError with a column that the array lacks."""
        every, picked = range(width), list[int]()
        for column in self.columns or (":",):
            if column in names:
                picked.append(names.index(column))
            elif match := re.fullmatch(r"(-?\d+)?\s*:\s*(-?\d+)?", column):
                picked += every[slice(*(None if end is None else int(end) for end in match.groups()))]
            elif re.fullmatch(r"-?\d+", column) and -width <= int(column) < width:
                picked.append(every[int(column)])
            else:
                raise LookupError(column)
        return picked


def parse_source(text: str) -> list[Term]:
    """Commas join terms, side by side."""
    terms, position = list[Term](), 0
    while position < len(text) or not terms:
        match = _TERM.match(text, position)
        try:
            factor = float(match[3] or 1) if match else math.nan
        except ValueError:
            factor = math.nan
        if not match or not math.isfinite(factor) or not factor:
            raise ValueError(f"cannot read {text!r}; write a source like 'img', 'state[0:2]' or 'pos * 0.001, hand[0]'")
        columns = tuple(column.strip() for column in match[2].split(",")) if match[2] else ()
        terms.append(Term(match[1], columns, factor))
        position = match.end()
    return terms


def is_slip(written: str, meant: str) -> bool:
    """Whether two names differ only in case, punctuation and one letter that is wrong, lost, added or out of turn."""
    if _LABEL.findall(written.lower()) != _LABEL.findall(meant.lower()):
        return False
    one, other = (re.sub(r"[\W_]", "", name.lower()) for name in (written, meant))
    while one and one[0] == other[:1]:
        one, other = one[1:], other[1:]
    while one and one[-1] == other[-1:]:
        one, other = one[:-1], other[:-1]
    return max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
