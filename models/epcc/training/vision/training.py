"""Training the visual encoder on play, together with a world model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from epcc.data.episodes import Episodes
from epcc.models.bundle import load_bundle
from epcc.models.encoder import StateEncoder
from epcc.models.model import Model, ModelShape
from epcc.models.task import TaskSpec
from epcc.models.vision import Eyes, pose_values
from epcc.training.optimise import best_device, optimise, repeatable, scaled
from epcc.training.steps import read_steps
from epcc.training.vision.checks import check_eye, check_survey
from epcc.training.vision.disturb import compress
from epcc.training.vision.losses import refine, search_loss
from epcc.training.vision.survey import Survey, sample_rows, survey
from epcc.training.work import NOWHERE, Tensors, Work
from epcc.training.world import Clips, change_weights, prediction_loss, train_world

_SAMPLE_BYTES = 1.5e9  # of frames in memory, however many the play has
_SEARCH_STEPS = 4_000
_REFINE_STEPS = 7_000
_WORLD_STEPS = 3_000  # before the two train together
_CLIPS = 42
_PREDICTION = 0.2  # weight of the world model's error, against a px of the encoder's own
_COMPRESSED = 0.3


def train_eyes(
    task: TaskSpec,
    play: Episodes,
    seed: int = 0,
    effort: float = 1.0,
    show: Callable[[Eyes], None] = lambda _: None,
    work: Work = NOWHERE,
) -> Eyes:
    """`show` gets the eyes before they are judged, so that a failure can be looked at."""

    def learn() -> Tensors:
        with work.checkpoints():
            eyes = _learn_to_see(task, play, seed, effort, show)
        seeing = task.with_cameras(eye.camera for eye in eyes)
        return eyes.state_dict() | {"task": torch.tensor(list(seeing.model_dump_json().encode()), dtype=torch.uint8)}

    tensors = work.keep(learn)
    eyes = Eyes(TaskSpec.model_validate_json(bytes(tensors.pop("task").tolist())))
    eyes.load_state_dict(tensors)
    return eyes.requires_grad_(False).eval()


def _learn_to_see(task: TaskSpec, play: Episodes, seed: int, effort: float, show: Callable[[Eyes], None]) -> Eyes:
    with repeatable(seed):
        surveys, steps = _survey_cameras(task, play), scaled(effort)
        task = task.with_cameras(found.camera for found in surveys.values())
        eyes = Eyes(task).to(best_device())
        for eye, (key, found) in zip(eyes, surveys.items(), strict=True):
            parts = nn.ModuleList([eye.finder, eye.steadier])
            optimise(
                parts, partial(search_loss, eye, found), steps(_SEARCH_STEPS), f"Finding objects in {key}", rate=0.01
            )
        _train_refiners(task, eyes, surveys, play, steps)
        show(eyes.cpu().requires_grad_(False).eval())
        for eye, (key, found) in zip(eyes, surveys.items(), strict=True):
            check_eye(key, eye, found)
    return eyes


def load_eyes(folder: Path, task: TaskSpec) -> Eyes:
    """Those of an earlier bundle, which must be for the same cameras."""
    model = load_bundle(folder).model
    theirs, ours = (
        [f"{key} {camera.width}×{camera.height}" for key, camera in spec.cameras.items()] for spec in (model.task, task)
    )
    if theirs != ours or not ours:
        raise ValueError(
            f"Cannot reuse the encoder of {folder}: its cameras are {theirs}, and those of {task.name} {ours}."
        )
    return model.eyes


def _survey_cameras(task: TaskSpec, play: Episodes) -> dict[str, Survey]:
    blind = task.model_copy(update={"cameras": {}})
    encoder, observed = StateEncoder(blind), read_steps(play, blind).observed
    encoder.fit(observed)
    frame_bytes = sum(3 * camera.width * camera.height for camera in task.cameras.values())
    runs = sample_rows(len(observed), int(_SAMPLE_BYTES / frame_bytes))
    robot = encoder(observed) * encoder.mask("robot")
    surveys = {key: survey(key, camera, play, robot, runs) for key, camera in task.cameras.items()}
    for key, found in surveys.items():
        check_survey(key, found)
        compress(found.frames, _COMPRESSED)
    return surveys


def _train_refiners(
    task: TaskSpec, eyes: Eyes, surveys: Mapping[str, Survey], play: Episodes, steps: Callable[[int], int]
) -> None:
    """Poses must redraw the frame, which keeps them from collapsing, and be predictable, which steadies them."""
    sampled = play.only(next(iter(surveys.values())).rows.numpy())
    columns = {key: pose_values(found.poses.unbind(dim=1), found.camera).numpy() for key, found in surveys.items()}
    played = read_steps(replace(sampled, observations={**sampled.observations, **columns}), task)
    model = Model(task, ModelShape())
    model.fit_scales(played.observed, played.previous, played.actions)
    clips = Clips(model, played, held_out=False)
    train_world(model, clips, steps(_WORLD_STEPS))

    device, history = best_device(), model.world.history
    weights = change_weights(model, clips).to(device)
    actions = model.actions.encode(played.previous).to(device)
    vectors = played.observed[:, : sum(map(len, task.observations.values()))].to(device)
    grips = played.previous[:, task.grips].to(device)
    model.to(device)

    def loss() -> Tensor:
        rows = clips.draw_rows(_CLIPS)[:, : history + 1]
        seen, errors = [vectors[rows.flatten()]], []
        for eye, found in zip(eyes, surveys.values(), strict=True):
            poses, error = refine(eye, found, rows.flatten())
            seen.append(pose_values(poses, found.camera))
            errors.append(error)
        latents = model.encoder(torch.cat([*seen, grips[rows.flatten()]], dim=1)).reshape(*rows.shape, -1)
        state = model.world.state(latents[:, :-1], actions[rows[:, :-1]])
        prediction = prediction_loss(model.world, state, actions[rows[:, -1]][None], latents[None, :, -1], weights)
        return torch.stack(errors).mean() + _PREDICTION * prediction

    together = nn.ModuleList([model.world, *(eye.refiners for eye in eyes)])
    optimise(together, loss, steps(_REFINE_STEPS), "Encoder and world model", rate=0.01)
