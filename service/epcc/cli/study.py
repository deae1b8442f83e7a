"""Compare EPCC with its baselines in every experiment of the paper, and write a report. Resumes where it stopped."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from epcc.bench.methods import METHODS
from epcc.cli.arguments import add_seed, between

_EXPERIMENTS = ["main", "coasting", "contact", "search", "play", "delay", "cost"]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="keeps all work, and gets the report")
    parser.add_argument("--demos", type=Path, metavar="PATH", help="the human Push-T demonstrations, for training")
    parser.add_argument("--quick", action="store_true", help="toy sizes, to check that everything runs")
    for flag, names, metavar in ("--only", _EXPERIMENTS, "EXPERIMENT"), ("--methods", list(METHODS), "METHOD"):
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar=metavar, help=f"of {', '.join(names)} (default: all)"
        )
    parser.add_argument("--episodes", type=between(int, 1), metavar="N", help="a cell (default: 200; 2 if quick)")
    add_seed(parser, "picks the starts, which no training or tuning uses")
    parser.add_argument(
        "--workers", type=between(int, 1), default=os.cpu_count() or 1, metavar="N", help="default: one a core"
    )
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--train-only", action="store_true", help="record and train, but run no episodes")
    part.add_argument("--report-only", action="store_true", help="report what there is, also while a study runs")


def run(options: Namespace) -> None:
    from epcc.bench.study.design import FULL, QUICK, all_cells
    from epcc.bench.study.report.results import load_results
    from epcc.bench.study.report.writing import write_report
    from epcc.bench.study.runner import Study, run_study

    sweeps = (QUICK if options.quick else FULL).sweeps()
    study = Study(options.out.resolve(), options.episodes or (2 if options.quick else 200), options.seed)
    problems = []
    if not options.report_only:
        chosen = [sweep for sweep in sweeps if sweep.experiment in options.only]
        problems = run_study(study, chosen, options.methods, options.demos, options.workers, options.train_only)
    elif not study.folder.is_dir():
        raise ValueError(f"There is no study in {options.out} to report on.")
    if not options.train_only:
        cells = all_cells(sweeps)
        results = load_results(study, cells)
        page = write_report(study, sweeps, results, options.quick)
        print(f"Wrote {page} from {len(results)} of {len(cells)} cells, with results.md, results.json and sweeps.png")
    if problems:
        raise ValueError("\n  ".join(["Part of the study could not be done:", *problems]))
