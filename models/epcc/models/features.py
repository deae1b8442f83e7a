"""Input features shared by the networks."""

import torch
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder

NATIVE_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_MAX_FRAMES = 3  # features multiply with each; arms' many joint angles would swamp the network


class Affine(nn.Module):
    """A fixed map x → x·matrix + offset: set from data, never trained."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.matrix = nn.Buffer(torch.zeros(inputs, outputs))
        self.offset = nn.Buffer(torch.zeros(outputs))

    def set(self, matrix: Tensor, offset: Tensor) -> None:
        self.matrix.copy_(matrix)
        self.offset.copy_(offset)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.addmm(self.offset, rows, self.matrix)


def whitening(rows: Tensor, floor: float = 3e-4) -> tuple[Tensor, Tensor]:
    """The ZCA map (matrix, offset) of `rows` (steps, n). It brings out small differences, such as velocities and gaps.

    `floor` is added to each variance, so that directions in which the data hardly varied are not blown up. Those in
    which it never did are dropped: a network has learned nothing about them.
    """
    mean, spread = rows.mean(dim=0), rows.std(dim=0).clamp(min=0.1)
    variances, axes = torch.linalg.eigh(torch.cov(((rows - mean) / spread).double().T).reshape(len(mean), -1))
    gains = (variances + floor).rsqrt() * variances / (variances + floor / 100)
    matrix = (axes * gains @ axes.T).float() / spread[:, None]
    return matrix, -mean @ matrix


def regress(rows: Tensor, targets: Tensor, floor: float = 1e-8) -> tuple[Tensor, Tensor]:
    """Ridge regression: the affine map (matrix, offset) from rows (steps, n) to targets (steps, m)."""
    centred = (rows - rows.mean(dim=0)).double()
    gram = centred.T @ centred / len(rows) + floor * torch.eye(rows.shape[1])
    matrix = torch.linalg.solve(gram, centred.T @ targets.double() / len(rows)).float()
    return matrix, targets.mean(dim=0) - rows.mean(dim=0) @ matrix


def frame_dimensions(encoder: StateEncoder) -> list[int]:
    """The latent dimensions that hold the cosine or sine of an object's angle."""
    angles = [source for source in dict.fromkeys(encoder.sources) if source.angle and source.role == "object"]
    return [index for index, source in enumerate(encoder.sources) if source in angles[:_MAX_FRAMES]]


class FrameGates(Affine):
    """Gates 1, cos θ, sin θ for each object angle θ, each repeated `width` times.

    Multiplying a vector by these gates lets one linear layer turn it into or out of the object's own frame, where
    contact looks the same at every angle. The first D inputs are the latent.
    """

    def __init__(self, encoder: StateEncoder, inputs: int, width: int) -> None:
        frames = frame_dimensions(encoder)
        self.count = 1 + len(frames)
        super().__init__(inputs, self.count * width)
        self.offset[:width] = 1
        for gate, dimension in enumerate(frames, start=1):
            self.matrix[dimension, gate * width : (gate + 1) * width] = 2**0.5  # unit mean square

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows).clamp(-1.5, 1.5)  # a rollout that leaves the unit circle must not explode


class Features(nn.Module):
    """Whitened inputs, once for each frame gate: (rows, n) → (rows, size)."""

    def __init__(self, encoder: StateEncoder, inputs: int) -> None:
        super().__init__()
        self.gates = FrameGates(encoder, inputs, inputs)
        self.size = self.gates.count * inputs
        self.whiten = Affine(inputs, self.size)

    def fit(self, rows: Tensor) -> None:
        matrix, offset = whitening(rows)
        self.whiten.set(matrix.repeat(1, self.gates.count), offset.repeat(self.gates.count))

    def forward(self, rows: Tensor) -> Tensor:
        whitened: Tensor = self.whiten(rows)
        return whitened * self.gates(rows) if self.gates.count > 1 else whitened


class MLP(nn.Sequential):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        sizes = [inputs] + [width] * (depth - 1)
        super().__init__(*(layer for size in sizes for layer in (nn.Linear(size, width), nn.ReLU())))

    def forward(self, input: Tensor) -> Tensor:
        with fast_training(self):
            hidden: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return hidden.float()


def fast_training(module: nn.Module) -> torch.autocast:
    """Hidden layers train in bfloat16 where the CPU multiplies it natively; elsewhere that would be far slower."""
    return torch.autocast("cpu", enabled=module.training and NATIVE_BFLOAT16)
