#!/bin/sh
# Upgrades one kubeadm node, as a Job of Capstan's: first kubeadm and what it manages, then the kubelet.
# Every step can be repeated, so a retry starts from the top. Arguments go to `kubeadm upgrade`.
set -eu

version=${CAPSTAN_VERSION:?is not set: this script runs as a Job of Capstan}
first=${CAPSTAN_FIRST:?is not set: this script runs as a Job of Capstan}
bin_dir=${BIN_DIR:-/usr/bin} # where the node keeps its Kubernetes binaries
host=${HOST_ROOT:-/host}
payload=${PAYLOAD_DIR:-/opt/kubernetes}
export PATH="$PATH:$bin_dir" # kubeadm's preflight runs the node's kubelet by name

fail() {
    echo "upgrade: $1" >&2
    exit 1
}

on_host() {
    echo "+ $*"
    chroot "$host" "$@"
}

# By renaming: a running binary cannot be written to, and an interrupted copy must not take its place.
put() {
    install -m 0755 "$payload/$1" "$host$bin_dir/.$1.new"
    sync "$host$bin_dir/.$1.new" # this file alone: a stale network mount would hang a full sync
    mv -f "$host$bin_dir/.$1.new" "$host$bin_dir/$1"
}

packed=$("$payload/kubeadm" version --output=short)
[ "$packed" = "$version" ] || fail "this image holds $packed, not $version; put {version} in upgrade.inPlace.job.image"
[ -f "$host$bin_dir/kubelet" ] || fail "the node has no $bin_dir/kubelet; set BIN_DIR in upgrade.inPlace.job.env"

put kubeadm
if [ "$first" = true ]; then
    on_host "$bin_dir/kubeadm" upgrade apply "$version" --yes "$@"
else
    on_host "$bin_dir/kubeadm" upgrade node "$@"
fi

# The kubelet comes last, because its new version is what tells Capstan that the node is done.
put kubectl
put kubelet
on_host systemctl daemon-reload
on_host systemctl restart kubelet
