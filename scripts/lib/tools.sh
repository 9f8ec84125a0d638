# shellcheck shell=bash
# Test tools that are newer than the distribution's. They live in the user's cache folder. Needs $root and packages.sh.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/crowfly
venv=$cache/venv

install_python_tools() {
  local wanted=${root:?}/test/requirements.txt
  install_packages python3-venv ca-certificates || return
  if cmp -s "$wanted" "$venv/requirements.txt" && "$venv/bin/python" -c 'import pytest' 2>/dev/null; then return; fi
  say "Installing Python tools in $venv"
  /usr/bin/python3 -m venv --upgrade "$venv" &&
    "$venv/bin/python" -m pip install --quiet --upgrade --requirement "$wanted" &&
    cp "$wanted" "$venv/requirements.txt"
}

has_current_aws_cli() { [[ -x $cache/awscli/bin/aws ]]; }

install_current_aws_cli() {
  has_current_aws_cli || micromamba create --yes --quiet --prefix "$cache/awscli" --channel conda-forge 'awscli>=2.23'
}
