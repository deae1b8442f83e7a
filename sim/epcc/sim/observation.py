"""What the simulators give a robot."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

FRAME_SIZE = 96  # px along each side of a camera's image

Observation = dict[str, NDArray[Any]]  # float32 vectors, and uint8 RGB images (height, width, 3)


class Sighting(NamedTuple):
    """Where things truly are in the camera's image, in its pixels. For spoiling and drawing it, never for planning."""

    robot: NDArray[Any]  # (..., 2)
    thing: NDArray[Any]  # (..., 2) the centre of the block or the cube
    radius: float  # of a circle that holds it


def vector_space(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def frame_space() -> spaces.Box:
    return spaces.Box(0, 255, (FRAME_SIZE, FRAME_SIZE, 3), np.uint8)
