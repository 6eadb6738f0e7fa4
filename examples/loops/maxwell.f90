! Maxwell's equations in two dimensions, by finite differences in time. A source drives one edge.
subroutine maxwell(steps, nx, ny, ex, ey, hz, source)
  implicit none
  integer, intent(in) :: steps, nx, ny
  real(8), dimension(nx, ny), intent(inout) :: ex, ey, hz
  real(8), intent(in) :: source(steps)
  integer :: t, i, j

  do t = 1, steps
    ey(:, 1) = source(t)
    do concurrent (i = 1:nx, j = 2:ny)
      ey(i,j) = ey(i,j) - 0.5d0 * (hz(i,j) - hz(i,j-1))
    end do
    do concurrent (i = 2:nx, j = 1:ny)
      ex(i,j) = ex(i,j) - 0.5d0 * (hz(i,j) - hz(i-1,j))
    end do
    do j = 1, ny - 1
      do i = 1, nx - 1
        hz(i,j) = hz(i,j) - 0.7d0 * (ex(i+1,j) - ex(i,j) + ey(i,j+1) - ey(i,j))
      end do
    end do
  end do
end subroutine
