"""A picture of what the visual encoder attends to."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from epcc.data.episodes import Episodes
from epcc.data.files import replacing
from epcc.models.glimpse import glimpse, rotation, to_images
from epcc.models.task import TaskSpec
from epcc.models.vision import CELL, Eyes, centred

_SHOWN = 4  # frames of each recording
_COLOURS = ("#ff9500", "#00c2ff", "#ff3df2", "#ffe600")


def draw_attention(task: TaskSpec, eyes: Eyes, recordings: dict[str, Episodes], path: Path) -> None:
    """For each camera, a row of frames with where the finder looks and each object's pose, then its glimpses."""
    rows, columns = sum(1 + len(eye.refiners) for eye in eyes), _SHOWN * len(recordings)
    figure = Figure(figsize=(1.7 * columns, 1.8 * rows + 0.5), layout="constrained")
    panels = iter(figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}))
    for key, eye in zip(task.cameras, eyes, strict=True):
        camera = eye.camera
        blocks = [
            next(episodes.frames[key].blocks(row, row + 1, camera.height, camera.width))
            for episodes in recordings.values()
            for row in np.linspace(0, len(episodes.actions) - 1, _SHOWN + 2, dtype=int)[1:-1].tolist()
        ]
        frames = torch.from_numpy(np.concatenate(blocks))
        images, overview = to_images(frames), next(panels)
        attention = eye.finder.votes(centred(images))[0].softmax(dim=2)
        for column, axes in enumerate(overview):
            axes.imshow(
                frames[column].numpy(),
                extent=(-camera.width / 2, camera.width / 2, camera.height / 2, -camera.height / 2),
            )
            axes.autoscale(False)
            axes.set_title(list(recordings)[column // _SHOWN], fontsize=10)
        overview[0].set_ylabel(key, parse_math=False)
        for index, (seen, refiner, poses) in enumerate(
            zip(camera.objects, eye.refiners, eye.locate(images)[0], strict=True)
        ):
            colour, close_ups = _COLOURS[index % len(_COLOURS)], next(panels)
            corners = (
                refiner.close.grid[[0, 0, -1, -1, 0], [0, -1, -1, 0, 0]] @ rotation(poses[:, 2]) + poses[:, None, :2]
            )
            for column, view in enumerate(glimpse(images, poses, refiner.close.grid)):
                overview[column].scatter(
                    *eye.finder.cells.numpy(),
                    s=3 * CELL**2 * attention[column, index].numpy(),
                    c=colour,
                    alpha=0.6,
                    lw=0,
                )
                overview[column].plot(*corners[column].T.numpy(), color=colour, lw=1)
                close_ups[column].imshow(view.permute(1, 2, 0).clamp(0, 1).numpy())
            close_ups[0].set_ylabel(f"{seen.role} {index + 1}", color=colour, weight="bold")
    figure.suptitle(f"{task.name}: where the encoder looks (dots), and each object as it aligns it", parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=80)
