"""Speed-up in contact and in free motion."""

from dataclasses import dataclass

from epcc.bench.study.cells import Cell
from epcc.bench.study.report.estimates import Estimate, over, paired, ratio_of_means
from epcc.bench.study.report.results import Result, Results, Values

PHASES = {"contact": "in contact", "free": "in free motion"}


@dataclass(frozen=True)
class Phases:
    """Of one task, on the starts that every compared method solved."""

    results: dict[str, Result]  # by method
    solved: list[int]

    def seconds(self, method: str, phase: str) -> Values:
        return self.results[method].column(f"{phase}_s")[self.solved]

    def speed_up(self, method: str, phase: str) -> Estimate | None:
        """Imitation's time in the phase over the method's."""
        return paired(ratio_of_means, self.seconds("dp", phase), self.seconds(method, phase))

    def pace(self, method: str, phase: str) -> Estimate | None:
        """The robot's speed in the phase over imitation's. The rest of a speed-up comes from a shorter path."""
        ours, theirs = (self.results[name].column(f"{phase}_path")[self.solved] for name in (method, "dp"))
        return paired(_ratio_of_ratios, ours, self.seconds(method, phase), theirs, self.seconds("dp", phase))

    def contact_share(self, method: str, rival: str) -> Estimate | None:
        """The method's speed-up over the rival in contact, divided by that in free motion."""
        columns = (self.seconds(name, phase) for phase in PHASES for name in (rival, method))
        return paired(_ratio_of_ratios, *columns)


def phases_of(cells: list[Cell], results: Results) -> Phases | None:
    """None until every method has run."""
    if not all(cell in results for cell in cells):
        return None
    rows = zip(*(results[cell].completions_s for cell in cells), strict=False)
    solved = [start for start, times in enumerate(rows) if None not in times]
    return Phases({cell.method: results[cell] for cell in cells}, solved)


def _ratio_of_ratios(first: Values, second: Values, third: Values, fourth: Values) -> Values:
    return over(ratio_of_means(first, second), ratio_of_means(third, fourth))
