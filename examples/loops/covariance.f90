! The covariances of variables, whose samples are the columns of x. The arrays have assumed shapes.
module statistics
  implicit none
  private
  public :: covariance
contains
  subroutine covariance(x, c)
    real, intent(in) :: x(:, :)
    real, intent(out) :: c(size(x, 1), size(x, 1))
    real, allocatable :: centred(:, :)
    integer :: a, b

    allocate(centred(size(x, 1), size(x, 2)))
    centred = x - spread(sum(x, dim=2) / size(x, 2), 2, size(x, 2))
    do b = 1, size(x, 1)
      do a = 1, size(x, 1)
        c(a, b) = dot_product(centred(a, :), centred(b, :)) / (size(x, 2) - 1)
      end do
    end do
  end subroutine
end module
