! The Fortran module: sections, each type, scalars, errors, and an OpenMP region.
program sections
  use, intrinsic :: iso_c_binding
  use rhocast
  implicit none
  type :: particle
    complex(c_float_complex) :: wave
    integer(c_int32_t) :: number
  end type
  character(*), parameter :: nl = new_line('a')
  real(c_double), target :: a(0:9, -2:7), b(4, 5), total, cube(2, 1, 2, 1, 2, 1, 3), flat(24)
  real(c_double), pointer :: nowhere(:) => null()
  real(c_float), target :: single(3) = [1, 2, 3]
  complex(c_double_complex), target :: wide(3) = (0, 1)
  integer(c_int64_t), target :: long(3) = 10
  integer(c_int8_t), target :: short(3) = -1
  logical(c_bool), target :: flags(3) = [.true., .false., .true.]
  type(particle), target :: particles(3)
  type(rhocast_kernel) :: kernel, never
  type(rhocast_prediction) :: predicted
  character(:), allocatable :: message
  real(c_double) :: before(0:9, -2:7)
  integer :: i, j, stat

  a = reshape([(i, i = 1, 100)], shape(a))
  before = a
  call rhocast_compile('kernel k(x: f64[M,N], s: f64[], t: 0..=9) -> y: f64[M,N], sum: f64[] {' // nl // &
                       '  y[j,i] = s * x[j,i] + 1000 * j + t' // nl // '  sum = sum(j, i: x[j,i])' // nl // '}', &
                       rhocast_size('M', 5) // rhocast_size('N', 4_c_int64_t), kernel)
  call rhocast_call(kernel, [rhocast_array(a(9:0:-3, ::2)), rhocast_value(2.0), rhocast_array(b), &
                             rhocast_array(total), rhocast_value(7)])
  do j = 1, 5
    if (any(b(:, j) /= 2 * a(9:0:-3, 2 * j - 4) + 1000 * (j - 1) + 7)) error stop 'a section was read wrongly'
  end do
  if (total /= sum(a(9:0:-3, ::2))) error stop 'a scalar was written wrongly'

  ! The result lies between the elements of the input.
  call rhocast_call(kernel, [rhocast_array(a(9:0:-3, ::2)), rhocast_value(2), rhocast_array(a(1:4, -1::2)), &
                             rhocast_array(total), rhocast_value(7)])
  before(1:4, -1::2) = b
  if (any(a /= before)) error stop 'a section was written wrongly'

  call rhocast_predict(kernel, predicted)
  if (predicted%time_s <= 0 .or. predicted%fits /= 1 .or. predicted%threads /= 1) error stop 'no prediction'

  call rhocast_call(kernel, [rhocast_array(a(:4, :1)), rhocast_value(2), rhocast_array(b), &
                             rhocast_array(total), rhocast_value(7)], stat)
  call expect(RHOCAST_ERROR_INPUT, 'of shape [4, 5]')
  call rhocast_call(kernel, [rhocast_array(a(:3, :2)), rhocast_value(2), rhocast_array(b), &
                             rhocast_array(single(1)), rhocast_value(7)], stat)
  call expect(RHOCAST_ERROR_TYPE, 'sum is f64[], but the array given is f32[]')
  call rhocast_call(never, [rhocast_value(1)], stat)
  call expect(RHOCAST_ERROR_INPUT, 'the kernel is a null pointer')
  call rhocast_free(kernel)
  call rhocast_free(kernel)

  ! The complex components lie 12 bytes apart, which is no whole number of elements.
  particles = [(particle(cmplx(i, -i), 100 * i), i = 1, 3)]
  call rhocast_compile('kernel k(a: f32[3], b: c128[3], c: i64[3], d: i8[3], e: bool[3], n: i32[3], w: inout c64[3]) {' &
                       // nl // '  w += b + (a + c + d + e + n)' // nl // '}', '', kernel)
  call rhocast_call(kernel, [rhocast_array(single), rhocast_array(wide), rhocast_array(long), rhocast_array(short), &
                             rhocast_array(flags), rhocast_array(particles%number), rhocast_array(particles%wave)])
  if (any(particles%wave /= [(112, 0), (213, -1), (316, -2)])) error stop 'a type was passed wrongly'

  cube = reshape([(i, i = 1, 24)], shape(cube))
  call rhocast_compile('kernel k(x: f64[3,1,2,1,2,1,2]) -> y: f64[24] { y = ravel(x) }', '', kernel)
  call rhocast_call(kernel, [rhocast_array(cube(:, :, :, :, :, :, 3:1:-1)), rhocast_array(flat)])
  if (any(flat /= pack(cube(:, :, :, :, :, :, 3:1:-1), .true.))) error stop 'rank 7 was passed wrongly'

  call rhocast_compile('kernel k(s: f64[], x: inout f64[N]) { x *= s }', '', kernel)
  call rhocast_call(kernel, [rhocast_value(2), rhocast_array(flat(3:2))])
  call rhocast_call(kernel, [rhocast_value(2), rhocast_array(nowhere)], stat)
  call expect(RHOCAST_ERROR_INPUT, 'its data is a null pointer')
  ! Each thread has rows, whose elements lie between those of the others.
  !$omp parallel do num_threads(3)
  do i = 0, 9
    call rhocast_call(kernel, [rhocast_value(i), rhocast_array(a(i, :))])
  end do
  if (any(a /= before * spread([(i, i = 0, 9)], 2, 10))) error stop 'threads got in each other''s way'

  call rhocast_compile('matmull', '', kernel)

contains

  subroutine expect(code, words)
    integer, intent(in) :: code
    character(*), intent(in) :: words
    call rhocast_message(message)
    if (stat /= code .or. index(message, words) == 0) error stop 'not ' // words // ', but ' // message
  end subroutine
end program
