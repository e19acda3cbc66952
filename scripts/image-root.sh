#!/usr/bin/env bash
# Usage: image-root.sh BINARY ROOT
# Fills ROOT with all that the binary needs at run time, taken from this Debian system. The Dockerfile calls it.
set -euo pipefail
binary=$1 root=$2

mapfile -t libraries < <(ldd "$binary" | grep -o '/[^ ]*')
install -D "$binary" "$root/usr/bin/capstan"
cp --dereference --parents "${libraries[@]}" /etc/ssl/certs/ca-certificates.crt /usr/lib/locale/C.utf8/LC_CTYPE "$root"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# For upgrade.windows. Of these, the first two repeat every zone, and the third is this system's own.
mkdir -p "$root/usr/share"
tar --create --directory=/usr/share --exclude=zoneinfo/{posix,right,localtime} zoneinfo | tar --extract --directory="$root/usr/share"

# Each package, where vulnerability scanners look for it, and its licence.
cp --dereference --parents /etc/os-release /etc/debian_version /usr/share/common-licenses/* "$root"
mkdir -p "$root/var/lib/dpkg/status.d"
for file in "${libraries[@]}" /usr/share/zoneinfo/zone1970.tab; do
    package=$(dpkg-query --search "*/$(basename "$(realpath "$file")")" | sed -n '/^diversion /!{s/:.*//p;q}')
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
    cp --dereference --parents "/usr/share/doc/$package/copyright" "$root"
done
