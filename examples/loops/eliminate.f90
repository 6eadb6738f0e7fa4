! Gaussian elimination without pivoting, column by column.
subroutine eliminate(n, a)
  implicit none
  integer, intent(in) :: n
  real(8), intent(inout) :: a(n, n)
  integer :: j, k

  do k = 1, n - 1
    a(k+1:, k) = a(k+1:, k) / a(k, k)
    do j = k + 1, n
      a(k+1:, j) = a(k+1:, j) - a(k+1:, k) * a(k, j)
    end do
  end do
end subroutine
