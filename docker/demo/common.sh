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

use_gateway() {
  use_keys
  export AWS_ACCESS_KEY_ID=$CROWFLY_ROOT_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$CROWFLY_ROOT_SECRET_KEY
  export AWS_ENDPOINT_URL=http://127.0.0.1:${CROWFLY_LISTEN##*:} AWS_DEFAULT_REGION=us-east-1
  # The proxy that Docker may give each container has no way to this host's loopback.
  export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
}

# Debian keeps the server's programs off the PATH, in a folder for each release.
use_postgres() {
  local folders=(/usr/lib/postgresql/*/bin)
  export PATH=${folders[-1]}:$PATH PGDATA=/var/lib/crowfly-postgres
}

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 300))
  until "${@:2}"; do
    ((SECONDS < deadline)) || { echo "Gave up waiting for $1." >&2 && exit 1; }
    sleep 0.5
  done
}

await_services() {
  local service
  for service; do await "$service" test -e "$shared/up-$service"; done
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
