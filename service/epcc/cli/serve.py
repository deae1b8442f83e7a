"""Serve plans over gRPC."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from ipaddress import ip_address
from pathlib import Path

from epcc.cli.arguments import between


def configure(parser: ArgumentParser) -> None:
    port = between(int, 0, 65535)
    parser.add_argument("--port", type=port, default=50051, metavar="N", help="default: 50051; 0 picks a free one")
    parser.add_argument("--metrics-port", type=port, metavar="N", help="for Prometheus (default: none)")
    parser.add_argument("--host", type=ip_address, default="127.0.0.1", metavar="IP", help="default: 127.0.0.1")
    parser.add_argument("--log-level", choices=["debug", "info", "warning", "error"], default="info")
    models = parser.add_argument_group("models")
    models.add_argument(
        "--models", metavar="DIR", help="a folder or object-store URL of bundles (default: the pretrained)"
    )
    source = models.add_mutually_exclusive_group()
    source.add_argument("--task", help="serve this bundle alone")
    source.add_argument("--kubernetes", metavar="NAMESPACE", help="serve what its PlanningTask resources name")
    models.add_argument("--cost", choices=["racing", "paper"], help="default: what each bundle says")
    models.add_argument("--no-shortcuts", action="store_true", help="keep every plan to the demonstrations' way")
    capacity = parser.add_argument_group("capacity")
    capacity.add_argument("--workers", type=between(int, 1, 256), metavar="N", help="default: one a core")
    capacity.add_argument("--max-streams", type=between(int, 1), metavar="N", help="default: from measured cost")
    capacity.add_argument("--gpu", action="store_true", help="plan batches on an NVIDIA GPU where that is quicker")
    cache = capacity.add_mutually_exclusive_group()
    cache.add_argument("--redis", metavar="URL", help="share contours; EPCC_REDIS_PASSWORD holds any password")
    cache.add_argument("--no-cache", action="store_true", help="make every contour afresh")
    security = parser.add_argument_group("security")
    security.add_argument("--tls-cert", type=Path, metavar="PEM")
    security.add_argument("--tls-key", type=Path, metavar="PEM")
    security.add_argument("--tls-client-ca", type=Path, metavar="PEM", help="require robots' certificates from it")
    security.add_argument("--tokens", type=Path, metavar="FILE", help="require a token from `epcc token`")
    security.add_argument("--insecure", action="store_true", help="allow another --host without TLS or authentication")
    # For commands that start a server of their own: it must not outlive them, however they end.
    parser.add_argument("--until-stdin-closes", action="store_true", help=SUPPRESS)


def run(options: Namespace) -> None:
    _check_security(options)
    import asyncio
    import os

    from epcc.planner.gpu import require_gpu
    from epcc.service import logs
    from epcc.service.contours import ContourCache
    from epcc.service.fleet import Fleet
    from epcc.service.registry import Registry, load_registry
    from epcc.service.scheduler import Scheduler
    from epcc.service.server import Listening, follow_shelf, serve, stop_when_stdin_closes
    from epcc.service.shelf import Shelf
    from epcc.service.tls import Tls
    from epcc.service.tokens import Rights, Tokens

    if options.until_stdin_closes:
        stop_when_stdin_closes()
    if options.gpu:
        require_gpu()
    logs.configure(options.log_level)
    tls = Tls(options.tls_cert, options.tls_key, options.tls_client_ca) if options.tls_cert else None
    # A robot's certificate alone never makes it an administrator.
    rights = Tokens(options.tokens) if options.tokens else Rights(tasks=("*",), admin=not options.tls_client_ca)
    contours = None if options.no_cache else ContourCache(options.redis, os.environ.get("EPCC_REDIS_PASSWORD"))
    changes: dict[str, object] = {"cost": {"kind": options.cost}} if options.cost else {}
    if options.no_shortcuts:
        changes["shortcuts"] = False
    if options.kubernetes:
        from epcc.service.kubernetes import follow_cluster

        registry = Registry(Shelf(options.models), changes, options.gpu)
        follow_cluster(registry, options.kubernetes)
    else:
        registry = load_registry(options.models, options.task, changes, options.gpu)
        follow_shelf(registry, options.task)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    fleet = Fleet(registry, Scheduler(options.workers or cores, contours), rights, options.max_streams)

    def announce(address: str, metrics_port: int | None) -> None:
        metrics = "" if metrics_port is None else f", with metrics on port {metrics_port},"
        print(f"Serving {', '.join(registry.offers) or 'no task yet'}{metrics} on {address}", flush=True)

    asyncio.run(serve(fleet, Listening(options.host, options.port, options.metrics_port, tls), announce))


def _check_security(options: Namespace) -> None:
    if bool(options.tls_cert) != bool(options.tls_key) or (options.tls_client_ca and not options.tls_cert):
        raise ValueError("TLS needs both --tls-cert and --tls-key.")
    protected = options.tls_cert and (options.tokens or options.tls_client_ca)
    if not (options.host.is_loopback or protected or options.insecure):
        raise ValueError(
            f"Other machines can reach {options.host}, so it needs --tls-cert and --tls-key, and --tokens or"
            " --tls-client-ca. To go without, on a network that you trust, add --insecure."
        )
