"""What a round trip costs through TorchServe, beside the native service."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from epcc.bench.launch import running_server
from epcc.bench.network import SimulatedNetwork
from epcc.bench.trials import Rig
from epcc.client import PlannerError, Session
from epcc.client.link import GrpcLink
from epcc.client.torchserve import TorchServeLink
from epcc.sim.tasks import TASKS, Purpose, start_seed

_TASK = "pusht"
_MAX_WARM_UP = 100  # episodes, for Java's compiler
_START_S = 180.0
# By default TorchServe writes several lines a request, which the native service does not.
_QUIET_LOGS = """<Configuration>
  <Appenders><Console name="out"/></Appenders>
  <Loggers><Logger name="MODEL_LOG" level="info"/><Root level="warn"><AppenderRef ref="out"/></Root></Loggers>
</Configuration>"""


@dataclass(frozen=True)
class RoundTrips:
    plans: int
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Comparison:
    torchserve: RoundTrips
    grpc: RoundTrips

    def summary(self) -> str:
        return "\n".join(
            f"{name:<12} median {trips.median_ms:.2f} ms, p99 {trips.p99_ms:.2f} ms, over {trips.plans} plans"
            for name, trips in (("TorchServe", self.torchserve), ("Native gRPC", self.grpc))
        )


@dataclass(frozen=True)
class RunningTorchServe:
    port: int
    token: str
    pid: int

    def link(self) -> TorchServeLink:
        return TorchServeLink(f"http://127.0.0.1:{self.port}", self.token)


def run_benchmark(episodes: int, seed: int) -> Comparison:
    """Both have one worker and plan the same episodes, in turns, so that other load on the machine falls on both."""
    with running_torchserve(_TASK) as torchserve, running_server("--task", _TASK, "--workers", "1") as native:
        timed = [SimulatedNetwork(torchserve.link()), SimulatedNetwork(GrpcLink([native.address]))]
        with Rig(TASKS[_TASK], timed[0]) as first, Rig(TASKS[_TASK], timed[1]) as second:
            for purpose, count in ((Purpose.TUNE, min(episodes, _MAX_WARM_UP)), (Purpose.REPORT, episodes)):
                for link in timed:
                    link.round_trips_s.clear()
                for episode in range(count):
                    for rig in (second, first) if episode % 2 else (first, second):
                        rig.run(start_seed(purpose, seed, episode))
    return Comparison(*(_summarise(link.round_trips_s) for link in timed))


def _summarise(round_trips_s: list[float]) -> RoundTrips:
    median, p99 = 1e3 * np.quantile(round_trips_s, [0.5, 0.99])
    return RoundTrips(len(round_trips_s), float(median), float(p99))


@contextmanager
def running_torchserve(bundle: str) -> Iterator[RunningTorchServe]:
    """Exports a bundle and serves it with one worker, on free loopback ports."""
    if not find_spec("ts"):
        raise OSError("TorchServe is missing. In the project's folder, run: pip install '.[torchserve]'")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise OSError("TorchServe needs Java 17. On Debian, run: apt-get install default-jre-headless")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export = [sys.executable, "-m", "epcc.cli", "export", bundle, "--out", str(folder / "store/model.mar")]
        if subprocess.run(export, stdout=subprocess.DEVNULL).returncode:
            raise OSError("The export failed. Its own message is above.")
        port = _configure(folder)
        command = [sys.executable, "-m", "ts.model_server", "--start", "--foreground", "--no-config-snapshots"]
        command += ["--ts-config", "config.properties", "--log-config", "log4j2.xml"]
        # TorchServe keeps its pid and its workers' sockets under fixed names in the temporary folder.
        environment = os.environ | {"TMPDIR": scratch, "TEMP": scratch}
        environment.pop("TS_CONFIG_FILE", None)  # it would take the place of --ts-config
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
            ) as process,
        ):
            try:
                yield _wait_for_worker(process, folder, port, Path(bundle).name)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # Java and its workers outlive the launcher


def _configure(folder: Path) -> int:
    """Returns the port for inference."""
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(5)]
    settings = {
        "inference_address": f"http://127.0.0.1:{ports[0]}",
        "management_address": f"http://127.0.0.1:{ports[1]}",
        "grpc_inference_address": "127.0.0.1",
        "grpc_inference_port": ports[2],
        "grpc_management_address": "127.0.0.1",
        "grpc_management_port": ports[3],
        "initial_worker_port": ports[4],
        "enable_metrics_api": "false",
        "disable_system_metrics": "true",
        "allowed_urls": "file://.*",
        "model_store": folder / "store",
        "load_models": "model.mar",
        "default_workers_per_model": 1,
        "default_startup_timeout": int(_START_S),
        "number_of_gpu": 0,
    }
    (folder / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (folder / "log4j2.xml").write_text(_QUIET_LOGS)
    return int(ports[0])


def _wait_for_worker(process: subprocess.Popen[bytes], folder: Path, port: int, task: str) -> RunningTorchServe:
    """The port opens before the model is loaded, so only a Welcome shows that it is ready."""
    deadline = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError, json.JSONDecodeError, PlannerError):
            token = json.loads((folder / "key_file.json").read_text())["inference"]["key"]
            running = RunningTorchServe(port, token, process.pid)
            with Session(running.link(), task):
                return running
        time.sleep(0.25)
    raise OSError(f"TorchServe did not start. Its log ends:\n{(folder / 'log').read_text()[-3000:]}")
