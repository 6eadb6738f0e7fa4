"""`numpy.einsum`'s ways of being called, reduced to the one that the extension module takes."""

import operator
import string
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from rhocast import _native
from rhocast._casts import Casting, contract_converted
from rhocast._cuda import is_on_cuda
from rhocast._tensors import as_tensor, is_recorded, tensors_among

# In NumPy's order, so that an implicit output sorts as the numbers do.
LABELS = string.ascii_uppercase + string.ascii_lowercase


def einsum(
    subscripts: Any = None,
    /,
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F", "A", "K"] | None = "K",
    casting: Casting = "safe",
    optimize: object = False,
    threads: int | None = None,
    device: object = None,
) -> Any:
    """Evaluates an Einstein summation as `numpy.einsum` does, in code derived for this machine.

    The first call with new subscripts, shapes, types or strides compiles a kernel, and later ones
    reuse it. Operands are numbers, or arrays of NumPy or of any library that exports DLPack.

    The result is `out`, or else a new array in the layout that `order` asks for: a tensor, if an
    operand is one. A transpose or a diagonal of a NumPy array is a view of it, under the default
    `order`. The result is computed in the common type of the operands and `out`, or in `dtype`. The
    order of contractions follows from the sizes, whatever `optimize` says. `threads` is the most
    threads to use.

    It runs where its arrays are, and a new result is there too. `device`, such as "cuda:1" or
    "opencl", runs arrays of the host on a GPU, through copies.
    """
    if not isinstance(subscripts, str):
        subscripts, operands = _as_string(subscripts, operands)
    layout = "K" if order == "K" else _layout(order)
    if optimize:
        _check_path(optimize, len(operands))
    is_numpy = out is None or type(out) is ndarray
    for operand in operands:
        is_numpy = is_numpy and type(operand) is ndarray
    if not is_numpy and (tensors := tensors_among((*operands, out))):
        if is_recorded(tensors):
            from rhocast.torch._calls import einsum_call

            if dtype is not None or casting != "safe" or device is not None:
                raise ValueError(
                    "while PyTorch records a call, einsum takes no dtype, casting or device"
                )
            return einsum_call(subscripts, operands, out, threads)
        made = _einsum(subscripts, operands, out, dtype, layout, casting, optimize, threads, device)
        return made if out is not None else as_tensor(made)
    return _einsum(subscripts, operands, out, dtype, layout, casting, optimize, threads, device)


def _einsum(
    subscripts: str,
    operands: tuple[Any, ...],
    out: Any,
    dtype: DTypeLike | None,
    layout: str,
    casting: Casting,
    optimize: object,
    threads: int | None,
    device: object,
) -> Any:
    if dtype is None and casting == "safe":
        try:
            return _native.contract(subscripts, operands, out, layout, threads, device)
        except TypeError:
            # Only arrays of the host can be converted.
            if any(map(is_on_cuda, (*operands, out))):
                raise

    def contract(arrays: tuple[Any, ...], out: Any) -> Any:
        return _native.contract(subscripts, arrays, out, layout, threads, device)

    # NumPy's optimized path stores into an integer `out` whatever `casting` says.
    narrows = bool(optimize) and isinstance(out, np.ndarray) and out.dtype.kind in "iu"
    return contract_converted(contract, operands, out, dtype, casting, narrows)


def _layout(order: str | None) -> str:
    layout = "K" if order is None else order.upper()
    if layout not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")
    return layout


def _check_path(optimize: object, operands: int) -> None:
    """Refuses a path of `numpy.einsum_path` that is for another number of operands."""
    if isinstance(optimize, list | tuple) and optimize[0] == "einsum_path":
        left = operands - sum(len(step) - 1 for step in optimize[1:])
        if left != 1:
            raise RuntimeError(f"the path in `optimize` makes {left} arrays of {operands}, not one")


def _as_string(first: Any, rest: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Reads the other spelling: `a, [0, 1], b, [1, 2]`, and perhaps the output's list."""
    if isinstance(first, bytes):
        return first.decode(), rest
    if not rest:
        raise ValueError("einsum takes subscripts and operands, or each operand and its axes")
    operands, lists = (first, *rest[1::2]), rest[0::2]
    subscripts = ",".join(map(_spell, lists))
    if len(operands) > len(lists):
        return f"{subscripts}->{_spell(operands[-1])}", operands[:-1]
    return subscripts, operands


def _spell(axes: Iterable[Any]) -> str:
    return "".join("..." if axis is Ellipsis else _label(operator.index(axis)) for axis in axes)


def _label(number: int) -> str:
    if not 0 <= number < len(LABELS):
        raise ValueError(f"the subscript {number} is not in 0..{len(LABELS)}")
    return LABELS[number]
