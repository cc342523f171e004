"""CUDA graphs: a network's hundred small launches, recorded once and replayed as one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_MOST_SHAPES = 16
# Recording takes milliseconds, so it is kept for shapes that come again and again.
_CALLS_BEFORE_RECORDING = 3


@dataclass
class _Recording:
    """A replay reads `inputs` and overwrites `output`."""

    inputs: list[Tensor]
    calls: int = 0
    graph: torch.cuda.CUDAGraph | None = None
    output: Tensor | None = None


class Recordings:
    """For one thread at a time, which must be done with a result before the next call."""

    def __init__(self, function: Callable[..., Tensor], device: str) -> None:
        self._function, self._device = function, device
        self._by_shapes: dict[tuple[torch.Size, ...], _Recording] = {}

    def run(self, *given: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in given)
        recording = self._by_shapes.pop(shapes, None) or _Recording(
            [torch.empty_like(tensor, device=self._device) for tensor in given]
        )
        self._by_shapes[shapes] = recording  # Now the most recently used.
        if len(self._by_shapes) > _MOST_SHAPES:
            del self._by_shapes[next(iter(self._by_shapes))]
        for place, tensor in zip(recording.inputs, given, strict=True):
            place.copy_(tensor, non_blocking=True)
        recording.calls += 1
        if recording.calls < _CALLS_BEFORE_RECORDING:
            return self._function(*recording.inputs)
        if recording.graph is None or recording.output is None:
            recording.graph, recording.output = self._record(recording.inputs)
        recording.graph.replay()
        return recording.output

    def _record(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._function(*inputs)  # cuBLAS sets itself up for a stream when it first sees it.
        # Other threads may be putting features or models on the device meanwhile.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = self._function(*inputs)
        return graph, output
