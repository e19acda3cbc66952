#!/usr/bin/env bash
# Runs the named make targets, each a suite of tests, and ends with one count of them all.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

mkdir -p build
log=build/test.log
status=0
: >"$log"
for suite in "$@"; do
    "${MAKE:-make}" --no-print-directory -j"$(nproc)" "$suite" 2>&1 | tee -a "$log" || status=1
done

passed=$(grep -cE '^(\[       OK \]|--- PASS)' "$log")
failed=$(grep -E '^(\[  FAILED  \] [a-z]|--- FAIL)' "$log" | sort -u | wc -l)
# A build error or a crash names no test, and must still count.
((status == 0 || failed > 0)) || failed=1
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
