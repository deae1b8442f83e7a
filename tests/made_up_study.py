"""Results with a known answer, for testing the report."""

import numpy as np

from epcc.bench.study.design import FULL, all_cells
from epcc.bench.study.report.results import Result
from epcc.bench.study.store import Outcome

STARTS = 30
SWEEPS = {sweep.name: sweep for sweep in FULL.sweeps()}
_SECONDS = {"epcc": 1, "epcc-ws": 2, "epcc-paper": 2, "select": 3, "sup": 4, "sail": 5, "skip": 6, "sped-up": 7}
_PATHS = {
    "pusht": ([50, 50, 100, 300, 0], [200, 200, 256, 256, 0.8]),
    "cube": ([0.4, 0, 0.2, 0, 0, 0.4, -0.2, 0.02, 0.5, 0.2], [0.5, 0.2, 0.05, 0, 0.5, 0.5, 0.2, 0.05, 0.5, 0.2]),
}


def made_up(cell, times, contact_share=0.5, **details):
    """`times` has each start's completion, or None."""

    def outcome(start, time):
        spent = 10 if time is None else time
        states = np.linspace(*_PATHS[cell.scene], round(spent * cell.course.rate_hz) + 1).round(3).tolist()
        return Outcome(time, contact_share * spent, (1 - contact_share) * spent, 1, 1, 0, states if start < 3 else None)

    return Result(cell, [outcome(start, time) for start, time in enumerate(times)], **details)


def spread(seconds):
    """Each start is as much harder for one method as for another."""
    return (seconds * np.linspace(0.8, 1.2, STARTS)).round(1).tolist()


def made_up_results():
    """EPCC is the fastest everywhere, and slows with coasting and away from pace 3. Play+Goal always fails."""
    results = {}
    for cell in all_cells(SWEEPS.values()):
        seconds = _SECONDS.get(cell.method, 12) + (cell.coasting_s or 0) + (abs(cell.play.pace - 3) if cell.play else 0)
        results[cell] = made_up(cell, [None] * STARTS if cell.method == "play-goal" else spread(seconds))
    return results
