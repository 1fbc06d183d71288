#!/bin/sh
# Runs a command beside a Slurm of one node, which kills what is left of each step. It has no
# authentication, so it must run inside cluster.sh.
set -eu

PATH=$PATH:/usr/sbin
mkdir slurm
export SLURM_CONF="$PWD/slurm/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/slurm
SlurmdSpoolDir=$PWD/slurm
SlurmctldPidFile=$PWD/slurm/controller.pid
SlurmdPidFile=$PWD/slurm/node.pid
NodeName=head CPUs=4
PartitionName=all Nodes=head Default=YES
${MORE_SLURM_CONF-}
END
slurmctld -D >slurm/controller.log 2>&1 &
slurmd -D >slurm/node.log 2>&1 &
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    sleep 0.2
done
"$@"
