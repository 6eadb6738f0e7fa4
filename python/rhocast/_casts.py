"""Arrays that must be converted before a kernel can take them."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rhocast import _native
from rhocast._tensors import before_write

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
# Takes operands of one type, and `out` or None.
Contract = Callable[[tuple[Any, ...], Any], Any]

# Integers that kernels lack, and those whose sums and products have the same low bits.
CARRIERS: dict[np.dtype[Any], np.dtype[Any]] = {
    np.dtype(own): np.dtype(carrier)
    for own, carrier in [("i2", "i4"), ("u2", "i4"), ("u4", "i4"), ("u8", "i8")]
}


def contract_converted(
    contract: Contract,
    operands: tuple[Any, ...],
    out: Any,
    dtype: DTypeLike | None,
    casting: Casting,
    narrows: bool,
) -> Any:
    """Computes in `dtype`, or else in the common type of the operands and `out`.

    With `narrows`, `out` may be of any type that holds the result's values exactly.
    """
    if casting not in get_args(Casting):
        raise ValueError(f"casting must be one of {get_args(Casting)}, not {casting!r}")
    arrays = [as_numpy(operand) for operand in operands]
    target = None if out is None else as_numpy(out, "out")
    if dtype is None:
        dtype = np.result_type(*arrays, *([] if target is None else [target]))
    common = np.dtype(dtype).newbyteorder("=")
    if target is not None and np.can_cast(common, target.dtype, casting):
        narrows = False
    elif target is not None and not narrows:
        own, theirs = _name(common), _name(target.dtype)
        raise TypeError(f"the result is {own}, but out is {theirs}, and {casting=} forbids that")
    arrays = [_cast(array, common, casting, f"operand {at}") for at, array in enumerate(arrays)]
    carrier = CARRIERS.get(common, common)
    carried = tuple(_wrap(array, carrier) for array in arrays)
    if target is None:
        return _wrap(contract(carried, None), common)
    if target.dtype == common and carrier.itemsize == common.itemsize:
        before_write(out)
        contract(carried, target.view(carrier))
        return out
    result = _wrap(contract(carried, np.empty(target.shape, carrier)), common)
    cast = _cast(result, target.dtype, "unsafe" if narrows else casting, "the result")
    if narrows:
        _refuse(cast != result, result, "the result", f"{cast.dtype} cannot hold")
    before_write(out)
    np.copyto(target, cast)
    return out


def exact_integers(operand: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any] | None:
    """Integers of any type as `dtype`, which must hold them. Anything else gives `None`."""
    array = as_numpy(operand, name)
    if array.dtype.kind not in "iu" and not (array.size == 0 and isinstance(operand, list)):
        return None
    limits = np.iinfo(dtype)
    if array.size and not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
        wrong = (array < limits.min) | (array > limits.max)
        _refuse(wrong, array, name, f"{_name(dtype)} cannot hold")
    return array.astype(dtype)


def as_numpy(operand: Any, name: str = "an operand") -> NDArray[Any]:
    """The operand's own memory, unless it is no array or NumPy lacks its type."""
    if isinstance(operand, np.ndarray):
        return operand
    if not hasattr(operand, "__dlpack__"):
        if name == "out":
            raise TypeError(f"out must be an array, not {type(operand).__name__}")
        return np.asarray(operand)
    view = _native.view(operand, name)
    if name == "out" and not isinstance(view, np.ndarray):
        raise TypeError("a bfloat16 `out` from DLPack cannot go with dtype= or casting=")
    return np.asarray(view)


def _name(dtype: np.dtype[Any]) -> str:
    """As kernels spell it."""
    return f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "iufc" else dtype.name


def _wrap(array: Any, dtype: np.dtype[Any]) -> Any:
    """Integers with the same low bits."""
    if array.dtype == dtype:
        return array
    return array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype)


def _cast(array: NDArray[Any], dtype: np.dtype[Any], casting: Casting, name: str) -> NDArray[Any]:
    """`astype`, where a finite value must stay finite."""
    if casting not in ("same_kind", "unsafe") or array.dtype == dtype or array.dtype == object:
        return array.astype(dtype, casting=casting, copy=False)
    with np.errstate(over="ignore"):
        cast = array.astype(dtype, casting=casting)
    if np.isinf(cast).any():
        _refuse(np.isinf(cast) & np.isfinite(array), array, name, f"{dtype} would make infinite")
    return cast


def _refuse(wrong: Any, array: NDArray[Any], name: str, why: str) -> None:
    places = np.argwhere(wrong)
    if len(places):
        index = places[0].tolist()
        place = f" at {index}" if index else ""
        raise ValueError(f"{name} is {array[tuple(index)]!s}{place}, which {why}")
