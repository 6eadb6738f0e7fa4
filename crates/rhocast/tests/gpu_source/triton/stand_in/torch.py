"""As much of PyTorch as an emitted module and Triton's interpreter use, for where it is missing."""

import numpy as np


class dtype:
    def __init__(self, name, stored):
        self.name, self.stored = name, np.dtype(stored)

    def __repr__(self):
        return f"torch.{self.name}"


float64, float32 = dtype("float64", "f8"), dtype("float32", "f4")
float16, bfloat16 = dtype("float16", "f2"), dtype("bfloat16", "u2")
int64, int32, int8 = dtype("int64", "i8"), dtype("int32", "i4"), dtype("int8", "i1")
uint8, bool = dtype("uint8", "u1"), dtype("bool", "u1")
float8_e4m3fn, complex64 = dtype("float8_e4m3fn", "u1"), dtype("complex64", "c8")
complex128 = dtype("complex128", "c16")


class cuda:
    is_available = staticmethod(lambda: False)


class device(str):
    type = "cpu"


class Doubles(np.ndarray):
    """What is computed with: NumPy has the same operators."""

    def double(self):
        return self.astype("f8")

    def to(self, kind):
        if kind is bfloat16:
            return Tensor((np.asarray(self, "f4").view("u4") >> 16).astype("u2"), kind)
        return Tensor(np.array(self, kind.stored), kind)


class Tensor:
    """It is its own storage."""

    device = device("cpu")

    def __init__(self, array, kind):
        self.array, self.dtype, self.shape = array, kind, array.shape

    def data_ptr(self):
        return self.array.ctypes.data

    def numel(self):
        return self.array.size

    def element_size(self):
        return self.array.itemsize

    def is_contiguous(self):
        return self.array.flags.c_contiguous

    def reshape(self, *shape):
        return Tensor(self.array.reshape(shape), self.dtype)

    def view(self, kind):
        return Tensor(self.array.view(kind.stored), kind)

    def __getitem__(self, part):
        return Tensor(self.array[part], self.dtype)

    def tolist(self):
        return self.array.tolist()

    def clone(self):
        return Tensor(self.array.copy(), self.dtype)

    def copy_(self, other):
        self.array[...] = other.array

    def double(self):
        values = self.array.flatten()
        if self.dtype is bfloat16:
            values = (values.astype("u4") << 16).view("f4")
        return values.astype("f8").view(Doubles)

    def new_empty(self, *_, **__):
        return Tensor(self.array, self.dtype)

    def _itself(self, *_):
        return self

    cpu = to = untyped_storage = set_ = size = stride = storage_offset = _itself


def empty(shape, dtype, device=None):
    return Tensor(np.empty(shape, dtype.stored), dtype)


def manual_seed(seed):
    np.random.seed(seed)


def rand(shape, dtype):
    return np.random.random([1, *shape]).view(Doubles)[0, ...].reshape(shape or [1])
