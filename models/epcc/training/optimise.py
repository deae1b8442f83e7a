"""The one training loop."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from tqdm import tqdm

from epcc.training.muon import Muon
from epcc.training.work import Tensors, next_checkpoint

_CHECKPOINT_S = 30.0


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seeded and on one thread: these networks are too small to gain from more, and lose badly on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def scaled(effort: float) -> Callable[[int], int]:
    """Scales a usual number of training steps."""
    return lambda usual: max(1, round(effort * usual))


def best_device() -> torch.device:
    """Where the visual encoder trains and runs over recordings. The other networks are too small to gain from a GPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def optimise(
    model: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    label: str,
    rate: float = 0.02,
    decay: float = 0.02,
    line: int = 0,
    carried: Sequence[Tensor] = (),
) -> None:
    """Muon on the hidden weight matrices and AdamW on the rest. `loss` draws a batch and returns its loss.

    The model is left frozen. `line` keeps the progress bars of parallel runs apart. Inside `Work.checkpoints` it
    resumes exactly where it stopped, provided that `carried` lists every tensor that `loss` changes in place.
    """
    model.requires_grad_(True)
    hidden: list[Tensor] = []
    other: list[Tensor] = []
    for name, parameter in model.named_parameters():
        (hidden if parameter.ndim >= 2 and "head" not in name else other).append(parameter)
    muon, adam = Muon(hidden, decay), torch.optim.AdamW(other, weight_decay=0, fused=True)
    state = [*model.state_dict().values(), *muon.momenta, *carried]
    checkpoint, saved_at = next_checkpoint(), time.monotonic()
    done = _restore(saved, state, adam) if (saved := checkpoint.read()) else 0
    model.train()
    interval = 0.1 if sys.stderr.isatty() else 15
    progress = tqdm(range(done, steps), label, steps, initial=done, unit="step", position=line, mininterval=interval)
    for step in progress:
        value = loss()
        value.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(hidden + other, 1.0, foreach=True, error_if_nonfinite=True)
        schedule = min((step + 1) / 50, 1, (1 - step / steps) / 0.7)  # warm up, hold, then fall to 0
        muon.step(rate * schedule)
        adam.param_groups[0]["lr"] = 3e-3 * schedule
        adam.step()
        for weights in hidden + other:
            weights.grad = None
        if step % 100 == 0:
            progress.set_postfix(loss=f"{value.item():.3f}", refresh=False)
        if step + 1 == steps or time.monotonic() - saved_at >= _CHECKPOINT_S:
            checkpoint.write(_snapshot(step + 1, state, adam))
            saved_at = time.monotonic()
    model.requires_grad_(False).eval()


def _snapshot(done: int, state: Sequence[Tensor], adam: torch.optim.AdamW) -> Tensors:
    tensors = {"done": torch.tensor(done), "random": torch.get_rng_state()}
    tensors |= {f"state.{index}": tensor for index, tensor in enumerate(state)}
    for index, moments in adam.state_dict()["state"].items():
        tensors |= {f"adam.{index}.{name}": tensor for name, tensor in moments.items()}
    return tensors


def _restore(saved: Tensors, state: Sequence[Tensor], adam: torch.optim.AdamW) -> int:
    """Returns the number of steps done."""
    torch.set_rng_state(saved["random"])
    for index, tensor in enumerate(state):
        tensor.copy_(saved[f"state.{index}"])
    moments: dict[int, Tensors] = {}
    for key, tensor in saved.items():
        if key.startswith("adam."):
            _, number, name = key.split(".")
            moments.setdefault(int(number), {})[name] = tensor
    adam.load_state_dict(adam.state_dict() | {"state": moments})
    return int(saved["done"])
