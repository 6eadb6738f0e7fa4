"""Integers, booleans, complex numbers, f8 and i4 as arguments, and subscripts that are data."""

import ml_dtypes
import numpy as np
import pytest
from support import LAYOUTS, Foreign, assert_same, whole

import rhocast

GATHER = """kernel embed(E: f32[V,D], ids: i32[T]) -> Y: f32[T,D] {
  Y[t,d] = E[ids[t], d]
}"""
CSR = """kernel csr(start: i32[M+1], column: i32[Z], value: f32[Z], x: f32[N]) -> y: f32[M] {
  y[i] = sum(p in start[i]..start[i+1]: value[p] * x[column[p]])
}"""
JACOBI = """kernel jacobi(U: inout f64[N,N]) {
  for t < STEPS {
    U[i in 1..N-1, j in 1..N-1] = (U[i-1,j] + U[i+1,j] + U[i,j-1] + U[i,j+1]) / 4
  }
}"""
NAMES = {"i8": "i1", "u8": "u1", "bool": "?", "i32": "i4", "i64": "i8", "c64": "c8", "c128": "c16"}


def copier(own, result=None):
    text = f"kernel copy(X: {own}[M,N]) -> Y: {result or own}[M,N] {{ Y[i,j] = X[i,j] }}"
    return rhocast.compile(text)


@pytest.mark.parametrize("name", NAMES)
def test_every_bit_passes_in_any_layout(rng, name):
    dtype = np.dtype(NAMES[name])
    x = rng.integers(0, 2 if name == "bool" else 127, (5, 11 * dtype.itemsize), "u1").view(dtype)
    kernel = copier(name)
    for layout, arrange in LAYOUTS.items():
        assert_same(kernel(arrange(x)), x, layout)
    out = LAYOUTS["sliced"](np.zeros_like(x))
    kernel(Foreign(x), out=Foreign(out))
    assert_same(out, x)
    assert kernel.run(M=9, N=20).verified.ok


def test_f8_is_of_ml_dtypes_or_its_bits():
    bits = np.delete(np.arange(256, dtype="u1"), [127, 255]).reshape(2, 127)
    x = bits.view(ml_dtypes.float8_e4m3fn)
    for given in x, bits, np.asfortranarray(x):
        assert_same(copier("f8", "f32")(given), x.astype("f4"))
    assert copier("f8")(x).dtype == x.dtype
    assert_same(copier("f32", "f8")(x.astype("f4")), bits)
    with pytest.raises(TypeError, match="float8_e5m2"):
        copier("f8")(bits.view(ml_dtypes.float8_e5m2))


def test_i4_is_two_to_a_byte(rng):
    values = rng.integers(-8, 8, (6, 20), "i1")
    packed = (values[:, ::2] & 15 | values[:, 1::2] << 4).view("u1")
    kernel = copier("i4", "i8")
    for given in [np.hstack([packed, packed])[:, 10:], *(it(packed) for it in LAYOUTS.values())]:
        assert_same(kernel(given), values)
    with pytest.raises(TypeError, match="two to a byte"):
        kernel(values)


def test_integers_of_any_width_will_do_if_they_fit(rng):
    kernel, table = rhocast.compile(GATHER), whole(rng, (9, 4))
    for ids in [[3, 0, 8], np.array([3, 0, 8], "u2"), Foreign(np.array([3, 0, 8], "u8"))]:
        assert_same(kernel(table, ids), table[[3, 0, 8]])
    with pytest.raises(ValueError, match=r"ids is 4294967297 at \[1\], which i32 cannot hold"):
        kernel(table, [0, 2**32 + 1])
    with pytest.raises(TypeError, match="holds f64, but `ids` is i32"):
        kernel(table, [1.0])
    count = rhocast.compile("kernel count(n: inout i32[N]) { n[i] += 1 }")
    with pytest.raises(TypeError, match="i64"):
        count(np.zeros(3, "i8"))


def test_python_numbers_stand_for_scalars():
    kernel = rhocast.compile("""
    kernel mix(n: i64[], on: bool[], z: c64[], w: f8[]) -> m: i64[], y: c64[] {
      m = n + 1
      y = where(on, z * w, 0)
    }""")
    assert kernel(2**62 + 1, True, 1 + 2j, 0.5) == (2**62 + 2, 0.5 + 1j)
    assert kernel(w=1, z=3, on=False, n=-1) == (0, 0)
    with pytest.raises(TypeError, match="`n` is i64"):
        kernel(1.5, True, 0, 0)
    with pytest.raises(ValueError, match="w is 1000, which f8 cannot hold"):
        kernel(1, True, 0, 1000)


def test_dtype_changes_only_reals(rng):
    table = whole(rng, (9, 4), "f8")
    assert_same(rhocast.compile(GATHER, dtype="f64")(table, [2]), table[[2]])


@pytest.mark.parametrize("wrong", [9, -1, 2**31 - 1])
def test_a_subscript_out_of_range_is_an_index_error(rng, wrong):
    kernel, table = rhocast.compile(GATHER), LAYOUTS["sliced"](whole(rng, (9, 4)))
    ids = LAYOUTS["reversed"](np.array([3, 0, wrong, 1], "i4"))
    for call in kernel, kernel.run:
        with pytest.raises(IndexError, match=rf"ids.* is {wrong} at t = 2"):
            call(table, ids)
    assert_same(kernel(table, ids % 9), table[ids % 9])


def test_generated_subscripts_leave_room_for_their_windows():
    windows = """kernel windows(x: f32[N], start: i64[T]) -> Y: f32[T,W] {
      Y[t,j] = x[start[t] + j] - x[start[t] - 2]
    }"""
    assert rhocast.run(windows, N=12, T=200, W=8).verified.ok


def test_each_timed_call_starts_from_the_same_inout():
    advance = """kernel advance(x: f32[N], at: inout i32[]) -> y: f32[] {
      y = x[at]
      at = at + 1
    }"""
    assert rhocast.run(advance, N=4).measured.time_s > 0


def test_a_prediction_reads_the_bounds_that_it_is_given():
    column, value, x = np.zeros(80000, "i4"), np.ones(80000, "f4"), np.ones(50, "f4")
    guessed = rhocast.predict(CSR, M=100, N=50, Z=80000)
    assert "the bounds in start rise evenly from 0 to 80000" in guessed.assumed
    read = rhocast.predict(CSR, np.arange(101), column, value, x, M=100)
    assert "the bounds in start rise evenly from 0 to 100" in read.assumed
    assert "read from the data" in read.assumed[-1]
    assert read.time_s < guessed.time_s / 4
    assert rhocast.predict("dot").assumed == []


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"read-only"}))
@pytest.mark.parametrize("steps", [3, 30])
def test_a_program_updates_an_array_of_any_layout(rng, layout, steps):
    kernel, u = rhocast.compile(JACOBI, STEPS=steps), rng.standard_normal((20, 20))
    given = LAYOUTS[layout](u)
    assert_same(kernel(given).astype("f8"), kernel(u))


def test_a_gpu_takes_a_program():
    assert rhocast.predict(JACOBI, N=64, STEPS=5, machine="h100").time_s > 0
