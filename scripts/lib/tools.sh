# shellcheck shell=bash
# Tools that are newer than the distribution's. They live in the user's cache folder. Needs $root and packages.sh.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/crowfly
venv=$cache/venv
wheel_tools=$cache/wheel-tools
pytorch=$cache/pytorch
inference=$cache/inference

with_pip() { "$1" -m pip install --quiet --upgrade "${@:2}"; }

# For a long list, or one that needs older releases, uv takes a fifth of pip's time. It reads none of pip's settings.
with_uv() { with_pip "$1" uv && "$1" -m uv pip install --quiet --upgrade --python "$@"; }

# install_venv FOLDER REQUIREMENTS MODULE [INSTALLER]. Importing the module shows that the folder's Python still works.
install_venv() {
  local folder=$1 wanted=${root:?}/$2
  install_packages python3-venv ca-certificates || return
  if cmp -s "$wanted" "$folder/requirements.txt" && "$folder/bin/python" -c "import $3" 2>/dev/null; then return; fi
  say "Installing Python tools in $folder"
  /usr/bin/python3 -m venv --upgrade "$folder" &&
    "${4:-with_pip}" "$folder/bin/python" --requirement "$wanted" &&
    cp "$wanted" "$folder/requirements.txt"
}

install_python_tools() { install_venv "$venv" test/requirements.txt pytest; }

install_pypi_clients() { install_venv "$cache/pypi-clients" test/e2e/clients/requirements.txt s3fs with_uv; }

install_s3_model() { install_venv "$cache/s3-model" test/e2e/s3-model.txt botocore; }

has_current_aws_cli() { [[ -x $cache/awscli/bin/aws ]]; }

install_current_aws_cli() {
  has_current_aws_cli || micromamba create --yes --quiet --prefix "$cache/awscli" --channel conda-forge 'awscli>=2.23'
}

# has_conda_environment FOLDER FILE
has_conda_environment() { cmp -s "$root/$2" "$1/environment.yml"; }

# install_conda_environment FOLDER FILE
install_conda_environment() {
  if has_conda_environment "$@"; then return; fi
  say "Installing $2 from conda-forge in $1"
  rm -rf "$1" &&
    PIP_QUIET=1 PIP_ROOT_USER_ACTION=ignore micromamba create --yes --quiet --prefix "$1" --file "$root/$2" >&2 &&
    cp "$root/$2" "$1/environment.yml"
}

has_conda_clients() { has_conda_environment "$cache/conda-clients" test/e2e/clients/environment.yml; }

install_conda_clients() { install_conda_environment "$cache/conda-clients" test/e2e/clients/environment.yml; }

has_admin_tools() { has_conda_environment "$cache/admin-tools" test/e2e/clients/admin-tools.yml; }

install_admin_tools() { install_conda_environment "$cache/admin-tools" test/e2e/clients/admin-tools.yml; }

can_have_pytorch() {
  has_conda_environment "$pytorch" test/python/pytorch/environment.yml || command -v micromamba >/dev/null
}

install_pytorch() { install_conda_environment "$pytorch" test/python/pytorch/environment.yml; }

has_inference_engines() {
  local folder=$root/test/python/inference
  cat "$folder"/{environment.yml,requirements.txt,engines.txt} | cmp -s - "$inference/installed.txt"
}

can_have_inference_engines() { has_inference_engines || command -v micromamba >/dev/null; }

install_inference_engines() {
  local folder=test/python/inference
  if has_inference_engines; then return; fi
  install_conda_environment "$inference" $folder/environment.yml &&
    PIP_ROOT_USER_ACTION=ignore with_pip "$inference/bin/python" uv &&
    "$inference/bin/uv" pip install --quiet --python "$inference" --requirement "$root/$folder/requirements.txt" &&
    "$inference/bin/uv" pip install --quiet --python "$inference" --no-deps --requirement "$root/$folder/engines.txt" &&
    cat "$root/$folder"/{environment.yml,requirements.txt,engines.txt} >"$inference/installed.txt"
}

install_wheel_tools() {
  # OpenSSL's static libraries need the last two on some systems.
  install_packages python3-dev zlib1g-dev libzstd-dev &&
    install_venv "$wheel_tools" scripts/lib/wheel-requirements.txt nanobind
}

# install_wheel FOLDER WHEEL. Every build has the same version, so pip must be told to replace the last.
install_wheel() {
  local pip=("$1/bin/python" -m pip install --quiet --root-user-action ignore)
  "${pip[@]}" --force-reinstall --no-deps "$2" && "${pip[@]}" "$2"
}
