"""A rough inverse model, which turns the robot's path along a contour into first guesses for the search."""

from torch import Tensor

from epcc.models.encoder import StateEncoder
from epcc.models.features import Affine, regress


class InverseModel(Affine):
    """The action, linear in the robot's latent now and at the next two steps: (rows, 3D) → (rows, A)."""

    span = 3

    def __init__(self, encoder: StateEncoder, action_size: int) -> None:
        super().__init__(self.span * encoder.size, action_size)
        self._robot = encoder.mask("robot").repeat(self.span)

    def fit(self, paths: Tensor, actions: Tensor) -> None:
        # Heavily damped: an exact inverse of a lagging robot would amplify the contour's corners.
        self.set(*regress(paths * self._robot, actions, floor=0.01))
