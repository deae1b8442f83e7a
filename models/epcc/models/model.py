"""Everything that is learned for one task."""

from torch import Tensor, nn

from epcc.models.actions import ActionSpace
from epcc.models.encoder import StateEncoder
from epcc.models.generator import ContourGenerator, GeneratorShape
from epcc.models.inverse import InverseModel
from epcc.models.pilot import Pilot, PilotShape
from epcc.models.proposal import Proposal, ProposalShape
from epcc.models.task import Record, TaskSpec
from epcc.models.vision import Eyes
from epcc.models.world import WorldModel, WorldShape


class ModelShape(Record):
    world: WorldShape = WorldShape()
    generator: GeneratorShape = GeneratorShape()
    proposal: ProposalShape = ProposalShape()
    pilot: PilotShape | None = None  # training adds one where the task allows shortcuts


class Model(nn.Module):
    def __init__(self, task: TaskSpec, shape: ModelShape, eyes: Eyes | None = None) -> None:
        super().__init__()
        self.task, self.shape = task, shape
        self.eyes = eyes or Eyes(task)
        self.encoder = StateEncoder(task)
        self.actions = ActionSpace(task)
        self.world = WorldModel(self.encoder, self.actions.size, shape.world)
        self.inverse = InverseModel(self.encoder, self.actions.size)
        self.generator = ContourGenerator(self.encoder, self.actions.size, shape.generator)
        self.proposal = Proposal(
            self.encoder, self.world.state_size, shape.generator.points, self.actions.size, shape.proposal
        )
        self.pilot = Pilot(self.encoder, self.world.state_size, self.actions.size, shape.pilot) if shape.pilot else None
        self.eval()

    def fit_scales(self, observed: Tensor, previous: Tensor, actions: Tensor) -> None:
        """From the steps of play, in the task's units."""
        self.encoder.fit(observed)
        self.actions.fit(previous, actions)
