"""rhocast.einsum as a stand-in for numpy.einsum."""

import itertools

import numpy as np
import pytest
from support import LAYOUTS, Foreign, allocated_by, assert_same, whole

import rhocast

PRODUCT = "ik,kj->ij"
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
TYPES = ["?", *INTEGERS, "f2", "f4", "f8", "c8", "c16"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_operands_and_out(rng, layout):
    a, b, arrange = whole(rng, (2, 5, 7)), whole(rng, (7, 3)), LAYOUTS[layout]
    assert_same(rhocast.einsum("...k,kj", arrange(a), arrange(b)), a @ b)
    out = arrange(np.zeros((2, 5, 3), np.float32))
    if out.flags.writeable:
        assert rhocast.einsum("...k,kj", a, b, out=out) is out
        assert np.array_equal(out, a @ b)
    else:
        with pytest.raises(ValueError, match="read-only"):
            rhocast.einsum("...k,kj", a, b, out=out)


def test_a_broadcast_operand(rng):
    a, b = np.broadcast_to(whole(rng, 7), (5, 7)), whole(rng, (7, 3))
    assert_same(rhocast.einsum(PRODUCT, a, b), a @ b)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_permuted_arrays_are_not_copied(rng, axes):
    a, x = whole(rng, (32, 33, 34)).transpose(axes), whole(rng, ())
    out = np.empty(a.shape[::-1], np.float32).T
    assert allocated_by(lambda: rhocast.einsum("...k,->...k", a, x, out=out)) < a.nbytes / 10
    assert_same(out, a * x)


def test_a_transpose_or_a_diagonal_is_a_view_unless_an_order_is_given(rng):
    a = LAYOUTS["reversed"](whole(rng, (3, 4, 3), "i2"))
    for subscripts in ["...", "kji", "iji->ji", "i...i->...i"]:
        view = rhocast.einsum(subscripts, a)
        assert_same(view, np.einsum(subscripts, a))
        assert np.shares_memory(view, a)
    x = whole(rng, (3, 4))
    assert not np.shares_memory(rhocast.einsum("ji", x, order="C"), x)
    assert not rhocast.einsum("ji", LAYOUTS["read-only"](x)).flags.writeable


@pytest.mark.parametrize("order", ["C", "F", "A", "K", None])
@pytest.mark.parametrize("layouts", ["FF", "FC", "CF"])
def test_the_result_has_numpys_layout(rng, order, layouts):
    a, b = whole(rng, (2, 3, 5)).copy(layouts[0]), whole(rng, (4, 3)).copy(layouts[1])
    got, want = (it("...ft,mf->...mt", a, b, order=order) for it in (rhocast.einsum, np.einsum))
    assert_same(got, want)
    assert got.strides == want.strides


def test_any_letter_is_a_subscript(rng):
    a, b = whole(rng, (3, 4)), whole(rng, (4, 5))
    assert_same(rhocast.einsum("αk,k丁->α丁", a, b), a @ b)
    assert_same(rhocast.einsum("÷À,À×", a, b), (a @ b).T)
    with pytest.raises(ValueError, match="`β` has two values"):
        rhocast.einsum("αβ,βγ", a, a)


def test_out_may_overlap_an_operand(rng):
    memory, b = whole(rng, (10, 9)), whole(rng, (9, 9))
    a = memory[:9]
    for out in (a, a.T, memory[1:], memory[:0:-1], b):
        want = a @ b
        assert_same(rhocast.einsum(PRODUCT, a, b, out=out), want)
        memory[...], b[...] = whole(rng, memory.shape), whole(rng, b.shape)


@pytest.mark.parametrize("first", TYPES)
def test_types_promote_as_in_numpy(rng, first):
    for second in TYPES:
        a, b = (rng.integers(0, 4, (3, 3)).astype(dtype) for dtype in (first, second))
        assert_same(rhocast.einsum(PRODUCT, a, b), np.einsum(PRODUCT, a, b), second)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_keep_every_bit(rng, dtype):
    limits = np.iinfo(dtype)
    a, b, c = rng.integers(limits.min, limits.max, (3, 19, 19), dtype, endpoint=True)
    for subscripts in ["ij,jk,kl->il", "ij,ij,ij->", "ii,jk,kj->j", "ij,ji,ij->ij"]:
        want = np.einsum(subscripts, a, b, c)
        assert_same(rhocast.einsum(subscripts, a, Foreign(b), c), want, subscripts)
        assert_same(rhocast.einsum(subscripts, a, b, c, out=np.empty_like(want)), want, subscripts)


def test_a_sum_of_booleans_is_their_or(rng):
    a, b = rng.random((2, 40, 256)) < 0.05
    a[0] = b[0] = True
    for subscripts, operands in [("ik,jk", (a, b)), ("ik->k", (a[1:],)), ("ik,jk,jl", (a, b, a))]:
        assert_same(rhocast.einsum(subscripts, *operands), np.einsum(subscripts, *operands))
    assert not rhocast.einsum("i->", a[0, :0])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_operands(rng, dtype, layout):
    a, b = (whole(rng, (9, 20), dtype) + 1j * whole(rng, (9, 20), dtype) for _ in range(2))
    for subscripts in ["ik,jk", "ij,ij->", "ij,ij->ji"]:
        got = rhocast.einsum(subscripts, LAYOUTS[layout](a), b)
        assert_same(got, np.einsum(subscripts, a, b), subscripts)


def test_python_numbers_are_operands(rng):
    x = whole(rng, 5, "i1")
    for number in [True, 3, 2**62 + 1, 0.5, 2 - 1j]:
        assert_same(rhocast.einsum(",i->", number, x), np.einsum(",i->", number, x))
    assert_same(rhocast.einsum("...,...", 3, 4), np.int64(12))


def test_integers_beside_reals_are_converted_before_they_are_summed():
    assert rhocast.einsum("i,j->", np.full(4, 2**62), np.ones(2)) == 2.0**65


def test_an_optimized_einsum_stores_reals_as_integers_only_if_they_are():
    out = np.array(0)
    assert rhocast.einsum("i->", [0.5, 1.5], out=out, optimize=True) == 2
    with pytest.raises(ValueError, match="2.5, which int64 cannot hold"):
        rhocast.einsum("i->", [1, 1.5], out=out, optimize=True)
    with pytest.raises(TypeError, match="f64, but out is i64"):
        rhocast.einsum("i->", [0.5, 1.5], out=out)


def test_a_wider_out_widens_the_arithmetic():
    x = np.array([1, 2**-30], np.float32)
    assert rhocast.einsum("i->", x) == 1
    assert rhocast.einsum("i->", x, out=np.empty(())) == 1 + 2**-30
    assert rhocast.einsum("i->", x, dtype=np.float64) == 1 + 2**-30


def test_numpys_other_keywords_and_spellings(rng):
    a, b = whole(rng, (3, 4), "f8"), whole(rng, (4, 5), "f8")
    for operands, keywords in [
        ((a, [0, 1], b, [1, 30]), {}),
        ((a, [30, 1], b, [1, 0]), {}),
        ((a, [..., 1], b, [1, 2], [2, ...]), {}),
        ((b"ik,kj", a.tolist(), b), {}),
        ((PRODUCT, a, b), {"optimize": "greedy"}),
        ((",ij", 2.0, a.astype("f4")), {}),
        ((PRODUCT, a, b), {"dtype": "f4", "casting": "same_kind"}),
        ((PRODUCT, a.astype("i4"), b), {"dtype": "f8"}),
    ]:
        assert_same(rhocast.einsum(*operands, **keywords), np.einsum(*operands, **keywords))
    assert rhocast.einsum(PRODUCT, a, b, order="F").flags.f_contiguous
    narrow = rhocast.einsum(PRODUCT, a, b, out=np.empty((3, 5), "f4"), casting="same_kind")
    assert_same(narrow, (a @ b).astype("f4"))


def test_results_are_aligned_and_scalars_are_numpys(rng):
    results = [rhocast.einsum("i,->i", whole(rng, 3), whole(rng, ())) for _ in range(20)]
    assert {result.ctypes.data % 64 for result in results} == {0}
    assert all(result.flags.writeable and result.flags.c_contiguous for result in results)
    assert type(rhocast.einsum("i->", results[0])) is np.float32


def test_a_chain_is_contracted_in_the_order_that_its_sizes_favour():
    n = 1000
    chain = "ij,jk,k->i"
    assert rhocast.predict(chain, i=n, j=n, k=n).flops == 2 * 2 * n**2


@pytest.mark.parametrize("dtype", [object, np.longdouble, np.clongdouble, "U1"])
def test_other_element_types_are_a_type_error(dtype):
    with pytest.raises(TypeError, match="not supported"):
        rhocast.einsum("i->", np.zeros(3, dtype))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (4, 2)]),
        ("ij,jk", [(2, 3)]),
        ("ij", [(2, 3), (2, 3)]),
        ("ijk", [(2, 3)]),
        ("i", [(2, 3)]),
        ("ii", [(2, 3)]),
        ("ij->k", [(2, 3)]),
        ("ij->ii", [(2, 2)]),
        ("...i->i", [(2, 3)]),
        ("i.j", [(2, 3)]),
        ("i1", [(2, 3)]),
        ("…i", [(2, 3)]),
        ("i", []),
    ],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_what_numpy_refuses_is_a_value_error(subscripts, shapes, order):
    operands = [np.ones(shape, order=order) for shape in shapes]
    for einsum in (np.einsum, rhocast.einsum):
        with pytest.raises(ValueError):  # noqa: PT011
            einsum(subscripts, *operands)


def test_a_wrong_out_is_refused():
    a = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"\[2, 3\], but out has \[3, 2\]"):
        rhocast.einsum("ij", a, out=np.empty((2, 3)).T)
    with pytest.raises(TypeError, match="f64, but out is f32"):
        rhocast.einsum("ij", a, out=np.empty((2, 3), "f4"))
    with pytest.raises(TypeError, match="not list"):
        rhocast.einsum("ij", a, out=a.tolist())


def test_a_cast_never_makes_a_finite_value_infinite():
    wide, out = np.array([[1, np.inf], [-7e4, 2]]), np.zeros((2, 2), "f2")
    with pytest.raises(ValueError, match=r"operand 0 is -70000.0 at \[1, 0\], which float16"):
        rhocast.einsum("ij", wide, dtype="f2", casting="same_kind")
    with pytest.raises(ValueError, match=r"the result is -70000.0 at \[1, 0\]"):
        rhocast.einsum("ij", wide, out=out, casting="unsafe")
    assert not out.any()
    assert rhocast.einsum("j", wide[0], dtype="f2", casting="same_kind").tolist() == [1, np.inf]
