"""Opening a recording, whatever its format."""

import zipfile
from pathlib import Path

import h5py

from epcc.data.episodes import DataError
from epcc.data.lerobot import LeRobot
from epcc.data.lerobot_index import INFO
from epcc.data.recording import Recording
from epcc.data.replay import Replay
from epcc.data.robomimic import Robomimic


def open_recording(path: Path) -> Recording:
    if (path / INFO).is_file():
        return LeRobot(path)
    if path.is_file() and h5py.is_hdf5(path):
        return Robomimic(path)
    if not path.exists() or zipfile.is_zipfile(path) or (path / ".zgroup").exists() or (path / "zarr.json").exists():
        return Replay(path)
    raise DataError(
        f"{path} is not a recording. Expected a LeRobot folder with {INFO}, a Zarr folder or zip with"
        " meta/episode_ends, or a robomimic HDF5 file."
    )
