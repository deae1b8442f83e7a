"""Taking over half of an earlier bundle: its world model for new demonstrations, or its contours for new play."""

import math
from collections.abc import Iterator

import torch

from epcc.data.episodes import Episodes
from epcc.models.actions import largest_motion
from epcc.models.bundle import Bundle
from epcc.models.model import Model, ModelShape
from epcc.models.task import TaskSpec
from epcc.training.steps import Steps, source_of
from epcc.training.verdict import Finding


def reused_model(earlier: Bundle, task: TaskSpec, shape: ModelShape) -> Model:
    """With a new contour generator and proposal network."""
    shape = shape.model_copy(update={"world": earlier.manifest.shape.world})
    return _taken_over(earlier, task, shape, "world model", ("actions", "world", "inverse"))


def with_contours_of(earlier: Bundle, task: TaskSpec, shape: ModelShape, demonstrations: Episodes) -> Model:
    """With a new world model and proposal network, and actions that are yet to be scaled."""
    theirs, ours = earlier.manifest.data["demonstrations"], source_of(demonstrations)
    if (theirs.episodes, theirs.steps) != (ours.episodes, ours.steps):
        raise ValueError(
            f"Cannot reuse those contours: they come from {theirs.name} ({theirs.episodes} episodes, {theirs.steps}"
            f" steps), and these demonstrations have {ours.episodes} episodes, {ours.steps} steps."
        )
    shape = shape.model_copy(update={"generator": earlier.manifest.shape.generator})
    return _taken_over(earlier, task, shape, "contour generator", ("generator",))


def _taken_over(earlier: Bundle, task: TaskSpec, shape: ModelShape, what: str, parts: tuple[str, ...]) -> Model:
    for (aspect, theirs), (_, ours) in zip(_meaning(earlier.manifest.task), _meaning(task), strict=True):
        if theirs != ours:
            raise ValueError(f"Cannot reuse that {what}: it has the {aspect} {theirs}, and {task.name} {ours}.")
    model = Model(task.with_cameras(earlier.manifest.task.cameras.values()), shape)
    for name in ("eyes", "encoder", *parts):
        model.get_submodule(name).load_state_dict(earlier.model.get_submodule(name).state_dict())
    return model


def _meaning(task: TaskSpec) -> Iterator[tuple[str, object]]:
    """Whatever a model depends on. Keys, bounds and the task's name may differ."""
    yield "rate", f"{task.rate_hz:g} Hz"
    values = (value for values in task.observations.values() for value in values)
    yield "observed values", [f"{v.name} ({v.unit}, {v.role}{', angle' * v.angle})" for v in values]
    yield "actions", [f"{v.name} ({v.unit}{', relative' * v.relative}{', gripper' * v.gripper})" for v in task.action]
    yield (
        "cameras",
        {key: seen.model_dump(exclude={"objects"}, exclude_none=True) for key, seen in task.cameras.items()},
    )


def restore_play_motion(model: Model, earlier: Bundle, play: Steps | None) -> None:
    """The earlier model has 0 for any action that its demonstrations left alone. The new ones may need it."""
    space = model.actions
    if earlier.manifest.play_motion:
        space.play_motion.copy_(torch.tensor(earlier.manifest.play_motion))
    elif play:  # formats 1 and 2 do not say
        covered = largest_motion(space.motion(play.previous, play.actions)) / space.scale
        space.play_motion.copy_(space.play_motion.where(space.play_motion > 0, covered))


def inherited_finding(model: Model, earlier: Bundle) -> Finding:
    """With no play to test it on again, the earlier cap holds: the same motions, against the new demonstrations'."""
    fitness, words = earlier.manifest.fitness, "Without --play, the world model was not tested on play again"
    if not fitness or fitness.max_pace is None:
        return Finding(f"{words}. Its bundle {'was fit to run' if fitness else 'has no verdict'}.")
    before, now = earlier.model.generator.demonstrated_motion, model.generator.demonstrated_motion
    ratios = (before / now)[(before > 0) & (now > 0)]
    pace = fitness.max_pace * (float(ratios.min()) if len(ratios) else 1.0)
    return Finding(
        f"{words}, so the cap of its bundle holds: {''.join(fitness.reasons[:1])}", math.ceil(100 * pace) / 100
    )
