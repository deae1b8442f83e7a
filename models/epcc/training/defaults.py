"""The planner settings that a new model starts with."""

from epcc.models.settings import PlannerSettings

_SLIPPERY_STEPS = 6.0
# Tuned where objects coast for _SLIPPERY_STEPS: a push cannot be taken back there, so haste and noise cost more.
_SLIPPERY: dict[str, dict[str, float]] = {
    "cost": {
        "max_progress": 0.2,
        "robot_weight": 0.65,
        "progress_weight": 6.0,
        "smoothness_weight": 0.4,
        "doubt_weight": 3.0,
    },
    "search": {"samples": 64, "first_noise": 0.3, "last_noise": 0.06},
}


def default_settings(coasting_steps: float) -> PlannerSettings:
    """The plain defaults where nothing coasts, shading geometrically into the slippery ones."""
    share = min(1.0, coasting_steps / _SLIPPERY_STEPS)
    fields = PlannerSettings().model_dump()
    for group, values in _SLIPPERY.items():
        for name, slippery in values.items():
            blend = fields[group][name] ** (1 - share) * slippery**share
            fields[group][name] = round(blend) if isinstance(slippery, int) else round(blend, 3)
    fields["cost"]["coasting_steps"] = round(coasting_steps, 2)
    return PlannerSettings.model_validate(fields)
