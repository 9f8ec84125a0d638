# shellcheck shell=bash
# The linters, one function each. They run at the top of the source tree, and need compile.sh and tools.sh.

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

# tidy BUILD_FOLDER PATHSPEC...
tidy() {
  source_files "${@:2}" |
    nice -n 19 xargs -0 -n 1 -P "$(job_count)" "$(clang_tidy)" -p "$1" --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# lint_clang_tidy FOLDER, which has the compile commands, and in python/ those of the native module.
lint_clang_tidy() {
  local status=0 cuda
  tidy "$1" '*.cpp' ':!sdk/python' ':!test/python' || status=$?
  cuda=$("${venv:?}/bin/python" -c 'import nvidia.cuda_runtime as package; print(package.__path__[0])') &&
    "$(clang_tidy)" --quiet test/python/mock_cuda.cpp -- -std=c++20 -isystem "$cuda/include" || status=$?
  tidy "$1/python" 'sdk/python/*.cpp' && return $status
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
      sdk/python/* | test/bench/*libraries*) ;;
      test/bench/*) typed+=("$file") ;;
      test/*) ;;
      *) typed+=("$file") ;;
    esac
  done < <(files_in py python3)
  "$venv/bin/mypy" "${typed[@]}"
}

lint_mypy_with_pytorch() {
  source_files 'sdk/python/*.py' 'sdk/python/*.pyi' 'test/bench/*.py' |
    xargs -0 "$venv/bin/mypy" --python-executable "${pytorch:?}/bin/python" --cache-dir .mypy_cache/pytorch
}
