# shellcheck shell=bash
# Runs the suites of scripts/test, and counts and times them. The records are files, which a background job can add to.

scratch=$(mktemp -d)
junit=$scratch/junit.xml
background=
touch "$scratch"/{passed,failed,skipped,times,endings}
trap '[[ -z $background ]] || kill -- "-$background" 2>/dev/null; rm -rf "$scratch"' EXIT

# fail NAME [COUNT]
fail() { echo "${2:-1} $1" >>"$scratch/failed"; }

# check NAME COMMAND...: a command that counts as one test.
check() {
  local output=$scratch/output.$BASHPID
  echo "-- $1"
  if "${@:2}" 2>&1 | tee "$output"; then
    echo 1 >>"$scratch/passed"
  else
    fail "$1"
    { echo "-- how $1 ended" && tail -n 15 "$output"; } >>"$scratch/endings"
  fi
}

# tally NAME COMMAND...: a runner that reports its tests in $junit. A test that it skips has failed.
tally() {
  local status=0 all bad
  : >"$junit"
  "${@:2}" || status=$?
  all=$(grep -o '<testcase ' "$junit" | wc -l || true)
  bad=$(grep -oE '<(failure|error|skipped)[ />]' "$junit" | wc -l || true)
  echo $((all > bad ? all - bad : 0)) >>"$scratch/passed"
  if ((status != 0 || bad > 0 || all == 0)); then fail "$1" $((bad > 0 ? bad : 1)); fi
}

# Says why some tests cannot run, which in CI is a failure.
skip() {
  say "$1"
  [[ ${CI:-} != true ]] && echo 1 >>"$scratch/skipped"
}

# once COMMAND...: later calls get the first one's status.
once() {
  local record="$scratch/once $*" status=0
  if [[ ! -f $record ]]; then
    "$@" || status=$?
    echo $status >"$record"
  fi
  return "$(<"$record")"
}

# Since boot, over all cores.
busy_and_idle_ticks() { awk '/^cpu / {print $2 + $3 + $4 + $7 + $8, $5 + $6}' /proc/stat; }

# step NAME COMMAND...: gets a line in the table of times.
step() {
  local started=$SECONDS before
  before=$(busy_and_idle_ticks)
  echo "== $1"
  "${@:2}" || fail "$1, which could not run"
  echo "$before $(busy_and_idle_ticks)" | awk -v name="$1${step_note:-}" -v seconds=$((SECONDS - started)) \
    '{busy = $3 - $1; printf "%-28s %7d %8d%%\n", name, seconds, 100 * busy / (busy + $4 - $2 + 1)}' >>"$scratch/times"
}

run() {
  local suite
  for suite; do step "$suite" "suite_${suite//-/_}"; done
}

# in_background COMMAND...: one at a time, at low priority. It has its own process group, so that all of it can be ended.
in_background() {
  local junit=$scratch/background.xml step_note=' (background)'
  set -m
  (
    set +m
    renice -n 19 -p $BASHPID >/dev/null
    "$@"
  ) </dev/null >"$scratch/background.log" 2>&1 &
  background=$!
  set +m
}

finish_background() {
  step 'waiting for the background' wait "$background"
  background=
  cat "$scratch/background.log"
}

total() { awk '{sum += $1} END {print sum + 0}' "$scratch/$1"; }

report() {
  printf '\n%-28s %7s %9s\n' suite seconds 'CPUs busy'
  cat "$scratch/times"
  printf '%-28s %7d\n\n' 'from start to end' $SECONDS
  cat "$scratch/endings" # The first time that they were printed may be thousands of lines back.
  sed -E 's/^[0-9]+/FAILED:/' "$scratch/failed"
  printf '%d passed, %d failed' "$(total passed)" "$(total failed)"
  if [[ -s $scratch/skipped ]]; then printf ', %d skipped' "$(total skipped)"; fi
  echo
  [[ ! -s $scratch/failed ]]
}
