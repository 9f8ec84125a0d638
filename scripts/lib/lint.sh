# shellcheck shell=bash
# The suites lint and tidy of scripts/test. Needs its functions, and its other libraries.

# Ended by NULs. New files count before they are added to git.
source_files() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -r -d '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file"; fi
  done
}

# Many scripts have no extension, so they are known by their first line.
files_in() {
  local extension=$1 interpreter=$2 file
  source_files | while IFS= read -r -d '' file; do
    if [[ $file == *.$extension ]] || head -n 1 "$file" | grep -qE "^#!.*\b($interpreter)\b"; then
      printf '%s\0' "$file"
    fi
  done
}

lint_clang_format() { source_files '*.cpp' '*.h' | xargs -0 clang-format-19 --dry-run --Werror; }

# 22 leaves the system's headers alone, and so takes under half of 19's time. Not every system has it.
install_clang_tidy() { install_packages clang-tidy-22 || install_packages clang-tidy-19; }

clang_tidy() { command -v clang-tidy-22 || echo clang-tidy-19; }

# The native module is configured only for its compile commands.
prepare_tidy() {
  install_packages git && install_clang_tidy && install_python_tools && install_wheel_tools &&
    configure_with_tests release && configure python -DPython_EXECUTABLE="${wheel_tools:?}/bin/python"
}

tidy_units() {
  source_files '*.cpp' ':!*/mock_cuda.cpp' | xargs -0 "${venv:?}/bin/python" scripts/lib/tidy.py \
    --program "$(clang_tidy)" --jobs "$(job_count)" --build build --build build/python
}

# Against NVIDIA's header, as the Python tests compile it.
tidy_mock_driver() {
  local cuda
  cuda=$("$venv/bin/python" -c 'import nvidia.cuda_runtime as package; print(package.__path__[0])') &&
    "$(clang_tidy)" --quiet test/python/mock_cuda.cpp -- -std=c++20 -isystem "$cuda/include"
}

lint_shellcheck() { files_in sh 'bash|sh' | xargs -0 shellcheck --external-sources; }

lint_ruff() {
  files_in py python3 | xargs -0 "${venv:?}/bin/ruff" check &&
    files_in py python3 | xargs -0 "$venv/bin/ruff" format --check
}

# Tests need no annotations. The benchmarks are programs like any other. What needs PyTorch's types is left to the next.
lint_mypy() {
  local file typed=()
  while IFS= read -r -d '' file; do
    case $file in
      sdk/python/* | test/bench/*libraries* | test/bench/compare_inference.py | test/bench/gpu*.py) ;;
      test/bench/first_token.py | test/bench/vllm_program.py) ;;
      test/bench/*) typed+=("$file") ;;
      test/*) ;;
      *) typed+=("$file") ;;
    esac
  done < <(files_in py python3)
  "$venv/bin/mypy" "${typed[@]}"
}

# The inference suite's environment has all the libraries that the package and the benchmarks import.
lint_mypy_with_engines() {
  source_files 'sdk/python/*.py' 'sdk/python/*.pyi' 'test/bench/*.py' |
    xargs -0 "$venv/bin/mypy" --python-executable "${inference:?}/bin/python" --cache-dir .mypy_cache/inference
}

suite_lint() {
  install_packages git clang-format-19 shellcheck && install_python_tools && git rev-parse --git-dir >/dev/null || return
  check clang-format lint_clang_format
  check shellcheck lint_shellcheck
  check ruff lint_ruff
  check mypy lint_mypy
}

suite_tidy() {
  once prepare_tidy || return
  check clang-tidy tidy_units
  check "clang-tidy, on the mock driver" tidy_mock_driver
}
