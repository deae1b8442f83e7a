"""What the page's script needs to replay episodes side by side."""

from collections.abc import Sequence
from typing import Any

from epcc.bench.methods import METHODS
from epcc.bench.study.cells import Cell
from epcc.bench.study.design import Sweep, all_cells
from epcc.bench.study.report.results import Result, Results
from epcc.bench.study.report.tables import SCORES, shown_scores, verdict
from epcc.bench.study.report.wording import COLOURS, WORDING
from epcc.sim import cube_layout, pusht_layout

_SCENES = {
    "pusht": {
        "size": pusht_layout.SIZE,
        "parts": pusht_layout.BLOCK_PARTS,
        "goal": pusht_layout.GOAL,
        "radius": pusht_layout.PUSHER_RADIUS,
    },
    "cube": {"side": 2 * cube_layout.REST_HEIGHT, "reach": cube_layout.GOAL_DISTANCE},
}


def has_clips(sweep: Sweep) -> bool:
    return sweep.name != "contact"  # its episodes are the main table's


def clip_data(sweeps: Sequence[Sweep], results: Results) -> dict[str, Any]:
    """Each cell is there once, and the sweeps refer to it by its place."""
    cells = all_cells(sweeps)
    choices = {
        sweep.name: [
            {
                "label": WORDING[sweep.name].label(key),
                "cells": [cells.index(cell) for cell in sorted(group + sweep.references, key=_ours_first)],
            }
            for key, group in sweep.groups.items()
        ]
        for sweep in filter(has_clips, sweeps)
    }
    return {"scenes": _SCENES, "choices": choices, "cells": [_card(cell, results.get(cell)) for cell in cells]}


def _ours_first(cell: Cell) -> int:
    return list(METHODS).index(cell.method)


def _card(cell: Cell, result: Result | None) -> dict[str, Any]:
    card = {"name": METHODS[cell.method], "colour": COLOURS[cell.method], "scene": cell.scene, "clips": []}
    if not result:
        return card
    return card | {
        "rate": cell.course.rate_hz,
        "verdict": verdict(result),
        "scores": [[name, *figure] for name, figure in zip(SCORES, shown_scores(result), strict=True)],
        "clips": [
            {"done": one.completion_s, "states": [[_short(value) for value in state] for state in one.states]}
            for one in result.outcomes
            if one.states
        ],
    }


def _short(value: float) -> float:
    """In JSON."""
    return int(value) if value.is_integer() else value
