#%Module1.0
# Has every MPI launch measured. Copy this file into the site's tree, and set these two lines.
set hprun /opt/hprun/bin/hprun
set options {-o /scratch/hprun}

module-whatis "Profiles every MPI launch; set HPRUN_DISABLE=1 to opt out"

# A shell reads what hprun prints, and gives the values back a line each.
set script {
    unset LD_PRELOAD
    eval "$("$0" --env "$@" 2>/dev/null)"
    printf '%s\n' "$LD_PRELOAD" "$HPRUN_AUTO" "$HPRUN_AUTO_ROOT" "$HPRUN_AUTO_OPTIONS"
}
if {![catch {exec /bin/sh -c $script $hprun {*}$options} lines]} {
    lassign [split $lines \n] library command root words
    if {$library ne ""} {
        append-path LD_PRELOAD $library
        setenv HPRUN_AUTO $command
        setenv HPRUN_AUTO_ROOT $root
        setenv HPRUN_AUTO_OPTIONS $words
    }
}
