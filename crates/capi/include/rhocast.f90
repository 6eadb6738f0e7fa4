! librhocast for Fortran 2018. Compile this file with your program, since a .mod file suits only one
! compiler. rhocast.h describes the functions, and docs/library.md in rhocast's repository is the manual.
module rhocast
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: rhocast_compile, rhocast_call, rhocast_predict, rhocast_free, rhocast_message
  public :: rhocast_array, rhocast_value, rhocast_size

  integer, parameter, public :: RHOCAST_OK = 0, RHOCAST_ERROR_INPUT = 1, RHOCAST_ERROR_TYPE = 2, &
    RHOCAST_ERROR_INDEX = 3, RHOCAST_ERROR_MEMORY = 4, RHOCAST_ERROR_ENVIRONMENT = 5, RHOCAST_ERROR_INTERNAL = 6

  ! For the types that Fortran lacks, set the `type` of an array that has elements of the same size.
  integer(c_int32_t), parameter, public :: RHOCAST_F64 = int(z'108'), RHOCAST_F32 = int(z'104'), &
    RHOCAST_F16 = int(z'102'), RHOCAST_F8 = int(z'101'), RHOCAST_BF16 = int(z'202'), &
    RHOCAST_I64 = int(z'308'), RHOCAST_I32 = int(z'304'), RHOCAST_I8 = int(z'301'), RHOCAST_U8 = int(z'401'), &
    RHOCAST_BOOL = int(z'501'), RHOCAST_C128 = int(z'610'), RHOCAST_C64 = int(z'608')
  integer(c_int32_t), parameter :: RHOCAST_REAL = int(z'700'), RHOCAST_INTEGER = int(z'800')
  integer, parameter :: MAX_RANK = 8

  type, public :: rhocast_kernel
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  ! Its dimensions are in the kernel's order, which is the reverse of Fortran's. Strides are in bytes.
  type, bind(c), public :: rhocast_arg
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: type = 0, rank = 0
    integer(c_int64_t) :: shape(MAX_RANK) = 0, strides(MAX_RANK) = 0
    real(c_double) :: real = 0
    integer(c_int64_t) :: integer = 0
  end type

  ! What is not known is -1.
  type, bind(c), public :: rhocast_prediction
    real(c_double) :: time_s, time_low_s, time_high_s, power_w, energy_j, flops
    integer(c_int64_t) :: memory_bytes
    integer(c_int32_t) :: fits, threads
  end type

  ! An array, a section or a scalar variable, where it lies. The dummy argument is a pointer, so that the
  ! compiler demands the TARGET or POINTER attribute, and never passes a temporary copy.
  interface rhocast_array
    module procedure array_f64, array_f32, array_i64, array_i32, array_i8, array_bool, array_c128, array_c64
  end interface

  ! A scalar that is only read, or a run-time integer.
  interface rhocast_value
    module procedure value_f64, value_f32, value_i64, value_i32
  end interface

  ! The option ' NAME=VALUE ', to be joined to others with //.
  interface rhocast_size
    module procedure size_i64, size_i32
  end interface

  interface
    integer(c_int) function c_compile(text, options, kernel) bind(c, name='rhocast_compile')
      import
      character(kind=c_char), intent(in) :: text(*), options(*)
      type(c_ptr), intent(out) :: kernel
    end function

    ! The arguments have no intent, which would let a compiler assume that their targets do not change.
    integer(c_int) function c_call(kernel, count, args) bind(c, name='rhocast_call')
      import
      type(c_ptr), value :: kernel
      integer(c_int), value :: count
      type(rhocast_arg) :: args(*)
    end function

    integer(c_int) function c_predict(kernel, count, args, prediction) bind(c, name='rhocast_predict')
      import
      type(c_ptr), value :: kernel
      integer(c_int), value :: count
      type(rhocast_arg), intent(in) :: args(*)
      type(rhocast_prediction), intent(out) :: prediction
    end function

    subroutine c_free(kernel) bind(c, name='rhocast_free')
      import
      type(c_ptr), value :: kernel
    end subroutine

    type(c_ptr) function c_message() bind(c, name='rhocast_message')
      import
    end function

    integer(c_size_t) function c_length(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Each subroutine sets `stat` to a code. Without `stat`, an error stops the program with its message.
  subroutine rhocast_compile(text, options, kernel, stat)
    character(*), intent(in) :: text, options
    type(rhocast_kernel), intent(out) :: kernel
    integer, intent(out), optional :: stat
    call report(c_compile(trim(text) // c_null_char, trim(options) // c_null_char, kernel%handle), stat)
  end subroutine

  subroutine rhocast_call(kernel, args, stat)
    type(rhocast_kernel), intent(in) :: kernel
    type(rhocast_arg), contiguous :: args(:)
    integer, intent(out), optional :: stat
    call report(c_call(kernel%handle, size(args, kind=c_int), args), stat)
  end subroutine

  subroutine rhocast_predict(kernel, prediction, args, stat)
    type(rhocast_kernel), intent(in) :: kernel
    type(rhocast_prediction), intent(out) :: prediction
    type(rhocast_arg), intent(in), optional :: args(:)
    integer, intent(out), optional :: stat
    if (present(args)) then
      call report(c_predict(kernel%handle, size(args, kind=c_int), args, prediction), stat)
    else
      call report(c_predict(kernel%handle, 0_c_int, [rhocast_arg()], prediction), stat)
    end if
  end subroutine

  subroutine rhocast_free(kernel)
    type(rhocast_kernel), intent(inout) :: kernel
    call c_free(kernel%handle)
    kernel%handle = c_null_ptr
  end subroutine

  ! A subroutine, since gfortran keeps the length of a function's text in a variable that all threads share.
  subroutine rhocast_message(message)
    character(:), allocatable, intent(out) :: message
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    call c_f_pointer(c_message(), letters, [c_length(c_message())])
    allocate (character(size(letters)) :: message)
    do i = 1, size(letters)
      message(i:i) = letters(i)
    end do
  end subroutine

  subroutine report(code, stat)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: stat
    character(:), allocatable :: message
    if (present(stat)) then
      stat = code
    else if (code /= RHOCAST_OK) then
      call rhocast_message(message)
      error stop 'rhocast: ' // message
    end if
  end subroutine

  function size_i64(name, value) result(option)
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: value
    character(len(name) + 23) :: option
    write (option, '(1x, a, "=", i0)') trim(name), value
  end function

  function size_i32(name, value) result(option)
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: value
    character(len(name) + 23) :: option
    option = size_i64(name, int(value, c_int64_t))
  end function

  type(rhocast_arg) function value_f64(x) result(arg)
    real(c_double), intent(in) :: x
    arg = rhocast_arg(type=RHOCAST_REAL, real=x)
  end function

  type(rhocast_arg) function value_f32(x) result(arg)
    real(c_float), intent(in) :: x
    arg = value_f64(real(x, c_double))
  end function

  type(rhocast_arg) function value_i64(x) result(arg)
    integer(c_int64_t), intent(in) :: x
    arg = rhocast_arg(type=RHOCAST_INTEGER, integer=x)
  end function

  type(rhocast_arg) function value_i32(x) result(arg)
    integer(c_int32_t), intent(in) :: x
    arg = value_i64(int(x, c_int64_t))
  end function

  ! Without bind(c), gfortran 12 gives these the wrong addresses for a component, as in particles%mass.
  type(rhocast_arg) function array_f64(x) result(arg) bind(c, name='')
    real(c_double), pointer, intent(in) :: x(..)
    real(c_double), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_F64
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_f32(x) result(arg) bind(c, name='')
    real(c_float), pointer, intent(in) :: x(..)
    real(c_float), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_F32
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_i64(x) result(arg) bind(c, name='')
    integer(c_int64_t), pointer, intent(in) :: x(..)
    integer(c_int64_t), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_I64
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_i32(x) result(arg) bind(c, name='')
    integer(c_int32_t), pointer, intent(in) :: x(..)
    integer(c_int32_t), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_I32
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_i8(x) result(arg) bind(c, name='')
    integer(c_int8_t), pointer, intent(in) :: x(..)
    integer(c_int8_t), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_I8
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_bool(x) result(arg) bind(c, name='')
    logical(c_bool), pointer, intent(in) :: x(..)
    logical(c_bool), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_BOOL
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_c128(x) result(arg) bind(c, name='')
    complex(c_double_complex), pointer, intent(in) :: x(..)
    complex(c_double_complex), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_C128
    include 'rhocast_array.inc'
  end function

  type(rhocast_arg) function array_c64(x) result(arg) bind(c, name='')
    complex(c_float_complex), pointer, intent(in) :: x(..)
    complex(c_float_complex), pointer :: x1, x2, x3, x4, x5, x6, x7, x8
    integer(c_int32_t), parameter :: element = RHOCAST_C64
    include 'rhocast_array.inc'
  end function
end module
