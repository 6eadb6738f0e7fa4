"""An array library on a CUDA device, like PyTorch or CuPy, for the driver that the tests build."""

import ctypes
import os

import numpy as np

CUDA = 2
DEVICE_TYPE_OFFSET = 8

driver = ctypes.CDLL(os.environ["RHOCAST_CUDA_DRIVER"])
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def call(name, *arguments):
    """One call of the driver, with the primary context current."""
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == getattr(driver, name)(*arguments) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


def free_bytes():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


class Bare:
    """All that it offers is DLPack. `layout` is a view of memory that the host cannot read."""

    def __init__(self, layout, index=0, owner=None):
        self.layout, self.index, self.owner, self.streams = layout, index, owner, []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.layout.__dlpack__()
        device = capsule_pointer(capsule, b"dltensor") + DEVICE_TYPE_OFFSET
        (ctypes.c_int32 * 2).from_address(device)[:] = [CUDA, self.index]
        return capsule

    def __dlpack_device__(self):
        return CUDA, self.index


class cuda:
    current = 0

    class device:
        def __init__(self, index):
            self.index = index

        def __enter__(self):
            self.before, cuda.current = cuda.current, self.index

        def __exit__(self, *_):
            cuda.current = self.before


class Tensor(Bare):
    requires_grad = False

    def __dlpack__(self, stream=None):
        """It refuses what PyTorch does."""
        if self.requires_grad:
            raise BufferError("it requires a gradient")
        if self.index != cuda.current:
            raise BufferError("its device is not the current one")
        return super().__dlpack__(stream)

    def __getitem__(self, key):
        return Tensor(self.layout[key], self.index, self)

    def transposed(self):
        return Tensor(self.layout.T, self.index, self)

    def contiguous(self):
        return tensor(self.numpy(), self.index)

    def numpy(self):
        layout = self.layout
        last = sum((n - 1) * step for n, step in zip(layout.shape, layout.strides, strict=True))
        raw = ctypes.create_string_buffer(last + layout.itemsize)
        address, size = ctypes.c_uint64(layout.ctypes.data), ctypes.c_size_t(len(raw))
        call("cuMemcpyDtoHAsync_v2", raw, address, size, None)
        return np.ndarray(layout.shape, layout.dtype, raw, strides=layout.strides).copy()


def _layout(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))


def tensor(values, index=0):
    """A copy on the device, which is never freed."""
    values, address = np.array(values, order="C"), ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(values.nbytes))
    source, size = ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.nbytes)
    call("cuMemcpyHtoDAsync_v2", address, source, size, None)
    return Tensor(_layout(address.value, values.shape, values.dtype), index)


class _OnHost:
    """Lets NumPy, a real consumer, read the layout of an export and take it over."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(stream=1)
        device = capsule_pointer(capsule, b"dltensor") + DEVICE_TYPE_OFFSET
        fields = (ctypes.c_int32 * 2).from_address(device)
        assert tuple(fields) == self.array.__dlpack_device__()
        fields[:] = [1, 0]
        return capsule

    def __dlpack_device__(self):
        return 1, 0


def from_dlpack(array):
    owner = np.from_dlpack(_OnHost(array))
    assert owner.flags.c_contiguous
    layout = _layout(owner.ctypes.data, owner.shape, owner.dtype)
    return Tensor(layout, array.__dlpack_device__()[1], owner)
