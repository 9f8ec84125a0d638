#compdef crowfly crowfly-gateway crowfly-sidecar crowfly-target crowfly-jbof
# Completes Crowfly's programs from their own --help, so it is never out of date. It asks no server.

local -a program=($words[1]) offered
local word help=$($words[1] --help 2>/dev/null)
local names='/^(Subcommands|Commands):/,/^$/s/^  ([a-z-]+).*/\1/p'

for word in $words[2,CURRENT-1]; do
  offered=($(sed -nE $names <<<$help))
  if (($offered[(Ie)$word])); then
    program+=($word)
    help=${"$($program --help 2>/dev/null)"/Commands:/}
  fi
done
[[ $PREFIX == -* ]] && names='s/^  (-[a-z], ?)?(--[a-z-]+).*/\2/p'
offered=($(sed -nE $names <<<$help))
compadd -a offered || _files
