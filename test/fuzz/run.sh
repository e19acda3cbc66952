#!/usr/bin/env bash
# run.sh TARGET SECONDS fuzzes one target. Its corpus grows under build/fuzz from one run to the next.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=$1
corpus=build/fuzz/corpus/$target
log=build/fuzz/$target.log
mkdir -p "$corpus"

# Binary seeds are kept as text, with printf's escapes and lines broken anywhere between them.
for seed in "test/fuzz/seeds/$target"/*; do
    if [[ $seed == *.escaped ]]; then
        printf '%b' "$(tr -d '\n' <"$seed")" >"$corpus/${seed##*/}"
    else
        cp "$seed" "$corpus"
    fi
done

if ! G_SLICE=always-malloc G_DEBUG=fatal-warnings "build/fuzz/${target}_fuzz" -max_total_time="$2" -max_len=8192 -timeout=20 \
    -malloc_limit_mb=256 -dict=test/fuzz/words.dict -artifact_prefix="build/fuzz/$target-" "$corpus" >"$log" 2>&1; then
    tail -n 80 "$log"
    exit 1
fi
echo "  FUZZ $target: $(grep '^Done' "$log")"
