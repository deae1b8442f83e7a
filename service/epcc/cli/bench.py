"""Benchmark the planner."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from epcc.cli.arguments import add_json, add_seed, between


def configure(parser: ArgumentParser) -> None:
    benchmarks = parser.add_subparsers(dest="benchmark", required=True, metavar="BENCHMARK")
    about = "task throughput against CPU time a plan, beside stable-worldmodel's CEM and pytorch-mppi"
    solver = benchmarks.add_parser("solver", help=about, description=about)
    solver.add_argument("--episodes", type=between(int, 2), default=200, metavar="N", help="a setting (default: 200)")
    solver.add_argument(
        "--out", type=Path, default=Path("solver-bench.png"), metavar="PATH", help="default: solver-bench.png"
    )
    solver.add_argument(
        "--tune", action="store_true", help="tune the peers again on tuning starts, and print the result"
    )
    about = "the time of a plan from pixels, decoding included, beside one from state"
    cameras = benchmarks.add_parser("cameras", help=about, description=about)
    cameras.add_argument("--episodes", type=between(int, 1), default=20, metavar="N", help="a task (default: 20)")
    for benchmark in (solver, cameras):
        add_seed(benchmark, "picks the starts")
        add_json(benchmark)


def run(options: Namespace) -> None:
    {"solver": _run_solver, "cameras": _run_cameras}[options.benchmark](options)


def _run_cameras(options: Namespace) -> None:
    from epcc.bench import camera_bench

    costs = camera_bench.run_benchmark(options.episodes, options.seed)
    print(json.dumps({"plans": [asdict(cost) for cost in costs]}) if options.json else camera_bench.table(costs))


def _run_solver(options: Namespace) -> None:
    from epcc.bench import solver_bench, solver_plot, solver_tuning

    if options.tune:
        print(json.dumps(solver_tuning.tune_peers(options.episodes, options.seed), indent=1))
        return
    result = solver_bench.run_benchmark(options.episodes, options.seed)
    solver_plot.draw_sweep(result, options.out)
    print(json.dumps(asdict(result)) if options.json else f"{result.table()}\nSaved the plot to {options.out}")
