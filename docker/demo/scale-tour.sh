# shellcheck shell=bash
# The tour of two gateways behind a balancer, which the client sources.

show_members() { show crowfly admin status | grep -E '^(\$|health|catalog|member) '; }

await "the balancer" "${here:?}/healthy" >/dev/null

step "Upload through the balancer"
head -c 4MiB /dev/urandom >model.bin
crowfly ls s3://models >/dev/null 2>&1 || show crowfly mb s3://models
show crowfly cp model.bin s3://models/ --path gateway

step "Two gateways share the catalog"
show_members

# The one that leads, whose duties the other must take over.
victim=$(crowfly admin status --json | jq -er '.gateways | select(length == 2) | max_by(.leads).name | split("/")[-1]') ||
  fail "the tour needs both gateways"
step "Stop $victim, and read through the other, on both paths"
stop_service "$victim"
read_through_gateway model.bin
read_direct model.bin

step "Write on each path, and read on the other"
for file in direct.bin plain.bin; do head -c 4MiB /dev/urandom >"$file"; done
show crowfly cp direct.bin s3://models/ --path direct
read_through_gateway direct.bin
show crowfly cp plain.bin s3://models/ --path gateway
read_direct plain.bin
show_members

step "Done. The other gateway goes on serving"
echo "docker compose run --rm --no-deps scale-client bash   # a shell with aws, crowfly and the keys"
echo "docker compose start scale-${victim#demo-}   # brings the gateway back"
