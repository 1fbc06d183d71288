! Two nested loops, of which OpenMP shares out the outer one.
program nested
  implicit none
  integer, parameter :: n = 10000
  real(8) :: x(n)
  integer :: i, j

  x = 0
  !$omp parallel do private(j)
  do i = 1, n
    do j = 1, i ! inner loop
      x(i) = x(i) + sqrt(dble(i + j)) / j
    end do
  end do
  print *, sum(x)
end program
