#!/usr/bin/env bash
# Installs the Debian packages that the build, the tests and the linters need, where any is missing.
set -euo pipefail
cd "$(dirname "$0")"

if ! command -v dpkg-query >/dev/null; then
    echo "setup: not a Debian system; going on in the hope that the equivalents of scripts/packages.txt are installed"
    exit 0
fi

missing=()
while read -r package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done <packages.txt
((${#missing[@]})) || exit 0

echo "setup: installing ${missing[*]} (this can take some minutes)"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive DEBCONF_NOWARNINGS=yes \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
