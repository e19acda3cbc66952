# Bash completion for capstan. Commands and flags are read from its help, so they are those of the binary at hand.
# shellcheck shell=bash

_capstan_words() {
    local program=$1 command=$2 word=$3 previous=$4
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\{1,\}\) .*/\1/p'
    elif [[ $previous =~ ^(--logging-format|--output|-o)$ ]]; then
        echo text json
    elif [[ $command == schema && $previous == --name ]]; then
        echo clusterConfig capstan
    elif [[ $word == -* ]]; then
        "$program" "$command" --help | sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]\{1,\}\).*/\2/p'
    fi
}

_capstan() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    # Bash splits --flag=value into three words.
    [[ $word == = ]] && word=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    local words
    words=$(_capstan_words "${COMP_WORDS[0]}" "${COMP_WORDS[1]}" "$word" "$previous" 2>/dev/null)
    # shellcheck disable=SC2207 # The words hold no spaces, and macOS's Bash has no mapfile.
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}

# Where there is nothing to offer, file names are.
complete -o default -F _capstan capstan
