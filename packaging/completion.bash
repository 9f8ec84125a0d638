# shellcheck shell=bash
# Completes Crowfly's programs from their own --help, so it is never out of date. It asks no server.

_crowfly_commands() { sed -nE '/^(Subcommands|Commands):/,/^$/s/^  ([a-z-]+).*/\1/p'; }

_crowfly() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} program=("$1") help word words
  help=$("$1" --help 2>/dev/null)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if _crowfly_commands <<<"$help" | grep -qxF -- "$word"; then
      program+=("$word")
      help=$("${program[@]}" --help 2>/dev/null)
      if [[ $1 == *jbof ]]; then help=${help/Commands:/}; fi
    fi
  done
  case $previous/$current in
    --path/*) words='auto direct gateway' ;;
    --consistency/*) words='strong cached' ;;
    --log-level/*) words='debug info warn error' ;;
    --log-format/*) words='text json' ;;
    bench/[!-]* | bench/) words='get put list' ;;
    */-*) words=$(sed -nE 's/^  (-[a-z], ?)?(--[a-z-]+).*/\2/p' <<<"$help") ;;
    *) words=$(_crowfly_commands <<<"$help") ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _crowfly crowfly crowfly-gateway crowfly-sidecar crowfly-target crowfly-jbof
