# Bash completion for capstan. Commands and flags are read from its help, so they are those of the binary at hand.
# shellcheck shell=bash

# Offers a Cluster, an approval or a policy, if the command's usage has one in the place of the word that is being typed.
_capstan_names() {
    local program=$1 command=$2 help word i words=() flags=() arguments=() usage=()
    help=$("$program" "$command" --help)
    read -ra usage <<<"$(sed -n '2s/^[^]]*] //p' <<<"$help")"

    # Bash has split the words at each = and :, which a context's name may hold.
    for ((i = 2; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]/#\~/$HOME}
        if ((i > 2)) && [[ $word == [=:] || ${COMP_WORDS[i - 1]} == [=:] ]]; then
            words[${#words[@]} - 1]+=$word
        else
            words+=("$word")
        fi
    done
    for ((i = 0; i < ${#words[@]}; i++)); do
        word=${words[i]}
        # The next word is the value of a flag that has one in the help.
        if [[ $word =~ ^-[a-z-]+$ && $help =~ \ $word(,\ --[a-z-]+)?= ]]; then
            ((++i))
            word+="=${words[i]-}"
        fi
        # The word that is being typed is a flag's value.
        [[ $word == -*= ]] && return
        case $word in
        -n* | --namespace=* | --context=* | --kubeconfig=*) flags+=("$word") ;;
        -*) ;;
        *) arguments+=("$word") ;;
        esac
    done
    word=${usage[${#arguments[@]}]-}
    [[ $word == *POLICY* ]] && flags+=(--policies)
    if [[ $word =~ CLUSTER|APPROVAL|POLICY ]]; then
        "$program" __names "${flags[@]}" "${arguments[@]}" </dev/null | grep -x '[a-z0-9.-]*'
    fi
}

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
    else
        _capstan_names "$program" "$command"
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
