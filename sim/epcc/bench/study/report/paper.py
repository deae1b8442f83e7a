"""What the paper reports, from camera input and 50 starts."""

from typing import NamedTuple

from epcc.bench.study.cells import Cell
from epcc.bench.study.design import PLAIN, SLIPPERY

BEST_PACES = (2.6, 3.5)
_TASKS = (PLAIN, "cube", SLIPPERY)
_TABLES: dict[str, dict[str, tuple[tuple[float, float | None, float], ...]]] = {  # SR %, TTC s and TP for each task
    "main": {
        "dp": ((88, 24.3, 0.033), (96, 6.8, 0.137), (68, 28.8, 0.021)),
        "skip": ((60, 20.8, 0.021), (80, 4.9, 0.146), (24, 23.6, -0.003)),
        "sail": ((70, 19.9, 0.037), (96, 3.8, 0.241), (48, 19.0, 0.018)),
        "sup": ((88, 13.4, 0.062), (98, 3.2, 0.318), (56, 29.3, 0.017)),
        "play-goal": ((4, 7.1, -0.016), (0, None, -0.064), (0, None, -0.017)),
        "epcc": ((90, 12.2, 0.068), (96, 3.3, 0.282), (74, 17.7, 0.039)),
    },
    "search": {
        "select": ((92, 12.6, 0.069), (96, 3.5, 0.270), (16, 24.5, -0.005)),
        "epcc-ws": ((94, 10.0, 0.092), (78, 2.6, 0.281), (60, 20.2, 0.030)),
        "epcc": ((78, 10.4, 0.073), (84, 2.5, 0.317), (62, 15.8, 0.033)),
    },
}


class Published(NamedTuple):
    success_percent: float
    ttc_s: float | None
    throughput: float
    throughput_ratio: float  # to its imitation's
    ttc_ratio: float | None  # of its imitation's to this


def has_table(table: str) -> bool:
    return table in _TABLES


def published(table: str, cell: Cell) -> Published | None:
    """The same for a task from state and from pixels."""
    imitation = _TABLES["main"]["dp"]
    if not (row := ({"dp": imitation} | _TABLES[table]).get(cell.method)):
        return None
    column = _TASKS.index(cell.task.removesuffix("-pixels"))
    (success, ttc_s, throughput), (_, their_ttc_s, their_throughput) = row[column], imitation[column]
    ttc_ratio = their_ttc_s / ttc_s if their_ttc_s and ttc_s else None
    return Published(success, ttc_s, throughput, throughput / their_throughput, ttc_ratio)
