"""The planner settings that a new model starts with."""

from epcc.models.settings import PlannerSettings
from epcc.models.task import TaskSpec

Changes = dict[str, dict[str, float]]

_HORIZON_S, _REPLAN_S = 0.4, 0.1  # at the least
_GUESS_HZ = 10  # above it, a contour's points are more steps apart than the first guesses assume
_SLIPPERY_STEPS = 1.5
# Where objects coast, a push cannot be taken back, so haste and noise cost more.
_SLIPPERY: Changes = {
    "cost": {
        "max_progress": 0.2,
        "robot_weight": 0.65,
        "progress_weight": 6.0,
        "smoothness_weight": 0.4,
        "doubt_weight": 3.0,
    },
    "search": {"samples": 64, "first_noise": 0.3, "last_noise": 0.06},
}
# And a model that has seen little of it would be led astray by its own mistakes.
_WARY: Changes = {"cost": {"progress_weight": 4.0, "smoothness_weight": 1.0, "doubt_weight": 15.0}}
_WARY_SCARCITY = 4.0
# Without play, the demonstrated path of the robot is all that can be trusted.
_UNPLAYED: Changes = {"cost": {"robot_weight": 2.0}}
# A grasp forgives a centimetre, where a push forgives several.
_GRASPING: Changes = {
    "cost": {"progress_weight": 4.0, "robot_weight": 2.0, "doubt_weight": 10.0},
    "search": {"first_noise": 0.6, "last_noise": 0.2},
}


def default_settings(
    task: TaskSpec, coasting_steps: float = 0.0, scarcity: float = 1.0, played: bool = True
) -> PlannerSettings:
    """The plain defaults, shading geometrically into the others. See `world.scarcity`."""
    fields, slippery = PlannerSettings().model_dump(), min(1.0, coasting_steps / _SLIPPERY_STEPS)
    wary = slippery * min(1.0, (scarcity - 1) / (_WARY_SCARCITY - 1))
    shares = [(_SLIPPERY, slippery), (_WARY, wary)] if played else [(_SLIPPERY, 1), (_WARY, 1), (_UNPLAYED, 1)]
    for changes, share in [*shares, (_GRASPING, bool(task.grips))]:
        for group, values in changes.items():
            for name, value in values.items():
                blend = fields[group][name] ** (1 - share) * value**share
                fields[group][name] = round(blend) if isinstance(value, int) else round(blend, 3)
    rate_hz = min(task.rate_hz, 100)
    fields["replan_steps"] = max(fields["replan_steps"], round(_REPLAN_S * rate_hz))
    fields["cost"]["horizon"] = max(fields["cost"]["horizon"], round(_HORIZON_S * rate_hz))
    fields["search"]["guess_speed"] = round(min(1.0, _GUESS_HZ / task.rate_hz), 3)
    fields["cost"]["coasting_steps"] = round(coasting_steps, 2)
    return PlannerSettings.model_validate(fields)
