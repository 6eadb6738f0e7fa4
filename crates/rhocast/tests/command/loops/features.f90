! Each procedure after a line of `!>` is compared with its compiled self, with the arguments on that line.
module kinds
  use, intrinsic :: iso_fortran_env, only: long => int64
  implicit none
  integer, parameter :: dp = selected_real_kind(p=15, r=300)
  real(dp), parameter :: pi = 4 * atan(1.0_dp), taps(-1:1) = [0.25_dp, 0.5_dp, 0.25_dp]
  integer, parameter :: moves(2, 2) = reshape([1, 0, 0, -1], [2, 2])
  real(dp), private :: hidden
contains
  elemental function cube(x) result(y)
    real(dp), intent(in) :: x
    real(dp) :: y
    y = x**3
    if (y < 0) y = -y
  end function

  pure subroutine axpy(n, alpha, x, y)
    integer, intent(in) :: n
    real(dp), intent(in) :: alpha, x(n)
    real(dp), intent(inout) :: y(*)
    y(:n) = y(:n) + alpha * x
  end subroutine

  function doubled(x)
    real(dp), intent(in) :: x(0:)
    real(dp) :: doubled(size(x))
    doubled = 2 * x + x(0) + ubound(x, 1)
  end function
end module

!> numbers n=9
subroutine numbers(n, x, k, s)
  use kinds, wp => dp
  implicit none
  integer :: n, k(n), i
  real(wp) :: x(n), s
  do i = 1, n
    x(i) = 0.1 + 1.0 / 3 + real(i) / n + 1 / 2 + 2**i + (-1)**i - x(i)**2 + 2.0_wp**3**2 + x(i)**(-2) / 1e9 + pi
    k(i) = mod(i - 5, 3) + modulo(i - 5, 3) * 10 + (i - 5) / 2 * 100 + nint(x(i)) + floor(-x(i)) + isign(k(i), 4 - i) + int(3_long)
    x(i) = x(i) + sign(1.5d0, dble(4 - i)) + dim(x(i), 520d0) + dsqrt(dabs(x(i))) + merge(1, 2, i .gt. 3 .neqv. i < 7 .and. i /= 5 .or. i == 1)
  end do
  s = i + epsilon(s) / epsilon(1.0) + min(s, huge(s), 0.5_wp)
end subroutine

!> bounds lo=-3 hi=4 m=5
subroutine bounds(lo, hi, m, a, b)
  use kinds
  integer, value :: lo
  integer hi, m
  real*8 a(lo:hi, 0:m), b(hi - lo + 1, *)
  do j = m, 1, -2
    do i = lbound(a, 1) + 1, hi - 1
      b(i - lo + 1, j) = sum(taps * a(i-1:i+1, j)) + size(a, 2)
      do iq = 1, 2
        b(i - lo + 1, j) = b(i - lo + 1, j) + a(i + moves(1, iq), j + moves(2, iq))
      end do
    end do
  end do
end subroutine

!> whole_arrays n=5 m=7
subroutine whole_arrays(n, m, a, b, c, v, p, top, many)
  use kinds, only: dp, cube, doubled
  implicit none
  integer :: n, m, p(n), many, i
  real(dp) :: a(n, m), b(m, n), c(n, n), v(m), top
  c = matmul(a, b) + matmul(transpose(b), transpose(a))
  c = transpose(c) / norm2(c)
  v = matmul(c(:, 1), a) + maxval(a, dim=1) - minval(b, 2, mask=b > 0) / huge(top) + product(a, 1) + [(i * i, i = 1, m)]
  v(m:1:-1) = cube(v) + doubled(a(2, :))
  c(1, :) = v(p) + dot_product(v, v)
  top = maxval(abs(c)) + sum(a, a > 0)
  many = count(a > transpose(b))
  if (any(a > 0) .and. .not. all(b > 0)) many = -many
  where (a > 0.5_dp) a = -a
end subroutine

!> masks n=20
subroutine masks(n, x, y, on)
  implicit none
  integer :: n, i, j
  real(8) :: x(n), y(n, 3)
  logical :: on(n)
  where (x > 0.5d0)
    x = -x
    y(:, 1) = x
  elsewhere (x > 0)
    x = 2 * x
  elsewhere
    y(:, 2) = cshift(x, -2)
  end where
  forall (i = 2:n, j = 1:3, x(i) > -0.7d0) y(i, j) = y(i - 1, 4 - j)
  on = x > y(:, 3)
end subroutine

!> control n=12 most=30 fast=1
integer function control(n, most, fast, u) result(steps)
  implicit none
  integer :: n, most, i, j
  logical :: fast
  real(8) :: u(n), change
  steps = 0; change = 1
  do while (steps < most .and. change > 0.05d0)
    change = maxval(abs(u(2:n-1) - (u(:n-2) + u(3:)) / 2))
    u(2:n-1) = (u(:n-2) + 2 * u(2:n-1) + u(3:)) / 4
    steps = steps + 1
  end do
  outer: do i = 1, n
    do j = 1, i
      select case (i + j)
      case (:3, 9)
        cycle outer
      case (20:)
        exit outer
      case default
        if (fast) u(i) = u(i) + j
      end select
    end do
  end do outer
  if (i > n) return
  steps = steps + 100 * i
end function

!> calls n=6
subroutine calls(n, a, z)
  use kinds
  implicit none
  integer, intent(in) :: n
  real(dp) :: a(n, n)
  complex(dp) :: z(n)
  integer :: j
  do j = 2, n
    call axpy(n - 1, a(1, j), a(2, j - 1), y=a(2:, j))
    associate (column => a(:, j), factor => 2 * a(j, j))
      column = column / (1 + factor**2)
    end associate
  end do
  z = conjg(z) * cmplx(a(:, n), 1, dp) / (2.0, 1.0) + abs(z) + aimag(z) * exp(z)
end subroutine
