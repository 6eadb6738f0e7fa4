"""What rhocast asks of the libraries whose arrays are on a CUDA device."""

import sys
from typing import Any

from rhocast._native import CudaArray

DLPACK_CUDA = 2


def is_on_cuda(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == DLPACK_CUDA


def _library(array: Any) -> Any:
    """The package of the array's class, or of a base class, that takes arrays through DLPack."""
    packages = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(array).__mro__)
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


def like(result: CudaArray, example: Any) -> Any:
    """The same memory as an array of the library that `example` is from, if that has a way."""
    if hasattr(example, "__array_namespace__"):
        return example.__array_namespace__().from_dlpack(result)
    library = _library(example)
    return result if library is None else library.from_dlpack(result)


def device_scope(array: Any) -> Any:
    """A context in which the array's device is its library's current one, by PyTorch's class or by
    CuPy's. It is None if there is none, or if the array is not on CUDA."""
    cuda = getattr(_library(array), "cuda", None)
    for scope in (getattr(cuda, name, None) for name in ("device", "Device")):
        if isinstance(scope, type):
            kind, index = array.__dlpack_device__()
            return scope(index) if kind == DLPACK_CUDA else None
    return None


def dense(array: Any) -> Any:
    """A row-major copy by PyTorch's method or by CuPy's, or else the array itself."""
    method = getattr(array, "contiguous", None) or getattr(array, "copy", None)
    return array if method is None else method()
