! The body of rhocast_array in rhocast.f90, for each type of x. A stride is the distance from the first
! element to its neighbour, which needs no knowledge of a compiler's descriptors.
! In SELECT RANK itself, gfortran 12 forgets the gaps between components. These pointers keep them.
dimension :: x1(:), x2(:, :), x3(:, :, :), x4(:, :, :, :), x5(:, :, :, :, :), x6(:, :, :, :, :, :), &
  x7(:, :, :, :, :, :, :), x8(:, :, :, :, :, :, :, :)
integer(c_int64_t) :: first(MAX_RANK), extents(MAX_RANK), i(MAX_RANK)
type(c_ptr) :: place
integer :: d, k, n

! The library refuses an array with no data, or of too high a rank.
n = rank(x)
arg = rhocast_arg(type=element, rank=n, shape=1)
if (.not. associated(x) .or. n > MAX_RANK) return
first(:n) = lbound(x, kind=c_int64_t)
extents(:n) = shape(x, kind=c_int64_t)
arg%shape(:n) = extents(n:1:-1)
if (any(extents(:n) == 0)) return

place = c_null_ptr
do d = 0, n
  do k = 1, n
    i(k) = first(k) + merge(1, 0, k == d .and. extents(k) > 1)
  end do
  select rank (x)
  rank (0)
    place = c_loc(x)
  rank (1)
    x1 => x
    place = c_loc(x1(i(1)))
  rank (2)
    x2 => x
    place = c_loc(x2(i(1), i(2)))
  rank (3)
    x3 => x
    place = c_loc(x3(i(1), i(2), i(3)))
  rank (4)
    x4 => x
    place = c_loc(x4(i(1), i(2), i(3), i(4)))
  rank (5)
    x5 => x
    place = c_loc(x5(i(1), i(2), i(3), i(4), i(5)))
  rank (6)
    x6 => x
    place = c_loc(x6(i(1), i(2), i(3), i(4), i(5), i(6)))
  rank (7)
    x7 => x
    place = c_loc(x7(i(1), i(2), i(3), i(4), i(5), i(6), i(7)))
  rank (8)
    x8 => x
    place = c_loc(x8(i(1), i(2), i(3), i(4), i(5), i(6), i(7), i(8)))
  end select
  if (d == 0) then
    arg%data = place
  else
    arg%strides(n + 1 - d) = transfer(place, 0_c_intptr_t) - transfer(arg%data, 0_c_intptr_t)
  end if
end do
