! Jacobi sweeps for Poisson's equation, in array syntax.
subroutine relax(sweeps, n, u, f)
  use iso_fortran_env, only: real64
  implicit none
  integer, intent(in) :: sweeps, n
  real(real64), intent(inout) :: u(n, n)
  real(real64), intent(in) :: f(n, n)
  integer :: sweep

  do sweep = 1, sweeps
    u(2:n-1, 2:n-1) = (u(1:n-2, 2:n-1) + u(3:n, 2:n-1) + u(2:n-1, 1:n-2) + u(2:n-1, 3:n) - f(2:n-1, 2:n-1)) / 4
  end do
end subroutine
