"""Serve plans over gRPC."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from ipaddress import ip_address
from pathlib import Path

from epcc.cli.arguments import between


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=between(int, 0, 65535), default=50051, metavar="N", help="default: 50051; 0 picks a free one"
    )
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="serve each bundle in DIR under its name (default: the pretrained)"
    )
    parser.add_argument("--host", type=ip_address, default="127.0.0.1", metavar="IP", help="default: 127.0.0.1")
    parser.add_argument("--insecure", action="store_true", help="allow a --host that other machines can reach")
    parser.add_argument("--task", help="serve this bundle alone")
    parser.add_argument("--cost", choices=["racing", "paper"], help="default: what each bundle says")
    # For commands that start a server of their own: it must not outlive them, however they end.
    parser.add_argument("--until-stdin-closes", action="store_true", help=SUPPRESS)


def run(options: Namespace) -> None:
    import asyncio
    import logging
    import os
    import signal
    import threading

    from epcc.service.registry import load_planners
    from epcc.service.server import serve

    def stop_with_parent() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGTERM)

    if not (options.host.is_loopback or options.insecure):
        raise ValueError(
            f"Other machines can reach {options.host}, and streams are neither encrypted nor authenticated."
            " On a network that you trust, add --insecure."
        )
    if options.until_stdin_closes:
        threading.Thread(target=stop_with_parent, daemon=True).start()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    planners = load_planners(options.models, options.task, {"cost": {"kind": options.cost}} if options.cost else {})
    names = ", ".join(planners)
    asyncio.run(
        serve(planners, options.host, options.port, lambda address: print(f"Serving {names} on {address}", flush=True))
    )
