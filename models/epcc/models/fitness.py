"""Whether a model is fit to run, as its training judged from the recordings alone."""

from typing import Literal

from pydantic import Field

from epcc.models.task import Record


class Fitness(Record):
    verdict: Literal["fit", "limited", "unfit"]
    # A multiple of the demonstrations' pace. None: no cap beyond the motions that play covered. 0: it must not move.
    max_pace: float | None = Field(ge=0)
    reasons: tuple[str, ...]  # sentences for the user, the gravest first
