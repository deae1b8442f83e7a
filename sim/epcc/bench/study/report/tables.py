"""Each sweep as a table, which the page and the Markdown both print."""

from dataclasses import dataclass

from epcc.bench.methods import METHODS
from epcc.bench.study.cells import Cell
from epcc.bench.study.design import Sweep
from epcc.bench.study.report.estimates import paired, throughput_ratio, ttc_ratio
from epcc.bench.study.report.paper import has_table, published
from epcc.bench.study.report.phases import PHASES, Phases, phases_of
from epcc.bench.study.report.results import Result, Results
from epcc.bench.study.report.wording import WORDING, Shown, plain, shown

SCORES = ("SR %", "TTC s", "TP 1/s")
_RATIOS = ("TP ratio", "TTC ratio", "With the hold")
_MISSING = Shown("missing")
_BLANK = Shown("")


@dataclass(frozen=True)
class Row:
    method: str
    name: str
    figures: list[Shown]
    bar: tuple[float, float, float] | None = None  # the throughput and its interval, as shares of the group's largest


@dataclass(frozen=True)
class Table:
    columns: list[str]  # after the group's and the method's
    groups: dict[str, list[Row]]


def shown_scores(result: Result) -> list[Shown]:
    scores = result.scores
    ttc_s = None if scores.median_ttc_s is None else (scores.median_ttc_s, *(scores.median_ttc_s_interval or ()))
    return [
        shown(tuple(100 * share for share in (scores.success_rate, *scores.success_rate_interval)), 1),
        shown(ttc_s, 2 if result.cell.course.rate_hz > 10 else 1),
        shown((scores.throughput, *scores.throughput_interval), 3),
    ]


def verdict(result: Result) -> str:
    if not (fitness := result.fitness):
        return ""
    return f"limited to {fitness.max_pace:g}×" if fitness.verdict == "limited" else fitness.verdict


def tabulate(sweep: Sweep, results: Results, episodes: int) -> Table:
    if sweep.name == "contact":
        return _phase_table(sweep, results)
    groups = {WORDING[sweep.name].label(key): cells for key, cells in sweep.groups.items()}
    groups |= {"No play": sweep.references} if sweep.references else {}
    columns = [*SCORES, *_RATIOS]
    columns += ["Paper: SR / TTC / TP", "Paper: TP, TTC ratio"] if has_table(sweep.name) else []
    columns += ["Measured pace", "Verdict"] if any(cell.play for cell in sweep.cells) else []

    def row(cell: Cell, largest: float) -> Row:
        result, name, bar = results.get(cell), METHODS[cell.method], None
        figures = dict(zip(columns[-2:], _published(sweep.name, cell), strict=False))
        if result:
            figures |= _figures(result, results.get(cell.run_by("dp")))
            name += f" ({len(result.outcomes)} of {episodes} starts)" if len(result.outcomes) < episodes else ""
            low, high = (max(0.0, end) / largest for end in result.scores.throughput_interval)
            bar = max(0.0, result.scores.throughput) / largest, low, high
        else:
            figures[SCORES[0]] = _MISSING
        return Row(cell.method, name, [figures.get(column, _BLANK) for column in columns], bar)

    def rows(cells: list[Cell]) -> list[Row]:
        alike = (cell for cell in sweep.cells if sweep.numeric or cell.task == cells[0].task)
        ends = (results[cell].scores.throughput_interval[1] for cell in alike if cell in results)
        largest = max([1e-9, *ends])
        return [row(cell, largest) for cell in cells]

    return Table(columns, {label: rows(cells) for label, cells in groups.items()})


def _figures(result: Result, imitation: Result | None) -> dict[str, Shown]:
    figures = dict(zip(SCORES, shown_scores(result), strict=True))
    if not imitation:
        figures[_RATIOS[0]] = _MISSING
    elif imitation is not result:
        ratios = [throughput_ratio(result, imitation), ttc_ratio(result, imitation)]
        ratios += [ttc_ratio(result, imitation, hold_s)] if (hold_s := result.cell.course.hold_s) else []
        figures |= {column: shown(ratio, 2, "×") for column, ratio in zip(_RATIOS, ratios, strict=False)}
    if result.measured_pace:
        figures["Measured pace"] = Shown(f"{result.measured_pace:.2f}×")
    return figures | {"Verdict": Shown(verdict(result))}


def _published(table: str, cell: Cell) -> list[Shown]:
    if not (has_table(table) and (theirs := published(table, cell))):
        return []
    scores = f"{theirs.success_percent:g} / {plain(theirs.ttc_s, 1)} / {plain(theirs.throughput, 3)}"
    ratios = (plain(ratio, 2) + "×" * bool(ratio) for ratio in (theirs.throughput_ratio, theirs.ttc_ratio))
    return [Shown(scores), _BLANK if cell.method == "dp" else Shown(", ".join(ratios))]


def _phase_table(sweep: Sweep, results: Results) -> Table:
    columns = [f"{what} {phase}" for what in ("Seconds", "Speed-up", "Robot speed") for phase in PHASES.values()]

    def figures(phases: Phases | None, method: str) -> list[Shown]:
        if not phases:
            return [_MISSING] + [_BLANK] * (len(columns) - 1)
        means = [paired(lambda seconds: seconds.mean(axis=-1), phases.seconds(method, phase)) for phase in PHASES]
        ratios = [ratio(method, phase) for ratio in (phases.speed_up, phases.pace) for phase in PHASES]
        return [shown(mean, 2) for mean in means] + [_BLANK if method == "dp" else shown(r, 2, "×") for r in ratios]

    groups = {}
    for task, cells in sweep.groups.items():
        phases = phases_of(cells, results)
        label = f"{task}, {len(phases.solved)} starts" if phases else str(task)
        groups[label] = [Row(cell.method, METHODS[cell.method], figures(phases, cell.method)) for cell in cells]
    return Table(columns, groups)
