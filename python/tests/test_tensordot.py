"""rhocast as a back end of opt_einsum."""

import numpy as np
import opt_einsum
import pytest
from support import Foreign, assert_same, whole

import rhocast


@pytest.mark.parametrize("axes", [0, 1, (1, 1), ([2, 1], [0, -2]), ([], []), [(-1,), (0,)]])
def test_tensordot_is_numpys(rng, axes):
    a, b = whole(rng, (2, 3, 4)), whole(rng, (4, 3, 5))
    assert_same(rhocast.tensordot(a, Foreign(b), axes), np.tensordot(a, b, axes))


def test_transpose_is_numpys(rng):
    a = whole(rng, (2, 3, 4))
    for axes in [None, (1, -1, 0)]:
        assert_same(rhocast.transpose(Foreign(a), axes), np.transpose(a, axes))
        assert np.shares_memory(rhocast.transpose(a, axes), a)


def test_wrong_axes_are_refused():
    a = np.ones((1, 3))
    for axes, message in [
        (1, r"lengths \[3\], but the axes \[0\] of b have \[1\]"),
        (3, "a has 2 axes, and so no axis -3"),
        (-1, "negative"),
        (([0, -2], [0, 1]), "twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            rhocast.tensordot(a, a, axes)
    with pytest.raises(ValueError, match="names 1"):
        rhocast.transpose(a, [0])


def test_opt_einsum_contracts_with_it(rng):
    shapes = {"bij,bjk,kl->lbi": [(2, 3, 4), (2, 4, 5), (5, 6)], "ij,ij,kk->": [(3, 3)] * 3}
    for subscripts, each in shapes.items():
        arrays = [whole(rng, shape, "f8") for shape in each]
        got = opt_einsum.contract(subscripts, *arrays, backend="rhocast")
        assert_same(got, np.einsum(subscripts, *arrays))


def test_a_network_with_more_letters_than_ascii_has(rng):
    symbols = [opt_einsum.get_symbol(at) for at in range(141)]
    subscripts = ",".join(a + b for a, b in zip(symbols, symbols[1:], strict=False))
    arrays = [rng.permutation(np.eye(3)) for _ in symbols[1:]]
    want = np.linalg.multi_dot(arrays[:70]) @ np.linalg.multi_dot(arrays[70:])
    subscripts += f"->{symbols[0]}{symbols[-1]}"
    assert_same(rhocast.einsum(subscripts, *arrays), want)
    assert_same(opt_einsum.contract(subscripts, *arrays, backend="rhocast"), want)
