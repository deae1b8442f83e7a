"""List the robots of one or more replicas, with their model and health."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from epcc.cli.arguments import add_json


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("servers", nargs="*", default=["127.0.0.1:50051"], metavar="HOST:PORT", help="each replica")
    parser.add_argument("--tls", action="store_true", help="check the server against the public authorities")
    parser.add_argument("--ca", type=Path, metavar="PEM", help="the server's authority")
    parser.add_argument("--cert", type=Path, metavar="PEM", help="for mutual TLS")
    parser.add_argument("--key", type=Path, metavar="PEM")
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="holds a token with the admin right")
    add_json(parser)


def run(options: Namespace) -> None:
    import grpc

    from epcc.client import Credentials
    from epcc.v1 import planner_pb2 as pb
    from epcc.v1.errors import from_status
    from epcc.v1.planner_pb2_grpc import AdminServiceStub

    credentials = Credentials(options.tls, options.ca, options.cert, options.key, token_file=options.token_file)
    rows: list[dict[str, Any]] = []
    for server in options.servers:
        credentials.check(server)
        try:
            with credentials.channel(server) as channel:
                reply = AdminServiceStub(channel).ListRobots(pb.ListRobotsRequest(), 10, credentials.metadata())
        except grpc.RpcError as error:
            raise from_status(error, server) from None
        for robot in reply.robots:
            fields = {field.name: getattr(robot, field.name) for field in pb.Robot.DESCRIPTOR.fields}
            rows.append(
                fields | {"health": pb.Health.Name(robot.health).removeprefix("HEALTH_").lower(), "server": server}
            )
    if options.json:
        print(json.dumps({"robots": rows}))
        return
    table = [["robot", "group", "task", "model", "health", "round trip", "held", "cycles", "server", "reason"]]
    for row in rows:
        cells = [row["name"], row["group"], row["task"], row["model_digest"][:12], row["health"]]
        cells += [
            f"{1e3 * row['round_trip_s']:.0f} ms",
            row["held_steps"],
            f"{row['successes']}/{row['successes'] + row['failures']}",
        ]
        # Robots choose their own names and reasons, so these must not steer the terminal.
        table.append([repr(str(cell))[1:-1] for cell in (*cells, row["server"], row["reason"])])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
