! Two procedures that each contain a `step`.
subroutine brief()
  call step()
contains
  subroutine step()
    real(8), volatile :: total
    integer :: i
    total = 0
    do i = 1, 15000000
      total = total + i
    end do
  end subroutine
end subroutine

subroutine lengthy()
  call step()
contains
  subroutine step()
    real(8), volatile :: total
    integer :: i
    total = 1
    do i = 1, 30000000
      total = total - i
    end do
  end subroutine
end subroutine

program contained
  call brief()
  call lengthy()
end program
