"""Running a torch stage as an exported graph: several times faster on small batches, and free of the GIL."""

import io
import timeit
import warnings
from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import onnxruntime
import torch
from torch import Tensor, nn

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels
from epcc.planner.gpu import GpuGraph

Stage = Callable[..., Tensor | tuple[Tensor, ...]]

_ROWS = "rows"


class Graph:
    """A stage traced on `examples`, run by ONNX Runtime on the calling thread alone.

    With `batched`, the first axis of every input may have any length.
    """

    def __init__(self, owner: nn.Module, stage: Stage, *examples: Tensor, batched: bool = False) -> None:
        """`owner` holds the stage's weights."""
        names = [f"input_{index}" for index in range(len(examples))]
        traced, graph = _Traced(owner, stage).eval(), io.BytesIO()
        with warnings.catch_warnings():
            # It warns that shapes become fixed, which is meant, and that the tracing exporter is deprecated.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                traced,
                examples,
                graph,  # type: ignore[arg-type]
                input_names=names,
                dynamic_axes={name: {0: _ROWS} for name in names} if batched else None,
                opset_version=18,
                dynamo=False,
            )
        self.__setstate__((graph.getvalue(), [example.numpy() for example in examples], traced))

    def __getstate__(self) -> tuple[bytes, list[Floats], nn.Module]:
        """Lets another process do the exporting."""
        return self._state

    def __setstate__(self, state: tuple[bytes, list[Floats], nn.Module]) -> None:
        self._state = graph, examples, _ = state
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._names = [f"input_{index}" for index in range(len(examples))]
        self._gpu: GpuGraph | None = None
        self(*examples)  # the first run plans its memory

    def __call__(self, *inputs: Floats | Pixels) -> list[Floats]:
        if self._gpu and len(inputs[0]) >= self._gpu_from:
            return self._gpu(*inputs)
        outputs: list[Floats] = self._session.run(self._outputs, dict(zip(self._names, inputs, strict=True)))
        return outputs

    def use_gpu(self, rows: int) -> None:
        """For a batched graph that is usually given at most `rows`: from the length at which the GPU proves quicker.

        A single row never goes there, so that a lone robot's plan is the same on every server.
        """
        _, examples, traced = self._state
        gpu, self._gpu = GpuGraph(traced, examples, rows), None

        def seconds(run: Callable[..., object], count: int) -> float:
            inputs = [example[:1].repeat(count, axis=0) for example in examples]
            return min(timeit.repeat(lambda: run(*inputs), number=1, repeat=3))

        gpu_s, counts = seconds(gpu, rows), range(2, rows + 1)
        if wins := counts[bisect_left(counts, gpu_s, key=partial(seconds, self)) :]:
            self._gpu_from, self._gpu = wins[0], gpu


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.owner, self.stage = owner, stage

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.stage(*inputs)
