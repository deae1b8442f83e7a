"""Episodes side by side, in real time, as a GIF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from epcc.bench.trials import Trial
from epcc.data.episodes import Floats
from epcc.data.files import replacing
from epcc.data.frames import Pixels
from epcc.sim.drawing import LEGEND, draw_view
from epcc.sim.observation import Sighting
from epcc.sim.pusht_drawing import draw_scene
from epcc.sim.tasks import SimTask
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import unpack

_PANEL, _MARGIN, _HEADER, _FOOTER = 384, 12, 40, 32  # px
_LINGER_S = 1.5


def save_race(task: SimTask, trials: Mapping[str, Trial], path: Path) -> None:
    finish_s = max(task.limit_s if trial.completion_s is None else trial.completion_s for trial in trials.values())
    panels = {name: _panels(task, trial) for name, trial in trials.items()}
    frames = [_frame(task, trials, panels, step) for step in range(round((finish_s + _LINGER_S) * task.rate_hz))]
    # One palette for all frames keeps the colours steady and lets the file store only what changes.
    sample = Image.new("RGB", (frames[0].width, 2 * frames[0].height))
    sample.paste(frames[0])
    sample.paste(frames[-1], (0, frames[0].height))
    palette = sample.quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with replacing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=1000 / task.rate_hz, loop=0)


def _frame(
    task: SimTask, trials: Mapping[str, Trial], panels: Mapping[str, list[Image.Image]], step: int
) -> Image.Image:
    size = (len(trials) * (_PANEL + _MARGIN) + _MARGIN, _HEADER + _PANEL + _FOOTER)
    frame = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(frame), ImageFont.load_default(20)
    now_s = step / task.rate_hz
    for place, (name, trial) in enumerate(trials.items()):
        left = _MARGIN + place * (_PANEL + _MARGIN)
        frame.paste(panels[name][min(step, len(panels[name]) - 1)], (left, _HEADER))
        done = trial.completion_s is not None and now_s >= trial.completion_s
        timer = f"done in {trial.completion_s:.1f} s" if done else f"{now_s:.1f} s"
        pen.text((left + 4, _HEADER / 2), name, "black", font, "lm")
        pen.text((left + _PANEL - 4, _HEADER / 2), timer, "#2b8a3e" if done else "black", font, "rm")
    small, middle = ImageFont.load_default(15), size[1] - _FOOTER / 2
    for place, (label, colour) in enumerate(LEGEND.items()):
        left = 2 * _MARGIN + place * size[0] // len(LEGEND)
        pen.line((left, middle, left + 24, middle), colour, 4)
        pen.text((left + 32, middle), label, "#343a40", small, "lm")
    return frame


def _panels(task: SimTask, trial: Trial) -> list[Image.Image]:
    """A picture of each step. A task with a camera shows what that camera saw."""
    views = [_view(chunk, step) for step, chunk in enumerate(trial.chunks[:-1])] + [[]]
    if task.pixels:
        frames = [observation["pixels"] for observation in trial.observations]
    elif not (frames := _film(task, trial)):
        return [draw_scene(seen["state"], _PANEL, *view) for seen, view in zip(trial.observations, views, strict=True)]
    return [
        draw_view(frame, _PANEL, [_sight(task, trial.served, values) for values in view])
        for frame, view in zip(frames, views, strict=True)
    ]


def _film(task: SimTask, trial: Trial) -> list[Pixels]:
    """The episode again, as the simulator draws it for people, if it does."""
    frames: list[Any] = []
    with task.make() as environment:
        environment.reset(seed=trial.start)
        for action in trial.actions if environment.render_mode else ():
            frames.append(environment.render())
            environment.step(action)
    return frames


def _view(chunk: pb.Chunk | None, step: int) -> list[Floats]:
    """The contour, and what is still to come of the candidates and the prediction."""
    if not (chunk and chunk.HasField("view")):
        return []
    view, passed = chunk.view, step - chunk.first_step
    return [
        unpack(view.contour, "contour"),
        unpack(view.candidates, "candidates")[:, passed:],
        unpack(view.predicted, "predicted")[passed:],
    ]


def _sight(task: SimTask, served: pb.Task, values: Floats) -> Sighting:
    """Observed values start with the robot's, as a state does. With a camera, the object's are in its pixels."""
    sighting = task.sight(values)
    for camera in served.cameras:
        first = next(index for index, value in enumerate(camera.values) if "_object" in value.name) - len(camera.values)
        sighting = sighting._replace(thing=values[..., first:][..., :2])
    return sighting
