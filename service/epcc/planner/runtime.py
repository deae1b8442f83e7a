"""Running a torch stage as an exported graph: several times faster on small batches, and free of the GIL."""

import io
import warnings
from collections.abc import Callable

import onnxruntime
import torch
from torch import Tensor, nn

from epcc.data.episodes import Floats
from epcc.data.frames import Pixels

Stage = Callable[..., Tensor | tuple[Tensor, ...]]

_ROWS = "rows"
GPU = "CUDAExecutionProvider"  # offered where onnxruntime-gpu is installed
_GPU_OPTIONS = {"use_tf32": 0}  # by default it multiplies with 10 bits of mantissa, and would plan unlike the CPU


class Graph:
    """A stage traced on `examples`, run by ONNX Runtime on the calling thread alone.

    With `batched`, the first axis of every input may have any length. Batches longer than the examples run on the
    GPU, if there is one: a single robot's work is too small to gain from it.
    """

    def __init__(self, owner: nn.Module, stage: Stage, *examples: Tensor, batched: bool = False) -> None:
        """`owner` holds the stage's weights."""
        names = [f"input_{index}" for index in range(len(examples))]
        graph = io.BytesIO()
        with warnings.catch_warnings():
            # It warns that shapes become fixed, which is meant, and that the tracing exporter is deprecated.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _Traced(owner, stage).eval(),
                examples,
                graph,  # type: ignore[arg-type]
                input_names=names,
                dynamic_axes={name: {0: _ROWS} for name in names} if batched else None,
                opset_version=18,
                dynamo=False,
            )
        self.__setstate__((graph.getvalue(), [example.numpy() for example in examples], batched))

    def __getstate__(self) -> tuple[bytes, list[Floats], bool]:
        """Lets another process do the exporting."""
        return self._state

    def __setstate__(self, state: tuple[bytes, list[Floats], bool]) -> None:
        self._state = graph, examples, batched = state
        self._rows = len(examples[0])
        self._small = self._large = _session(graph)
        if batched and GPU in onnxruntime.get_available_providers():
            self._large = _session(graph, (GPU, _GPU_OPTIONS))
        self._outputs = [output.name for output in self._small.get_outputs()]
        self._names = [f"input_{index}" for index in range(len(examples))]
        self(*examples)  # the first run plans its memory
        if self._large is not self._small:  # and on a GPU loads its kernels
            self(*(example.repeat(2, axis=0) for example in examples))

    def __call__(self, *inputs: Floats | Pixels) -> list[Floats]:
        session = self._large if len(inputs[0]) > self._rows else self._small
        outputs: list[Floats] = session.run(self._outputs, dict(zip(self._names, inputs, strict=True)))
        return outputs


def _session(graph: bytes, *providers: tuple[str, dict[str, int]]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=[*providers, "CPUExecutionProvider"])


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.owner, self.stage = owner, stage

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.stage(*inputs)
