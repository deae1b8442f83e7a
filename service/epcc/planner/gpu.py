"""Running a torch stage on an NVIDIA GPU, as a CUDA graph: its many small kernels start with one call."""

import copy
import threading
from collections.abc import Sequence
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels

# All graphs share one pool of memory, so no two may run at once. With a pool each, freeing one graph could free the
# cuBLAS workspace that the others use (pytorch/pytorch#193402).
_TURN = threading.Lock()
_LIVING = WeakSet[torch.cuda.CUDAGraph]()


def require_gpu() -> None:
    if not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "was built without CUDA"
        raise OSError(f"Cannot plan on a GPU: torch {torch.__version__} {cause}.")


class GpuGraph:
    """Every replay computes `rows` rows, which do not affect one another. A call may leave some unused."""

    def __init__(self, stage: nn.Module, examples: Sequence[Floats], rows: int) -> None:
        """The first row of each example shows an input of `stage`."""
        require_gpu()
        self._rows = rows
        with _TURN, torch.no_grad():
            self._stage = copy.deepcopy(stage).cuda()  # the graph reads its weights, but does not keep them alive
            inputs = [torch.from_numpy(example[:1].repeat(rows, axis=0)).pin_memory() for example in examples]
            # Libraries set themselves up in a first run, which cannot be recorded.
            outputs = [result.cpu().pin_memory() for result in self._run(inputs)]
            self._graph, other = torch.cuda.CUDAGraph(), next(iter(_LIVING), None)
            # Relaxed, since a replaced model's graphs may be freed meanwhile.
            with torch.cuda.graph(self._graph, other.pool() if other else None, capture_error_mode="relaxed"):
                for output, result in zip(outputs, self._run(inputs), strict=True):
                    output.copy_(result, non_blocking=True)
            _LIVING.add(self._graph)
        self._inputs, self._outputs = ([tensor.numpy() for tensor in tensors] for tensors in (inputs, outputs))

    def __call__(self, *inputs: Floats | Pixels) -> list[Floats]:
        starts = range(0, len(inputs[0]), self._rows)
        pieces = [self._replay([array[start : start + self._rows] for array in inputs]) for start in starts]
        return [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]

    def _run(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        results = self._stage(*(tensor.cuda(non_blocking=True) for tensor in inputs))
        return results if isinstance(results, tuple) else (results,)

    def _replay(self, inputs: Sequence[Floats | Pixels]) -> list[Floats]:
        count = len(inputs[0])
        with _TURN:
            for pinned, array in zip(self._inputs, inputs, strict=True):
                pinned[:count] = array
            self._graph.replay()
            torch.cuda.current_stream().synchronize()
            return [pinned[:count].copy() for pinned in self._outputs]
