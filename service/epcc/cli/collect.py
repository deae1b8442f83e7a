"""Record play, or slow demonstrations, in simulation."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from epcc.cli.arguments import add_coasting, add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="a built-in task, such as pusht, cube or cube-pixels")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a new Zarr folder")
    parser.add_argument("--steps", type=between(int, 1), metavar="N", help="of play (default: 500000; 300000 on Cube)")
    parser.add_argument(
        "--pace", type=between(float, 0.1, 5), default=3.0, help="of play, against the demonstrations' (default: 3)"
    )
    parser.add_argument(
        "--demos",
        type=between(int, 1),
        nargs="?",
        const=1000,
        metavar="N",
        help="record N slow demonstrations (default: 1000), not play",
    )
    add_coasting(parser)
    add_seed(parser, "picks the starts")


def run(options: Namespace) -> None:
    from epcc.bench.collect import collect_demonstrations, collect_play
    from epcc.data.replay import check_unused, write_replay
    from epcc.sim.tasks import find_task

    task = find_task(options.task, options.coasting)
    check_unused(options.out)
    if options.demos:
        parts = collect_demonstrations(task, options.demos, options.seed)
    else:
        parts = collect_play(task, options.steps or task.play_steps, options.pace, options.seed)
    episodes = write_replay(parts, options.out)
    print(f"Wrote {len(episodes.ends)} episodes, {len(episodes.actions)} steps, to {options.out}")
