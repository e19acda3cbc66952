#!/usr/bin/env bash
# Stops with one line if this machine cannot run nodes. Installs the Debian packages that building one takes.
set -euo pipefail

missing() {
    echo "real nodes need $1" >&2
    exit 1
}

# In namespaces that end with the command, so that a check changes nothing.
check() { unshare --mount --net sh -ec "$2" 2>/dev/null || missing "$1"; }

((EUID == 0)) || missing "root, to make namespaces and mounts"
[[ $(uname -sm) == "Linux x86_64" ]] || missing "Linux on x86-64"
for program in go micromamba apt-get unshare; do
    command -v "$program" >/dev/null || missing "$program on PATH"
done
unshare --mount --net --pid --uts --ipc --cgroup --fork true 2>/dev/null ||
    missing "the right to make mount, network, PID, UTS, IPC and cgroup namespaces"
cgroups=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || missing "a mounted cgroup2 hierarchy"
[[ -w $cgroups ]] || missing "the right to make a cgroup in $cgroups"

if ! command -v mmdebstrap >/dev/null || ! command -v ip >/dev/null; then
    echo "setup: installing mmdebstrap and iproute2"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends mmdebstrap iproute2 >/dev/null
fi

check "overlayfs in the kernel" \
    'mount -t tmpfs tmpfs /run; cd /run; mkdir a b c d; mount -t overlay overlay -o lowerdir=a,upperdir=b,workdir=c d'
check "veth devices in the kernel" 'ip link add one type veth peer name other'
check "bridges in the kernel" 'ip link add one type bridge'
check "bridge netfilter in the kernel (br_netfilter)" 'test -e /proc/sys/net/bridge/bridge-nf-call-iptables'
