"""Training a network in a process of its own."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn
from tqdm import tqdm

from epcc.training.optimise import repeatable
from epcc.training.work import Work


@contextmanager
def on_second_core(name: str, network: nn.Module, train: Callable[[], None], seed: int, work: Work) -> Iterator[None]:
    """Runs `train` while the block runs. The weights of `network` are shared with that process.

    So is every other tensor that `train` holds, and a container may allow only 64 MB of them.
    """
    network.share_memory()
    process = torch.multiprocessing.get_context("spawn").Process(target=_run, args=(train, seed, work))
    process.start()
    try:
        yield
        process.join()
    finally:
        process.kill()
    if process.exitcode:
        raise OSError(f"Training the {name} failed. Its own message is above.")


def _run(train: Callable[[], None], seed: int, work: Work) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process
    tqdm.set_lock(threading.RLock())  # its default is a system semaphore, which a killed process would leak
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with repeatable(seed), work.checkpoints():
        train()


def _end_with_parent() -> None:
    """A parent that is killed outright cannot end this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
