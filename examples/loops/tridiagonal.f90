! An implicit step of diffusion along each column: one tridiagonal system for each, by Thomas's algorithm.
subroutine tridiagonal(n, m, rate, u)
  implicit none
  integer, intent(in) :: n, m
  real(8), intent(in) :: rate(n, m)
  real(8), intent(inout) :: u(n, m)
  integer :: i, j

  do j = 1, m
    block
      real(8) :: upper(n), pivot

      upper(1) = 0
      do i = 2, n
        pivot = 1 + rate(i,j) * (2 + upper(i-1))
        upper(i) = -rate(i,j) / pivot
        u(i,j) = (u(i,j) + rate(i,j) * u(i-1,j)) / pivot
      end do
      do i = n - 1, 1, -1
        u(i,j) = u(i,j) - upper(i) * u(i+1,j)
      end do
    end block
  end do
end subroutine
