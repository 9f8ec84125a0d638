# shellcheck shell=bash
# The tour of one gateway, which the client sources.

step "Upload with the aws cli"
head -c 16MiB /dev/urandom >model.bin
crowfly ls s3://models >/dev/null 2>&1 || show crowfly mb s3://models
show aws s3 cp model.bin s3://models/ --no-progress

step "Where it lies"
show crowfly layout s3://models/model.bin

step "Read it straight from the JBOFs"
read_direct model.bin

sidecar_url=http://$CROWFLY_SIDECAR_LISTEN
step "Point the aws cli at the sidecar, $sidecar_url, and it reads from the JBOFs too"
await "the sidecar" curl --silent --fail --output /dev/null "$sidecar_url/_crowfly/ready"
AWS_ENDPOINT_URL=$sidecar_url read_past_gateway model.bin aws s3 cp s3://models/model.bin copy.bin --no-progress

step "The crowfly command finds the sidecar, and shares its cache"
read_past_gateway model.bin crowfly cp s3://models/model.bin copy.bin
grep -q 'through the sidecar' report || fail "the read did not use the sidecar"

# One that has data, so that the read must use parity.
victim=$(crowfly layout s3://models/model.bin --json | jq -r '.extents[0].subsystem | split(":")[1]')
step "Stop $victim, and read it again"
stop_service "$victim"
read_direct model.bin
show crowfly admin status | sed -n '1,2p; /^DEVICE *JBOF/,/^$/p'

step "Done. The gateway goes on serving"
echo "docker compose run --rm --no-deps ${DEMO_PREFIX:-}client bash   # a shell with aws, crowfly and the keys"
echo "docker compose start ${DEMO_PREFIX:-}${victim#demo-}   # brings the JBOF back"
