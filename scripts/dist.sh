#!/usr/bin/env bash
# Usage: dist.sh VERSION
# Writes a release's files to dist/. Needs a Git checkout, and helm on PATH or in $HELM.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 helm=${HELM:-helm} contract=${CONTRACT:-v1beta2}

die() {
    echo "dist: $*" >&2
    exit 1
}

command -v "$helm" >/dev/null || die "$helm not found; install Helm, or name it in HELM"
[[ $contract == v1beta[12] ]] || die "CONTRACT is $contract; give v1beta1 or v1beta2"
[[ -e .git ]] || die "not a Git checkout; the source archive holds the files that Git tracks"
for field in version appVersion; do
    grep -qxF "$field: $version" charts/capstan/Chart.yaml || die "$field in charts/capstan/Chart.yaml is not $version"
done

# clusterctl reads a local provider from <label>/<version>/.
provider=dist/runtime-extension-capstan/v$version
rm -rf dist
mkdir -p "$provider"

git ls-files -z | tar --create --null --files-from=- --transform="s,^,capstan-$version/,S" --owner=0 --group=0 \
    --numeric-owner --mode=go=rX --mtime="@$(git log -1 --format=%ct)" | gzip --no-name >"dist/capstan-$version.tar.gz"

"$helm" package charts/capstan --destination dist >/dev/null

{
    cat <<END
apiVersion: v1
kind: Namespace
metadata:
  name: capstan-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
    # clusterctl fills in the variable, and deletes a ClusterRole or its binding only if its name starts with the
    # namespace's. Kubernetes 1.30 is the first with the pod's preStop sleep.
    "$helm" template capstan "dist/capstan-$version.tgz" --namespace capstan-system --kube-version 1.30.0 \
        --api-versions "runtime.cluster.x-k8s.io/$contract" --set-json "image.repository=\"\${CAPSTAN_IMAGE_REPOSITORY}\"" |
        sed -E 's/^(  name: capstan)-(survey|clusters)$/\1-system-\2/'
} >"$provider/runtime-extension-components.yaml"

IFS=. read -r major minor _ <<<"$version"
cat >"$provider/metadata.yaml" <<END
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
  - major: $major
    minor: $minor
    contract: $contract
END

sums=$(cd dist && find . -type f -printf '%P\n' | sort | xargs sha256sum)
tee dist/SHA256SUMS <<<"$sums"
