"""Seeing an oblique camera's table as if from above, where an object keeps its shape as it slides and turns."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image

from epcc.data.frames import Frames, Pixels
from epcc.models.task import Camera


def overhead(frames: Iterable[Pixels], camera: Camera) -> Pixels:
    """Frames of the camera's size → (n, height, width, 3). Without `corners` they stay as they are."""
    if not camera.corners:
        return np.array(frames)
    warp = ((camera.width, camera.height), Image.Transform.PERSPECTIVE, _homography(camera), Image.Resampling.BILINEAR)
    return np.array([np.asarray(Image.fromarray(frame).transform(*warp)) for frame in frames])


class OverheadStack:
    """A recording's frames, warped as they are read."""

    def __init__(self, frames: Frames, camera: Camera) -> None:
        self._frames, self._camera = frames, camera
        self.shape = (len(frames), camera.height, camera.width, 3)

    def __getitem__(self, rows: slice) -> Pixels:
        start, stop, _ = rows.indices(len(self._frames))
        blocks = self._frames.blocks(start, stop, self._camera.height, self._camera.width)
        return np.concatenate([overhead(block, self._camera) for block in blocks])


@cache
def _homography(camera: Camera) -> list[float]:
    """(a, ..., h): the result's pixel (x, y) is the frame's at (ax + by + c, dx + ey + f) / (gx + hy + 1)."""
    size = np.array([camera.width, camera.height])
    square, seen = size * [(0, 0), (1, 0), (1, 1), (0, 1)], size * np.array(camera.corners)
    equations = [
        row
        for (x, y), (u, v) in zip(square, seen, strict=True)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    coefficients: list[float] = np.linalg.solve(equations, seen.flatten()).tolist()
    return coefficients
