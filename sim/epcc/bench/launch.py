"""Starting the real service for the length of a measurement."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class RunningServer:
    address: str
    process: subprocess.Popen[str]


@contextmanager
def running_server(*arguments: str) -> Iterator[RunningServer]:
    """`epcc serve` with these arguments, on a free loopback port."""
    command = [sys.executable, "-m", "epcc.cli", "serve", "--port", "0", "--until-stdin-closes", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            if not (ready := process.stdout.readline()):
                raise OSError("The planning service did not start. Its own message is above.")
            yield RunningServer(ready.split()[-1], process)
        finally:
            process.terminate()
