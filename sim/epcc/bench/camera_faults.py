"""What goes wrong with a real camera, for scoring. None of this is shared with the disturbances of training."""

import io
import math
from collections.abc import Collection

import numpy as np
from PIL import Image, ImageDraw

from epcc.data.frames import Pixels
from epcc.sim.observation import FRAME_SIZE, Sighting

FAULTS = ("arm", "distractor", "shift", "light", "noise", "jpeg")  # in the order in which they apply

_SHIFT_PX, _TURN_DEG = 2.0, 1.0
_BRIGHTNESS, _TINT, _SHADING = 0.65, (1.08, 1.0, 0.9), 0.15
_NOISE = 10  # levels of 255
_JPEG_QUALITY = 40
_LAP_STEPS = 40


class FaultyCamera:
    """One episode's faults. Each episode draws their directions and the distractor's colour."""

    def __init__(self, faults: Collection[str], random: np.random.Generator) -> None:
        self._faults, self._random = faults, random
        self._shift, self._shade, self._lap = random.uniform(0, math.tau, 3)
        self._turn = random.choice([-_TURN_DEG, _TURN_DEG])
        self._colour = tuple(random.integers(256, size=3).tolist())

    def __call__(self, frame: Pixels, sighting: Sighting) -> Pixels:
        image = Image.fromarray(frame)
        pen, (robot, thing, radius) = ImageDraw.Draw(image), sighting
        if "arm" in self._faults:  # reaches from the middle of the top edge to the robot
            pen.line([FRAME_SIZE / 2, -10, *robot], "#50545a", round(0.5 * radius))
            pen.circle(robot.tolist(), 0.25 * radius, "#50545a")
        if "distractor" in self._faults:  # circles over the object
            self._lap += math.tau / _LAP_STEPS
            pen.circle((thing + 0.6 * radius * _way(self._lap)).tolist(), 0.35 * radius, self._colour)
        if "shift" in self._faults:
            shift, fill = _SHIFT_PX * _way(self._shift), np.median(frame, axis=(0, 1)).astype(int)
            image = image.rotate(self._turn, Image.Resampling.BICUBIC, translate=tuple(shift), fillcolor=tuple(fill))
        levels = np.asarray(image, np.float32)
        if "light" in self._faults:
            places = np.moveaxis(np.indices(frame.shape[:2]), 0, 2) * (2 / FRAME_SIZE) - 1
            levels = levels * _BRIGHTNESS * np.array(_TINT) * (1 + _SHADING * places @ _way(self._shade))[..., None]
        if "noise" in self._faults:
            levels = levels + _NOISE * self._random.standard_normal(levels.shape, np.float32)
        frame = levels.round().clip(0, 255).astype(np.uint8)
        if "jpeg" in self._faults:
            file = io.BytesIO()
            Image.fromarray(frame).save(file, "JPEG", quality=_JPEG_QUALITY)
            frame = np.asarray(Image.open(file))
        return frame


def _way(angle: float) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    return np.array([math.cos(angle), math.sin(angle)])
