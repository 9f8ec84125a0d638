# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this use them.
# The demo's names. Whatever it makes on the host has one of them.

interface=crowfly0
rdma_device=crowfly_rxe
subnet=192.0.2 # Reserved for documentation, and so routed nowhere.
shared=/dev/shm/crowfly
nvmet=/sys/kernel/config/nvmet

address_of() { if [[ $DEMO_TRANSPORT == rdma ]]; then echo "$subnet.1$1"; else echo "127.0.1.$1"; fi; }

use_keys() {
  export CROWFLY_ROOT_ACCESS_KEY=demo CROWFLY_ROOT_SECRET_KEY
  CROWFLY_ROOT_SECRET_KEY=$(<"$shared/secret")
}

# start_service CLEANUP: a signal ends the script, and that then runs.
start_service() {
  rm -f /tmp/ready
  trap 'exit 0' TERM INT
  # shellcheck disable=SC2064 # It is the function's name.
  trap "trap '' TERM INT; set +e; $1" EXIT
}

serve_while() {
  touch /tmp/ready
  while "$@"; do
    sleep 1 &
    wait $!
  done
}
