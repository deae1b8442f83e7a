"""From two recordings to a model and its manifest."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from epcc.data.episodes import DataError, Episodes
from epcc.models.bundle import Manifest
from epcc.models.model import Model
from epcc.models.vision import Eyes
from epcc.training.defaults import default_settings
from epcc.training.generator import train_generator
from epcc.training.optimise import repeatable, scaled
from epcc.training.proposal import train_proposal
from epcc.training.steps import Steps, read_steps, source_of
from epcc.training.task_file import TaskFile
from epcc.training.vision.seeing import see
from epcc.training.world import Clips, coasting_steps, prediction_errors, train_world

_WORLD_STEPS = 35_000
_GENERATOR_STEPS = 13_000
_PROPOSAL_STEPS = 9_000


@dataclass(frozen=True)
class Trained:
    manifest: Manifest
    model: Model
    errors: Tensor  # (H, clips, O) on held-out play
    changes: Tensor  # the same for a model that predicts no change


def train(
    task: TaskFile,
    demonstrations: Episodes,
    play: Episodes,
    seed: int = 0,
    effort: float = 1.0,
    eyes: Eyes | None = None,
) -> Trained:
    """A task with cameras needs its trained `eyes`."""
    steps, spec = scaled(effort), task.spec.with_cameras(eye.camera for eye in eyes or ())
    with repeatable(seed):
        model = Model(spec, task.shape, eyes).requires_grad_(False)
        shown, played = (read_steps(see(spec, model.eyes, episodes), spec) for episodes in (demonstrations, play))
        model.fit_scales(played.observed, played.previous, played.actions)
        _keep_to_needed_actions(model, shown)
        training, held_out = Clips(model, played, held_out=False), Clips(model, played, held_out=True)
        with _generator_training(model, shown, steps(_GENERATOR_STEPS), seed):
            train_world(model, training, steps(_WORLD_STEPS))
        errors, changes = prediction_errors(model, held_out)
        settings = default_settings(coasting_steps(model, training)).changed(task.planner)
        train_proposal(model, settings, shown, played, steps(_PROPOSAL_STEPS))
    medians = torch.quantile(errors, 0.5, dim=1).T.tolist()
    manifest = Manifest(
        task=spec,
        shape=task.shape,
        planner=settings,
        data={"demonstrations": source_of(demonstrations), "play": source_of(play)},
        seed=seed,
        demonstration_s=float(np.median(demonstrations.ends - demonstrations.starts)) / spec.rate_hz,
        held_out_error={
            value.name: tuple(float(f"{error:.3g}") for error in by_step)
            for value, by_step in zip(spec.observed, medians, strict=True)
        },
    )
    return Trained(manifest, model, errors, changes)


def _keep_to_needed_actions(model: Model, demonstrations: Steps) -> None:
    """Plans keep within the motions of play, and leave alone any action that the demonstrations leave alone."""
    needed = model.actions.motion(demonstrations.previous, demonstrations.actions).any(dim=0)
    for value, is_needed, covered in zip(model.task.action, needed, model.actions.play_motion, strict=True):
        if is_needed and not covered:
            raise DataError(f"The play never moves {value.name}, but the demonstrations do. Record play that moves it.")
    model.actions.play_motion.mul_(needed)


@contextmanager
def _generator_training(model: Model, demonstrations: Steps, steps: int, seed: int) -> Iterator[None]:
    """Trains the generator on a second core while the block runs. Its weights are shared with that process."""
    model.generator.share_memory()
    arguments = (model, demonstrations, steps, seed)
    process = torch.multiprocessing.get_context("spawn").Process(target=_train_generator, args=arguments)
    process.start()
    try:
        yield
        process.join()
    finally:
        process.kill()
    if process.exitcode:
        raise OSError("Training the contour generator failed. Its own message is above.")


def _train_generator(model: Model, demonstrations: Steps, steps: int, seed: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process
    tqdm.set_lock(threading.RLock())  # its default is a system semaphore, which a killed process would leak
    with repeatable(seed):
        train_generator(model, demonstrations, steps)
