#compdef tensorwell tensorwelld
# Completes tensorwell and tensorwelld in zsh. The programs themselves name the candidates.

_tensorwell() {
    local program=${${(Q)words[1]}/#\~/$HOME}
    local -a answer candidates
    answer=("${(@f)$($program --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
    compset -p ${#answer[2]}
    # _describe wants NAME:HELP, so a name's own colons are escaped.
    candidates=("${(@)${(@)answer[3,-1]//:/\\:}/$'\t'/:}")
    case $answer[1] in
    words) _describe value candidates ;;
    keys) _describe key candidates -S '' ;;
    files) _files ;;
    folders) _files -/ ;;
    *) return 1 ;;
    esac
}

if [[ ${funcstack[1]-} == _tensorwell ]]; then # loaded from $fpath, at the first Tab
    _tensorwell "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
    compdef _tensorwell tensorwell tensorwelld
fi
