# shellcheck shell=bash
# Test tools that are newer than the distribution's. They live in the user's cache folder. Needs $root and packages.sh.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/crowfly
venv=$cache/venv

# install_venv FOLDER REQUIREMENTS MODULE. Importing the module shows that the folder's Python still works.
install_venv() {
  local folder=$1 wanted=${root:?}/$2
  install_packages python3-venv ca-certificates || return
  if cmp -s "$wanted" "$folder/requirements.txt" && "$folder/bin/python" -c "import $3" 2>/dev/null; then return; fi
  say "Installing Python tools in $folder"
  /usr/bin/python3 -m venv --upgrade "$folder" &&
    "$folder/bin/python" -m pip install --quiet --upgrade --requirement "$wanted" &&
    cp "$wanted" "$folder/requirements.txt"
}

install_python_tools() { install_venv "$venv" test/requirements.txt pytest; }

install_pypi_clients() { install_venv "$cache/pypi-clients" test/e2e/clients/requirements.txt s3fs; }

has_current_aws_cli() { [[ -x $cache/awscli/bin/aws ]]; }

install_current_aws_cli() {
  has_current_aws_cli || micromamba create --yes --quiet --prefix "$cache/awscli" --channel conda-forge 'awscli>=2.23'
}

has_conda_clients() { cmp -s "$root/test/e2e/clients/environment.yml" "$cache/conda-clients/environment.yml"; }

install_conda_clients() {
  if has_conda_clients; then return; fi
  say "Installing conda-forge's clients in $cache/conda-clients"
  local wanted=$root/test/e2e/clients/environment.yml
  rm -rf "$cache/conda-clients" &&
    PIP_QUIET=1 PIP_ROOT_USER_ACTION=ignore \
      micromamba create --yes --quiet --prefix "$cache/conda-clients" --file "$wanted" &&
    cp "$wanted" "$cache/conda-clients/environment.yml"
}
