"""From recordings to a model and its manifest."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from epcc.data.episodes import DataError, Episodes
from epcc.models.bundle import Bundle, Manifest, Table
from epcc.models.fitness import Fitness
from epcc.models.model import Model
from epcc.models.pilot import PilotShape
from epcc.models.vision import Eyes
from epcc.training.defaults import default_settings
from epcc.training.evidence import Evidence, any_clips, gather_evidence, held_out_clips
from epcc.training.generator import train_generator
from epcc.training.imagination import imagined_progress
from epcc.training.optimise import repeatable, scaled
from epcc.training.pilot import trainee_for
from epcc.training.proposal import train_proposal
from epcc.training.reuse import inherited_finding, restore_play_motion, reused_model, with_contours_of
from epcc.training.second_core import on_second_core
from epcc.training.steps import Steps, interleaved, read_steps, source_of
from epcc.training.tables import kinds_of_table, likeliest_table, numbered, with_retentions
from epcc.training.task_file import TaskFile
from epcc.training.verdict import NO_PLAY, judge
from epcc.training.vision.seeing import see
from epcc.training.work import NOWHERE, Tensors, Work
from epcc.training.world import Clips, coasting_steps, prediction_errors, scarcity, train_world

_WORLD_STEPS = 35_000
_GENERATOR_STEPS = 13_000
_PROPOSAL_STEPS = 9_000
_PILOT_STEPS = 3_000


@dataclass(frozen=True)
class Trained:
    manifest: Manifest
    model: Model
    evidence: Evidence
    fitness: Fitness  # as in the manifest
    held_out: str  # "play" or, without any, "demonstrations"
    errors: Tensor  # (H, clips, O) on those
    changes: Tensor  # the same for a model that predicts no change


def train(
    task: TaskFile,
    demonstrations: Episodes,
    play: Episodes | None,
    seed: int = 0,
    effort: float = 1.0,
    eyes: Eyes | None = None,
    earlier: Bundle | None = None,
    work: Work = NOWHERE,
    contours: Bundle | None = None,
    table_steps: Sequence[int] = (),
) -> Trained:
    """Reuses the world model of `earlier`, or the contour generator of `contours`, and the visual encoder of either.

    Without those, a task with cameras needs its trained `eyes`. Where the play comes from several tables, one after
    another, `table_steps` counts the steps of each.
    """
    steps = scaled(effort)
    default_settings(task).changed(task.planner)  # a clash is better found now than after minutes of training
    world_shape = task.shape.world.model_copy(update={"tables": bool(table_steps)})
    shape = task.shape.model_copy(update={"world": world_shape, "pilot": None})
    with repeatable(seed):
        if earlier:
            model = reused_model(earlier, task.spec, shape)
        elif contours:
            model = with_contours_of(contours, task.spec, shape, demonstrations)
        else:
            model = Model(task.spec.with_cameras(eye.camera for eye in eyes or ()), shape, eyes)
        model.requires_grad_(False)
        shown = _read(model, demonstrations, work / "demonstrations")
        played = _read(model, play, work / "play", table_steps) if play else None
        lessons = played or shown  # of the world model
        if earlier:
            restore_play_motion(model, earlier, played)
        elif contours:
            model.actions.fit(lessons.previous, lessons.actions)
            model.generator.demonstrated_motion.mul_(contours.model.actions.scale / model.actions.scale)
        else:
            model.fit_scales(lessons.observed, lessons.previous, lessons.actions)
        if table_steps:
            played = lessons = with_retentions(model, lessons)
        play_motion = tuple(model.actions.play_motion.tolist())
        _keep_to_needed_actions(model, shown)
        held_out = Clips(model, lessons, held_out=True)

        draw = partial(train_generator, model, shown, steps(_GENERATOR_STEPS))
        drawing = on_second_core("contour generator", model.generator, draw, seed, work / "generator")
        with nullcontext() if contours else drawing:
            tables = _tables_of(earlier) if earlier else _learn_world(model, lessons, bool(play), effort, work)
        tables = tuple(Table(retention=one.retention, planner=one.planner.changed(task.planner)) for one in tables)
        home = likeliest_table(model, tables, shown) if model.world.tables else tables[0]
        model.world.retention, settings = home.retention, home.planner
        errors, changes = prediction_errors(model, held_out)
        play_source = earlier.manifest.data.get("play") if earlier else play and source_of(play)
        known_steps = (play_source or source_of(demonstrations)).steps
        pilot_shape = task.shape.pilot or PilotShape()
        trainee = trainee_for(model, pilot_shape, settings, shown, lessons) if play_source else None
        with ExitStack() as meanwhile, (work / "proposal").checkpoints():
            if trainee:
                fly = partial(trainee.train, steps(_PILOT_STEPS))
                meanwhile.enter_context(on_second_core("pilot", trainee.pilot, fly, seed, work / "pilot"))
            train_proposal(model, tables, shown, lessons, _sparing(effort, scarcity(known_steps))(_PROPOSAL_STEPS))

        evidence = gather_evidence(
            model,
            any_clips(model, shown) if played or earlier else held_out_clips(model, shown),
            held_out_clips(model, played) if played else None,
            knows_play=bool(play_source),
            progress=imagined_progress(model, settings, shown),
        )
        known = [] if play_source else [NO_PLAY]
        if earlier and not play:
            known.append(inherited_finding(model, earlier))
        fitness = judge(evidence, *known)
        if trainee and fitness.verdict == "fit":  # at a capped pace there are no shortcuts
            trainee.join_if_quicker(settings)
    manifest = Manifest(
        task=model.task,
        shape=model.shape,
        planner=settings,
        data={"demonstrations": source_of(demonstrations)} | ({"play": play_source} if play_source else {}),
        seed=seed,
        held_out_error=earlier.manifest.held_out_error if earlier and not play else _medians(model, errors),
        fitness=fitness,
        demonstration_s=float(np.median(demonstrations.lengths)) / task.rate_hz,
        play_motion=play_motion,
        tables=tables if model.world.tables else (),
    )
    return Trained(manifest, model, evidence, fitness, "play" if play else "demonstrations", errors, changes)


def _read(model: Model, episodes: Episodes, work: Work, table_steps: Sequence[int] = ()) -> Steps:
    if table_steps:
        episodes = numbered(episodes, table_steps)

    def encode() -> Tensors:
        seen = see(model.task, model.eyes, episodes)
        columns = {f"observed.{key}": column for key, column in seen.observations.items()}
        return {
            key: torch.tensor(array) for key, array in (columns | {"actions": seen.actions, "ends": seen.ends}).items()
        }

    if model.task.cameras:
        arrays = {key: tensor.numpy() for key, tensor in work.keep(encode).items()}
        actions, ends = arrays.pop("actions"), arrays.pop("ends")
        columns = {key.removeprefix("observed."): column for key, column in arrays.items()}
        episodes = replace(episodes, observations=columns, actions=actions, ends=ends)
    return read_steps(interleaved(episodes), model.task)


def _sparing(effort: float, scarce: float) -> Callable[[int], int]:
    """More passes over a little play teach a world model nothing, and teach the proposals to exploit its errors."""
    return scaled(min(effort, max(1.0, effort) / scarce**0.5))


def _tables_of(bundle: Bundle) -> tuple[Table, ...]:
    return bundle.manifest.tables or (Table(retention=0, planner=bundle.manifest.planner),)


def _learn_world(model: Model, lessons: Steps, played: bool, effort: float, work: Work) -> tuple[Table, ...]:
    """Returns its tables, usually one, with the planner's settings that suit each."""
    clips = Clips(model, lessons, held_out=False)
    with (work / "world").checkpoints():
        train_world(model, clips, _sparing(effort, clips.scarcity)(_WORLD_STEPS))
    if model.world.tables:
        return kinds_of_table(model, lessons, clips.scarcity)
    # Demonstrations never stop short, so they cannot tell what coasts from what is carried. Nor does a grasp coast.
    coasting = coasting_steps(model, clips) if played and not model.task.grips else 0.0
    return (Table(retention=0, planner=default_settings(model.task, coasting, clips.scarcity, played)),)


def _medians(model: Model, errors: Tensor) -> dict[str, tuple[float, ...]]:
    medians = torch.quantile(errors, 0.5, dim=1).T.tolist()
    return {
        value.name: tuple(float(f"{error:.3g}") for error in by_step)
        for value, by_step in zip(model.task.modelled, medians, strict=True)
    }


def _keep_to_needed_actions(model: Model, demonstrations: Steps) -> None:
    """Plans keep within the motions of play, and leave alone any action that the demonstrations leave alone."""
    needed = model.actions.motion(demonstrations.previous, demonstrations.actions).any(dim=0)
    if not needed.any():
        raise DataError(f"{demonstrations.episodes.name} never moves the robot: each action holds still throughout.")
    for value, is_needed, covered in zip(model.task.action, needed, model.actions.play_motion, strict=True):
        if is_needed and not covered:
            raise DataError(
                f"The play never moves {value.name}, but the demonstrations do. Train on --play that moves it."
            )
    model.actions.play_motion.mul_(needed)
