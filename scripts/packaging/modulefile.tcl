#%Module1.0
# For Environment Modules and Lmod. It finds the installation from its own place,
# PREFIX/share/modulefiles/hprun/VERSION, so link to it rather than copy it.

# `file normalize` follows a link in every part of a path but the last.
set prefix [file normalize $ModulesCurrentModulefile/last]
for {set level 0} {$level < 5} {incr level} {
    set prefix [file dirname $prefix]
}

proc ModulesHelp {} {
    puts stderr "Profile a program:  mpiexec -n 4 hprun -o run1 ./app"
    puts stderr "Read the profile:   hpprof report run1"
    puts stderr "More:               man hprun, man hpprof"
}
module-whatis "A sampling call-path profiler for parallel programs"

if {![module-info mode unload] && ![module-info mode remove] && ![file exists $prefix/bin/hprun]} {
    error "$prefix/bin/hprun is missing: make this file a symbolic link to the one in the installation"
}

conflict hprun
prepend-path PATH $prefix/bin
prepend-path CPATH $prefix/include

# Setting either of these would hide the system's own folders. Without MANPATH, man follows PATH.
if {[info exists env(MANPATH)]} {
    prepend-path MANPATH $prefix/share/man
}
if {[info exists env(XDG_DATA_DIRS)]} {
    prepend-path XDG_DATA_DIRS $prefix/share
}
