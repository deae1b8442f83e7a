"""The search over motions: a few rounds of selection and mutation."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from epcc.models.settings import SearchSettings
from epcc.planner.cost import Costs

_UNDO = 0.3  # share of each step's noise that the next step takes back, so that a nudge can stay local
_SCALE_SPREAD = 0.4  # of the logarithm of the candidates' noise scales: some are bold and some fine
_RECOMBINATION = 1.5  # how far a candidate strays along the differences between elites


class Population(NamedTuple):
    motions: Tensor  # (B, N, H·A)
    costs: Costs
    ranking: Tensor  # (B, elites) indices of the best candidates, best first


class Solver(nn.Module):
    """Each round, a candidate is an elite, plus a blend of differences between elites, plus noise.

    Unlike the cross-entropy method's one Gaussian, this keeps several ways round an obstacle alive, and learns the
    narrow directions in which a contact can be varied. The best candidate always survives unchanged.
    """

    def __init__(self, settings: SearchSettings, seeds: int, promising: int, horizon: int, action_size: int) -> None:
        super().__init__()
        self.settings = settings
        samples, rounds, elites = settings.samples, settings.rounds, settings.elites
        self.noise_shape = (rounds, samples, horizon * action_size)
        random = torch.Generator().manual_seed(0)  # the pairings are fixed; only the noise differs between plans

        undo = torch.eye(horizon) - _UNDO * torch.ones(horizon - 1).diag(1)
        self.colour = nn.Buffer(torch.kron(undo, torch.eye(action_size)))
        schedule = settings.first_noise * (settings.last_noise / settings.first_noise) ** torch.linspace(0, 1, rounds)
        scales = schedule[:, None, None] * (_SCALE_SPREAD * torch.randn(rounds, samples, 1, generator=random)).exp()
        scales[0, :seeds] = scales[1:, :2] = 0
        self.scales = nn.Buffer(scales)

        # The first round has the seeds themselves, then variants of them: three in four of the first `promising`.
        variants = [
            index % promising if index % 4 < 3 else index // 4 % (seeds - promising) + promising
            for index in range(samples - seeds)
        ]
        self.first_parents = nn.Buffer(torch.eye(seeds)[[*range(seeds), *variants]])
        rank = (elites + 0.5) / torch.arange(1, elites + 1)
        weights = rank.log() / rank.log().sum()
        chosen = torch.multinomial(weights.expand(rounds, -1), samples, replacement=True, generator=random)
        blend = torch.randn(rounds, samples, elites, generator=random) * weights.sqrt()
        blend *= _RECOMBINATION * torch.rand(rounds, samples, 1, generator=random)
        parents = torch.eye(elites)[chosen] + blend - blend.sum(dim=2, keepdim=True) * weights
        parents[:, 0], parents[:, 1] = torch.eye(elites)[0], weights
        self.parents = nn.Buffer(parents)

    def forward(self, seeds: Tensor, noise: Tensor, score: Callable[[Tensor], tuple[Tensor, Costs]]) -> Population:
        """Seeds (B, seeds, H·A) and standard normal noise (B, *noise_shape) → the last round.

        `score` brings motions within their limits and returns them with their costs.
        """
        population: Population | None = None
        for parents, mutation in zip(self.parents, (noise @ self.colour * self.scales).unbind(dim=1), strict=True):
            if population is None:
                centres = self.first_parents @ seeds
            else:
                centres = parents @ select(population.motions, population.ranking)
            motions, costs = score(centres + mutation)
            population = Population(motions, costs, costs.total.topk(self.settings.elites, largest=False).indices)
        assert population, "there is at least one round"
        return population


def select(candidates: Tensor, indices: Tensor) -> Tensor:
    """(B, N, n), (B, E) → (B, E, n)"""
    return candidates.gather(1, indices[..., None].expand(-1, -1, int(candidates.shape[2])))
