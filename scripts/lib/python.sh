# shellcheck shell=bash
# The suites of scripts/test for the Python package. Needs its functions, and its other libraries.

python=${cache:?}/python

# Builds it once, however many suites need it. The SDK's files come from ccache, once `build release` has run.
build_wheel() {
  if [[ ! -v wheel ]]; then
    wheel=$("${root:?}/scripts/wheel" 2>"${scratch:?}/wheel.log") || cat "$scratch/wheel.log" >&2
  fi
  [[ -f $wheel ]]
}

install_python_package() {
  install_venv "$python" test/python/requirements.txt pytest && build_wheel && install_wheel "$python" "$wheel"
}

suite_python() {
  install_packages git openssl python3-boto3 && build release && once install_python_package &&
    install_pypi_clients && install_wheel "$cache/pypi-clients" "$wheel" || return
  CROWFLY_WHEEL=$wheel pytest_in "$python" python test/python --ignore test/python/pytorch
}

suite_pytorch() {
  if ! can_have_pytorch; then
    skip "This suite needs micromamba on the PATH, to install conda-forge's PyTorch in ${pytorch:?}."
    return
  fi
  # The clients' environment has a newer Python, and another PyTorch, to try the same wheel on.
  install_packages git openssl && install_python_tools && install_pytorch && install_conda_clients &&
    build release && build_wheel && install_wheel "$pytorch" "$wheel" || return
  CROWFLY_WHEEL=$wheel pytest_in "$pytorch" pytorch test/python/pytorch
}

suite_inference() {
  if ! can_have_inference_engines; then
    skip "This suite needs micromamba on the PATH, to install conda-forge's PyTorch in ${inference:?}."
    return
  fi
  install_packages git openssl && install_python_tools && install_inference_engines && build release && build_wheel &&
    install_wheel "$inference" "$wheel" || return
  check "mypy, with PyTorch and the engines" lint_mypy_with_engines
  pytest_in "$inference" inference test/python/inference
}
