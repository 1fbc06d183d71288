! Makes gdb read its commands as Fortran.
program steps
    print '(a)', 'done'
end program steps
