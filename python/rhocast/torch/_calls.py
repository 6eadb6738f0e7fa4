"""A kernel's call as an operator of PyTorch, which its tracers and autograd can record.

An operator takes only tensors and plain values, so a kernel is named by its *recipe*: its text and
its settings, as JSON. The operator changes nothing, and its caller copies results into `inout`
arguments and `out`.
"""

import json
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from rhocast import _native
from rhocast._tensors import as_tensor
from rhocast.torch import _value
from rhocast.torch._program import hint

# A user's kernel has some types that the back end does not translate.
NAMES = _value.TYPES | {torch.float8_e4m3fn: "f8", torch.complex64: "c64", torch.complex128: "c128"}
TYPES = {name: dtype for dtype, name in NAMES.items()} | {"i4": torch.uint8}
NUMBERS = (int, float, complex)


def kernel_call(traits: Any, arrays: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """What calling the kernel does. `torch.compile` traces this function."""
    recipe, inputs, results, integers = traits
    keywords, names = dict(keywords), [name for name, _ in inputs]
    out = keywords.pop("out", None)
    given = [*arrays, *(keywords.pop(name) for name in names[len(arrays) :] if name in keywords)]
    if len(given) != len(names) or any(name not in integers for name in keywords):
        takes = ", ".join([*names, *integers])
        raise ValueError(f"the kernel takes ({takes}), each once, and nothing else but `out`")
    tensors = [_tensor(it, TYPES.get(dtype)) for it, (_, dtype) in zip(given, inputs, strict=True)]
    made = torch.ops.rhocast.call(recipe, tensors, " ".join(keywords), list(keywords.values()))

    own = [given[names.index(name)] if name in names else None for name, _ in results]
    outs = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
    if outs and len(outs) not in (len(own), sum(it is None for it in own)):
        raise ValueError(f"there are {len(own)} results, but out has {len(outs)}")
    outs = [None] * (len(own) - len(outs)) + outs
    targets = [mine if it is None else it for it, mine in zip(outs, own, strict=True)]
    delivered = [_into(target, it) for target, it in zip(targets, made, strict=True)]
    return delivered[0] if len(delivered) == 1 else tuple(delivered)


def einsum_call(subscripts: str, operands: Sequence[Any], out: Any, threads: int | None) -> Any:
    first, *_ = (it for it in (*operands, out) if isinstance(it, torch.Tensor))
    tensors = [
        _tensor(it, torch.result_type(first, it) if isinstance(it, NUMBERS) else None)
        for it in operands
    ]
    made = torch.ops.rhocast.einsum(subscripts, tensors, threads or 0)[0]
    return _into(
        out,
        made if out is None or not torch.can_cast(made.dtype, out.dtype) else made.to(out.dtype),
    )


def _tensor(array: Any, dtype: torch.dtype | None) -> torch.Tensor:
    """A Python number, or a list of them, takes on the parameter's type."""
    if isinstance(array, torch.Tensor):
        return array
    if isinstance(array, NUMBERS):
        return torch.full((), array, dtype=dtype)
    return torch.as_tensor(array, dtype=dtype if isinstance(array, list) else None)


def _into(target: Any, result: torch.Tensor) -> Any:
    if target is None:
        return result
    if not isinstance(target, torch.Tensor):
        raise TypeError("while PyTorch records a call, a result can only go into a tensor")
    if target.dtype != result.dtype:
        raise TypeError(f"the result is {result.dtype}, but out is {target.dtype}")
    if not torch.jit.is_tracing() and target.shape != result.shape:
        raise ValueError(f"the result has shape {result.shape}, but out has {target.shape}")
    return target.copy_(result)


@lru_cache(maxsize=1024)
def _kernel(recipe: str) -> _native.Kernel:
    text, settings, sizes = json.loads(recipe)
    return _native.Kernel(text, (settings, sizes))


@torch.library.custom_op("rhocast::call", mutates_args=())
def _call(
    recipe: str, arrays: list[torch.Tensor], names: str, integers: list[int]
) -> list[torch.Tensor]:
    kernel = _kernel(recipe)
    _, inputs, results, _ = kernel._signature()
    updated = {name for name, *_ in results}
    arrays = [
        array.clone(memory_format=torch.contiguous_format) if name in updated else array
        for array, (name, *_) in zip(arrays, inputs, strict=True)
    ]
    made = kernel._call(tuple(arrays), dict(zip(names.split(), integers, strict=True)))
    pairs = zip(made if len(results) > 1 else [made], results, strict=True)
    return [as_tensor(result, dtype == "f8") for result, (_, dtype, _) in pairs]


@_call.register_fake
def _(recipe: str, arrays: list[Any], names: str, integers: list[int]) -> list[Any]:
    """A result's dimension stays symbolic if it is written as an argument's is."""
    kernel = _kernel(recipe)
    _, inputs, results, _ = kernel._signature()
    described, known = [], dict[tuple[str, int], Any]()
    for array, (_, dtype, dimensions) in zip(arrays, inputs, strict=True):
        shape = list(map(hint, array.shape))
        # Integers that are only read are converted, and bytes may stand for f8.
        is_cast = dtype not in (None, "i4") and not array.dtype.is_floating_point
        described.append((dtype if is_cast and dtype else NAMES[array.dtype], shape))
        if len(dimensions) == len(shape) and "..." not in dimensions and dtype != "i4":
            known.update(zip(zip(dimensions, shape, strict=True), array.shape, strict=True))
    made = []
    for (dtype, shape), (*_, dimensions) in zip(kernel._results(described), results, strict=True):
        keys = list(zip(dimensions, shape, strict=False))
        if len(dimensions) == len(shape) and all(it in known or it[0].isdigit() for it in keys):
            sizes = [known.get(key, key[1]) for key in keys]
        else:
            # Asking for a size's value makes the trace hold for that value alone.
            for array in arrays:
                tuple(map(int, array.shape))
            sizes = shape
        made.append(arrays[0].new_empty(sizes, dtype=TYPES[dtype]))
    return made


@torch.library.custom_op("rhocast::einsum", mutates_args=())
def _einsum(subscripts: str, arrays: list[torch.Tensor], threads: int) -> list[torch.Tensor]:
    made = _native.contract(subscripts, tuple(arrays), None, "C", threads or None, None)
    return [as_tensor(made)]


@_einsum.register_fake
def _(subscripts: str, arrays: list[Any], threads: int) -> list[Any]:
    """PyTorch finds the shape, in its own letters, and a kernel on single elements the type."""
    letters = sorted(set(filter(str.isalpha, subscripts)))
    plain = subscripts.translate(
        dict(zip(map(ord, letters), sorted(string.ascii_letters), strict=False))
    )
    shape = torch.einsum(
        plain, *(array.new_empty(array.shape, dtype=torch.float32) for array in arrays)
    ).shape
    single = [(NAMES[array.dtype], [1] * array.dim()) for array in arrays]
    [(dtype, _)] = _native.Kernel(f" {plain}", ({}, {}))._results(single)
    return [arrays[0].new_empty(shape, dtype=TYPES[dtype])]


@torch.library.custom_op("rhocast::no_gradient", mutates_args=())
def _no_gradient(
    gradients: list[torch.Tensor], shape: list[int], dtype: torch.dtype
) -> torch.Tensor:
    """It raises only when a backward pass runs, so that one can still be traced."""
    raise RuntimeError("rhocast computes no gradient of a kernel; detach its arguments")


@_no_gradient.register_fake
def _(gradients: list[Any], shape: list[int], dtype: torch.dtype) -> Any:
    return gradients[0].new_empty(shape, dtype=dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.arrays = [(it.shape, it.dtype) if it.requires_grad else None for it in inputs[1]]
    ctx.others = [[] if it == [] else None for it in inputs[2:]]


def _backward(ctx: Any, gradients: list[Any]) -> tuple[Any, ...]:
    given = [it for it in gradients if it is not None]
    return None, [it and _no_gradient(given, *it) for it in ctx.arrays], *ctx.others


for _operator in (_call, _einsum):
    _operator.register_autograd(_backward, setup_context=_remember)
