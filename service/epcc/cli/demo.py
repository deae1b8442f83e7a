"""Race EPCC against imitation from the same starts, and save the animation."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from epcc.cli.arguments import add_seed, between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", default="pusht", metavar="TASK", help="default: pusht")
    parser.add_argument("--episodes", type=between(int, 1), default=50, metavar="N", help="default: 50")
    parser.add_argument(
        "--out", type=Path, default=Path("epcc-demo.gif"), metavar="PATH", help="default: epcc-demo.gif"
    )
    add_seed(parser, "picks the starts")


def run(options: Namespace) -> None:
    from epcc.bench.demo import run_demo
    from epcc.sim.tasks import find_task

    run_demo(find_task(options.task), options.episodes, options.seed, options.out)
