program records
    implicit none
    integer :: step, unit

    open (newunit=unit, file='records', form='unformatted')
    do step = 1, 1000
        write (unit) step
    end do
    close (unit)
end program records
