"""The towing task seen by two cameras. From above, the load is a bar that looks the same both ways."""

import numpy as np
import toy
from PIL import Image, ImageDraw

SCENE = toy.TASK_FILE[toy.TASK_FILE.index("scene = [") : toy.TASK_FILE.index("[shape]")]
TASK_FILE = toy.TASK_FILE.replace(
    SCENE, "[cameras]\ntop = { width = 64, height = 56 }\nside = { width = 48, height = 32 }\n"
)
SCALE = 4  # the cameras have this many times the pixels that the model takes


def canvas(width, height, colour):
    image = Image.new("RGB", (SCALE * width, SCALE * height), colour)
    pen = ImageDraw.Draw(image)
    pen.rectangle((12, 12, image.width - 12, image.height - 12), outline="white", width=6)
    return image, pen, np.array(image.size) / 2


class SeenTow(toy.Tow):
    def __init__(self, seed):
        super().__init__(seed)
        self.load = self.random.uniform(-0.2, 0.2, 2)

    def step(self, action):
        """A slacker rope than Tow's, so that the drone's place does not give the load's away."""
        load = self.load
        super().step(action)
        self.load = load + 0.12 * (self.drone[:2] - load)

    def observe(self):
        top, pen, centre = canvas(64, 56, "#403020")
        pen.circle((centre + 380 * self.goal).tolist(), 13, "#20d0f0")
        pen.circle((centre + 380 * self.drone[:2]).tolist(), 10, "#909090")
        half = 26 * np.array([np.cos(9 * self.load[0]), np.sin(9 * self.load[0])])
        pen.line([*(centre + 380 * self.load - half), *(centre + 380 * self.load + half)], "#f0c020", 12)
        side, pen, centre = canvas(48, 32, "#102060")
        pen.circle((centre + np.array([300, 150]) * self.load[::-1]).tolist(), 12, "#f0c020")
        return {"drone": super().observe()["drone"], "top": np.asarray(top.reduce(2)), "side": np.asarray(side)}
