"""What a fleet of camera robots on mixed tasks needs, from what one core holds over TLS."""

import itertools
import json
import math
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
import trustme

from epcc.bench.fleet.capacity import most_robots, on_time, one_core_server
from epcc.bench.fleet.robots import Replayer
from epcc.bench.fleet.swarm import Stretch, Swarm
from epcc.bench.trials import Rig
from epcc.client import Credentials
from epcc.client.link import GrpcLink
from epcc.models.bundle import PRETRAINED
from epcc.models.folder import MANIFEST
from epcc.service.tokens import Rights, issue
from epcc.sim.observation import Observation
from epcc.sim.tasks import TASKS, Purpose, start_seed

_RATES_HZ = (10, 30)
_TASKS = [name for name, task in TASKS.items() if task.pixels]


@dataclass(frozen=True)
class Size:
    rate_hz: float
    one_core: Stretch
    replica_mb: float
    replicas: int  # of one core each, one of them to spare
    up_mbit_s: float
    down_mbit_s: float


@dataclass(frozen=True)
class Sizing:
    robots: int
    sizes: list[Size]

    def summary(self) -> str:
        return "\n".join(
            f"{size.rate_hz:g} Hz: a core holds {size.one_core.robots} (p99 {size.one_core.p99_ms:.0f} ms)."
            f" {self.robots} robots need {size.replicas} replicas of one core and {size.replica_mb:.0f} MB,"
            f" one of them to spare, {size.up_mbit_s:.1f} Mbit/s up and {size.down_mbit_s:.1f} down."
            for size in self.sizes
        )


def run_benchmark(robots: int, seconds: float, seed: int) -> Sizing:
    return Sizing(robots, [_size(rate_hz, robots, seconds, seed) for rate_hz in _RATES_HZ])


def _size(rate_hz: float, robots: int, seconds: float, seed: int) -> Size:
    print(f"{rate_hz} Hz", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        models, (flags, credentials) = Path(scratch) / "models", _issue_credentials(Path(scratch))
        for name in _TASKS:  # the rate changes only how often a model is asked
            manifest = shutil.copytree(PRETRAINED / name, models / name) / MANIFEST
            fields = json.loads(manifest.read_text())
            manifest.write_text(json.dumps(fields | {"task": fields["task"] | {"rate_hz": rate_hz}}))
        with one_core_server("--models", str(models), "--log-level=error", *flags) as server:
            episodes: dict[str, list[Observation]] = {}
            for name in _TASKS:
                with Rig(TASKS[name], GrpcLink([server.address], credentials)) as rig:
                    episodes[name] = rig.run(start_seed(Purpose.REPORT, seed, 0)).observations

            def trial(count: int) -> Stretch:
                with Swarm([server.address], seed, credentials) as swarm:
                    for name in itertools.islice(itertools.cycle(_TASKS), count):
                        swarm.join(name, partial(Replayer, observations=episodes[name]))
                    time.sleep(seconds / 5)
                    return swarm.measure(lambda: time.sleep(seconds))

            held, _ = most_robots(trial, on_time, round(900 / rate_hz))
            memory_mb = psutil.Process(server.process.pid).memory_info().rss / 1e6
    if not held:
        raise OSError(f"One core did not hold a single robot at {rate_hz} Hz. Is the machine busy?")
    return Size(
        rate_hz,
        held,
        memory_mb,
        math.ceil(robots / held.robots) + 1,
        robots * held.up_kbit_s / 1e3,
        robots * held.down_kbit_s / 1e3,
    )


def _issue_credentials(folder: Path) -> tuple[list[str], Credentials]:
    """A throwaway certificate and token: the flags for a server, and what its robots need."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    token = issue(folder / "tokens.toml", Rights(tasks=("*",)), None)
    flags = [f"--tls-cert={folder}/server.pem", f"--tls-key={folder}/server.pem", f"--tokens={folder}/tokens.toml"]
    return flags, Credentials(ca=folder / "ca.pem", token=token)
