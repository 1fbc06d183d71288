#!/bin/sh
# Submits an array of one job that hangs, and looks at it in each way. Usage: slurm_job.sh HPRUN HPPROF PROGRAM
set -eu
hprun=$1 hpprof=$2

job=$(sbatch --parsable --array 7 -n 2 -o out --wrap "srun -u --mpi=pmi2 $3")
until grep -qs ready out; do sleep 0.1; done
beside() {
    srun --overlap --jobid "$job" --ntasks-per-node=1 -n 1 "$@"
}
"$hpprof" status --json --slurm-job "${job}_7" >array.json
"$hpprof" status --json --slurm-job "$job.0" >step.json
# The shell is a rank too, of a second step.
beside sh -c '"$@"; exit' sh "$hpprof" status --json --slurm-job "$job" >shell.json
beside "$hprun" --slurm-job "$job" --duration 300ms -o profile
