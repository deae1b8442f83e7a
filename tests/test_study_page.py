"""The report's page, in a real browser."""

import pytest
from made_up_study import STARTS, SWEEPS, made_up, made_up_results, spread
from playwright.sync_api import expect, sync_playwright
from programs import require_program

from epcc.bench.study.cells import Cell, Play
from epcc.bench.study.report.writing import write_report
from epcc.bench.study.runner import Study
from epcc.models.fitness import Fitness

MARKUP = "</script><img src=x onerror=alert(1)> & more"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    chromium = require_program("chromium", "apt-get install chromium")
    results, slow = made_up_results(), Cell("pusht", "epcc", play=Play(36_000, 1.0))
    results[slow] = made_up(slow, spread(3), fitness=Fitness(verdict="limited", max_pace=1.2, reasons=(MARKUP,)))
    del results[Cell("cube", "skip")]
    file = write_report(Study(tmp_path_factory.mktemp("study"), STARTS, 0), [*SWEEPS.values()], results, quick=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, errors, requests = browser.new_page(offline=True, reduced_motion="reduce"), [], []
        expect.set_options(timeout=60_000)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        yield page
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]


def first_card(section):
    card = section.locator(".card").first
    return card.locator("p").all_inner_texts(), card.locator("canvas").evaluate("canvas => canvas.toDataURL()")


@pytest.mark.parametrize(("sweep", "choice"), [("main", "cube"), ("coasting", "1.5 s"), ("pace", "3×")])
def test_a_choice_changes_the_scores_and_the_clips(page, sweep, choice):
    section, seen = page.locator(f"#{sweep}"), []
    for label in section.locator("label").first, section.locator(".choices").get_by_text(choice, exact=True):
        label.click()
        section.get_by_label("Time", exact=True).fill("0.5")
        seen.append(first_card(section))
    assert seen[0][0] != seen[1][0]
    assert seen[0][1] != seen[1][1]


def test_clips_share_one_clock(page):
    section = page.locator("#main")
    section.locator(".choices").get_by_text("cube", exact=True).click()
    section.get_by_label("Start").select_option("0")
    section.get_by_label("Time", exact=True).fill("3.5")
    statuses = ["done in 0.8 s", "running", "running", "running", "missing", "done in 3.2 s", "running"]
    expect(section.locator(".status")).to_have_text(statuses)
    section.get_by_role("button", name="Play").click()
    expect(section.locator("output")).not_to_have_text("3.5 s")
    section.get_by_role("button", name="Pause").click()


def test_a_verdict_is_shown_and_its_text_stays_text(page):
    expect(page.locator("#pace table")).to_contain_text("limited to 1.2×")
    expect(page.locator("#pace .reason")).to_contain_text(MARKUP)


def test_the_page_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
