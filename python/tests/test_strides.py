"""Arrays with strides are used where they lie, and give the bits of dense ones."""

import numpy as np
import pytest
from support import Foreign, allocated_by, assert_same

import rhocast

ROTATE = """kernel rotate(X: f32[M,N]) -> Y: f32[M,N] {
  Y[i,j] = X[(i + 1) % M, (j + 3) % N] + sum(k < j: X[i,k])
}"""
SCALE = """kernel scale(X: f32[M,N], Y: inout f32[M,N]) -> total: f32[N] {
  Y[i,j] += 3 * X[i,j]
  total[j] = sum(i: Y[i,j])
}"""
CASES = {
    "matmul": [(19, 700), (700, 37)],
    "gemv": [(21, 300), (300,)],
    "ik,k->i": [(17, 70001), (70001,)],
    "softmax": [(19, 130)],
    "causal": [(1, 2, 20, 8)] * 3,
    "stencil": [(17, 40)],
    "ij->": [(40, 90)],
    "ij,ij->": [(300, 1024)] * 2,
    "iji,j->i": [(5, 70, 5), (70,)],
    ROTATE: [(6, 41)],
}


def scattered(rng, array):
    """The same values with random steps, margins, directions and order of axes, among NaNs."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, -1, 2, -3], array.ndim)
    margins = rng.choice([0, 0, 3], array.ndim)
    lengths = np.array(array.shape) * abs(steps) + margins
    memory = np.full(lengths[order], np.nan, array.dtype).transpose(np.argsort(order))
    view = memory[tuple(slice(margin, None) for margin in margins)]
    view = view[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel[:13])
def test_strides_change_no_bit(rng, kernel):
    compiled = rhocast.compile(kernel)
    dense = [rng.standard_normal(shape, np.float32) for shape in CASES[kernel]]
    want = np.asarray(compiled(*dense))
    assert_same(compiled(*map(np.asfortranarray, dense)), want)
    for _ in range(6):
        assert_same(compiled(*(scattered(rng, array) for array in dense)), want)
        if want.ndim:
            out = scattered(rng, np.zeros_like(want))
            assert_same(compiled(*dense, out=out), want)
            assert np.isnan(out.base).sum() == out.base.size - out.size


def test_elements_may_repeat(rng):
    x = rng.standard_normal(400, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, 100)
    for matrix in windows, np.broadcast_to(x[:100], (7, 100)), np.broadcast_to(x[0], (3, 100)):
        want = rhocast.einsum("ij,j", matrix.copy(), x[:100])
        assert_same(rhocast.einsum("ij,j", matrix, x[:100]), want)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_nothing_is_copied(rng, wrap):
    kernel = rhocast.compile(SCALE)
    for _ in range(8):
        x, y = (scattered(rng, rng.standard_normal((60, 70), np.float32)) for _ in range(2))
        want, total = kernel(x.copy(), y.copy())
        assert_same(kernel(wrap(x), wrap(y))[1], total)
        assert_same(y, want)
        assert allocated_by(lambda x=x, y=y: kernel(wrap(x), wrap(y))) < x.nbytes / 4


def test_arrays_that_share_a_stretch_of_memory(rng):
    kernel = rhocast.compile(SCALE)
    for of_x, of_y in [
        (np.s_[:, ::2], np.s_[:, 1::2]),
        (np.s_[:, :5], np.s_[:, 3:8]),
        (np.s_[::-1, ::-1], np.s_[:, :]),
        (np.s_[2::-1], np.s_[3:]),
    ]:
        memory = rng.standard_normal((6, 10), np.float32)
        want = memory.copy()
        want[of_y] = kernel(memory[of_x].copy(), memory[of_y].copy())[0]
        kernel(memory[of_x], memory[of_y])
        assert_same(memory, want)


def test_a_field_of_records_and_an_out_whose_elements_coincide(rng):
    records = np.zeros(9, [("flag", "u1"), ("x", "f4")])
    records["x"] = np.arange(9)
    assert rhocast.einsum("i->", records["x"]) == 36
    out = np.lib.stride_tricks.as_strided(np.zeros(1, "f4"), (9,), (0,))
    assert rhocast.einsum("i,i->i", np.full(9, 2, "f4"), np.full(9, 3, "f4"), out=out)[0] == 6
