# shellcheck shell=bash
# Completion for bash. Commands and options come from --help, so they are never out of date.

_heapspy() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words
  local command=()
  [[ $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} == [a-z]* ]] && command=("${COMP_WORDS[1]}")
  case $previous in
    -p | --pid) words=$(cd /proc && echo [0-9]*) ;;
    --name) words=$(cat /proc/[0-9]*/comm 2>/dev/null | tr -cd 'A-Za-z0-9_.+\n-' | sort -u) ;;
    --format) words="text json html junit sarif github folded pprof speedscope massif" ;;
    --breakpoints) words="jump trap" ;;
    --unwinder) words="cached ptrace" ;;
    --fail-on) words="lost growing" ;;
    --scan) words="auto always never" ;;
    --holder | --type | --why) compopt +o default 2>/dev/null ;;
    *)
      if [[ $current == -* ]]; then
        words=$("${COMP_WORDS[0]}" "${command[@]}" --help 2>/dev/null |
          sed -nE 's/^  (-.,)?(--[a-z-]+).*/\2/p')
      elif [[ $COMP_CWORD -eq 1 ]]; then
        words=$("${COMP_WORDS[0]}" --help | sed -nE '/^Subcommands/,/^$/s/^  ([a-z]+) .*/\1/p')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _heapspy heapspy
