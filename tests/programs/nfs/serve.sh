#!/bin/sh
# Serves NFS on a guest's own loopback. /nfs/VERSION/a and /nfs/VERSION/b share no cache, and so act
# as two clients.
set -eu

modprobe -a nfsd nfsv3 nfsv4
mkdir -p /nfs/served /run/rpcbind /var/lib/nfs/v4recovery
mount -t tmpfs tmpfs /nfs/served
mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
rpcbind
exportfs -i -o rw,fsid=0,no_subtree_check,no_root_squash 127.0.0.1:/nfs/served
rpc.mountd
# No earlier client has anything to reclaim.
echo 10 >/proc/fs/nfsd/nfsv4gracetime
rpc.nfsd 4
echo Y >/proc/fs/nfsd/v4_end_grace
for client in a b; do
    mkdir -p /nfs/3/$client /nfs/4/$client
    mount -t nfs -o vers=3,nolock,nosharecache 127.0.0.1:/nfs/served /nfs/3/$client
    mount -t nfs -o vers=4.2,nosharecache 127.0.0.1:/ /nfs/4/$client
done
