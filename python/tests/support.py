"""Inputs and comparisons that the tests share."""

import os
import tracemalloc

import numpy as np
import pytest


def skip(missing):
    assert os.environ.get("RHOCAST_NO_SKIP") != "1", f"{missing} is missing"
    pytest.skip(f"{missing} is missing")


def whole(rng, shape, dtype=np.float32):
    """Small integers, as floats. Their sums of products are exact in any order."""
    return np.asarray(rng.integers(-3, 4, size=shape), dtype=dtype)


def assert_same(got, want, case=""):
    """Equal in shape, element type and every value."""
    np.testing.assert_array_equal(got, want, err_msg=case, strict=True)


def allocated_by(call):
    """The most bytes that NumPy held at once for a call that is already compiled."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def unaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)[1:]
    view = raw.view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def sliced(array):
    every_other = (slice(None, None, 2),) * array.ndim
    gap = 99 if array.dtype.kind in "biu" else np.nan
    view = np.full([2 * n for n in array.shape], gap, array.dtype)[(*every_other, ...)]
    view[...] = array
    return view


def reversed_in_memory(array):
    backwards = (*(slice(None, None, -1),) * array.ndim, ...)
    return array[backwards].copy()[backwards]


def rotated_axes(array):
    return np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0) if array.ndim else array


# Each gives the same values in another arrangement of memory.
LAYOUTS = {
    "dense": lambda array: array.copy(),
    "fortran": lambda array: array.copy(order="F"),
    "rotated axes": rotated_axes,
    "sliced": sliced,
    "reversed": reversed_in_memory,
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "read-only": read_only,
}


class Foreign:
    """An array of another library: all that it offers is DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class OldForeign(Foreign):
    """The same, from before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__(stream=stream)
