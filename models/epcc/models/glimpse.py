"""Cutting a turned square out of an image.

A *pose* is (x, y, angle): pixels right and down from the image's centre, and radians from x towards y.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def lattice(points: int, spacing: float = 1.0) -> Tensor:
    """(points, points, 2): the x and y of a square grid about 0."""
    along = spacing * (torch.arange(points) - (points - 1) / 2)
    return torch.stack(torch.meshgrid(along, along, indexing="xy"), dim=2)


def rotation(angles: Tensor) -> Tensor:
    """(B,) → (B, 2, 2), to multiply row vectors by."""
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, sin, -sin, cos], dim=1).reshape(-1, 2, 2)


def compose(poses: Tensor, changes: Tensor) -> Tensor:
    """Poses (B, 3) after changes (B, 3) that are given in their own frames."""
    return poses + torch.cat([(changes[:, None, :2] @ rotation(poses[:, 2]))[:, 0], changes[:, 2:]], dim=1)


def glimpse(images: Tensor, poses: Tensor, grid: Tensor, padding: str = "zeros") -> Tensor:
    """Images (B, C, H, W) sampled on a grid (h, w, 2) that is placed at each of the poses (B, 3) → (B, C, h, w).

    Exported, any other padding takes twice as long.
    """
    scale = grid.new_tensor([2 / int(images.shape[3]), 2 / int(images.shape[2])])
    # One product: an exported graph adds and scales rows of two very slowly.
    placements = torch.cat([rotation(poses[:, 2]), poses[:, None, :2]], dim=1) * scale
    places = torch.cat([grid, torch.ones_like(grid[..., :1])], dim=2).flatten(0, 1) @ placements
    return grid_sample(images, places.reshape(-1, *grid.shape), padding_mode=padding, align_corners=False)


def to_images(frames: Tensor) -> Tensor:
    """uint8 (B, H, W, 3) → float (B, 3, H, W) in 0..1"""
    return frames.permute(0, 3, 1, 2).float() * (1 / 255)
