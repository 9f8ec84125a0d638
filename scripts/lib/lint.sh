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

lint_clang_tidy() {
  source_files '*.cpp' |
    xargs -0 -n 1 -P "$(job_count)" clang-tidy-19 -p build --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_shellcheck() { files_in sh 'bash|sh' | xargs -0 shellcheck --external-sources; }

lint_ruff() {
  files_in py python3 | xargs -0 "${venv:?}/bin/ruff" check &&
    files_in py python3 | xargs -0 "$venv/bin/ruff" format --check
}

# Tests need no annotations. The benchmarks are programs like any other.
lint_mypy() {
  local file typed=()
  while IFS= read -r -d '' file; do
    if [[ $file != test/* || $file == test/bench/* ]]; then typed+=("$file"); fi
  done < <(files_in py python3)
  "$venv/bin/mypy" "${typed[@]}"
}
