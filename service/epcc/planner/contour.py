"""A polyline indexed by arc length: order is kept, timing is gone."""

import torch
from torch import Tensor


def resample(points: Tensor, fractions: Tensor) -> tuple[Tensor, Tensor]:
    """z̄(s) of polylines (B, L + 1, D) at fractions s (M,) of their length → points (B, M, D) and lengths (B, 1)."""
    segments = points[:, 1:] - points[:, :-1]
    lengths = (segments.square().sum(dim=2) + 1e-12).sqrt()
    ends = lengths.cumsum(dim=1)
    total = ends[:, -1:]
    covered = ((total * fractions)[:, :, None] - (ends - lengths)[:, None]) / lengths[:, None]
    return points[:, :1] + torch.clamp(covered, 0, 1) @ segments, total
