! A square filter over an image with a border as wide as its radius.
subroutine convolve(nx, ny, r, weight, image, filtered)
  implicit none
  integer, intent(in) :: nx, ny, r
  real, intent(in) :: weight(-r:r, -r:r), image(1-r:nx+r, 1-r:ny+r)
  real, intent(out) :: filtered(nx, ny)
  integer :: i, j, p, q

  filtered = 0
  do j = 1, ny
    do i = 1, nx
      do q = -r, r
        do p = -r, r
          filtered(i,j) = filtered(i,j) + weight(p,q) * image(i+p, j+q)
        end do
      end do
    end do
  end do
end subroutine
