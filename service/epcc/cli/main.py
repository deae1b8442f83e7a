"""Parsing the command line and reporting errors. Commands import their libraries only when they run."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from epcc.cli import (
    bench,
    collect,
    demo,
    evaluate,
    export,
    improve,
    init,
    inspect,
    record,
    robots,
    run,
    serve,
    stand_in,
    study,
    token,
    train,
    train_ablations,
    tune,
    tune_method,
)
from epcc.v1.errors import PlannerError

_COMMANDS = {
    "demo": (demo, "all"),
    "serve": (serve, "serve"),
    "robots": (robots, "serve"),
    "token": (token, "serve"),
    "collect": (collect, "sim"),
    "inspect": (inspect, "train"),
    "init": (init, "train"),
    "record": (record, "arm"),
    "train": (train, "train"),
    "train-ablations": (train_ablations, "bench"),
    "tune": (tune, "tune"),
    "improve": (improve, "tune"),
    "tune-method": (tune_method, "bench"),
    "run": (run, "arm"),
    "stand-in": (stand_in, "sim"),
    "eval": (evaluate, "sim"),
    "study": (study, "bench"),
    "export": (export, "torchserve"),
    "bench": (bench, "bench"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="epcc", description="Make robots faster than their demonstrations.")
    parser.add_argument("--version", action="version", version=version("epcc"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, _) in _COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(arguments)
    module, extra = _COMMANDS[options.command]
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
    try:
        module.run(options)
    except ModuleNotFoundError as error:
        # `train` on a built-in task and `serve` in a cluster need more than their own extras.
        extra = "sim" if extra == "train" and error.name in ("gymnasium", "pymunk") else extra
        extra = "kubernetes" if error.name == "kubernetes" else extra
        return _fail(f"{options.command} needs {error.name}. In the project's folder, run: pip install '.[{extra}]'")
    except (PlannerError, ValueError, OSError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"epcc: {message}", file=sys.stderr)
    return status
