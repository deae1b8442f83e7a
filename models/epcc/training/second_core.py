"""Training the contour generator in a process of its own."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from tqdm import tqdm

from epcc.models.model import Model
from epcc.training.generator import train_generator
from epcc.training.optimise import repeatable
from epcc.training.steps import Steps
from epcc.training.work import Work


@contextmanager
def generator_training(model: Model, demonstrations: Steps, steps: int, seed: int, work: Work) -> Iterator[None]:
    """Trains the generator on a second core while the block runs. Its weights are shared with that process."""
    model.generator.share_memory()
    arguments = (model, demonstrations, steps, seed, work)
    process = torch.multiprocessing.get_context("spawn").Process(target=_train_generator, args=arguments)
    process.start()
    try:
        yield
        process.join()
    finally:
        process.kill()
    if process.exitcode:
        raise OSError("Training the contour generator failed. Its own message is above.")


def _train_generator(model: Model, demonstrations: Steps, steps: int, seed: int, work: Work) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process
    tqdm.set_lock(threading.RLock())  # its default is a system semaphore, which a killed process would leak
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with repeatable(seed), work.checkpoints():
        train_generator(model, demonstrations, steps)


def _end_with_parent() -> None:
    """A parent that is killed outright cannot end this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
