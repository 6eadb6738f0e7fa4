"""Calls of a kernel that was read from Fortran.

The caller's arrays have their declared shapes, and the kernel has each one's axes in reverse. So it
gets transposed views, which are dense where the arrays are column-major.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from rhocast._casts import as_numpy
from rhocast._cuda import is_on_cuda

T = TypeVar("T")

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
"""Those that are given by position, and the keywords."""


def call(method: Callable[..., Any], arrays: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Results have their declared shapes too, and one that the caller gave is returned itself."""
    views = _transposes(arrays, keywords)
    pairs = list(zip(_flattened(*views), _flattened(arrays, keywords), strict=True))

    def declared(result: Any) -> Any:
        for view, given in pairs:
            if view is result and hasattr(given, "__dlpack__"):
                return given
        return _transposed(result)

    made = _with_hint(method, *views)
    return tuple(map(declared, made)) if isinstance(made, tuple) else declared(made)


def ask(method: Callable[..., T], arrays: tuple[Any, ...], keywords: dict[str, Any]) -> T:
    """For a method whose answer has no arrays."""
    return _with_hint(method, *_transposes(arrays, keywords))


def _with_hint(method: Callable[..., T], *arguments: Any) -> T:
    try:
        return method(*arguments)
    except ValueError as error:
        if "shape" not in str(error):
            raise
        hint = "give an array its declared shape; this message shows the kernel's, in reverse"
        raise ValueError(f"{error}\nhint: {hint}") from None


def _transposes(arrays: tuple[Any, ...], keywords: dict[str, Any]) -> Arguments:
    views = {
        name: [*map(_transposed, it)] if _is_several(name, it) else _transposed(it)
        for name, it in keywords.items()
    }
    return tuple(map(_transposed, arrays)), views


def _flattened(arrays: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    named = (it if _is_several(name, it) else [it] for name, it in keywords.items())
    return [*arrays, *(it for several in named for it in several)]


def _is_several(name: str, value: Any) -> bool:
    return name == "out" and isinstance(value, tuple | list)


def _transposed(array: Any) -> Any:
    """With all its axes in reverse. A vector, a number and a size stay as they are."""
    if array is None or isinstance(array, int | float | complex | str):
        return array
    if hasattr(array, "shape") and len(array.shape) < 2:
        return array
    if hasattr(array, "permute"):
        return array.permute(*reversed(range(array.ndim)))
    if hasattr(array, "T"):
        return array.T
    if is_on_cuda(array):
        raise TypeError("a Fortran kernel takes a CUDA array only if its library can transpose it")
    view = as_numpy(array)
    return view.T if view.ndim > 1 else array
