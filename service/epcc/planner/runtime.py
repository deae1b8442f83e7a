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


class Graph:
    """A stage traced at the shapes of `examples`, run by ONNX Runtime on the calling thread alone."""

    def __init__(self, owner: nn.Module, stage: Stage, *examples: Tensor) -> None:
        """`owner` holds the stage's weights."""
        self._names = [f"input_{index}" for index in range(len(examples))]
        graph = io.BytesIO()
        with warnings.catch_warnings():
            # It warns that shapes become fixed, which is meant, and that the tracing exporter is deprecated.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _Traced(owner, stage).eval(),
                examples,
                graph,  # type: ignore[arg-type]
                input_names=self._names,
                opset_version=18,
                dynamo=False,
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph.getvalue(), options, providers=["CPUExecutionProvider"])
        self(*(example.numpy() for example in examples))  # the first run plans its memory

    def __call__(self, *inputs: Floats | Pixels) -> list[Floats]:
        outputs: list[Floats] = self._session.run(None, dict(zip(self._names, inputs, strict=True)))
        return outputs


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.owner, self.stage = owner, stage

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.stage(*inputs)
