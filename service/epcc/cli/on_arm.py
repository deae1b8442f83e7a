"""What `run` and `record` share."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from epcc.client import Credentials, Session, connect

if TYPE_CHECKING:
    from epcc.arm.arm import Arm
    from epcc.models.task_file import BaseTaskFile


def add_arm(parser: ArgumentParser, server_help: str, needs_server: bool = False) -> None:
    add = parser.add_argument
    add("task", type=Path, metavar="TASK_FILE", help="with a [robot] table")
    add("--simulated-time", action="store_true", help="for a simulated robot: as fast as it goes, without delays")
    add = parser.add_argument_group("the planner").add_argument
    add("--server", action="append", required=needs_server, metavar="HOST:PORT", help=server_help)
    add("--model", metavar="NAME", help="as the server names it (default: the task's name)")
    add("--tls", action="store_true", help="check the server against the public authorities")
    add("--ca", type=Path, metavar="PEM", help="the server's authority")
    add("--cert", type=Path, metavar="PEM", help="for mutual TLS")
    add("--key", type=Path, metavar="PEM")
    add("--token-file", type=Path, metavar="FILE", help="holds this robot's token")


def read_task(options: Namespace) -> "BaseTaskFile":
    from epcc.models.task_file import BaseTaskFile
    from epcc.models.toml_file import parse_toml

    return parse_toml(options.task.read_bytes(), BaseTaskFile, options.task)


def connect_arm(arm: "Arm", options: Namespace, pace: float, view: bool = False) -> Session:
    from epcc.arm.planning import session_options

    credentials = Credentials(options.tls, options.ca, options.cert, options.key, token_file=options.token_file)
    stated = session_options(arm, pace)
    stated["view"] = view
    return connect(options.server, options.model or arm.task.name, credentials=credentials, **stated)


def say(line: str, options: Namespace) -> None:
    print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
