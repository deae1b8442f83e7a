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
_GPU = "CUDAExecutionProvider"  # offered where onnxruntime-gpu is installed


class Graph:
    """A stage traced on `examples`, run by ONNX Runtime on the calling thread alone.

    With `batched`, the first axis of every input may have any length. The examples' own length is the fastest,
    because all shapes are then worked out beforehand.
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
        self._usual = _session(graph, self._rows)
        self._other = _session(graph, None) if batched else self._usual
        self._names = [f"input_{index}" for index in range(len(examples))]
        self(*examples)  # the first run plans its memory

    def __call__(self, *inputs: Floats | Pixels) -> list[Floats]:
        session = self._usual if len(inputs[0]) == self._rows else self._other
        outputs: list[Floats] = session.run(None, dict(zip(self._names, inputs, strict=True)))
        return outputs


def _session(graph: bytes, rows: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if rows:
        options.add_free_dimension_override_by_name(_ROWS, rows)
    # One robot's plan is too small to gain from a GPU.
    gpu = [_GPU] if not rows and _GPU in onnxruntime.get_available_providers() else []
    return onnxruntime.InferenceSession(graph, options, providers=[*gpu, "CPUExecutionProvider"])


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.owner, self.stage = owner, stage

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.stage(*inputs)
