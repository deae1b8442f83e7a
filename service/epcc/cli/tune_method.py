"""Tune a baseline or an ablation on a built-in task, and store its settings for `eval` and `study`."""

import logging
from argparse import ArgumentParser, Namespace

from epcc.bench.methods import TUNABLE, store_settings
from epcc.cli.arguments import between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("method", choices=TUNABLE, metavar="METHOD", help=f"one of: {', '.join(TUNABLE)}")
    parser.add_argument("tasks", nargs="+", metavar="TASK", help="pusht, slippery-pusht or cube")
    parser.add_argument("--trials", type=between(int, 1), default=16, metavar="N", help="default: 16")
    parser.add_argument("--episodes", type=between(int, 1), default=30, metavar="N", help="of a trial (default: 30)")


def run(options: Namespace) -> None:
    from epcc.bench.methods.tuner import tune
    from epcc.sim.tasks import find_task

    logging.getLogger("epcc.client").setLevel(logging.ERROR)  # poor trials are slowed and held all the time
    for task in [find_task(name) for name in options.tasks]:
        settings, scores = tune(options.method, task, options.trials, options.episodes)
        print(f"{options.method} on {task.name}: {settings}")
        print(f"  on the {scores.episodes} starts that chose them: {scores.summary()}")
        print(f"Wrote {store_settings(options.method, task, settings)}", flush=True)
