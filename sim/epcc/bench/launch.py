"""Starting the real service, or Redis, on loopback for the length of a measurement."""

import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

INSTALL_REDIS = "apt-get install redis-server"


@dataclass(frozen=True)
class RunningServer:
    address: str
    process: subprocess.Popen[str]
    metrics_port: int | None = None

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have this name and these labels."""
        connection = HTTPConnection("127.0.0.1", self.metrics_port)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def running_server(*arguments: str, module: str | None = None) -> Iterator[RunningServer]:
    """`epcc serve` with these arguments, on a free port. Or another `module`, which prints its address last."""
    command = [module] if module else ["epcc.cli", "serve", "--port=0", "--log-level=warning", "--until-stdin-closes"]
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", *command, *arguments], stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout
        try:
            if not (ready := process.stdout.readline()):
                raise OSError("The planning service did not start. Its own message is above.")
            metrics = re.search(r"with metrics on port (\d+), on \S+$", ready)
            yield RunningServer(ready.split()[-1], process, int(metrics[1]) if metrics else None)
        finally:
            process.terminate()


@contextmanager
def running_redis(*arguments: str) -> Iterator[RunningServer]:
    """Its address is a URL. It keeps nothing on disk."""
    if not shutil.which("redis-server"):
        raise OSError(f"This needs Redis. Run: {INSTALL_REDIS}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            if not any("Ready to accept connections" in line for line in process.stdout):
                raise OSError("Redis did not start.")
            yield RunningServer(f"redis://127.0.0.1:{port}", process)
        finally:
            process.kill()
