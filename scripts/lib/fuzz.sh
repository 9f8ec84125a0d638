# shellcheck shell=bash
# The fuzz suite of scripts/test. Needs runner.sh, packages.sh and compile.sh.

# Each is some five seconds' work.
declare -A fuzz_runs=([authorisation]=10000 [aws_chunked]=5000 [aws_config]=50000 [conditions]=60000 [form_policy]=30000
  [forms]=20000 [journal]=20000 [messages]=30000 [nvme_handshake]=30000 [nvme_host]=25000 [nvme_target]=10000
  [policy]=20000 [stored_forms]=60000 [typed_values]=30000)

# run_fuzzer NAME. A run for a time keeps its corpus, to go on from next time.
run_fuzzer() {
  local program=${root:?}/build/fuzz/bin/fuzz-$1 folder=${scratch:?}/fuzz/$1 limits=(-seed=1 "-runs=${fuzz_runs[$1]:?}")
  if [[ -n ${CROWFLY_FUZZ_SECONDS:-} ]]; then
    folder=$root/build/fuzz/work/$1
    limits=("-max_total_time=$CROWFLY_FUZZ_SECONDS")
  fi
  mkdir -p "$folder/corpus" "$root/build/fuzz/findings"
  "$program" --prepare "$folder" &&
    UBSAN_OPTIONS=print_stacktrace=1 "$program" "${limits[@]}" -dict="$folder/dictionary" -max_len=8192 -timeout=60 \
      -reload=0 -artifact_prefix="$root/build/fuzz/findings/$1-" "$folder/corpus"
}

# report_fuzzer NAME
report_fuzzer() {
  if [[ -f $scratch/$1.passed ]]; then
    grep -E '^#[0-9]+\s+DONE' "$scratch/$1.log"
  else
    tail -n 80 "$scratch/$1.log"
    return 1
  fi
}

prepare_fuzz() {
  install_build_packages && install_packages clang-19 libclang-rt-19-dev llvm-19 && configure fuzz -DCROWFLY_WERROR=ON
}

build_fuzzers() { once prepare_fuzz && compile "$root/build/fuzz"; }

suite_fuzz() {
  local source name names=() running=0
  if [[ ! ${CROWFLY_FUZZ_SECONDS:-1} =~ ^[1-9][0-9]*$ ]]; then
    say "CROWFLY_FUZZ_SECONDS must be a whole number of seconds, above 0."
    return 1
  fi
  build_fuzzers || return
  for source in test/fuzz/*_fuzzer.cpp; do names+=("$(basename "$source" _fuzzer.cpp)"); done
  # In a subshell, which has no other suite's jobs to wait for.
  (
    for name in "${names[@]}"; do
      if ((running++ >= $(job_count))); then wait -n || true; fi
      { run_fuzzer "$name" && touch "$scratch/$name.passed"; } >"$scratch/$name.log" 2>&1 &
    done
    wait
  )
  for name in "${names[@]}"; do check "fuzz-$name" report_fuzzer "$name"; done
}
