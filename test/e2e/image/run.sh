#!/usr/bin/env bash
# Builds the Dockerfile with neither an engine nor a registry, on a base from debootstrap, and tests the image.
set -euo pipefail
cd "$(dirname "$0")/../../.."

if ((EUID != 0)); then
    echo "test-image: run this as root, which debootstrap and chroot need" >&2
    exit 1
fi
if ! command -v buildah >/dev/null || ! command -v debootstrap >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah debootstrap >/dev/null
fi

work=$(mktemp -d -p /var/tmp capstan-image-XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$work/storage.conf
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/graph"\nrunroot = "%s/run"\n' "$work" "$work" >"$CONTAINERS_STORAGE_CONF"

echo "test-image: making a Debian 12 base"
debootstrap --variant=minbase bookworm "$work/base" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base" /
buildah commit --quiet --rm "$base" localhost/base >/dev/null

buildah build --pull-never --build-arg BASE_IMAGE=localhost/base --tag localhost/capstan .
CAPSTAN_IMAGE=localhost/capstan go -C test/e2e test -v -count=1 ./image
