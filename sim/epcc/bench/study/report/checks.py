"""Deciding a claim from estimates and their intervals."""

from collections.abc import Callable
from dataclasses import dataclass

from epcc.bench.study.cells import Cell
from epcc.bench.study.report.estimates import Estimate
from epcc.bench.study.report.results import Results
from epcc.bench.study.report.wording import Shown, shown

HELD, FAILED, UNDECIDED, MISSING = "held", "did not hold", "undecided", "not measured"
FEWEST_STARTS = 20  # resampling fewer gives intervals that are too narrow


@dataclass(frozen=True)
class Check:
    """A claim that an estimate exceeds a threshold."""

    label: str
    estimate: Estimate | None
    threshold: float = 0.0  # a ratio has one above 0, and a difference 0
    measured: bool = True

    @property
    def status(self) -> str:
        if not self.measured:
            return MISSING
        if not self.estimate or self.estimate.starts < FEWEST_STARTS:
            return UNDECIDED
        if self.estimate.low > self.threshold:
            return HELD
        return FAILED if self.estimate.high < self.threshold else UNDECIDED

    @property
    def figure(self) -> Shown:
        return shown(self.estimate, 2, "×") if self.threshold else shown(self.estimate, 3)


def check(
    label: str, results: Results, estimate: Callable[..., Estimate | None], cells: list[Cell], threshold: float = 0.0
) -> Check:
    """`estimate` takes the cells' results."""
    if not all(cell in results for cell in cells):
        return Check(label, None, threshold, measured=False)
    return Check(label, estimate(*(results[cell] for cell in cells)), threshold)


@dataclass(frozen=True)
class Finding:
    claim: str
    rule: str  # what is checked
    checks: list[Check]

    @property
    def status(self) -> str:
        statuses = {one.status for one in self.checks} or {MISSING}
        if FAILED in statuses:
            return FAILED
        return statuses.pop() if len(statuses) == 1 else UNDECIDED

    @property
    def tally(self) -> str:
        statuses = [one.status for one in self.checks]
        kinds = (kind for kind in (HELD, FAILED, UNDECIDED, MISSING) if kind in statuses)
        return ", ".join(f"{statuses.count(kind)} {kind}" for kind in kinds)
