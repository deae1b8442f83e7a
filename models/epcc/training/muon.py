"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from epcc.models.features import NATIVE_BFLOAT16

_MOMENTUM = 0.95


class Muon:
    """Ours, because torch's always works in bfloat16, which is 25 times slower on CPUs that lack it.

    A convolution's weights count as a matrix with a row for each output.
    """

    def __init__(self, matrices: Sequence[Tensor], decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self._groups = [
            (group, group[0].new_zeros(len(group), shape[0], shape[1:].numel())) for shape, group in by_shape.items()
        ]
        self._decay = decay

    @property
    def momenta(self) -> list[Tensor]:
        return [momentum for _, momentum in self._groups]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrices, momentum in self._groups:
            gradients = torch.stack([matrix.grad.flatten(1) for matrix in matrices if matrix.grad is not None])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, _MOMENTUM))
            rows, columns = momentum.shape[1:]
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * self._decay).sub_(
                    update.view_as(matrix), alpha=rate * max(1, rows / columns) ** 0.5
                )


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in a batch towards 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    scaled = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    current: Tensor = scaled.bfloat16() if NATIVE_BFLOAT16 else scaled
    for _ in range(5):
        gram = current @ current.mT
        current = current.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), current, beta=3.4445)
    return current
