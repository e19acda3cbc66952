#!/usr/bin/env bash
# Each folder may include only the folders that come after it here.
set -euo pipefail
cd "$(dirname "$0")/.."

layers=(cli handlers controller cache addons engine model hooks capi kube proto base)
above=
status=0
for layer in "${layers[@]}"; do
    if [[ -n $above ]] && grep -rsnE "#include [\"<](capstan/|(\.\./)+)($above)/" "src/$layer" "include/capstan/$layer" | grep .; then
        echo "$layer/ includes a folder above it; the order is: ${layers[*]}"
        status=1
    fi
    above=${above:+$above|}$layer
done
exit $status
