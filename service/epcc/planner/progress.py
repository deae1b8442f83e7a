"""The best progress along the contour for a given rollout. It needs no search: it is a monotone alignment."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

_NEVER = -1e30


def align(gains: Sequence[Tensor], max_advance: int) -> list[Tensor]:
    """Maximise Σₖ gainsₖ[jₖ] over contour indices with j₀ = 0 and 0 ≤ jₖ₊₁ − jₖ ≤ max_advance.

    `gains` holds one (B, M, N) for each step k = 1..H. The result holds, for each step, the best sum so far of any
    path that ends at each index. Indices that no path reaches yet are left out.
    """
    size = int(gains[0].shape[1])
    reached = min(size, max_advance + 1)
    best = [gains[0][:, :reached]]
    for gain in gains[1:]:
        widened = min(size, reached + max_advance)
        padded = pad(best[-1], (0, 0, max_advance, widened - reached), value=_NEVER)
        before = max_pool2d(padded[:, None], (max_advance + 1, 1), stride=1).flatten(1, 2)
        best.append(before + (gain if widened == size else gain[:, :widened]))
        reached = widened
    return best


def trace_back(best: Sequence[Tensor], max_advance: int) -> Tensor:
    """One candidate's result of `align`, H times (B, ≤M) → the indices j₁..j_H of its best path (B, H)."""
    path = [best[-1].argmax(dim=1, keepdim=True)]
    for sums in reversed(best[:-1]):
        advance = path[-1] - torch.arange(int(sums.shape[1]), device=sums.device)
        path.append(sums.masked_fill((advance < 0) | (advance > max_advance), _NEVER).argmax(dim=1, keepdim=True))
    return torch.cat(path[::-1], dim=1)
