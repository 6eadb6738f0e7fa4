! Explicit steps of the heat equation in a box with one layer of ghost cells.
subroutine heat(steps, nx, ny, nz, u, v)
  implicit none
  integer, parameter :: dp = kind(1.0d0)
  integer, intent(in) :: steps, nx, ny, nz
  real(dp), intent(inout) :: u(0:nx+1, 0:ny+1, 0:nz+1), v(0:nx+1, 0:ny+1, 0:nz+1)
  integer :: t

  do t = 1, steps
    call step(u, v)
    call step(v, u)
  end do

contains

  subroutine step(old, new)
    real(dp), intent(in) :: old(0:, 0:, 0:)
    real(dp), intent(inout) :: new(0:, 0:, 0:)
    integer :: i, j, k

    do k = 1, nz
      do j = 1, ny
        do i = 1, nx
          new(i,j,k) = 0.25_dp * old(i,j,k) + 0.125_dp * (old(i-1,j,k) + old(i+1,j,k) + old(i,j-1,k) &
                                                          + old(i,j+1,k) + old(i,j,k-1) + old(i,j,k+1))
        end do
      end do
    end do
  end subroutine
end subroutine
