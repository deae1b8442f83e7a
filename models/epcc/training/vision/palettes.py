"""Discovering objects: things in view whose place the robot's own state does not explain, told apart by colour."""

from dataclasses import dataclass

import torch
from torch import Tensor

_COLOURS = 16**3
_CONTRAST = 0.1  # of full scale: less than this is not a difference
_SLACK = 3  # px by which the robot's image may differ between similar states
_SURPRISING = 0.15  # an object's colours turn up unexplained at least this often, though the robot often holds it
_MIN_AREA = 5  # px
_MAX_OBJECTS = 4


@dataclass(frozen=True)
class Palette:
    """What picks one object out of a frame."""

    colours: Tensor  # (_COLOURS,) bool
    radius: int  # px: a circle about its centroid that holds it
    area: float  # px, typically

    def mask(self, frames: Tensor, background: Tensor) -> Tensor:
        """uint8 (B, H, W, 3) and (H, W, 3) → (B, 1, H, W) of 0 and 1."""
        return (self.colours[_colours(frames)] & _differs(frames, background))[:, None].float()


def find_palettes(frames: Tensor, lookalikes: Tensor, background: Tensor) -> list[Palette]:
    """Largest object first. `lookalikes` (B, k, H, W, 3) show the robot as each frame does, in other episodes."""
    colours, foreground = _colours(frames), _differs(frames, background)

    def count(pixels: Tensor) -> Tensor:
        return torch.bincount(colours[pixels & foreground], minlength=_COLOURS) / len(frames)

    seen = count(foreground)
    unclaimed = count(_unexplained(frames, lookalikes)) > _SURPRISING * seen
    palettes: list[Palette] = []
    for _ in range(3 * _MAX_OBJECTS):
        if len(palettes) == _MAX_OBJECTS or seen[unclaimed].sum() < _MIN_AREA:
            break
        own = torch.arange(_COLOURS) == (seen * unclaimed).argmax()
        for _ in range(4):  # from its commonest colour to all those that keep close to it
            mask = own[colours] & foreground
            distances, present = _distances(mask), mask.any(dim=(1, 2), keepdim=True)
            radius = int(distances.where(mask, 0).amax(dim=(1, 2))[present.flatten()].median()) + 2
            share_near = count((distances <= 1.3 * radius + 3) & present) / count(present.expand_as(mask)).clamp(
                min=1e-9
            )
            own = own | (unclaimed & (share_near > 0.7))
        unclaimed &= ~own
        area = float((own[colours] & foreground).sum(dim=(1, 2)).median())
        if area >= _MIN_AREA:
            palettes.append(Palette(own, radius, area))
            unclaimed &= share_near < 0.4  # blends of its colours with what lies behind
    return palettes


def robot_mismatch(frames: Tensor, lookalikes: Tensor) -> float:
    """The share of pixels that lookalikes get wrong. Objects add the same to it, whichever those are."""
    return float(_differs(frames[:, None], lookalikes).float().mean())


def densest(masks: Tensor, radius: int) -> Tensor:
    """(B, 1, H, W) → (B, 2): the x and y about which a square of that radius holds the most."""
    rows, columns = (
        ((torch.arange(size)[:, None] - torch.arange(0, size, 2)).abs() <= radius).float() for size in masks.shape[2:]
    )
    best, width = (rows.T @ (masks @ columns)).flatten(1).argmax(dim=1), columns.shape[1]
    return 2 * torch.stack([best % width, best // width], dim=1) - (torch.tensor(masks.shape[:1:-1]) - 1) / 2


def _colours(frames: Tensor) -> Tensor:
    red, green, blue = (frames >> 4).int().unbind(dim=-1)
    return red * 256 + green * 16 + blue


def _differs(frames: Tensor, others: Tensor) -> Tensor:
    red, green, blue = (frames.maximum(others) - frames.minimum(others)).unbind(dim=-1)
    return red.maximum(green).maximum(blue) > round(255 * _CONTRAST)


def _unexplained(frames: Tensor, lookalikes: Tensor) -> Tensor:
    """(B, H, W): where most of a frame's lookalikes have no such colour nearby."""
    high, low = lookalikes.clone(), lookalikes.clone()
    for axis in (2, 3) * _SLACK:  # pooling layers are many times slower than this
        for spread, widen in ((high, torch.maximum), (low, torch.minimum)):
            before, after = (spread.narrow(axis, start, spread.shape[axis] - 1) for start in (0, 1))
            pairs = widen(before, after)
            before.copy_(pairs)
            after.copy_(widen(after, pairs))
    return _differs(frames[:, None], frames[:, None].clamp(low, high)).sum(dim=1) > lookalikes.shape[1] / 2


def _distances(masks: Tensor) -> Tensor:
    """(B, H, W): of each pixel from its mask's centroid."""
    gaps = []
    for axis in (1, 2):
        profile, places = masks.sum(dim=3 - axis), torch.arange(masks.shape[axis])
        centre = (profile * places).sum(dim=1, keepdim=True) / profile.sum(dim=1, keepdim=True).clamp(min=1)
        gaps.append((places - centre).unsqueeze(3 - axis))
    return torch.hypot(*gaps)
