! An OpenMP stencil with calls into libm and libgfortran, for the CPU seconds given.
program stencil
  implicit none
  integer, parameter :: n = 200
  real(8) :: grid(n, n), next(n, n)
  real :: used, wanted
  character(32) :: text
  integer :: i, j

  call get_command_argument(1, text)
  read (text, *) wanted
  call random_number(grid)
  next = grid
  used = 0
  do while (used < wanted)
    !$omp parallel do private(i)
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = sin(grid(i - 1, j) + grid(i + 1, j)) + exp(-grid(i, j - 1)*grid(i, j + 1))
      end do
    end do
    grid = tanh(matmul(next, next)/n)
    write (text, '(f12.4)') sum(grid)
    call cpu_time(used)
  end do
end program stencil
