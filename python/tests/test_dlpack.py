"""Arrays of other libraries, and bfloat16."""

import sys

import ml_dtypes
import numpy as np
import pytest
from support import LAYOUTS, Foreign, OldForeign, assert_same, whole

import rhocast


def bfloat16(array):
    return rhocast.BFloat16Array(np.asarray(array).astype(ml_dtypes.bfloat16).view(np.uint16))


@pytest.mark.parametrize("wrap", [Foreign, OldForeign])
@pytest.mark.parametrize("layout", ["dense", "fortran", "sliced", "reversed"])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_operands_and_out(rng, wrap, layout, dtype):
    a, b, c = (LAYOUTS[layout](whole(rng, shape, dtype)) for shape in [(3, 4), (4, 5), (3, 5)])
    references = sys.getrefcount(a)
    assert_same(rhocast.einsum("ik,kj", wrap(a), wrap(b)), a @ b)
    out = wrap(c)
    assert rhocast.compile("matmul", dtype=dtype)(wrap(a), b, out=out) is out
    assert_same(c, a @ b)
    assert sys.getrefcount(a) == references, "every tensor is released, and only once"


def test_empty_and_zero_dimensional_operands():
    two, nothing = np.array(2.0), np.empty((0, 3))
    assert_same(rhocast.einsum(",ij->j", Foreign(two), Foreign(nothing)), np.zeros(3))


def test_read_only_and_unsupported_arrays():
    frozen = Foreign(LAYOUTS["read-only"](np.ones(3)))
    assert rhocast.einsum("i->", frozen) == 3
    with pytest.raises(ValueError, match="read-only"):
        rhocast.einsum("i", np.zeros(3), out=frozen)
    with pytest.raises(TypeError, match="x holds int16, and that type is not supported"):
        rhocast.compile("dot")(Foreign(np.ones(3, "i2")), frozen)


def test_an_exporters_refusal_is_a_value_error():
    with pytest.raises(ValueError, match="an operand cannot be shared.*byte order"):
        rhocast.einsum("i->", Foreign(LAYOUTS["byte-swapped"](np.ones(3))))


def test_a_tensor_that_is_negated_by_a_flag_keeps_its_sign():
    class Negated(Foreign):
        def is_neg(self):
            return True

        def resolve_neg(self):
            return Foreign(-self._array)

    assert rhocast.einsum("i->", Negated(np.ones(3))) == -3
    with pytest.raises(ValueError, match="read-only"):
        rhocast.einsum("i", np.zeros(3), out=Negated(np.ones(3)))


def test_bfloat16_through_dlpack(rng):
    a, b = whole(rng, (3, 4)), whole(rng, (4, 5))
    product = rhocast.einsum("ik,kj", bfloat16(a), bfloat16(b))
    assert isinstance(product, rhocast.BFloat16Array)
    assert_same(np.asarray(product), a @ b)
    assert_same(rhocast.einsum("ik,kj", bfloat16(a), b), a @ b)
    assert_same(rhocast.einsum("ij", product, out=np.empty((3, 5))), (a @ b).astype("f8"))
    assert_same(rhocast.einsum("ij", product, dtype="f8"), (a @ b).astype("f8"))


def test_bfloat16_of_ml_dtypes_is_rounded_once(rng):
    a = rng.standard_normal((5, 7)).astype(ml_dtypes.bfloat16)
    want = (a.astype("f4") * a.astype("f4")).astype(ml_dtypes.bfloat16)
    got = rhocast.einsum("ij,ji->ij", LAYOUTS["sliced"](a), a.T)
    assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes())


def test_a_python_number_becomes_the_nearest_bfloat16():
    kernel = rhocast.compile("kernel widen(x: bf16[]) -> y: f32[] {\n  y = x\n}")
    for number in [0, -3, 0.1, 1 + 2**-8, 1 + 3 * 2**-8, 1e-40, 1e39, -np.inf]:
        with np.errstate(over="ignore"):
            assert kernel(number) == float(ml_dtypes.bfloat16(number))
    assert kernel(1 + 2**-8 + 2**-40) == 1 + 2**-7
