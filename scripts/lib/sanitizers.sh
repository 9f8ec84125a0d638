# shellcheck shell=bash
# The suites of scripts/test that run under sanitizers. Needs its functions, and runner.sh.

# The build is most of a part's cost. These hold the gateway, the target, the sidecar and the SDK.
part_targets=(crowfly-gateway crowfly-target crowfly-sidecar client-gateway-test)

build_part() { build "$1" "${part_targets[@]}"; }

no_sanitizer_reports() { ! grep -rs '' "${scratch:?}/reports"; }

# sanitized TESTS PRESET
sanitized() {
  install_packages postgresql && rm -rf "$scratch/reports" && mkdir "$scratch/reports" || return
  # Reports go to files, so that one from a process whose failure a test expects is not missed.
  local -x {ASAN,UBSAN,TSAN}_OPTIONS="log_path=$scratch/reports/$2:halt_on_error=1:print_stacktrace=1"
  TSAN_OPTIONS+=":suppressions=${root:?}/test/support/tsan.supp"
  "$@" || return
  check "reports of $2" no_sanitizer_reports
}

whole_tests() {
  run_ctest "$1"
  programs=$root/build/$1/bin run_e2e "e2e ($1)" test/e2e -m 'not current_cli and not release_build' &&
    programs=$root/build/$1/bin run_e2e "gateways ($1)" test/e2e/gateways
}

# The programs that a part does not build are the optimised ones.
part_tests() {
  local programs=$scratch/$1-programs target
  mkdir -p "$programs" && ln -sf "$root"/build/bin/* "$programs" || return
  for target in "${part_targets[@]}"; do ln -sf "$root/build/$1/bin/$target" "$programs"; done
  run_ctest "$1" --tests-regex '^client-gateway'
  run_e2e "e2e ($1)" test/e2e --part sanitizers && run_e2e "gateways ($1)" test/e2e/gateways --part sanitizers
}

suite_asan() { build asan && sanitized whole_tests asan; }

suite_tsan() { build tsan && sanitized whole_tests tsan; }

suite_asan_part() { build release && build_part asan && sanitized part_tests asan; }

suite_tsan_part() { build release && build_part tsan && sanitized part_tests tsan; }
