! Rank 0 waits in a barrier while rank 1 works.
program lagging
  use mpi
  implicit none
  integer :: rank, error
  real :: start, now

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call cpu_time(start)
  now = start
  do while (rank == 1 .and. now < start + 0.3)
    call cpu_time(now)
  end do
  call mpi_barrier(mpi_comm_world, error) ! the barrier
  call mpi_finalize(error)
end program
