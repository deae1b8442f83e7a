"""The paper's findings, each put to the results, and the baselines that come out ahead."""

from collections.abc import Callable, Iterator

import numpy as np

from epcc.bench.methods import METHODS
from epcc.bench.study.cells import Cell
from epcc.bench.study.design import PLAIN, Sweep
from epcc.bench.study.report.checks import HELD, Check, Finding, check
from epcc.bench.study.report.estimates import Estimate, lead, over, paired, ratio_of_means, throughput_ratio
from epcc.bench.study.report.paper import BEST_PACES, published
from epcc.bench.study.report.phases import phases_of
from epcc.bench.study.report.results import Result, Results, Values
from epcc.bench.study.report.wording import WORDING

_DIFFERENCE = "The difference in TP is above 0."
_KEPT = 0.85


def find(sweeps: dict[str, Sweep], results: Results) -> list[Finding]:
    main, search, unplayed = (_ours(sweeps[name]) for name in ("main", "search", "expert-only"))

    def ahead(cell: Cell, first: str, second: str) -> Check:
        label = f"{METHODS[first]} − {METHODS[second]} on {cell.task}"
        return check(label, results, lead, [cell.run_by(first), cell.run_by(second)])

    def ahead_of_all(cell: Cell) -> Check:
        rivals = [rival for rival in sweeps["main"].groups[cell.task] if rival != cell]
        if not all(rival in results for rival in rivals):
            return Check(f"EPCC − the best baseline on {cell.task}", None, measured=False)
        return ahead(cell, "epcc", max(rivals, key=lambda rival: results[rival].scores.throughput).method)

    return [
        Finding(
            "EPCC reaches about twice imitation's throughput",
            "The TP ratio is above the paper's.",
            [
                check(f"{cell.task}, against {ratio:.2f}×", results, throughput_ratio, [cell, cell.run_by("dp")], ratio)
                for cell in main
                if (theirs := published("main", cell)) and (ratio := theirs.throughput_ratio)
            ],
        ),
        Finding(
            "EPCC beats every baseline on both Push-T tables",
            "Its lead in TP over the best of them is above 0.",
            [ahead_of_all(cell) for cell in main if cell.scene == PLAIN],
        ),
        Finding("SuP beats EPCC on Cube", _DIFFERENCE, [ahead(c, "sup", "epcc") for c in main if c.scene == "cube"]),
        Finding(
            "Without a contour, a planner does worse than imitation",
            _DIFFERENCE,
            [ahead(cell, "dp", "play-goal") for cell in main],
        ),
        Finding(
            "The lead grows with coasting time, as a share of EPCC's throughput",
            "The slope of 1 − the baseline's TP / EPCC's, per second of coasting, is above 0.",
            list(_slopes(sweeps["coasting"], results, lambda ours, theirs: 1 - over(theirs, ours))),
        ),
        Finding(
            "The lead grows with coasting time, as a difference in throughput",
            "The slope of EPCC's TP − the baseline's, per second of coasting, is above 0.",
            list(_slopes(sweeps["coasting"], results, np.subtract)),
        ),
        Finding(
            "The extra speed is gained in contact, not in free motion",
            "Read as more in contact than in free motion: the ratio of EPCC's two speed-ups is above 1.",
            list(_in_contact(sweeps["contact"], results)),
        ),
        Finding("Searching beats selecting", _DIFFERENCE, [ahead(cell, "epcc", "select") for cell in search]),
        Finding(
            "Starting the search from the policy helps on the plain table only",
            _DIFFERENCE,
            [ahead(c, "epcc-ws", "epcc") if c.task == PLAIN else ahead(c, "epcc", "epcc-ws") for c in search],
        ),
        Finding(
            "Play at {:g} to {:g} times the demonstrations' pace works best".format(*BEST_PACES),
            _DIFFERENCE,
            list(_paces(sweeps["pace"], results)),
        ),
        Finding(
            "A world model trained on demonstrations alone is not enough",
            _DIFFERENCE,
            [ahead(cell, "epcc", "expert-only") for cell in unplayed],
        ),
        Finding(
            "Beyond the paper: SAIL and SuP beat plain speeding-up",
            _DIFFERENCE,
            [ahead(cell, method, "sped-up") for cell in main if cell.task == PLAIN for method in ("sail", "sup")],
        ),
        Finding(
            f"Beyond the paper: on tables that it never saw, one model keeps {_KEPT:.0%} of a specialist's throughput",
            f"The ratio of their TP is above {_KEPT}.",
            [
                check(f"coasting {seconds:g} s", results, _share, [cell.run_by("any-table"), cell], _KEPT)
                for seconds, cell in zip(sweeps["coasting"].groups, _ours(sweeps["coasting"]), strict=True)
                if 0 < float(seconds) <= 1
            ],
        ),
    ]


def upsets(sweeps: dict[str, Sweep], results: Results) -> list[tuple[bool, Check]]:
    """Every other method whose throughput is above EPCC's under the same condition, and whether beyond doubt."""
    found: dict[tuple[Cell, Cell], Check] = {}
    for sweep in sweeps.values():
        wording = WORDING[sweep.name]
        for (key, cells), ours in zip(sweep.groups.items(), _ours(sweep), strict=True):
            where = f"{wording.title}, {wording.label(key)}"
            for rival in (cell for cell in (*cells, *sweep.references) if cell != ours):
                label = f"{METHODS[rival.method]} − EPCC ({where})"
                found.setdefault((rival, ours), check(label, results, lead, [rival, ours]))
    ahead = [(one.status == HELD, one) for one in found.values() if one.estimate and one.estimate.value > 0]
    return sorted(ahead, key=lambda upset: not upset[0])


def _ours(sweep: Sweep) -> list[Cell]:
    return [
        next((cell for cell in cells if cell.method == "epcc"), cells[0].run_by("epcc"))
        for cells in sweep.groups.values()
    ]


def _share(first: Result, second: Result) -> Estimate | None:
    return paired(ratio_of_means, first.rates, second.rates)


def _slopes(sweep: Sweep, results: Results, margin: Callable[[Values, Values], Values]) -> Iterator[Check]:
    """Of a least-squares line through the margins between two methods' throughputs."""
    centred, ours = np.array([*sweep.groups], float) - np.mean([*sweep.groups]), _ours(sweep)

    def slope(*rates: Values) -> Values:
        margins = margin(*np.split(np.array([column.mean(axis=-1) for column in rates]), 2))
        return np.asarray(centred @ margins / (centred @ centred))

    def estimate(*found: Result) -> Estimate | None:
        return paired(slope, *(result.rates for result in found))

    for rival in ("dp", "sail", "sup"):
        yield check(f"over {METHODS[rival]}", results, estimate, [*ours, *(cell.run_by(rival) for cell in ours)])


def _in_contact(sweep: Sweep, results: Results) -> Iterator[Check]:
    for task, cells in sweep.groups.items():
        phases = phases_of(cells, results)
        for rival in ("dp", "sup"):
            share = phases.contact_share("epcc", rival) if phases else None
            yield Check(f"over {METHODS[rival]} on {task}", share, 1.0, measured=bool(phases))


def _paces(sweep: Sweep, results: Results) -> Iterator[Check]:
    cells = {float(pace): cell for pace, cell in zip(sweep.groups, _ours(sweep), strict=True)}
    best = next(pace for pace in cells if BEST_PACES[0] <= pace <= BEST_PACES[1])
    for pace in (pace for pace in cells if pace != best):
        yield check(f"pace {best:g} − pace {pace:g}", results, lead, [cells[best], cells[pace]])
