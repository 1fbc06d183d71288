#!/bin/sh
# Stands in for ssh: runs the command here, under the node's name.
set -eu

while :; do
    case $1 in
    -*) shift ;;
    *) break ;;
    esac
done
node=$1
shift
exec unshare --uts sh -c "hostname $node && $*"
