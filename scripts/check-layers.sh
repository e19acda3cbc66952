#!/usr/bin/env bash
# Checks the structure that docs/architecture.md describes. `make lint-layers` builds the objects that this reads.
set -euo pipefail
shopt -s nullglob globstar
cd "$(dirname "$0")/.."

layers=(cli node handlers controller cache rollout addons engine model hooks capi kube proto base)
pure=(rollout addons engine model capi)
without_cycles=(addons engine)

# Of kube/, a pure folder may include only what describes an object or a request.
harmless_headers='kube/(record|request|resource)\.h'
impure_system_headers='curl/.*|event2/.*|time\.h|sys/time\.h|sys/socket\.h|unistd\.h'
impure_symbols='curl_.*|socket|connect|clock_(now|monotonic)_ms|clock_gettime|gettimeofday|time|timespec_get'
impure_symbols+='|g_get_(real|monotonic)_time|g_date_time_new_now.*'

# From the sources, so that the object of a deleted file does not count.
objects_of() {
    local folder source
    for folder; do
        for source in "src/$folder"/**/*.c; do
            echo "build/strict/obj/${source%.c}.o"
        done
    done
}

# Prints "USER SYMBOL DEFINER" for each symbol that an object of these folders lacks. DEFINER is - if none has it.
uses_within() {
    objects_of "$@" | xargs nm --portability --print-file-name --extern-only | awk '
        { sub(/^build\/strict\/obj\//, "", $1); sub(/\.o:$/, ".c", $1) }
        $3 == "U" { user[++count] = $1; symbol[count] = $2; next }
        { definer[$2] = $1 }
        END { for (i = 1; i <= count; i++) print user[i], symbol[i], (symbol[i] in definer ? definer[symbol[i]] : "-") }'
}

# Each of the next four prints what is wrong.

upward_includes() {
    local above='' layer
    for layer in "${layers[@]}"; do
        [[ -z $above ]] ||
            grep -rsnE "#include [\"<](capstan/|(\.\./)+)($above)/" "src/$layer" "include/capstan/$layer" || true
        above=${above:+$above|}$layer
    done
}

impure_includes() {
    local folder object
    for folder in "${pure[@]}"; do
        grep -rsnE "#include <($impure_system_headers)>" "src/$folder" "include/capstan/$folder" || true
    done
    # The compiler's list also has what comes in through other headers.
    for object in $(objects_of "${pure[@]}"); do
        grep -oHE 'kube/\w+\.h' "${object%.o}.d" | grep -vE "$harmless_headers" | sort -u || true
    done
}

# Follows calls from file to file. It stops at base/clock.c, which also holds the pure parsing of times.
impure_calls() {
    uses_within "${layers[@]}" | awk -v pure="^src/($(IFS='|' && echo "${pure[*]}"))/" -v impure="^($impure_symbols)\$" '
        { user[NR] = $1; symbol[NR] = $2; definer[NR] = $3 }
        $2 ~ impure && $1 != "src/base/clock.c" { reaches[$1] = $2 }
        END {
            do {
                found = 0
                for (i = 1; i <= NR; i++)
                    if (definer[i] in reaches && !(user[i] in reaches)) {
                        reaches[user[i]] = symbol[i] " -> " reaches[definer[i]]
                        found = 1
                    }
            } while (found)
            for (file in reaches)
                if (file ~ pure)
                    print file ": " reaches[file]
        }'
}

call_cycles() {
    uses_within "$1" | awk '$3 != "-" { print $1, $3 }' | { tsort >/dev/null || true; } 2>&1
}

status=0
report() {
    [[ -n $findings ]] || return 0
    printf '%s:\n%s\n' "$1" "$findings"
    status=1
}

findings=$(upward_includes)
report "A folder may include only those after it in: ${layers[*]}"
findings=$(impure_includes)
report "These folders may include neither the API client nor the clock: ${pure[*]}"
findings=$(impure_calls)
report "These folders may call neither the API client nor the clock: ${pure[*]}"
for folder in "${without_cycles[@]}"; do
    findings=$(call_cycles "$folder")
    report "The files of $folder/ may not call each other in a circle"
done
exit $status
