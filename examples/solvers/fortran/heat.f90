! Solves u_t = u_xx + u_yy on the unit square, with u = 0 on its edge, by explicit steps.
!
! usage: heat NX NY STEPS    the interior points along each side, and the steps
program heat
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
  use rhocast
  implicit none

  ! The kernel has the dimensions in reverse: its u[j,i] is the program's u(i,j).
  character(*), parameter :: nl = new_line('a'), step = &
    'kernel step(u: f64[NY+2,NX+2], cx: f64[], cy: f64[]) -> next: f64[NY,NX] {' // nl // &
    '  next[j,i] = (u[j+1,i+1] + cx * (u[j+1,i] - 2 * u[j+1,i+1] + u[j+1,i+2])' // nl // &
    '                          + cy * (u[j,i+1] - 2 * u[j+1,i+1] + u[j+2,i+1]))' // nl // &
    '}'
  real(real64), parameter :: pi = acos(-1.0_real64)

  real(real64), allocatable, target :: u(:, :, :)
  real(real64), allocatable :: wave(:, :)
  real(real64) :: dx, dy, dt
  type(rhocast_kernel) :: kernel
  type(rhocast_prediction) :: predicted
  integer :: nx, ny, steps, i, j, t
  integer(int64) :: start, finish, rate

  nx = argument(1)
  ny = argument(2)
  steps = argument(3)
  dx = 1.0_real64 / (nx + 1)
  dy = 1.0_real64 / (ny + 1)
  ! The scheme is stable up to 0.5.
  dt = 0.4_real64 / (1 / dx**2 + 1 / dy**2)

  ! Two time levels, each with its edge. The solution is this wave, which decays.
  allocate (u(0:nx + 1, 0:ny + 1, 0:1), source=0.0_real64)
  allocate (wave(0:nx + 1, 0:ny + 1), source=0.0_real64)
  do j = 1, ny
    do i = 1, nx
      wave(i, j) = sin(pi * i * dx) * sin(2 * pi * j * dy)
    end do
  end do
  u(:, :, 0) = wave

  ! Without `stat`, an error stops the program with its message.
  call rhocast_compile(step, rhocast_size('NX', nx) // rhocast_size('NY', ny), kernel)
  call rhocast_predict(kernel, predicted, arguments(1))

  ! The first call makes the code for a result with gaps, so it is not timed.
  call rhocast_call(kernel, arguments(1))
  call system_clock(start, rate)
  do t = 2, steps
    call rhocast_call(kernel, arguments(t))
  end do
  call system_clock(finish)
  call rhocast_free(kernel)

  print '(4(a, i0))', 'grid:      ', nx, ' by ', ny, ', ', steps, ' steps, threads: ', predicted%threads
  print '(3(a, es9.3), a)', 'predicted: ', predicted%time_s, ' s a step (', predicted%time_low_s, &
    ' to ', predicted%time_high_s, ')'
  if (steps > 1) print '(a, es9.3, a)', 'measured:  ', real(finish - start, real64) / rate / (steps - 1), ' s a step'
  print '(a, es9.3)', 'error:     ', maxval(abs(u(:, :, mod(steps, 2)) - exp(-5 * pi**2 * steps * dt) * wave))

contains

  ! Step t reads one time level, and writes the interior of the other.
  function arguments(t)
    integer, intent(in) :: t
    type(rhocast_arg) :: arguments(4)
    arguments = [rhocast_array(u(:, :, mod(t + 1, 2))), rhocast_value(dt / dx**2), rhocast_value(dt / dy**2), &
                 rhocast_array(u(1:nx, 1:ny, mod(t, 2)))]
  end function

  integer function argument(position)
    integer, intent(in) :: position
    character(32) :: word
    integer :: status
    argument = 0
    call get_command_argument(position, word, status=status)
    if (status == 0) read (word, '(i32)', iostat=status) argument
    if (status /= 0 .or. argument < 1 .or. command_argument_count() /= 3) then
      write (error_unit, '(a)') 'usage: heat NX NY STEPS, each at least 1'
      stop 2
    end if
  end function
end program
