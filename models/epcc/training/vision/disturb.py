"""What real cameras do to frames. The encoder trains on these, against poses found in the clean frames."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from epcc.models.glimpse import lattice
from epcc.training.vision.sprites import soften

MAX_MOVEMENT = 0.07  # of the view, as a share of the way from its centre to its edge


def compress(frames: Tensor, share: float) -> None:
    """Pass a share of the uint8 frames (B, H, W, 3) through JPEG, in place."""
    pixels = frames.numpy()
    for row in torch.randperm(len(frames))[: round(share * len(frames))].tolist():
        file = io.BytesIO()
        quality, subsampling = int(torch.randint(25, 96, ())), 2 * int(torch.randint(2, ()))
        Image.fromarray(pixels[row]).save(file, "JPEG", quality=quality, subsampling=subsampling)
        pixels[row] = np.asarray(Image.open(file))


def move_view(images: Tensor, edge: float) -> tuple[Tensor, Tensor]:
    """The images (B, 3, H, W) from a camera that has moved a little, and that movement (B, 4): see `Steadier`."""
    count, (height, width) = len(images) * 2 // 3, images.shape[2:]  # the rest stay as they are
    movement = images.new_zeros(len(images), 4)
    movement[:count] = MAX_MOVEMENT * edge * _spread(images, count, 4) * images.new_tensor([1, 1, 0.6, 0.3])
    movement[: count // 4, :2].round_()  # whole pixels leave the frame sharp
    movement[: count // 4, 2:] = 0
    right, down, turn, zoom = (movement[:count] / images.new_tensor([1, 1, edge, edge])).unbind(dim=1)
    matrices = torch.stack([1 + zoom, turn, -turn, 1 + zoom], dim=1).reshape(-1, 2, 2)
    places = image_grid(images).flatten(0, 1) @ matrices + torch.stack([right, down], dim=1)[:, None]
    places = (places / images.new_tensor([width / 2, height / 2])).reshape(count, height, width, 2)
    # What comes into view is unknown, so nothing may depend on it.
    padding = ("zeros", "zeros", "border", "reflection")[int(torch.randint(4, ()))]
    fill = images[:count, :, ::8, ::8].flatten(2).median(dim=2).values[..., None, None] * _sometimes(
        images[:count], 0.8
    )
    moved = grid_sample(images[:count] - fill, places, padding_mode=padding, align_corners=False) + fill
    return torch.cat([moved, images[count:]]), movement


def image_grid(images: Tensor) -> Tensor:
    """(H, W, 2): each pixel's place."""
    height, width = images.shape[2:]
    grid = lattice(max(height, width))[:height, :width]
    return (grid - grid.mean(dim=(0, 1))).to(images.device)


def disturb(images: Tensor, grid: Tensor, centres: Tensor, radius: float, covered: float) -> Tensor:
    """Images (B, 3, h, w) with pixels at `grid` (h, w, 2), of an object of that radius at `centres` (B, 2).

    Each fault strikes its own random share of them, so that many stay clean.
    """
    images = images.clone()

    def some(share: float) -> Tensor:
        return torch.randperm(len(images), device=images.device)[: round(share * len(images))]

    for share in (covered, covered / 3):
        rows = some(share)
        images[rows] = _cover(images[rows], grid, centres[rows], radius)
    rows = some(0.15)
    images[rows] = images[rows].lerp(soften(images[rows]), torch.rand_like(images[rows, :1, :1, :1]))
    rows = some(0.35)
    images[rows] = _relight(images[rows], grid)
    rows = some(0.3)
    images[rows] += 0.07 * torch.rand_like(images[rows, :1, :1, :1]) * torch.randn_like(images[rows])
    return images.clamp_(0, 1)


def _cover(images: Tensor, grid: Tensor, centres: Tensor, radius: float) -> Tensor:
    """Lays a disc or a long bar of any colour, with a rounded end on or near the object."""
    count = len(images)
    tips = centres + radius * (0.3 + 1.2 * images.new_empty(count, 1).uniform_()) * normalize(torch.randn_like(centres))
    ways, places = normalize(torch.randn_like(centres))[:, None, None], grid - tips[:, None, None]
    along = places[..., 0] * ways[..., 0] + places[..., 1] * ways[..., 1]
    across = places[..., 0] * ways[..., 1] - places[..., 1] * ways[..., 0]
    along = along.where(_sometimes(images, 0.5)[:, 0] > 0, along.clamp(max=0))
    half_widths = radius * images.new_empty(count, 1, 1).uniform_(0.1, 0.5) + 0.5
    opacity = (half_widths + 0.5 - torch.hypot(along, across)).clamp(0, 1)
    colours = torch.rand_like(images[:, :, :1, :1])
    return images.lerp(colours.lerp(colours[:, :1], _sometimes(images, 0.4)), opacity[:, None])


def _relight(images: Tensor, grid: Tensor) -> Tensor:
    level, offset, gamma, tint, slope = _spread(images, len(images), 8).split_with_sizes([1, 1, 1, 3, 2], dim=1)
    shading = 1 + 0.25 * (grid / grid.max() @ slope.T).permute(2, 0, 1)[:, None]
    gain = (0.55 * level - 0.15 + 0.15 * tint).exp()[..., None, None] * shading
    return images.clamp(min=1e-3) ** (0.3 * gamma).exp()[..., None, None] * gain + 0.1 * offset[..., None, None]


def _spread(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)


def _sometimes(images: Tensor, chance: float) -> Tensor:
    """(B, 1, 1, 1) of 0 and 1."""
    return (torch.rand_like(images[:, :1, :1, :1]) < chance).float()
