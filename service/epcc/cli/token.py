"""Make a token for a robot or an operator. It is printed once; the file keeps only its hash."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from epcc.cli.arguments import between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="of the robot or the operator")
    parser.add_argument("--file", type=Path, required=True, help="for `epcc serve --tokens`; the token is added to it")
    parser.add_argument("--task", action="append", default=[], help="that it may plan; repeat it, or give '*' for all")
    parser.add_argument("--group", default="", help="the robot's, for pinning models")
    parser.add_argument("--admin", action="store_true", help="it may list the robots")
    parser.add_argument("--days", type=between(float, 0, 36500), help="until it expires (default: never)")


def run(options: Namespace) -> None:
    from epcc.service.tokens import Rights, issue

    if not (options.task or options.admin):
        raise ValueError("A token needs a --task, or --admin.")
    if not 0 < len(options.name) <= 200 or len(options.group) > 200:
        raise ValueError("A name needs 1 to 200 characters, and a group at most 200.")
    expires = None if options.days is None else datetime.now(UTC).replace(microsecond=0) + timedelta(options.days)
    rights = Rights(name=options.name, group=options.group, tasks=options.task, admin=options.admin)
    print(issue(options.file, rights, expires))
