"""What a benchmark case is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import jax
import numpy as np
import torch
from numpy.typing import NDArray

from .protocol import Call

Array = NDArray[Any]
# Takes the inputs and an array for the result. The call that it makes returns the result.
Peer = Callable[..., Call]


@dataclass(frozen=True)
class Case:
    """A kernel at one size, and the libraries that can compute it."""

    name: str
    kernel: str
    """A built-in's name, a file, source text or an einsum string."""
    inputs: list[tuple[int, ...]]
    """The shape of each input."""
    peers: Mapping[str, Peer] = field(default_factory=dict)
    dtype: str = "float32"
    types: list[str] | None = None
    """The type of each input, if the kernel's own are kept. Otherwise all have `dtype`."""
    integers: Mapping[str, int] = field(default_factory=dict)
    """The values of its run-time integers."""
    positive: bool = False
    """Whether the inputs must be above zero."""

    def settings(self) -> dict[str, Any]:
        """The keywords of `rhocast.compile`."""
        return {"dtype": None if self.types else self.dtype, **self.integers}

    def arrays(self) -> list[Array]:
        """Seeded inputs, allocated by NumPy as a user's would be."""
        random = np.random.default_rng(1)
        arrays = []
        for shape, dtype in zip(self.inputs, self.types or repeat(self.dtype), strict=False):
            values = random.random(shape, np.float64 if dtype == "float64" else np.float32)
            values += 0.5 if self.positive else -0.5
            arrays.append(np.asarray(values.astype(dtype, copy=False)))
        return arrays


def with_numpy(function: Callable[..., object]) -> Peer:
    """A peer that calls `function` on the arrays as they are."""
    return lambda *arrays: lambda: function(*arrays)


def with_torch(function: Callable[..., object]) -> Peer:
    """A peer that calls `function` on tensors that share the arrays' memory."""

    def peer(*arrays: Array) -> Call:
        tensors = [torch.from_numpy(array) for array in arrays]
        return lambda: function(*tensors)

    return peer


def compiled(in_torch: Callable[..., object], in_jax: Callable[..., object]) -> dict[str, Peer]:
    """Inductor and XLA, each on a function that takes the inputs and returns new results."""

    def inductor(*arrays: Array) -> Call:
        # Past a few shapes of one function, Dynamo would stop compiling it.
        torch.compiler.reset()
        function = torch.compile(in_torch, fullgraph=True, dynamic=False)
        return with_torch(function)(*arrays[:-1])

    def xla(*arrays: Array) -> Call:
        function, own = jax.jit(in_jax), jax.device_put(arrays[:-1])
        return lambda: jax.block_until_ready(function(*own))

    return {"torch.compile": inductor, "JAX": xla}
