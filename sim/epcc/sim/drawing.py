"""Drawing what the planner has in mind over a camera's view."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from PIL import Image, ImageDraw

from epcc.data.frames import Pixels
from epcc.sim.observation import FRAME_SIZE, Sighting

LEGEND = {"contour": "#e8590c", "candidate plans": "#a5c8f0", "chosen plan": "#1c5fd4", "predicted object": "#9c36b5"}


def draw_view(frame: Pixels, size: int, sightings: Sequence[Sighting] = ()) -> Image.Image:
    """A square picture of a frame. `sightings`, if any, are of the contour, the candidates and the prediction."""
    image = Image.fromarray(frame).resize((size, size), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(image)

    def line(points: NDArray[Any], what: str, width: int) -> None:
        pen.line((points * (size / FRAME_SIZE)).ravel().tolist(), LEGEND[what], width, joint="curve")

    if sightings:
        contour, candidates, predicted = sightings
        for path in candidates.robot:
            line(path, "candidate plans", 1)
        line(contour.robot, "contour", 2)
        line(contour.thing, "contour", 2)
        line(predicted.thing, "predicted object", 3)
        line(predicted.robot, "chosen plan", 3)
    return image
