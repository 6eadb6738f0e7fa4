"""`device=`, and arrays on a CUDA device: through PoCL, and the driver that the tests build."""

import pickle
import shutil

import numpy as np
import pytest
from support import assert_same, skip, whole

import rhocast

UPDATE = "kernel update(x: f32[N], y: inout f32[N]) {\n  y[i] += x[i]\n}"


def test_arrays_of_the_host_run_on_opencl_with_the_same_bits(rng):
    x = rng.standard_normal((5, 70), np.float32)
    try:
        kernel = rhocast.compile("softmax", device="opencl", machine="mi100", M=5, N=70)
    except RuntimeError as error:
        assert "not available" in str(error)  # noqa: PT017
        skip("an OpenCL device")
    assert_same(pickle.loads(pickle.dumps(kernel))(x), rhocast.compile("softmax")(x))
    with pytest.raises(RuntimeError, match="opencl:99 is not available"):
        rhocast.einsum("ij->i", x, device="opencl:99")
    with pytest.raises(ValueError, match="not a device"):
        rhocast.compile("dot", device="abacus")


@pytest.mark.parametrize("device", ["qemu-aarch64", "qemu-riscv64"])
def test_an_emulated_cpu_gives_the_same_bits_and_never_shares_the_hosts_code(
    device, rng, monkeypatch
):
    if not shutil.which(device):
        skip(device)
    a, b = rng.standard_normal((2, 9, 21), np.float32)
    on_host = rhocast.einsum("ik,jk->ij", a, b)
    with monkeypatch.context() as patch:
        patch.setenv("QEMU_CPU", "abacus")
        with pytest.raises(RuntimeError, match="abacus"):
            rhocast.einsum("ik,jk->ij", a, b, device=device)
    assert_same(rhocast.einsum("ik,jk->ij", a, b, device=device), on_host)
    kernel = rhocast.compile("ik,jk->ij", device=device)
    assert kernel.roofline(a, b).emulated
    assert kernel.reach(a, b).architectures == [device.removeprefix("qemu-")]


def test_a_gpus_machine_needs_no_device_until_it_is_called():
    kernel = rhocast.compile("dot", machine="h100", N=4)
    assert kernel.predict().time_s > 0
    with pytest.raises(ValueError, match="h100 is a GPU"):
        kernel(np.ones(4, np.float32), np.ones(4, np.float32))


def test_tensors_are_used_in_place_and_results_are_of_their_library(cuda, rng, monkeypatch):
    a, b = whole(rng, (3, 4)), whole(rng, (4, 5))
    left, right, out = cuda.tensor(a), cuda.tensor(b), cuda.tensor(np.zeros((3, 5), np.float32))
    result = rhocast.einsum("ik,kj->ij", left, right)
    assert isinstance(result, cuda.Tensor)
    assert_same(result.numpy(), a @ b)
    assert left.streams[-1] == 1

    free = cuda.free_bytes()
    del result
    assert cuda.free_bytes() == free + (a @ b).nbytes
    # With the device full, no copy could be made.
    monkeypatch.setenv("FAKE_CUDA", "devices=2 full=1")
    assert rhocast.einsum("ik,kj->ij", left, right, out=out) is out
    assert_same(out.numpy(), a @ b)


def test_any_layout_and_either_side_will_do(cuda, rng):
    a, b = whole(rng, (3, 4)), whole(rng, (4, 5))
    unaligned = cuda.tensor(np.append(np.float32(9), a))[1:]
    unaligned.layout = unaligned.layout.reshape(3, 4)
    sliced = cuda.tensor(np.repeat(a, 2, axis=1))[:, ::2]
    for left in [cuda.tensor(a.T).transposed(), unaligned, sliced, a]:
        assert_same(rhocast.einsum("ik,kj->ij", left, cuda.tensor(b)).numpy(), a @ b)
    assert_same(rhocast.einsum("ik,kj->ij", a, b, device="cuda"), a @ b)
    strided = np.zeros((3, 10), np.float32)[:, ::2]
    assert_same(rhocast.einsum("ik,kj->ij", cuda.tensor(a), b, out=strided), a @ b)


def test_an_update_is_in_place_even_where_it_overlaps_an_input(cuda):
    kernel, values = rhocast.compile(UPDATE), cuda.tensor(np.arange(8, dtype=np.float32))
    kernel(values[:6], values[2:])
    assert_same(values.numpy(), np.array([0, 1, 2, 4, 6, 8, 10, 12], np.float32))


def test_an_exporter_with_no_library_gets_a_cuda_array(cuda):
    class Unknown:
        __module__ = "unknown"
        __dlpack__ = cuda.Bare(cuda.tensor(np.array([1, 2, 3], np.float16)).layout, 1).__dlpack__

    result = rhocast.einsum("i->", Unknown())
    assert repr(result) == "<rhocast.CudaArray f16[] on cuda:1>"
    assert_same(result.to_host(), np.float16(6))
    with pytest.raises(BufferError):
        result.__dlpack__(dl_device=(1, 0))


@pytest.mark.parametrize(("index", "current"), [(1, 0), (0, 1)])
def test_a_tensors_device_need_not_be_the_current_one(cuda, index, current):
    values = np.arange(4, dtype=np.float32)
    x = cuda.tensor(values, index)
    with cuda.cuda.device(current):
        result = rhocast.einsum("i,i->i", x, x)
        assert (result.index, x.streams, cuda.cuda.current) == (index, [1, 1], current)
        assert_same(result.numpy(), values * values)
        x.requires_grad = True
        with pytest.raises(ValueError, match="requires a gradient"):
            rhocast.compile("dot")(x, x)
        assert cuda.cuda.current == current


def test_what_cannot_be_done_on_the_device_is_refused(cuda):
    x = np.ones(4, np.float32)
    near, far = cuda.tensor(x), cuda.tensor(x, index=1)
    for operands, options, words in [
        ((near, far), {}, "on cuda:1, and another one is on cuda:0"),
        ((near, near), {"device": "cpu"}, "the kernel is for cpu"),
        ((near, near), {"dtype": np.float64}, "cannot go with dtype="),
        ((near[:2], near[:2]), {"out": cuda.tensor(x)[::2]}, "must be contiguous"),
        ((near[:2], cuda.Bare(near.layout[::2])), {}, "must be contiguous"),
    ]:
        with pytest.raises(ValueError, match=words):
            rhocast.einsum("i,i->i", *operands, **options)
    with pytest.raises(TypeError, match="f32, but out is f64"):
        rhocast.einsum("i,i->i", near, near, out=np.empty(4))
    long = cuda.tensor(np.ones(1 << 13, np.float32))
    with pytest.raises(MemoryError, match="cuda:0 .* is out of memory"):
        rhocast.einsum("i,j->ij", long, long)
