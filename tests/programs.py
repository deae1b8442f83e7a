"""Programs outside Python that tests need."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def require_program(name, install_line):
    """Looks beside this Python, then on PATH. Skips where the program is missing, except in CI."""
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing. Install it: {install_line}")
    return Path(path)
