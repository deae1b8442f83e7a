"""A pool of one-thread processes that never outlive the one that started them."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

import torch
from tqdm import tqdm


@contextmanager
def worker_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """Jobs that still run when the block ends, or this process dies, are cut short."""
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    # Read when a worker loads its libraries: numpy's BLAS, and Mesa for the Cube's camera.
    os.environ.update(OMP_NUM_THREADS="1", LP_NUM_THREADS="0")
    with lifeline, held_end, ProcessPoolExecutor(count, context, _prepare, (lifeline,)) as pool:
        try:
            yield pool
        except BaseException:
            held_end.close()
            raise


def _prepare(lifeline: Connection) -> None:
    def follow() -> None:
        lifeline.poll(None)  # nothing is ever sent, so this returns when the other end closes
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    tqdm.set_lock(threading.RLock())  # not the default semaphore, which would leak
    logging.disable(logging.WARNING)  # a client warns in every episode in which its planner is slowed
