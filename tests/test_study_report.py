"""What the report concludes from results whose answer is known."""

import pytest
from made_up_study import STARTS, SWEEPS, made_up, made_up_results, spread

from epcc.bench.study.cells import Cell, Play
from epcc.bench.study.report.estimates import lead, throughput_ratio, ttc_ratio
from epcc.bench.study.report.findings import find, upsets
from epcc.bench.study.report.phases import phases_of
from epcc.bench.study.report.tables import tabulate

EPCC, DP, SUP = (Cell("pusht", method) for method in ("epcc", "dp", "sup"))


@pytest.fixture(scope="module")
def results():
    return made_up_results()


def status(results, words):
    [finding] = [finding for finding in find(SWEEPS, results) if words in finding.claim]
    return finding.status


def test_ratios_count_the_hold_and_the_floor():
    ours = made_up(EPCC, [5.0] * STARTS)
    assert throughput_ratio(ours, made_up(DP, [7.5] * STARTS)).value == pytest.approx(1.25)
    slow = made_up(DP, [15.0] * STARTS)
    assert throughput_ratio(ours, slow).value == pytest.approx(0.1 / 0.063)
    assert (ttc_ratio(ours, slow).value, ttc_ratio(ours, slow, hold_s=5).value) == (3, 2)
    delayed = made_up(Cell("pusht", "dp", delay_ms=100), [15.0] * STARTS)
    assert throughput_ratio(ours, delayed).value == pytest.approx(2)


def test_there_is_no_ratio_to_a_method_that_fails():
    ours, failing = made_up(EPCC, spread(2)), made_up(Cell("cube", "dp"), [None] * STARTS)
    assert throughput_ratio(ours, failing) is None
    assert ttc_ratio(ours, failing) is None


def test_pairing_shows_a_lead_far_smaller_than_the_spread_of_the_starts():
    ours, theirs = made_up(EPCC, spread(10)), made_up(DP, [time + 0.1 for time in spread(10)])
    assert ours.scores.throughput_interval[0] < theirs.scores.throughput
    assert lead(ours, theirs).low > 0


def test_findings_follow_the_results(results):
    assert [finding.status for finding in find(SWEEPS, results)] == [
        *("held", "held", "did not hold", "held"),  # twice imitation, best on Push-T, SuP on Cube, no contour
        *("did not hold", "did not hold", "undecided"),  # coasting twice, and contact
        *("held", "did not hold", "held", "held", "held"),  # selecting, warm start, pace, no play, plain speeding-up
        "did not hold",  # one model for any table
    ]
    assert upsets(SWEEPS, results) == []


def test_a_lead_that_grows_with_coasting_is_found(results):
    slowed = {
        cell: made_up(cell, spread(1 if cell.method == "epcc" else 2 + 10 * seconds))
        for seconds, cells in SWEEPS["coasting"].groups.items()
        for cell in cells
    }
    assert status(slowed, "as a share") == status(slowed, "as a difference") == "held"


def test_a_baseline_that_wins_is_named(results):
    scarce = Cell("pusht", "epcc", play=Play(6000))
    changed = results | {SUP: made_up(SUP, spread(0.5)), scarce: made_up(scarce, [None] * STARTS)}
    assert status(changed, "beats every baseline") == "did not hold"
    assert [(certain, check.label) for certain, check in upsets(SWEEPS, changed)] == [
        (True, "SuP − EPCC (Main table, pusht)"),
        (True, "Imitation (DP) − EPCC (Amount of play, pusht, 10 min)"),
    ]


def test_few_starts_or_missing_cells_decide_nothing(results):
    assert {finding.status for finding in find(SWEEPS, {})} == {"not measured"}
    assert status({cell: one for cell, one in results.items() if cell != SUP}, "beats every baseline") == "undecided"
    assert status(results | {EPCC: made_up(EPCC, [1.0] * 5)}, "twice imitation") == "undecided"


def test_contact_is_compared_on_the_starts_that_all_solved(results):
    changed = results | {
        EPCC: made_up(EPCC, [40.0] + [2.0] * (STARTS - 1), contact_share=0.25),
        DP: made_up(DP, [8.0] * STARTS),
        SUP: made_up(SUP, [None] + [4.0] * (STARTS - 1)),
    }
    phases = phases_of(SWEEPS["contact"].groups["pusht"], changed)
    assert phases.solved == list(range(1, STARTS))
    assert phases.speed_up("epcc", "contact").value == pytest.approx(8)
    assert phases.speed_up("epcc", "free").value == pytest.approx(8 / 3)
    assert phases.contact_share("epcc", "sup").value == pytest.approx(3)


def test_a_table_has_the_papers_row_and_marks_what_is_unfinished():
    table = tabulate(SWEEPS["main"], {EPCC: made_up(EPCC, [5.0] * 4)}, STARTS)
    rows = {row.method: (row.name, [figure.text for figure in row.figures]) for row in table.groups["pusht"]}
    assert rows["epcc"] == (
        "EPCC (4 of 30 starts)",
        ["100.0", "5.0", "0.100", "missing", "", "", "90 / 12.2 / 0.068", "2.06×, 1.99×"],
    )
    assert rows["sup"] == ("SuP", ["missing", "", "", "", "", "", "88 / 13.4 / 0.062", "1.88×, 1.81×"])
