#!/bin/sh
# Usage: old-system.sh SYSTEM PREFIX FOLDER SCRIPT
# Runs a bash script in FOLDER on a system whose only glibc is that of the conda environment SYSTEM.
# The user is not root and has no HOME. PREFIX is read-only and has a space, and /tmp is noexec.
set -eu

if [ "$1" != --inside ]; then
    user="--setuid=65534 --setgid=65534"
    [ "$(id -u)" = 0 ] || { user="--map-user=65534 --map-group=65534" && as_root=--map-root-user; }
    exec unshare ${as_root:+"$as_root"} --mount "$0" --inside "$user" "$@"
fi
user=$2 system=$3 prefix=$4 folder=$5 script=$6
sysroot=$system/x86_64-conda-linux-gnu/sysroot
root=$folder/root

# share SOURCE TARGET [MOUNT OPTIONS]
share() {
    mkdir -p "$root$2"
    mount --rbind -o "${3-rw}" "$1" "$root$2"
}

mkdir "$root"
mount -t tmpfs -o mode=755 none "$root"
mkdir "$root/tmp" "$root/bin" "$root/etc"
mkdir -p "$root/var/tmp"
mount -t tmpfs -o noexec none "$root/tmp"
mount -t tmpfs none "$root/var/tmp"
for shared in /dev /proc /sys "$system"; do
    share "$shared" "$shared"
done
share "$sysroot/lib64" /lib64
share "$sysroot/usr" /usr
share "$prefix" "/site software" ro
mkdir "$root/job"
mount --bind "$folder" "$root/job"
ln -s "$system/bin/bash" "$root/bin/sh"
echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"

# shellcheck disable=SC2086 # `user` is a list.
exec env -i PATH="/site software/bin:$system/bin:/usr/bin" \
    unshare --root="$root" --wd=/job $user "$system/bin/bash" -ec "$script"
