"""Record play, or slow demonstrations, in simulation."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from epcc.cli.arguments import add_coasting, add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task, such as pusht or slippery-pusht")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a new Zarr folder")
    parser.add_argument("--steps", type=between(int, 1), default=500_000, metavar="N", help="of play (default: 500000)")
    parser.add_argument(
        "--pace", type=between(float, 0.1, 5), default=3.0, help="of play, against the demonstrations' (default: 3)"
    )
    parser.add_argument(
        "--demos",
        type=between(int, 1),
        nargs="?",
        const=1000,
        metavar="N",
        help="record N slow demonstrations (default: 1000) by the imitation policy, not play",
    )
    add_coasting(parser)
    add_seed(parser, "picks the starts")


def run(options: Namespace) -> None:
    from epcc.bench.collect import collect_demonstrations, collect_play
    from epcc.data.replay import check_unused, write_replay
    from epcc.sim.tasks import find_task

    task = replace(find_task(options.task), coasting_s=options.coasting)
    check_unused(options.out)
    if options.demos:
        episodes = collect_demonstrations(task, options.demos, options.seed)
    else:
        episodes = collect_play(task, options.steps, options.pace, options.seed)
    write_replay(episodes, options.out)
    print(f"Wrote {len(episodes.ends)} episodes, {len(episodes.actions)} steps, to {options.out}")
