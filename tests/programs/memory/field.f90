program field
    implicit none
    real(8), allocatable, save :: values(:)

    allocate (values(500000))
    call random_number(values)
    if (sum(values) < 0) stop 1
end program field
