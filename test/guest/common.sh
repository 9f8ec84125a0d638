# shellcheck shell=bash
# What the guest's tests of a whole cluster share.

PATH=$(realpath "${CROWFLY_BIN:-build/bin}"):$PWD/scripts/shims:/usr/bin:/bin
HOME=$(mktemp -d -p /dev/shm)

export CROWFLY_ROOT_ACCESS_KEY=guest CROWFLY_ROOT_SECRET_KEY=long-enough-to-seal-the-master-key-$SRANDOM$SRANDOM
export AWS_ACCESS_KEY_ID=$CROWFLY_ROOT_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$CROWFLY_ROOT_SECRET_KEY
export AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Or `set -e` would end a test without a word.
set -E
trap '((BASH_SUBSHELL > 0)) || echo "FAILED with status $? on line $LINENO: $BASH_COMMAND" >&2' ERR

passed() { echo "[$SECONDS s] $*"; }

eventually() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || fail "never true: $*"
    sleep 0.5
  done
}

s3() {
  curl --silent --show-error --fail-with-body --aws-sigv4 aws:amz:us-east-1:s3 \
    --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
    "${@:2}" "$AWS_ENDPOINT_URL/$1"
}

# expect_refusal PATTERN COMMAND...
expect_refusal() {
  local output
  if output=$("${@:2}" 2>&1); then fail "succeeded: ${*:2}"; fi
  grep -qE -- "$1" <<<"$output" || fail "no '$1' in: $output"
}

# All that the kernel's target is set up with.
target_state() { (cd /sys/kernel/config/nvmet && find . -type d -o -type l | sort); }
