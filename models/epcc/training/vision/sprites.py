"""Learning what an object looks like, and finding the pose at which that picture best redraws each frame.

This is accurate to a small part of a pixel, but slow, and needs clean frames. The encoder learns from it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from epcc.models.glimpse import compose, glimpse, lattice, to_images
from epcc.training.vision.palettes import Palette, densest

_TURNS = 24  # angles that the first search tries
_ROUND = 0.15  # 1 − correlation: an outline that no turn changes by this much shows no angle
_ALIKE = 0.15  # of the most that a turn changes it: less is no change. A stout shape is rather alike at any turn
_CONFUSABLE = 0.25  # 1 − correlation: partly covered, an outline may pass for such a turn of itself
_OUTLIER = 0.15  # of full scale: a pixel that is further off than this is probably covered by something else
_VISIBLE = 0.4  # share of its usual area


class Sprite:
    """An object's picture, with its opacity, in the object's own frame."""

    def __init__(self, palette: Palette, background: Tensor, frames: Tensor) -> None:
        """Learns from uint8 frames (B, H, W, 3), by aligning them to the picture and averaging them in turn."""
        self.palette, self.background = palette, background
        self._backdrop = soften(to_images(background[None]))
        self._grid = lattice(2 * palette.radius + 3)
        masks = palette.mask(frames, background)
        poses, areas = self._centre(masks)
        whole = (areas / palette.area - 1).abs() <= (areas / palette.area - 1).abs().median()
        frames, masks, poses = frames[whole], masks[whole], poses[whole]

        self.symmetry = 1  # how often it looks the same in a whole turn; 0 if it shows no angle
        self._outline = glimpse(masks[:1], poses[:1], self._grid)
        for _ in range(3):
            self._outline = glimpse(masks, self._turn(masks, poses), self._grid).mean(dim=0, keepdim=True)
        self.symmetry = self._find_symmetry(self._turn(masks, poses)[:, 2])
        poses = self._turn(masks, poses)
        self._outline = glimpse(masks, poses, self._grid).mean(dim=0, keepdim=True)
        self.opacity = soften(self._outline)  # (1, 1, h, w)
        self.paint = torch.zeros_like(self.opacity).repeat(1, 3, 1, 1)  # its colour times its opacity
        images = soften(to_images(frames))
        for step in range(5):
            seen, behind = self._look(images, poses)
            self._repaint(
                seen, behind, self._trust(self._error(seen, behind)) if step else torch.ones_like(seen[:, :1])
            )
            poses = self._refine(images, poses)

    def locate(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 (B, H, W, 3) → poses (B, 3), and whether enough of the object is in view (B,)."""
        masks, images = self.palette.mask(frames, self.background), soften(to_images(frames))
        poses, areas = self._centre(masks)
        poses = self._turn(masks, poses)
        if len(turns := self._confusable_turns()):
            guesses = torch.stack(
                [self._settle(images, poses + pad(turn[None], (2, 0)), 3) for turn in (0 * turns[0], *turns)]
            )
            best = torch.stack([self._misfit(images, guess) for guess in guesses]).argmin(dim=0)
            poses = guesses[best, torch.arange(len(poses))]
        return self._settle(images, poses, 3 if len(turns) else 5), areas > _VISIBLE * self.palette.area

    def _settle(self, images: Tensor, poses: Tensor, steps: int) -> Tensor:
        for _ in range(steps):
            poses = self._refine(images, poses)
        return poses

    def _misfit(self, images: Tensor, poses: Tensor) -> Tensor:
        """(B,): about how many pixels near the object the redrawn frame gets wrong."""
        wrong = 1 - self._trust(self._error(*self._look(images, poses)))[:, 0].sqrt()
        near: Tensor = self._grid.norm(dim=2) <= self.palette.radius + 1
        return torch.sum(wrong * near, dim=(1, 2))

    def _confusable_turns(self) -> Tensor:
        angles, outlines = self._turned_outlines()
        unlike = 1 - outlines @ outlines[0]
        dips = (unlike < unlike.roll(1)) & (unlike <= unlike.roll(-1)) & (unlike < _CONFUSABLE)
        return angles[dips & (angles > 0) & (angles < 0.95 * math.tau / max(1, self.symmetry)) & bool(self.symmetry)]

    def _centre(self, masks: Tensor) -> tuple[Tensor, Tensor]:
        poses = torch.cat([densest(masks, max(1, self.palette.radius // 2)), torch.zeros(len(masks), 1)], dim=1)
        for _ in range(3):
            weights = glimpse(masks, poses, self._grid).flatten(1)
            areas = weights.sum(dim=1)
            poses[:, :2] += weights @ self._grid.flatten(0, 1) / areas.clamp(min=1)[:, None]
        return poses, areas

    def _turned_outlines(self) -> tuple[Tensor, Tensor]:
        angles = torch.arange(_TURNS) * math.tau / _TURNS
        poses = torch.cat([torch.zeros(_TURNS, 2), -angles[:, None]], dim=1)
        return angles, normalize(glimpse(self._outline.expand(_TURNS, -1, -1, -1), poses, self._grid).flatten(1))

    def _turn(self, masks: Tensor, poses: Tensor) -> Tensor:
        """Upright poses, turned to where the outline fits best."""
        if not self.symmetry:
            return poses
        angles, outlines = self._turned_outlines()
        best = (glimpse(masks, poses, self._grid).flatten(1) @ outlines.T).argmax(dim=1)
        return torch.cat([poses[:, :2], angles[best, None]], dim=1)

    def _find_symmetry(self, angles: Tensor) -> int:
        outlines = self._turned_outlines()[1]
        unlike = 1 - outlines @ outlines[0]
        if unlike.max() < _ROUND:
            return 0
        alike = unlike < min(_ROUND, _ALIKE * float(unlike.max()))
        symmetry = int((alike & ~alike.roll(1)).sum())
        keeps_its_angle = torch.polar(torch.ones_like(angles), symmetry * angles).mean().abs() > 0.9
        return 0 if keeps_its_angle else symmetry

    def _look(self, images: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The frames and the empty scene, in the object's frame."""
        return glimpse(images, poses, self._grid, "border"), glimpse(
            self._backdrop.expand_as(images), poses, self._grid, "border"
        )

    def _error(self, seen: Tensor, behind: Tensor) -> Tensor:
        return seen - self.paint - (1 - self.opacity) * behind

    @staticmethod
    def _trust(error: Tensor) -> Tensor:
        return (1 + error.square().sum(dim=1, keepdim=True) / _OUTLIER**2) ** -2

    def _repaint(self, seen: Tensor, behind: Tensor, trust: Tensor) -> None:
        """Weighted least squares at each pixel. Where the backdrop never varies, the outline stands for opacity."""
        weights = trust / trust.sum(dim=0)
        mean_seen, mean_behind = ((weights * part).sum(dim=0, keepdim=True) for part in (seen, behind))
        covariance, variance = (
            (weights * (part - mean) * (behind - mean_behind)).sum(dim=(0, 1))
            for part, mean in ((seen, mean_seen), (behind, mean_behind))
        )
        self.opacity = (1 - (covariance + 1e-3 * (1 - soften(self._outline))) / (variance + 1e-3)).clamp(0, 1)
        self.paint = mean_seen - (1 - self.opacity) * mean_behind

    def _refine(self, images: Tensor, poses: Tensor) -> Tensor:
        """One Gauss-Newton step on the error of the redrawn frame."""
        seen, behind = self._look(images, poses)
        error = self._error(seen, behind)
        (paint_y, paint_x), (opacity_y, opacity_x) = (
            torch.gradient(part, dim=(2, 3)) for part in (self.paint, self.opacity)
        )
        along_x, along_y = paint_x - opacity_x * behind, paint_y - opacity_y * behind
        around = (self._grid[..., 0] * along_y - self._grid[..., 1] * along_x) * bool(self.symmetry)
        slopes = torch.stack([along_x, along_y, around], dim=1)
        weighted = (slopes * self._trust(error)[:, None]).flatten(2)
        step = torch.linalg.solve(
            weighted @ slopes.flatten(2).mT + 1e-3 * torch.eye(3), weighted @ error.flatten(1)[..., None]
        )
        limit = torch.tensor([1, 1, 0.15])
        return compose(poses, (-step[..., 0]).clamp(-limit, limit))


def soften(images: Tensor) -> Tensor:
    """Jagged edges would make the error jump as the pose moves."""
    padded = pad(images.contiguous(), (1, 1, 1, 1), mode="replicate")
    rows = (padded[:, :, :-2] + padded[:, :, 2:]).add_(padded[:, :, 1:-1], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).mul_(1 / 16)
