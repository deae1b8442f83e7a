"""Planner settings. A bundle stores them, and a task file can override them under `[planner]`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from epcc.models.task import Record


class CostSettings(Record):
    """Distances count steps of the demonstrations, and actions steps of play, so the weights suit any units."""

    kind: Literal["racing", "paper"] = "racing"
    horizon: int = Field(default=8, ge=2, le=64)
    contour_points: int = Field(default=32, ge=2, le=256)
    max_progress: float = Field(default=0.6, gt=0, le=1)  # ν_max: the share of the contour that a step may cover
    robot_weight: float = Field(default=0.3, gt=0)  # of the robot's distance from the contour, against the objects'
    smoothness_weight: float = Field(default=0.12, ge=0)
    paper_weight: float = Field(default=3000.0, ge=0)  # w of `paper`, for the whole contour
    # The rest are for `racing`.
    doubt_weight: float = Field(default=100.0, ge=0)  # of the error that the world model expects of itself
    progress_weight: float = Field(default=12.0, ge=0)  # w, for a unit of length at each step
    coasting_steps: float = Field(default=0.0, ge=0)  # an untouched object goes on for this many times its last step
    lead: float = Field(default=0.75, ge=0, le=1)  # objects are judged this share of their coasting ahead
    rest_weight: float = Field(default=3.0, gt=0)  # of the checkpoint where they come to rest, in steps


class SearchSettings(Record):
    samples: int = Field(default=48, ge=16, le=4096)  # rollouts a round
    rounds: int = Field(default=3, ge=1, le=64)
    elites: int = Field(default=6, ge=1)
    guess_speed: float = Field(default=1.0, gt=0)  # scales how fast first guesses follow the contour
    # The noise on each motion, in typical steps of play, falls geometrically from round to round.
    first_noise: float = Field(default=1.8, gt=0)
    last_noise: float = Field(default=0.6, gt=0)

    @model_validator(mode="after")
    def _check_elites(self) -> Self:
        if self.elites > self.samples:
            raise ValueError("there cannot be more elites than samples")
        return self


class PlannerSettings(Record):
    replan_steps: int = Field(default=2, ge=1)
    contour_noise: float = Field(default=0.3, ge=0, le=1)  # at 1, contours vary as much as the demonstrations
    shortcuts: bool = True  # where the bundle has a pilot
    cost: CostSettings = CostSettings()
    search: SearchSettings = SearchSettings()

    @model_validator(mode="after")
    def _check_replanning(self) -> Self:
        if 2 * self.replan_steps > self.cost.horizon:
            raise ValueError("the horizon must be at least twice replan_steps, or chunks run out between replies")
        return self

    def changed(self, changes: dict[str, object]) -> Self:
        """A copy with nested changes, such as `{"cost": {"kind": "paper"}}`."""
        fields = self.model_dump()
        for key, change in changes.items():
            nested = isinstance(change, dict) and isinstance(fields.get(key), dict)
            fields[key] = fields[key] | change if nested else change
        return self.model_validate(fields)
