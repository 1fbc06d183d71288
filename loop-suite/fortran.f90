! Module procedures. It prints what its profile must show, as loop.h describes.
module loops
  implicit none
contains
  subroutine spin(seconds)
    real, intent(in) :: seconds
    real :: start, now
    real, volatile :: total
    integer :: step

    total = 0
    call cpu_time(start)
    now = start
    do while (now < start + seconds)
      do step = 1, 100000
        total = total + real(step)
      end do
      call cpu_time(now)
    end do
  end subroutine spin

  subroutine long_loop()
    call spin(0.15)
    print '(a)', 'seconds 0.15 main;long_loop'
  end subroutine long_loop

  subroutine short_loop()
    call spin(0.05)
    print '(a)', 'seconds 0.05 main;short_loop'
  end subroutine short_loop
end module loops

program fortran
  use loops
  implicit none

  call long_loop()
  call short_loop()
  print '(a)', 'threads 1'
end program fortran
