#!/bin/sh
# Runs a command on "head", in a private network that also has the names "nodea" and "nodeb".
# Every process in it ends when the command does.
set -eu

if [ $$ != 1 ]; then
    [ "$(id -u)" = 0 ] || as_root=--map-root-user
    exec unshare ${as_root:+"$as_root"} --uts --net --pid --mount-proc --fork --kill-child "$0" "$@"
fi

PATH=$PATH:/usr/sbin:/sbin
hostname head
ip link add wire type veth peer name far-end
ip address add 10.9.0.1/24 dev wire
for link in lo wire far-end; do
    ip link set "$link" up
done
hosts=$(mktemp)
printf '%s\n' '127.0.0.1 localhost' '10.9.0.1 head' '10.9.0.2 nodea' '10.9.0.3 nodeb' >"$hosts"
mount --bind "$hosts" /etc/hosts
rm "$hosts"
"$@"
