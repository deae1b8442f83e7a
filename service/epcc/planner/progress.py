"""The best progress along the contour for a given rollout. It needs no search: it is a monotone alignment."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, max_pool2d, pad

_NEVER = -1e30


def barriers(points: int, max_advance: int) -> Tensor:
    """(M, M): at [j, i], 0 if a step can lead from contour index i to j, and otherwise a ruinous gain."""
    return _NEVER * (1 - torch.ones(points, points).tril().triu(-max_advance))


def align(gains: Tensor, barred: Tensor, max_advance: int) -> list[Tensor]:
    """Maximise Σₖ gainsₖ[jₖ] over contour indices with j₀ = 0 and 0 ≤ jₖ₊₁ − jₖ ≤ max_advance.

    `gains` is (H, B, M, N), and `barred` from `barriers`. The result holds, for each step, the best sum so far
    (1, B, M, N) of any path that ends at each index.
    """
    first, *later = gains.split_with_sizes([1] * len(gains))
    best_before = _BestBefore.apply if torch.onnx.is_in_onnx_export() else _BestBefore.forward
    best = [first + barred[:, :1]]
    for gain in later:
        best.append(best_before(best[-1], max_advance) + gain)
    return best


def trace_back(best: Tensor, barred: Tensor) -> Tensor:
    """One candidate's result of `align` (H, B, M) → the indices j₁..j_H of its best path (H, B)."""
    *earlier, last = best.split_with_sizes([1] * len(best))
    path = [last.argmax(dim=2)]
    for sums in reversed(earlier):
        path.append((sums + embedding(path[-1], barred)).argmax(dim=2))
    return torch.cat(path[::-1])


class _BestBefore(torch.autograd.Function):
    """The largest of each index's sum and the `reach` before it. ONNX can pool with padding on one side; torch not."""

    @staticmethod
    def forward(sums: Tensor, reach: int) -> Tensor:
        padded = pad(sums, (0, 0, reach, 0), value=-torch.inf)
        # Only in this layout does torch pool many robots at once.
        return max_pool2d(padded.contiguous(memory_format=torch.channels_last), (reach + 1, 1), stride=1)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def symbolic(graph: Any, sums: Any, reach: int) -> Any:
        return graph.op("MaxPool", sums, kernel_shape_i=[reach + 1, 1], pads_i=[reach, 0, 0, 0])
