import os
import subprocess
import sys
from pathlib import Path

from conftest import ROOT, require
from programs import require_program


def test_the_franka_driver_against_franky_sim():
    """franky-sim binds UDP on every interface, so the cases run where loopback is the only one."""
    python = require(ROOT / ".venv-franky-sim/bin/python", "Run: make franky-sim")
    unshare = require_program("unshare", "apt-get install util-linux")
    ip = require_program("ip", "apt-get install iproute2")
    # With a process namespace too, nothing outlives the test.
    isolated = [unshare, "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    loopback = ["sh", "-c", '"$0" link set lo up && exec "$@"', ip]
    cases = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/franka_cases.py"]
    names = {"FRANKY_SIM_PYTHON": str(python), "OUTER_NETWORK": str(Path("/proc/self/ns/net").readlink())}
    result = subprocess.run(
        [*isolated, *loopback, *cases], env=os.environ | names, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
