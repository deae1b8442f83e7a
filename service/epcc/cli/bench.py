"""Benchmark the planner and the service."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from epcc.cli.arguments import add_json, add_seed, between

_OPTIONS = {
    "episodes": (between(int, 2), "N", "of each setting"),
    "robots": (between(int, 1, 10_000), "N", "in the fleet"),
    "seconds": (between(float, 1, 3600), "S", "of each trial"),
    "pace": (between(float, 0.01), "P", "as for `epcc run`"),
    "delay_ms": (between(float, 0, 2000), "MS", "the network's whole round trip"),
    "minutes": (between(float, 0.1), "M", "of the run"),
}
# Each one's module, what it measures, and the defaults of the options that its `run_benchmark` takes.
_BENCHMARKS: dict[str, tuple[str, str, dict[str, float]]] = {
    "solver": (
        "solver_bench",
        "task throughput against CPU time a plan, beside CEM and MPPI packages",
        {"episodes": 200},
    ),
    "cameras": (
        "camera_bench",
        "a plan's time from pixels, decoding included, beside one from state",
        {"episodes": 20},
    ),
    "gpu": ("gpu_bench", "plans a second and latency on an NVIDIA GPU, beside one core", {"episodes": 50}),
    "fleet": ("fleet.capacity", "the most robots that one core holds, beside a peer's solver", {"seconds": 8}),
    "sizing": (
        "fleet.sizing",
        "cores, memory and bandwidth for camera robots over TLS",
        {"robots": 200, "seconds": 4},
    ),
    "faults": ("fleet.faults", "robots under failing replicas, Redis, links and models", {"robots": 40, "seconds": 4}),
    "soak": ("fleet.soak", "a server's memory with robots coming and going", {"robots": 20, "minutes": 20}),
    "torchserve": ("torchserve_bench", "a plan through TorchServe beside one through gRPC", {"episodes": 50}),
    "arm": (
        "arm.timed",
        "a model on a stand-in arm, in real time over a slow network",
        {"episodes": 200, "pace": 1, "delay_ms": 100},
    ),
    "cache": ("fleet.cache", "the contour cache's hits, time and cost in throughput", {"episodes": 300}),
}


def configure(parser: ArgumentParser) -> None:
    benchmarks = parser.add_subparsers(dest="benchmark", required=True, metavar="BENCHMARK")
    for name, (_, about, defaults) in _BENCHMARKS.items():
        benchmark = benchmarks.add_parser(name, help=about, description=about)
        for option, default in defaults.items():
            kind, metavar, meaning = _OPTIONS[option]
            benchmark.add_argument(
                f"--{option.replace('_', '-')}",
                type=kind,
                default=default,
                metavar=metavar,
                help=f"{meaning} (default: {default})",
            )
        add_seed(benchmark, "picks the starts")
        add_json(benchmark)
    arm = benchmarks.choices["arm"]
    arm.add_argument("task_file", type=Path, metavar="TASK_FILE", help="from `epcc stand-in`")
    arm.add_argument("--bundle", type=Path, required=True, metavar="DIR", help="from `epcc train`")
    arm.add_argument("--imitation", action="store_true", help="the bundle is from `epcc train --method dp`")
    solver = benchmarks.choices["solver"]
    solver.add_argument(
        "--out", type=Path, default=Path("solver-bench.png"), metavar="PATH", help="default: solver-bench.png"
    )
    solver.add_argument(
        "--tune", action="store_true", help="tune the peers again on tuning starts, and print the result"
    )


def run(options: Namespace) -> None:
    module, _, defaults = _BENCHMARKS[options.benchmark]
    if options.benchmark == "solver" and options.tune:
        from epcc.bench.solver_tuning import tune_peers

        print(json.dumps(tune_peers(options.episodes, options.seed), indent=1))
        return
    others = ("task_file", "bundle", "imitation") if options.benchmark == "arm" else ()
    given = {option: getattr(options, option) for option in (*defaults, *others, "seed")}
    result = import_module(f"epcc.bench.{module}").run_benchmark(**given)
    summary = result.summary()
    if options.benchmark == "solver":
        from epcc.bench.solver_plot import draw_sweep

        draw_sweep(result, options.out)
        summary += f"\nSaved the plot to {options.out}"
    print(json.dumps(asdict(result)) if options.json else summary)
