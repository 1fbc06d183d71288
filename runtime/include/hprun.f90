! Turns hprun's sampling on and off, for every thread of the calling process.
!
! Compile this file with the program, and add -ldl before glibc 2.34. Without hprun, the calls do
! nothing. `hprun -ds` starts the program with sampling off.
module hprun
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: hprun_sampling_start, hprun_sampling_stop, hprun_sampling_is_active

  interface
    type(c_funptr) function dlsym(handle, name) bind(c, name="dlsym")
      import :: c_char, c_funptr, c_ptr
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
    end function dlsym
  end interface

  abstract interface
    integer(c_int) function runtime_function() bind(c)
      import :: c_int
    end function runtime_function
  end interface

contains

  subroutine hprun_sampling_start()
    call call_runtime("hprun_sampling_start")
  end subroutine hprun_sampling_start

  subroutine hprun_sampling_stop()
    call call_runtime("hprun_sampling_stop")
  end subroutine hprun_sampling_stop

  logical function hprun_sampling_is_active()
    call call_runtime("hprun_sampling_is_active", hprun_sampling_is_active)
  end function hprun_sampling_is_active

  subroutine call_runtime(name, answer)
    character(*), intent(in) :: name
    logical, intent(out), optional :: answer
    procedure(runtime_function), pointer :: found
    type(c_funptr) :: address
    character(32) :: c_name
    integer(c_int) :: returned

    returned = 0
    c_name = name//c_null_char
    address = dlsym(c_null_ptr, c_name)
    if (c_associated(address)) then
      call c_f_procpointer(address, found)
      returned = found()
    end if
    if (present(answer)) answer = returned /= 0
  end subroutine call_runtime

end module hprun

! Source that was written for hpcrun calls these with no module.

subroutine hpctoolkit_sampling_start()
  use hprun, only: hprun_sampling_start
  implicit none
  call hprun_sampling_start()
end subroutine hpctoolkit_sampling_start

subroutine hpctoolkit_sampling_stop()
  use hprun, only: hprun_sampling_stop
  implicit none
  call hprun_sampling_stop()
end subroutine hpctoolkit_sampling_stop
