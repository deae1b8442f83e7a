"""The world model: what an action does next, learned from play."""

from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn

from epcc.models.encoder import StateEncoder
from epcc.models.features import MLP, Affine, Features, FrameGates, regress
from epcc.models.task import Record

_UNEXPLORED = 0.03  # typical steps: data that varies less than this in some direction says nothing about it


class WorldShape(Record):
    history: int = Field(default=2, ge=2, le=16)  # latents that a prediction takes; two give a velocity
    width: int = Field(default=80, ge=1, le=2048)
    depth: int = Field(default=5, ge=1, le=16)
    doubts: bool = True  # it also predicts the size of its own error
    tables: bool = False  # it is told which table it is on


class WorldModel(nn.Module):
    """z' = linear(state, a) + MLP(state, a), in the encoder's and the action space's units.

    A *state* is one row: the last K latents, then the last K − 1 actions, each newest first. Stepping it is matrix
    products throughout, which exported graphs run much faster than slices and joins of narrow rows.

    In a model of several tables, the state ends with the table's *retention*: the share of its velocity that an
    untouched object keeps over a step. That drift is added to the linear part.
    """

    def __init__(self, encoder: StateEncoder, action_size: int, shape: WorldShape) -> None:
        super().__init__()
        self.history, self.latent_size, self.action_size = shape.history, encoder.size, action_size
        self.state_size = shape.history * encoder.size + (shape.history - 1) * action_size + shape.tables
        inputs = self.state_size + action_size
        self.features = Features(encoder, inputs)
        self.hidden = MLP(self.features.size, shape.width, shape.depth)
        self.head_gates = FrameGates(encoder, inputs, encoder.size)
        self.head = nn.Linear(shape.width, self.head_gates.count * encoder.size)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.doubt_head = nn.Linear(shape.width, 1) if shape.doubts else None
        self.linear = Affine(inputs, self.state_size)  # also shifts the history along
        # Sums the gated head into the newest latent, at the scale of the linear fit's error.
        self.correction = nn.Buffer(torch.zeros(self.head.out_features, self.state_size))
        self.moves = nn.Buffer(1 - encoder.mask("goal"), persistent=False)  # (D,) 0 at goals
        self.tables, self.retention = shape.tables, 0.0  # of the table that it takes itself to be on
        entries = torch.eye(self.state_size)
        velocity = (self.latent(entries) - self.previous_latent(entries)) * encoder.mask("object")
        self.velocity = nn.Buffer(velocity @ self.latent(entries).T, persistent=False)  # (S, S) to the newest latent

    def state(self, latents: Tensor, actions: Tensor, retentions: Tensor | None = None) -> Tensor:
        """Latents (B, K, D) and the actions that led to them (B, K, A), oldest first, and perhaps (B, 1) → (B, S)."""
        parts = [latents.flip(1).flatten(1), actions[:, 1:].flip(1).flatten(1)]
        if self.tables:
            parts.append(torch.full_like(parts[0][:, :1], self.retention) if retentions is None else retentions)
        return torch.cat(parts, dim=1)

    def latent(self, state: Tensor) -> Tensor:
        return state[..., : self.latent_size]

    def previous_latent(self, state: Tensor) -> Tensor:
        return state[..., self.latent_size : 2 * self.latent_size]

    def last_action(self, state: Tensor) -> Tensor:
        start = self.history * self.latent_size
        return state[..., start : start + self.action_size]

    def next(self, state: Tensor, action: Tensor) -> Tensor:
        """(rows, S), (rows, A) → (rows, S)"""
        return self._step(state, action)[0]

    def rollout(self, state: Tensor, actions: Iterable[Tensor]) -> list[Tensor]:
        """(rows, S) and H actions (rows, A) → the state after each."""
        return self.doubtful_rollout(state, actions)[0]

    def doubtful_rollout(self, state: Tensor, actions: Iterable[Tensor]) -> tuple[list[Tensor], Tensor | None]:
        """Also the logarithm of the error to expect of each step (H, rows), in typical steps of play."""
        states, hiddens = [], []
        for action in actions:
            state, hidden = self._step(state, action)
            states.append(state)
            hiddens.append(hidden)
        if self.doubt_head is None:
            return states, None
        return states, self.doubt_head(torch.cat(hiddens)).reshape(len(states), -1)

    def _step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.cat([state, action], dim=1)
        hidden = self.hidden(self.features(rows))
        residual = self.head(hidden)
        if self.head_gates.count > 1:
            residual = residual * self.head_gates(rows)
        linear = self.linear(rows) + self._drift(state) if self.tables else self.linear(rows)
        return torch.addmm(linear, residual, self.correction), hidden

    def _drift(self, state: Tensor) -> Tensor:
        return state[:, -1:] * (state @ self.velocity)

    def fit_linear(self, state: Tensor, action: Tensor, next_latent: Tensor, step: Tensor, prior: Tensor) -> None:
        """Set everything but the network. `step` (D,) is a latent's typical change.

        In directions that the data never took, such as two joints apart that always moved together, the change is
        that of `prior` (S + A, D). Least squares alone would fit noise there, with gains in the thousands.
        """
        size, actions_at = self.latent_size, self.history * self.latent_size
        rows = torch.cat([state, action], dim=1)
        self.features.fit(rows)
        inputs, change = rows.shape[1], (next_latent - self.latent(state)) * self.moves
        if self.tables:
            change = change - self.latent(self._drift(state))
        units = torch.cat([step.repeat(self.history), step.new_ones(inputs - actions_at)])
        matrix, offset = regress(rows / units, change - rows @ prior, _UNEXPLORED**2)
        matrix = matrix / units[:, None] + prior
        error = (change - rows @ matrix - offset).std(dim=0)

        # Where each entry of the next state comes from: this latent, the older latents, this action, the older actions.
        sources = [
            *range(size),
            *range(actions_at - size),
            *range(self.state_size, inputs),
            *range(actions_at, self.state_size - self.tables - self.action_size),
            *range(self.state_size - self.tables, self.state_size),  # the table stays
        ]
        self.linear.set(torch.eye(inputs)[:, sources], torch.zeros(self.state_size))
        self.linear.matrix[:, :size] += matrix
        self.linear.offset[:size] = offset
        self.correction[:, :size] = torch.diag(error).repeat(self.head_gates.count, 1)
