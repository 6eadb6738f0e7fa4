"""A Fortran function takes and gives arrays in their declared shapes."""

import pickle

import numpy as np
import pytest
import torch
from support import LAYOUTS, Foreign, assert_same, whole

import rhocast

SOURCES = {
    "update": """subroutine update(m, n, alpha, x, a)
  integer, intent(in) :: m, n
  real, intent(in) :: alpha, x(m)
  real, intent(inout) :: a(m, n)
  integer :: i, j
  do j = 1, n
    do i = 1, m
      a(i, j) = a(i, j) + alpha * x(i)
    end do
  end do
end subroutine
""",
    "rows": """function rows(l, m, n, a) result(total)
  integer, intent(in) :: l, m, n
  real, intent(in) :: a(l, m, n)
  real :: total(l, m)
  integer :: i, j
  do j = 1, m
    do i = 1, l
      total(i, j) = sum(a(i, j, :))
    end do
  end do
end function
""",
}


@pytest.fixture
def kernel(tmp_path):
    def compiled(name):
        (tmp_path / f"{name}.f90").write_text(SOURCES[name])
        return rhocast.compile(tmp_path / f"{name}.f90")

    return compiled


@pytest.mark.parametrize("layout", ["fortran", "dense", "unaligned"])
@pytest.mark.parametrize("columns", [3, 5])
def test_an_array_is_updated_in_place(kernel, rng, layout, columns):
    x, a = whole(rng, 3), LAYOUTS[layout](whole(rng, (3, columns)))
    want = a + 2 * x[:, None]
    assert kernel("update")(2, x, a=a) is a
    assert_same(a, want)


def test_a_result_has_its_declared_shape(kernel, rng):
    rows, a, out = kernel("rows"), whole(rng, (2, 3, 4)), np.empty((2, 3), "f4")
    for given in (a, Foreign(a)):
        assert_same(rows(given), a.sum(2))
    assert rows(a).flags.f_contiguous
    assert rows(a, out=(out,)) is out
    assert_same(out, a.sum(2))
    assert_same(pickle.loads(pickle.dumps(rows))(a), a.sum(2))
    with pytest.raises(ValueError, match="declared shape"):
        rows(a, out=out.T)


def test_questions_take_the_same_arrays(kernel, rng):
    rows, a = kernel("rows"), np.asfortranarray(whole(rng, (20, 30, 40)))
    assert rows.predict(a) == rows.predict(l=20, m=30, n=40)
    assert rows.run(a).verified.ok


def test_tensors_are_transposed_too_and_can_be_traced(kernel):
    update, x = kernel("update"), torch.arange(3.0)

    def function(a):
        return update(2, x, a)

    for run in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        a = torch.ones(3, 5)
        assert run(a) is a
        assert torch.equal(a, (1 + 2 * x[:, None]).expand(3, 5))
