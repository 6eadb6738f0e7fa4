"""A program that is compiled, and calls of it."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch

from rhocast import _native
from rhocast.torch._arena import arena, lifetimes
from rhocast.torch._index import Index, linear, product
from rhocast.torch._program import Program, traced_order
from rhocast.torch._value import TORCH_TYPES, Array, Kind

# Each holds a mapping of memory, and a process has only so many.
KEPT_KERNELS = 2048


@lru_cache(maxsize=KEPT_KERNELS)
def compiled(text: str, threads: int) -> _native.Code:
    return _native.Kernel(text, ({"threads": threads}, {}))._derive_step([]).compile()


class Plan:
    """It trusts its caller to pass tensors of the layouts that the program was made for."""

    def __init__(self, program: Program, traced: Sequence[Any], threads: int) -> None:
        """`traced` has the outputs as PyTorch traced them."""
        offsets, arena_bytes = arena(program)
        spans, outputs = lifetimes(program), set(program.outputs)
        steps: list[Any] = []
        for at, kernel in enumerate(program.kernels):
            # Kernels know no stride that grows, so such a tensor goes through the arena.
            staged = {it: offsets[it] for it in kernel.arrays if it.grows}
            for array, offset in staged.items():
                source = array.starts_as or (None if array in outputs else array)
                if source and source.position is not None and spans[array][0] == at:
                    steps.append(_transfer(source, array, offset, True, threads))
            places = [offsets.get(it, (it.position,)) for it in kernel.arrays]
            steps.append((compiled(kernel.text, threads), places))
            for array, offset in staged.items():
                if array in outputs and spans[array][1] == at:
                    steps.append(_transfer(array, array, offset, False, threads))
        statements = (it for kernel in program.kernels for it in kernel.statements)
        self.products_grow = any(it.kind == Kind.ALONE and it.array.grows for it in statements)
        addresses = len(program.inputs) + len(program.outputs)
        self._sequence = _native.Sequence(steps, arena_bytes, addresses, torch._C.__file__)
        self._outputs = [_allocator(*pair) for pair in zip(program.outputs, traced, strict=True)]

    def __call__(self, tensors: Sequence[torch.Tensor], growth: int = 0) -> list[torch.Tensor]:
        outputs = [allocate(growth) for allocate in self._outputs]
        addresses = list(map(torch.Tensor.data_ptr, (*tensors, *outputs)))
        if unaligned := self._sequence(addresses, growth):
            return self(
                [_aligned(it) if at in unaligned else it for at, it in enumerate(tensors)], growth
            )
        return outputs


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides."""
    span = Array(tuple(tensor.shape), "", tensor.stride(), None).span
    return tensor.as_strided([span], [1]).clone().as_strided(tensor.shape, tensor.stride())


class _Transfer(NamedTuple):
    """The extension's `Transfer`."""

    position: int | None
    offset: int
    axes: list[tuple[tuple[int, int], int]]
    run: tuple[int, int]
    inwards: bool
    threads: int


def _transfer(dense: Array, padded: Array, offset: int, inwards: bool, threads: int) -> _Transfer:
    order, element = dense.order or (), TORCH_TYPES[dense.dtype].itemsize
    last = max(at for at, axis in enumerate(order) if isinstance(padded.shape[axis], Index))
    axes = [(linear(dense.shape[axis]), padded.strides[axis] * element) for axis in order[:last]]
    run = product(dense.shape[axis] for axis in order[last:]) * element
    return _Transfer(dense.position, offset, axes, linear(run), inwards, threads)


def _allocator(array: Array, traced: Any) -> Any:
    options = {"dtype": TORCH_TYPES[array.dtype], "device": torch.device("cpu")}
    if all(isinstance(it, int) for it in (*traced.shape, *traced.stride())):
        if array.shape != tuple(traced.shape):
            raise ValueError(f"a result has the shape {array.shape}, and not {traced.shape}")
        make = partial(torch.empty_strided, array.shape, traced.stride(), **options)
        return lambda _: make()
    sizes, order = [linear(size) for size in array.shape], traced_order(traced)
    return lambda n: torch.empty_permuted([a + b * n for a, b in sizes], order, **options)
