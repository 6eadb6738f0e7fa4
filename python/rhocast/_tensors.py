"""Calls on PyTorch's tensors. Whoever has a tensor has imported PyTorch, so this never does."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

# The types that NumPy has only as their bits, or through ml_dtypes.
FOREIGN = {"bfloat16": np.int16, "float8_e4m3fn": np.uint8}


def tensors_among(values: Iterable[Any]) -> list[Any]:
    """With those in a list or a tuple, as `out` may be."""
    tensor, found = getattr(sys.modules.get("torch"), "Tensor", ()), []
    for value in values:
        if isinstance(value, tensor):
            found.append(value)
        elif type(value) is tuple or type(value) is list:
            found += [it for it in value if isinstance(it, tensor)]
    return found


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Whether a tracer or autograd must see a call on these, which then has to be an operator."""
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    forward = torch.autograd.forward_ad
    if forward._current_level >= 0 and any(
        forward.unpack_dual(tensor).tangent is not None for tensor in tensors
    ):
        raise ValueError("a kernel computes no tangent, so it cannot take a dual tensor")
    is_watched = torch._C._len_torch_dispatch_stack() > 0
    return is_watched or (torch.is_grad_enabled() and any(it.requires_grad for it in tensors))


def as_tensor(result: Any, is_f8: bool = False) -> Any:
    """The same memory as a tensor."""
    torch = sys.modules["torch"]
    if isinstance(result, np.ndarray | np.generic):
        array = np.asarray(result)
        name = "float8_e4m3fn" if is_f8 else array.dtype.name
        if name in FOREIGN:
            return torch.from_numpy(array.view(FOREIGN[name])).view(getattr(torch, name))
        return torch.from_numpy(array)
    return result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)


def before_write(array: Any) -> None:
    """Makes `backward` raise if autograd has saved this tensor or a view of it."""
    # An inference tensor has no version, and is never saved.
    if tensors_among([array]) and not array.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(array)
