"""Score a method in simulation. EPCC plans through the real gRPC service."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from epcc.bench.methods import METHODS, SERVED, method_link, served_folder
from epcc.cli.arguments import add_coasting, add_json, add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task, such as pusht, cube or cube-pixels")
    parser.add_argument("--method", choices=METHODS, default="epcc", help="dp is the imitation baseline")
    parser.add_argument("--episodes", type=between(int, 1), default=200, metavar="N", help="default: 200")
    add_seed(parser, "picks the starts, which no training or tuning uses")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--bundle", type=Path, metavar="DIR", help="from `epcc train` (default: the pretrained)")
    source.add_argument("--server", metavar="HOST:PORT", help="use a running server")
    parser.add_argument("--cost", choices=["racing", "paper"], help="default: what the bundle says")
    parser.add_argument("--no-shortcuts", action="store_true", help="keep every plan to the demonstrations' way")
    milliseconds = between(float, 0, 2000)
    parser.add_argument("--delay-ms", type=milliseconds, default=0.0, help="the whole round trip, in simulated time")
    parser.add_argument("--jitter-ms", type=milliseconds, default=0.0, help="adds up to this much to each round trip")
    parser.add_argument(
        "--noise", type=between(float, 0, 1000), default=0.0, help="on observations: a spread in px or mm, and degrees"
    )
    parser.add_argument(
        "--camera-fault",
        action="append",
        default=[],
        choices=["noise", "light", "jpeg", "shift", "arm", "distractor"],
        help="spoil the frames; may be given more than once",
    )
    add_coasting(parser)
    add_json(parser)


def run(options: Namespace) -> None:
    from epcc.bench.launch import running_server
    from epcc.bench.trials import Faults, Rig
    from epcc.client.link import GrpcLink, Link
    from epcc.sim.tasks import find_task

    task = find_task(options.task, options.coasting)
    faults = Faults(options.delay_ms / 1e3, options.jitter_ms / 1e3, options.noise, tuple(options.camera_fault))
    if faults.camera and not task.pixels:
        raise ValueError(f"{task.name} has no camera, so --camera-fault does not apply. Try {task.name}-pixels.")
    flags = (["--cost", options.cost] if options.cost else []) + ["--no-shortcuts"] * options.no_shortcuts
    if flags and (options.server or options.method not in SERVED):
        raise ValueError(
            f"{flags[0]} is for the server that eval starts, so it fits neither --server nor another --method."
        )
    if options.server and options.method not in SERVED:
        raise ValueError(f"{options.method} runs in this process, so --server does not apply.")
    with ExitStack() as stack:
        link: Link
        model = served_folder(options.method, task).name if options.method in SERVED else task.name
        if options.method not in SERVED:
            link = method_link(options.method, task, options.bundle)
        elif options.server:
            link = GrpcLink([options.server])
        else:
            if options.bundle:
                model = options.bundle.resolve().name
                flags += ["--models", str(options.bundle.resolve().parent)]
            link = GrpcLink([stack.enter_context(running_server(f"--task={model}", *flags)).address])
        rig = stack.enter_context(Rig(task, link, faults, model))
        result = rig.evaluate(options.episodes, seed=options.seed, label=task.name)

    if options.json:
        run = {"task": task.name, "method": options.method, "seed": options.seed, **asdict(faults)}
        details = {key: value for key, value in asdict(result).items() if key not in ("scores", "completions_s")}
        print(json.dumps(run | asdict(result.scores) | details))
        return
    print(f"{task.name}, {options.method}, {options.episodes} starts, with 95% intervals:\n  {result.scores.summary()}")
    if result.placed_share is not None:
        print(f"  {result.placed_share:.1%} of the successes still stand {task.settle_s:g} s later")
    print("  a plan takes {median:.1f} ms (99th percentile {p99:.1f} ms)".format(**result.round_trip_ms))
