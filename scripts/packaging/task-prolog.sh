#!/bin/sh
# Has every MPI launch measured. Copy this file, set these two lines, and name it as TaskProlog in
# slurm.conf. Slurm puts the lines that it prints into the environment of each task and batch script.
hprun=/opt/hprun/bin/hprun
set -- -o /scratch/hprun

# The user's own `hprun --env` wins.
if [ -z "${HPRUN_AUTO-}" ] && lines=$("$hprun" --env "$@" 2>/dev/null); then
    eval "$lines"
    for name in HPRUN_AUTO HPRUN_AUTO_ROOT HPRUN_AUTO_OPTIONS LD_PRELOAD; do
        eval "printf 'export %s=%s\\n' $name \"\$$name\""
    done
fi
# Any other status would fail the task.
exit 0
