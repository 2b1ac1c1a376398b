# shellcheck shell=bash
# Completes tensorwell and tensorwelld in bash. The programs themselves name the candidates.

# Sets `words` to the arguments as far as the cursor, without quotes. COMP_WORDS will not do as it
# is, since bash also splits it at = and :.
_tensorwell_split() {
    local line=${COMP_LINE:0:COMP_POINT} piece
    line=${line#*"${COMP_WORDS[0]}"}
    for piece in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        if [[ $line == [[:space:]]* || ${#words[@]} == 0 ]]; then
            words+=("")
            line=${line#"${line%%[![:space:]]*}"}
        fi
        words[-1]+=${line:0:${#piece}}
        line=${line:${#piece}}
    done
    words=("${words[@]//[\"\']/}")
}

# $2 is the part of the last word that bash will replace.
_tensorwell() {
    local words=() kind kept candidate before=${COMP_LINE:0:COMP_POINT}
    COMPREPLY=()
    if [[ ${before%"$2"} =~ [\<\>][\ \"\']*$ ]]; then # a redirection
        compopt -o default
        return
    fi
    _tensorwell_split
    {
        read -r kind
        read -r kept
        while IFS=$'\t' read -r candidate _; do
            candidate=$kept$candidate
            COMPREPLY+=("${candidate#"${words[-1]%"$2"}"}")
        done
    } < <("${1/#\~/$HOME}" --complete "${words[@]}" 2>/dev/null)
    case $kind in
    keys) compopt -o nospace ;;
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    esac
}

complete -F _tensorwell tensorwell tensorwelld
