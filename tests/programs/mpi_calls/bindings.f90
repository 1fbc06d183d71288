! One rank reduces through each of Fortran's three bindings, from two lines each.
subroutine old_header()
  implicit none
  ! All that this needs of mpif.h, which declares no interfaces.
  external :: mpi_allreduce
  integer :: handles(3), from(4), into(4), error
  common /shared/ handles
  from = 0
  call mpi_allreduce(from, into, 1, handles(1), handles(2), handles(3), error)
  call mpi_allreduce(from, into, 2, handles(1), handles(2), handles(3), error)
end subroutine

subroutine old_module()
  use mpi
  implicit none
  integer :: handles(3), from(4), into(4), error
  common /shared/ handles
  handles = [MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD]
  from = 0
  call MPI_Allreduce(from, into, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Allreduce(from, into, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine

program bindings
  use mpi_f08
  implicit none
  integer :: from(6), into(6), step
  from = 0
  call MPI_Init()
  do step = 1, 10
    call old_module()
    call old_header()
    call MPI_Allreduce(from, into, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Allreduce(MPI_IN_PLACE, into, 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end do
  call MPI_Finalize()
end program
