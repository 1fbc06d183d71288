#!/bin/sh
# Runs a command as on a compute node: of /tmp, /var/tmp and /dev/shm it shares only the working
# directory with its caller, and /tmp is noexec.
set -eu

if [ "${1-}" != --inside ]; then
    exec unshare --mount "$0" --inside "$@"
fi
shift

mount -t tmpfs -o noexec none /tmp
mount -t tmpfs none /var/tmp
mount -t tmpfs none /dev/shm
export TMPDIR=/var/tmp/of-this-node
mkdir -p "$TMPDIR" "$PWD"
mount --no-canonicalize --bind /proc/self/cwd "$PWD"
exec "$@"
