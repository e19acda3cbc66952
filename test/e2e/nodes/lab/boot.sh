#!/usr/bin/env bash
# Boots a node: systemd as the first process of a set of namespaces, on an overlay of the Debian root. Ending this
# process cuts the node's power, and running it again boots the node with what it had written. A node that shuts
# down to reboot boots again by itself, as soon as there is no file "stuck" in its /lab.
set -euo pipefail
: "${NAME:?}" "${ADDRESS:?}" "${GATEWAY:?}" "${BRIDGE:?}" "${LINK:?}" "${CGROUP:?}" "${DEBIAN:?}" "${DISK:?}" "${VERSION:?}" "${CRICTL:?}"
: "${DIR:?holds what the node writes}" "${MEMORY:?holds that part of it which is synced often}"
here=$(dirname "$0")

plug_in() {
    ip netns add "$LINK"
    ip link add "$LINK" master "$BRIDGE" up type veth peer name eth0 netns "$LINK"
    ip -netns "$LINK" -batch - <<END
link set lo up
link set eth0 up
address add $ADDRESS/24 dev eth0
route add default via $GATEWAY
END
}

# Nothing that the kernel held for one boot is left for the next.
unplug() {
    ip link delete "$LINK"
    ip netns delete "$LINK"
    find "$CGROUP" -mindepth 1 -depth -type d -delete
}

# The images are links into the one unpacked copy. Only containerd's databases are the node's own.
install_images() {
    local snapshots=io.containerd.snapshotter.v1.overlayfs blobs=io.containerd.content.v1.content/blobs/sha256
    mkdir -p "$1"/{"$snapshots/snapshots","$blobs"}
    (cd "$DISK/containerd" && cp --parents ./*/*.db "$1")
    for shared in "$DISK/containerd"/{"$snapshots/snapshots","$blobs"}/*; do
        ln -s "/images/${shared#"$DISK/containerd/"}" "$1/${shared#"$DISK/containerd/"}"
    done
}

install_system() {
    install_images "$MEMORY/containerd"
    cp -r "$here/root/." .
    cp "$CRICTL" usr/bin/crictl # Up to 1.30, kubeadm reaches containerd through it.
    mkdir -p lab images host var/lib/{containerd,kubelet,etcd} etc/cni/net.d
    echo "$NAME" >etc/hostname
    printf '127.0.0.1 localhost\n%s %s\n' "$ADDRESS" "$NAME" "$GATEWAY" mirror.lab.test >etc/hosts
    echo "nameserver $GATEWAY" >etc/resolv.conf
    tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
    # These would reach for the host's kernel, disks or console.
    systemctl() { chroot . systemctl --root=/ --quiet "$@"; }
    systemctl mask systemd-{binfmt,sysctl,modules-load,pstore,random-seed}.service systemd-journald-audit.socket \
        {proc-sys-fs-binfmt_misc.automount,sys-kernel-{debug,tracing,config}.mount} getty.target timers.target e2scrub_reap.service
    systemctl disable haproxy
    systemctl enable kubelet first-boot rebooting
}

# The host's sysctls are read-only. The kubelet insists on setting six, and gets copies of those.
mount_kernel() {
    mount -t tmpfs -o mode=755 tmpfs run
    mount -t proc proc proc
    mount --bind proc/sys/net proc/sys/net
    mount --rbind proc/sys proc/sys
    mount -o remount,bind,ro proc/sys
    [[ ! -e proc/sysrq-trigger ]] || mount --bind -o ro proc/sysrq-trigger proc/sysrq-trigger
    for sysctl in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
        cat "proc/sys/$sysctl" >"run/${sysctl##*/}"
        mount --bind "run/${sysctl##*/}" "proc/sys/$sysctl"
    done
    cat proc/sys/kernel/random/uuid >run/boot_id
    mount --bind run/boot_id proc/sys/kernel/random/boot_id
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    echo 1 >proc/sys/net/ipv4/ip_forward
}

mount_devices() {
    mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/{null,zero,full,random,urandom,tty} dev
    mkdir dev/pts dev/shm
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    ln -s null dev/kmsg
}

start_init() {
    mkdir -p "$DIR"/{root,written,work,lab} "$MEMORY"/{containerd,kubelet,etcd}
    mount -t overlay overlay -o "lowerdir=$DISK/$VERSION:$DEBIAN,upperdir=$DIR/written,workdir=$DIR/work" "$DIR/root"
    cd "$DIR/root"
    [[ -d lab ]] || install_system
    rm -f rebooting
    for state in containerd kubelet etcd; do mount --bind "$MEMORY/$state" "var/lib/$state"; done
    mount --bind -o ro "$DISK/containerd" images
    mount --bind "$DIR/lab" lab
    mount_kernel
    mount_devices
    hostname "$NAME"
    pivot_root . host
    umount --lazy /host
    mount --make-rshared /
    # In a PID namespace reboot(2) ends only that namespace. Without this capability it cannot even be called.
    exec setpriv --bounding-set=-sys_boot env -i container=lab /lib/systemd/systemd
}

umask 022
if (($$ == 1)); then
    start_init
else
    mkdir -p "$CGROUP"
    echo $$ >"$CGROUP/cgroup.procs"
    while :; do
        plug_in
        setpriv --pdeathsig=KILL nsenter --net="/run/netns/$LINK" unshare --mount --pid --uts --ipc --cgroup --fork --kill-child "$0"
        [[ -e $DIR/written/rebooting ]] || exit
        unplug
        while [[ -e $DIR/lab/stuck ]]; do sleep 1; done
    done
fi
