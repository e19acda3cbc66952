#!/usr/bin/env bash
# Makes container images out of programs, since no registry is in reach.
#
#   images.sh disk OUT DEBIAN KUBERNETES ETCD ETCDCTL COREDNS UPGRADER NAME=MANAGER...
#       Fills OUT with what a node has before its first boot: a root for each version, with its programs, and
#       containerd/ with every image unpacked. KUBERNETES is folders of Kubernetes' programs, with colons between.
#       The example upgrader gets the last.
#   images.sh capstan OUT.tar BINARY
#       Makes the last stage of the Dockerfile around BINARY.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../../../..")

# layer FOLDER: turns it into a layer, and prints the layer's digest.
layer() {
    local digest
    chmod 755 "$1"
    digest=$(tar -C "$1" -c . | tee "$work/layer" | sha256sum | cut -d' ' -f1)
    mv "$work/layer" "$work/archive/$digest"
    rm -r "$1"
    echo "$digest"
}

# program PATH: prints the digest of a layer that has it in /usr/local/bin.
program() {
    install -D "$1" "$work/root/usr/local/bin/${2:-${1##*/}}"
    layer "$work/root"
}

# list WORD...: prints a JSON array's elements.
list() { printf '"%s",' "$@" | sed 's/,$//'; }

# image TAGS CONFIG LAYER...: adds an image to the archive.
image() {
    local tags config=config-${#images[@]}.json
    mapfile -t tags <<<"$1"
    printf '{"architecture": "amd64", "os": "linux", "config": {%s}, "rootfs": {"type": "layers", "diff_ids": [%s]}}' \
        "${2:+$2, }\"Env\": [$(list "${environment[@]}")]" "$(shift 2 && list "${@/#/sha256:}")" >"$work/archive/$config"
    images+=("{\"Config\": \"$config\", \"RepoTags\": [$(list "${tags[@]}")], \"Layers\": [$(list "${@:3}")]}")
}

archive() {
    (IFS=, && echo "[${images[*]}]") >"$work/archive/manifest.json"
    tar -C "$work/archive" -c .
}

# BusyBox and install, as in the example upgrader's Alpine; iptables for kube-proxy; and their libraries.
base_layer() {
    local programs=(/usr/bin/install /usr/sbin/xtables-nft-multi)
    install -D "$debian/bin/busybox" "$work/root/bin/busybox"
    chroot "$work/root" /bin/busybox --install -s /bin
    for file in "${programs[@]}" /lib/x86_64-linux-gnu/lib{m.so.6,resolv.so.2,pthread.so.0,dl.so.2} \
        $(chroot "$debian" ldd "${programs[@]}" | grep -o '/[^ ]* (' | tr -d '('); do
        chroot "$debian" cat "$file" | install -D /dev/stdin "$work/root$file"
    done
    (cd "$debian" && cp -a --parents usr/lib/x86_64-linux-gnu/xtables etc/protocols "$work/root")
    for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$work/root/usr/sbin/$name"; done
    mkdir "$work/root"/{tmp,run}
    layer "$work/root"
}

# kubeadm's health check runs it with an argument, and expects it to end. A shutdown expects it to heed SIGTERM.
pause_layer() {
    printf '#!/bin/sh\ntrap exit TERM\n[ $# != 0 ] || { sleep inf & wait; }\n' | install -D /dev/stdin "$work/root/pause"
    layer "$work/root"
}

version_of() { "$1/kubeadm" version --output=short; }

# wanted NAME FOLDER...: prints the names under which those versions of kubeadm ask for an image.
wanted() {
    local folder
    for folder in "${@:2}"; do
        "$folder/kubeadm" config images list --kubernetes-version="$(version_of "$folder")" | grep "/$1:"
    done | sort -u
}

# Once for all nodes, each of which would otherwise unpack a gigabyte.
unpack() {
    mkdir "$1"
    mount -t proc proc "$debian/proc"
    mount -t tmpfs tmpfs "$debian/run"
    mount --bind "$1" "$debian/mnt"
    cp "$repository/test/e2e/nodes/lab/root/etc/containerd/config.toml" "$debian/run"
    chroot "$debian" containerd --config=/run/config.toml --root=/mnt &
    archive | chroot "$debian" ctr --connect-timeout=2m --namespace=k8s.io images import -
    kill $!
    wait $!
}

disk() {
    local debian=$1 etcd=$3 etcdctl=$4 coredns=$5 upgrader=$6 base kubernetes
    IFS=: read -ra kubernetes <<<"$2"
    environment+=(GOGC=200 GOMAXPROCS=1) # Many nodes share a few cores.
    base=$(base_layer)
    image "$(wanted pause "${kubernetes[@]}" && echo lab.test/pause:1)" '"Entrypoint": ["/pause"]' "$base" "$(pause_layer)"
    image lab.test/busybox:1 '' "$base"
    image "$(wanted etcd "${kubernetes[@]}")" '' "$base" "$(program "$etcd" etcd)" "$(program "$etcdctl" etcdctl)"
    image "$(wanted coredns "${kubernetes[@]}")" '"Entrypoint": ["coredns"]' "$base" "$(program "$coredns" coredns)"
    for folder in "${kubernetes[@]}"; do
        for name in kube-{apiserver,controller-manager,scheduler,proxy}; do
            image "$(wanted "$name" "$folder")" '' "$base" "$(program "$folder/$name")"
        done
        install -D -t "$out/$(version_of "$folder")/usr/bin" "$folder"/kube{adm,let,ctl}
    done
    for manager in "${@:7}"; do
        image "lab.test/${manager%%=*}:1" '"Entrypoint": ["manager"]' "$base" "$(program "${manager#*=}" manager)"
    done
    install -D -t "$work/root/opt/kubernetes" "${kubernetes[-1]}"/kube{adm,let,ctl}
    image "lab.test/upgrader:$(version_of "${kubernetes[-1]}")" '"Entrypoint": ["upgrade.sh"]' "$base" "$(program "$upgrader")"
    unpack "$out/containerd"
}

capstan() {
    instruction() { sed -n "s/^$1 //p" "$repository/Dockerfile"; }
    "$repository/scripts/image-root.sh" "$1" "$work/root"
    image lab.test/capstan:1 "\"User\": \"$(instruction USER)\", \"Entrypoint\": $(instruction ENTRYPOINT)" "$(layer "$work/root")"
    archive >"$out"
}

shopt -s inherit_errexit
umask 022
out=$2 work=$2.work images=() environment=(PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin)
trap 'rm -rf "$work"' EXIT
rm -rf "$work"
mkdir -p "$work/archive"
case $1 in
disk) disk "${@:3}" ;;
capstan) capstan "${@:3}" ;;
*) exit 2 ;;
esac
