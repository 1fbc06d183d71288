! Computes for 0.1 s before, 0.2 s between and 0.1 s after its calls to start and stop.
program phases
  use hprun
  implicit none
  external :: hpctoolkit_sampling_stop

  call compute(0.1)
  call hprun_sampling_start()
  write (*, '(i1)', advance='no') merge(1, 0, hprun_sampling_is_active())
  call compute(0.2)
  call hpctoolkit_sampling_stop()
  write (*, '(i1)') merge(1, 0, hprun_sampling_is_active())
  call compute(0.1)

contains

  subroutine compute(seconds)
    real, intent(in) :: seconds
    real :: start, now
    real, volatile :: total
    integer :: step

    total = 0
    call cpu_time(start)
    do
      do step = 1, 100000
        total = total + 1
      end do
      call cpu_time(now)
      if (now - start >= seconds) exit
    end do
  end subroutine compute

end program phases
