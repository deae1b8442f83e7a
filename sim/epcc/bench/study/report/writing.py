"""The report's four files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from epcc.bench.study.design import Sweep, all_cells
from epcc.bench.study.episodes import CLIP_STARTS
from epcc.bench.study.report.checks import FEWEST_STARTS, Check
from epcc.bench.study.report.clips import clip_data, has_clips
from epcc.bench.study.report.estimates import IMITATION_FLOORS
from epcc.bench.study.report.findings import find, upsets
from epcc.bench.study.report.plots import draw_sweeps, pictures
from epcc.bench.study.report.results import Result, Results
from epcc.bench.study.report.tables import tabulate
from epcc.bench.study.report.wording import COLOURS, WORDING
from epcc.bench.study.runner import Study
from epcc.data.files import replacing

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def write_report(study: Study, sweeps: Sequence[Sweep], results: Results, quick: bool) -> Path:
    """Returns the page."""
    by_name, cells = {sweep.name: sweep for sweep in sweeps}, all_cells(sweeps)
    findings, ahead = find(by_name, results), upsets(by_name, results)
    unfinished = [str(cell) for cell in cells if cell not in results or len(results[cell].outcomes) < study.episodes]
    run = {"episodes": study.episodes, "seed": study.seed, "quick": quick, "unfinished": unfinished}
    sections = [
        {
            "name": sweep.name,
            "experiment": sweep.experiment,
            "wording": WORDING[sweep.name],
            "table": tabulate(sweep, results, study.episodes),
            "pictures": pictures(sweep, results),
            "has_clips": has_clips(sweep),
            "warnings": _warnings(sweep, results),
        }
        for sweep in sweeps
    ]
    context = run | {
        "cell_count": len(cells),
        "sections": sections,
        "findings": findings,
        "upsets": ahead,
        "clips": clip_data(sweeps, results),
        "clip_starts": min(CLIP_STARTS, study.episodes),
        "colours": COLOURS,
        "floors": IMITATION_FLOORS,
        "fewest_starts": FEWEST_STARTS,
    }
    record = run | {
        "findings": [
            {"claim": one.claim, "status": one.status, "rule": one.rule, "checks": [*map(_check_record, one.checks)]}
            for one in findings
        ],
        "ahead_of_epcc": [_check_record(check) for _, check in ahead],
        "sweeps": {sweep.name: [*map(str, sweep.cells)] for sweep in sweeps},
        "cells": {str(cell): _cell_record(result) for cell, result in results.items()},
    }
    texts = {name: _TEMPLATES.get_template(name).render(context) for name in ("report.html", "results.md")}
    for name, text in (texts | {"results.json": json.dumps(record) + "\n"}).items():
        with replacing(study.folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
    draw_sweeps(sweeps, results, study.folder / "sweeps.png")
    return study.folder / "report.html"


def _warnings(sweep: Sweep, results: Results) -> dict[str, str]:
    """By group, the gravest reason why training found its model less than fit."""
    return {
        WORDING[sweep.name].label(key): "".join(fitness.reasons[:1])
        for key, cells in sweep.groups.items()
        for cell in cells
        if cell in results and (fitness := results[cell].fitness) and fitness.verdict != "fit"
    }


def _check_record(check: Check) -> dict[str, Any]:
    estimate = check.estimate._asdict() if check.estimate else None
    return {"label": check.label, "status": check.status, "threshold": check.threshold, "estimate": estimate}


def _cell_record(result: Result) -> dict[str, Any]:
    names = ("completion_s", "contact_s", "free_s", "contact_path", "free_path")
    return asdict(result.cell) | {
        "fingerprint": result.fingerprint,
        "fitness": result.fitness.model_dump() if result.fitness else None,
        "measured_pace": result.measured_pace,
        "cpu_s": round(float(result.column("cpu_s").sum()), 1),
        "scores": asdict(result.scores),
        "episodes": {name: [getattr(outcome, name) for outcome in result.outcomes] for name in names},
    }
