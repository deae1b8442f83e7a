"""What the report calls each sweep, and says of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from epcc.bench.study.design import PLAIN, SHIPPED_PLAY_STEPS, SLIPPERY, SLIPPERY_COASTING_S
from epcc.sim.pusht_layout import RATE_HZ

COLOURS = {  # Okabe and Ito's, which colour-blind readers can tell apart, and three more
    "epcc": "#0072b2",
    "any-table": "#56b4e9",
    "dp": "#6b7280",
    "sped-up": "#a8a29e",
    "sail": "#009e73",
    "skip": "#cc79a7",
    "sup": "#d55e00",
    "play-goal": "#8c6d31",
    "expert-only": "#e69f00",
    "select": "#e69f00",
    "epcc-ws": "#56b4e9",
    "epcc-paper": "#56b4e9",
}


class Shown(NamedTuple):
    """A figure in a table."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


def shown(numbers: tuple[float, ...] | None, digits: int, unit: str = "") -> Shown:
    """`numbers` starts with a value and the ends of its interval."""
    if not numbers:
        return Shown("–")  # noqa: RUF001
    value, low, high = (plain(number, digits) for number in numbers[:3])
    return Shown(value + unit, f"{low} to {high}")


def plain(number: float | None, digits: int) -> str:
    return shown(None, 0).text if number is None else f"{number:z.{digits}f}".replace("-", "−")


def duration(minutes: float) -> str:
    shipped = round(minutes * 60 * RATE_HZ) == SHIPPED_PLAY_STEPS
    return (f"{minutes:g} min" if minutes < 60 else f"{minutes / 60:.0f} h") + ", shipped" * shipped


@dataclass(frozen=True)
class Wording:
    title: str
    note: str
    swept: str = "Task"
    label: Callable[[Any], str] = str  # of a group


WORDING = {
    "main": Wording(
        "Main table",
        "Three tasks, each from state and from pixels. The paper's figures are from pixels and from other data, so"
        " compare ratios, never seconds. It has no row for sped-up imitation.",
    ),
    "coasting": Wording(
        "Coasting",
        "The block coasts with this time constant. Every table has the plain table's demonstrations and a limit of"
        f" 60 s. At 0 and {SLIPPERY_COASTING_S} s EPCC is the shipped bundle; elsewhere its world model learned from"
        f" as much play on that table. Above 0 the baselines keep the settings that were tuned at"
        f" {SLIPPERY_COASTING_S} s. The model for any table learned from play at 0, 0.15, 0.4, 0.65 and 1.2 s, and is"
        " not told which it is on.",
        "Coasting time",
        "{:g} s".format,
    ),
    "contact": Wording(
        "Speed-up in contact and in free motion",
        "The main table's episodes from state, up to completion, on the starts that every method here solved. A step is"
        " in contact if the simulator has the robot touch the object, so a coasting block counts as free motion."
        " Speed-up is imitation's time over the method's. Robot speed is against imitation's too: the rest of a"
        " speed-up comes from a shorter path.",
    ),
    "search": Wording(
        "Search",
        "One cost, searched three ways. Select takes the best of SuP's retimed chunks, EPCC-WS starts our solver from"
        " them, and EPCC needs no policy.",
    ),
    "pace": Wording(
        "Pace of play",
        f"On {PLAIN}, with the same time of play at each pace and the shipped contours. The measured pace is the"
        " pusher's mean speed over that in the demonstrations. Each model is trained once, so the intervals leave out"
        " the luck of training.",
        "Play pace",
        "{:g}×".format,
    ),
    "expert-only": Wording(
        "No play",
        "Expert-Only's world model learned from the demonstrations alone. It runs without the cap on its pace that the"
        " service would set, so that it can lose only by its model.",
    ),
    "cost": Wording("The paper's cost", "The same models and solver, with the paper's exact cost and with ours."),
}
for _task in (PLAIN, SLIPPERY):
    WORDING[f"amount-{_task}"] = Wording(
        f"Amount of play, {_task}",
        "At pace 3, resets not counted. Each model is trained once, so the intervals leave out the luck of training.",
        "Amount of play",
        duration,
    )
    WORDING[f"delay-{_task}"] = Wording(
        f"Network delay, {_task}",
        "The whole round trip, planning included, in simulated time. Ratios are to imitation under the same delay.",
        "Round trip",
        "{:g} ms".format,
    )
