"""Drawing Push-T, with what the planner has in mind."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from epcc.data.episodes import Floats
from epcc.sim.drawing import LEGEND
from epcc.sim.pusht_layout import BLOCK_CENTRE, GOAL, PUSHER_RADIUS, SIZE, to_table

_OUTLINE = ((-60, 0), (60, 0), (60, 30), (15, 30), (15, 120), (-15, 120), (-15, 30), (-60, 30))
_OVERSAMPLING = 2  # Pillow does not antialias


def draw_scene(
    state: Floats,
    size: int,
    contour: Floats | None = None,
    candidates: Floats | None = None,
    predicted: Floats | None = None,
) -> Image.Image:
    """A square picture of a state (5,). The rest are states too: (points, 5), (plans, steps, 5) and (steps, 5)."""
    scale = _OVERSAMPLING * size / SIZE
    image = Image.new("RGB", (_OVERSAMPLING * size,) * 2, "white")
    pen = ImageDraw.Draw(image)

    def line(points: Any, colour: str, width: int) -> None:
        pen.line((np.asarray(points) * scale).ravel().tolist(), colour, width * _OVERSAMPLING, joint="curve")

    def block(pose: Any, fill: str) -> None:
        pen.polygon((to_table(_OUTLINE, pose) * scale).ravel().tolist(), fill)

    pen.rectangle((5 * scale, 5 * scale, 506 * scale, 506 * scale), outline="#ced4da", width=2 * _OVERSAMPLING)
    block(GOAL, "#b2f2bb")
    block(state[2:], "#868e96")
    for plan in () if candidates is None else candidates:
        line([state[:2], *plan[:, :2]], LEGEND["candidate plans"], 1)
    if contour is not None:
        line(contour[:, :2], LEGEND["contour"], 2)
        line([to_table(BLOCK_CENTRE, point[2:]) for point in contour], LEGEND["contour"], 2)
    if predicted is not None:
        line(to_table([*_OUTLINE, _OUTLINE[0]], predicted[-1, 2:]), LEGEND["predicted object"], 2)
        line([state[:2], *predicted[:, :2]], LEGEND["chosen plan"], 3)
    pen.circle((state[:2] * scale).tolist(), PUSHER_RADIUS * scale, "#1c5fd4")
    return image.reduce(_OVERSAMPLING)
