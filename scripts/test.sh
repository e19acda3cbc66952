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

# Tests that run side by side scatter their output, so what each failed one said last is repeated at the end.
awk '/^=== (NAME|CONT|RUN) / { test = $3 }
     /^    [a-z_]+\.go:[0-9]+: / { said[test, ++count[test]] = substr($0, 1, 600) }
     /^ *--- FAIL: / { print "Failed: " $3; for (i = count[$3] - 4; i <= count[$3]; i++) if (i > 0) print said[$3, i] }' "$log"

passed=$(grep -cE '^(\[       OK \]|--- PASS)' "$log")
failed=$(grep -E '^(\[  FAILED  \] [a-z]|--- FAIL)' "$log" | sort -u | wc -l)
# A build error or a crash names no test, and must still count.
((status == 0 || failed > 0)) || failed=1
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
