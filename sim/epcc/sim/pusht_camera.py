"""The view from above that the human recording and gym-pusht have: drawn at full size, then sampled down."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.sim.observation import FRAME_SIZE
from epcc.sim.pusht_layout import BLOCK_PARTS, GOAL, PUSHER_RADIUS, SIZE, to_table

_BLOCK_RIM, _BLOCK_FACE, _PUSHER_RIM, _PUSHER_FACE = (119, 136, 153), (143, 163, 184), (65, 105, 225), (78, 126, 255)
_RIM = 2  # px either side of the block's edges
_SHRINK = (SIZE / FRAME_SIZE, 0, 0, 0, SIZE / FRAME_SIZE, 0)


class PushTCamera:
    def __init__(self) -> None:
        self._table = Image.new("RGB", (SIZE, SIZE), "white")
        pen = ImageDraw.Draw(self._table)
        for part in BLOCK_PARTS:
            pen.polygon(_corners(part, GOAL), "lightgreen")
        pen.rectangle((3, 3, 508, 508), outline="lightgrey", width=5)
        outwards = [np.sign(np.subtract(part, np.mean(part, axis=0))) for part in BLOCK_PARTS]
        self._layers = [
            (part + side * _RIM * outward, colour)
            for part, outward in zip(BLOCK_PARTS, outwards, strict=True)
            for side, colour in ((1, _BLOCK_RIM), (-1.2, _BLOCK_FACE))
        ]

    def capture(self, state: Floats) -> Pixels:
        image = self._table.copy()
        pen, pusher = ImageDraw.Draw(image), (state[:2].round() - 0.5).tolist()
        pen.circle(pusher, PUSHER_RADIUS - 0.5, _PUSHER_RIM)
        pen.circle(pusher, PUSHER_RADIUS - 4.5, _PUSHER_FACE)
        for outline, colour in self._layers:
            pen.polygon(_corners(outline, state[2:]), colour)
        # Not `resize`, which would smooth the edges that those frames leave jagged.
        return np.asarray(
            image.transform((FRAME_SIZE,) * 2, Image.Transform.AFFINE, _SHRINK, Image.Resampling.BILINEAR)
        )


def _corners(outline: Any, pose: Any) -> list[float]:
    corners: list[float] = to_table(outline, pose).round().ravel().tolist()
    return corners
