"""Surveying one camera's play: which objects it shows, and where each is in a bounded sample of the frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from epcc.data.episodes import DataError, Episodes
from epcc.models.task import Camera, SeenObject
from epcc.training.vision.palettes import find_palettes, robot_mismatch
from epcc.training.vision.sprites import Sprite

_RUN = 100  # consecutive frames that are sampled together
_STUDIED = 500  # frames in which objects are discovered
_LOOKALIKES = 3
_LAGS = (0, 0.4, 0.8, 1.2, 1.6, 2, 3, 4, 6)  # steps
_STILL = 1.0  # px


@dataclass(frozen=True)
class Survey:
    camera: Camera  # with its objects
    background: Tensor  # uint8 (H, W, 3)
    rows: Tensor  # (N,) of the play, rising
    frames: Tensor  # uint8 (N, H, W, 3)
    poses: Tensor  # (N, objects, 3)
    visible: Tensor  # (N, objects) bool


def sample_rows(steps: int, frames: int) -> list[range]:
    """Runs of rows, spread evenly, with no more than about `frames` in all."""
    runs = range(0, steps, _RUN)
    chosen = np.unique(np.linspace(0, len(runs) - 1, max(1, frames // _RUN)).astype(int))
    return [range(runs[index], min(runs[index] + _RUN, steps)) for index in chosen]


def survey(name: str, camera: Camera, play: Episodes, robot: Tensor, runs: list[range]) -> Survey:
    """`robot` (steps, R) is the robot's own state, scaled."""
    rows = torch.tensor([row for run in runs for row in run])
    frames, filled = torch.empty(len(rows), camera.height, camera.width, 3, dtype=torch.uint8), 0
    for run in runs:
        for block in play.frames[name].blocks(run.start, run.stop, camera.height, camera.width):
            frames.numpy()[filled : filled + len(block)] = block
            filled += len(block)
    episodes = torch.searchsorted(torch.from_numpy(play.ends), rows, right=True)
    sprites = _discover(name, frames, robot[rows], episodes)

    poses, visible = torch.empty(len(rows), len(sprites), 3), torch.empty(len(rows), len(sprites), dtype=torch.bool)
    for batch in tqdm(
        torch.split(torch.arange(len(rows)), 32), f"Surveying {name}", unit="batch", leave=False, disable=None
    ):
        for index, sprite in enumerate(sprites):
            poses[batch, index], visible[batch, index] = sprite.locate(frames[batch])
    objects = []
    for index, sprite in enumerate(sprites):
        is_goal = _pin_if_still(poses[:, index], visible[:, index], episodes)
        objects.append(
            SeenObject(role="goal" if is_goal else "object", radius=sprite.palette.radius, symmetry=sprite.symmetry)
        )
    return Survey(
        camera.model_copy(update={"objects": tuple(objects)}), sprites[0].background, rows, frames, poses, visible
    )


def _discover(name: str, frames: Tensor, robot: Tensor, episodes: Tensor) -> list[Sprite]:
    studied = torch.randperm(len(frames))[:_STUDIED]
    background = frames[studied].median(dim=0).values

    def lookalikes(rows: Tensor, lag: float) -> Tensor:
        """(rows, k, H, W, 3) from other episodes, with the robot where it was so many steps before each row."""
        whole = int(lag)
        shown = robot.roll(whole, 0).lerp(robot.roll(whole + 1, 0), lag - whole)
        distances = torch.cdist(shown[rows], shown).masked_fill_(episodes[rows, None] == episodes, torch.inf)
        return frames[distances.topk(_LOOKALIKES, largest=False).indices]

    # A camera lags, and a fast robot that is not where its state says would pass for an object.
    few = studied[: _STUDIED // 4]
    lag = min(_LAGS, key=lambda lag: robot_mismatch(frames[few], lookalikes(few, lag)))
    if not (palettes := find_palettes(frames[studied], lookalikes(studied, lag), background)):
        raise DataError(
            f"The latent of camera {name!r} would be collapsed: nothing in its play varies, apart from what the robot's"
            " own state explains. Check that the camera works, that it sees the objects, that their colours differ from"
            " the robot's and the table's, and that play moves them."
        )
    return [Sprite(palette, background, frames[studied]) for palette in palettes]


def _pin_if_still(poses: Tensor, visible: Tensor, episodes: Tensor) -> bool:
    """What moves only between episodes is a goal. Its place is then known even while it is covered: fill that in."""
    stretches = torch.split(
        torch.arange(len(poses)), torch.unique_consecutive(episodes, return_counts=True)[1].tolist()
    )
    seen = [(rows, poses[rows][visible[rows]]) for rows in stretches if visible[rows].any()]
    strays = [(found - found.median(dim=0).values)[:, :2].norm(dim=1).quantile(0.8) for _, found in seen]
    if torch.stack(strays).quantile(0.9) > _STILL:
        return False
    for rows, found in seen:
        poses[rows], visible[rows] = found.median(dim=0).values, True
    return True
