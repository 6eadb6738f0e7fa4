! Successive over-relaxation on the red points and then on the black ones.
subroutine red_black(sweeps, n, u)
  implicit none
  integer, intent(in) :: sweeps, n
  double precision, intent(inout) :: u(n, n)
  double precision, parameter :: omega = 1.5d0
  integer :: sweep, colour, i, j

  do sweep = 1, sweeps
    do colour = 0, 1
      do j = 2, n - 1
        do i = 2 + mod(j + colour, 2), n - 1, 2
          u(i,j) = (1 - omega) * u(i,j) + omega / 4 * (u(i-1,j) + u(i+1,j) + u(i,j-1) + u(i,j+1))
        end do
      end do
    end do
  end do
end subroutine
