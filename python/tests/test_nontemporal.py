"""Non-temporal stores are realigned in registers, wherever the result starts."""

import numpy as np
import pytest

import rhocast

KERNEL = """kernel k(X: f32[M,N]) -> Y: f32[M,N-1] {
  Y[i,j] = X[i,j] + X[i,j+1]
}"""
SMALL_CACHES = {"cache.L1.size": "4KiB", "cache.L2.size": "8KiB", "cache.L3.size": "16KiB"}


@pytest.mark.parametrize("width", [16, 32, 64])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("columns", [640, 615])
def test_every_alignment_gives_the_result_and_touches_nothing_else(width, dtype, columns):
    x = np.random.default_rng(0).integers(1, 99, (400, columns + 1)).astype(dtype)
    expected = x[:, :-1] + x[:, 1:]
    kernel = rhocast.compile(KERNEL, dtype=dtype, set=SMALL_CACHES | {"vector.width": width})
    assert "non-temporal: " in kernel.explain(x)
    for start in range(33):
        room = np.zeros(expected.size + 64, dtype)
        out = room[start : start + expected.size].reshape(expected.shape)
        kernel(x, out=out)
        assert np.array_equal(out, expected), start
        assert np.count_nonzero(room) == expected.size, start
