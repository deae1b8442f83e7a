"""The stand-ins' pose tracker and camera, with the noise and the lag of real ones."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from epcc.arm.robot import Sensor, Vector
from epcc.data.frames import Pixels
from epcc.sim.stand_in.cell import Cell

_TRACKER_HZ = 100
_TRACKER_NOISE = {"m": 0.0002, "rad": math.radians(0.1)}  # as from motion capture
_CAMERA_HZ = 30
_LAG_S = 0.06  # from exposure to delivery
TYPICAL_AGE_S = _LAG_S + 0.5 / _CAMERA_HZ  # of the newest frame
CAMERA_SIZE = 128  # px


def _age_of_next(cell: Cell, rate_hz: float) -> float:
    """Waits for a sensor's next delivery. On a simulated clock, says how long ago the last one was."""
    since_s = cell.now() % (1 / rate_hz)
    if not cell.realtime:
        return since_s
    time.sleep(1 / rate_hz - since_s)
    return 0.0


class Tracker(Sensor):
    def __init__(self, cell: Cell, units: Mapping[str, str], poses: Callable[[Vector], Vector]) -> None:
        """`poses` takes the cell's positions, and gives a value for each of `units`."""
        self._cell, self.units, self._poses = cell, units, poses
        self._random, self._noise = np.random.default_rng(0), [_TRACKER_NOISE[unit] for unit in units.values()]

    def read(self) -> dict[str, float]:
        poses = self._poses(self._cell.positions(_age_of_next(self._cell, _TRACKER_HZ)))
        return dict(zip(self.units, self._random.normal(poses, self._noise).tolist(), strict=True))


class Camera(Sensor):
    """The model's first."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._data = cell, mujoco.MjData(cell.model)
        self._thread = ThreadPoolExecutor(1)  # a renderer works only on the thread that made it
        self._renderer = self._thread.submit(mujoco.Renderer, cell.model, CAMERA_SIZE, CAMERA_SIZE).result()
        self._renderer.scene.flags[:] = False
        self._options = mujoco.MjvOption()
        self._options.geomgroup[:], self._options.sitegroup[:] = 1, 0

    def read(self) -> Pixels:
        return self.draw(self._cell.positions(_LAG_S + _age_of_next(self._cell, _CAMERA_HZ)))

    def draw(self, positions: Vector) -> Pixels:
        self._data.qpos[:] = positions
        mujoco.mj_kinematics(self._cell.model, self._data)
        mujoco.mj_camlight(self._cell.model, self._data)
        self._renderer.update_scene(self._data, 0, self._options)
        frame: Pixels = self._thread.submit(self._renderer.render).result()
        return frame

    def close(self) -> None:
        self._thread.submit(self._renderer.close).result()
        self._thread.shutdown()
