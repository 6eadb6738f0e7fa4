! A step of a reaction with Arrhenius's rate wherever the mixture is hot, and the largest change that it makes.
function reaction(n, temperature, fuel) result(change)
  implicit none
  integer, intent(in) :: n
  real(8), intent(in) :: temperature(n)
  real(8), intent(inout) :: fuel(n)
  real(8) :: change, burnt
  integer :: i

  change = 0
  do i = 1, n
    if (temperature(i) > 0.1d0) then
      burnt = 0.01d0 * fuel(i) * sqrt(temperature(i)) * exp(-2 / temperature(i))
      fuel(i) = fuel(i) - burnt
      change = max(change, abs(burnt))
    end if
  end do
end function
