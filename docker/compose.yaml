# The demo. docs/using/demo.md explains it.
#   ./check-host && docker compose up       soft-RoCE, and the kernel's NVMe-oF target
#   docker compose --profile tcp up         NVMe/TCP, with no privileges
#   docker compose --profile scale up       the same, with two gateways, PostgreSQL and HAProxy
#
# There are no volumes, so that `down` leaves nothing. The services of a profile share /dev/shm instead, which holds
# the keys, and by which the client asks a JBOF or a gateway to stop.
name: crowfly-demo

x-service: &service
  image: crowfly
  pull_policy: never
  init: true
  stop_grace_period: 60s

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  target: gateway
  args:
    BASE: ${CROWFLY_BASE_IMAGE:-debian:12-slim}

x-marked-ready: &marked-ready
  test: [CMD, test, -e, /tmp/ready]
  interval: 2s
  timeout: 30s
  start_period: 120s

# Soft-RoCE and the kernel's target work only in the host's network namespace.
x-rdma: &rdma
  <<: *service
  profiles: [rdma]
  network_mode: host
  ipc: service:fabric
  environment:
    DEMO_TRANSPORT: rdma
    CROWFLY_LISTEN: 127.0.0.1:${CROWFLY_PORT:-9000}
    # Not the usual 9100, which a node exporter may have on this host.
    CROWFLY_SIDECAR_LISTEN: 127.0.0.1:${CROWFLY_SIDECAR_PORT:-9010}

x-rdma-host: &rdma-host
  <<: *rdma
  cap_drop: [ALL]
  devices: [/dev/infiniband]
  ulimits:
    memlock: -1

x-rdma-jbof: &rdma-jbof
  <<: *rdma
  user: root
  privileged: true
  healthcheck: *marked-ready
  depends_on:
    fabric: {condition: service_healthy}

x-tcp: &tcp
  <<: *service
  profiles: [tcp]
  network_mode: service:tcp-network
  ipc: service:tcp-network
  cap_drop: [ALL]
  environment:
    DEMO_TRANSPORT: tcp
    DEMO_PREFIX: tcp-
    CROWFLY_LISTEN: 0.0.0.0:9000
    CROWFLY_SIDECAR_LISTEN: 127.0.0.1:9010

x-tcp-jbof: &tcp-jbof
  <<: *tcp
  healthcheck: *marked-ready
  depends_on:
    tcp-network: {condition: service_healthy}

x-scale: &scale
  <<: *service
  image: crowfly-scale
  profiles: [scale]
  network_mode: service:scale-network
  ipc: service:scale-network
  cap_drop: [ALL]
  environment:
    DEMO_TRANSPORT: tcp

# These start together, and their scripts wait for what they need.
x-scale-storage: &scale-storage
  <<: *scale
  healthcheck: {disable: true}
  depends_on: [scale-network]

x-scale-gateway: &scale-gateway
  <<: *scale
  healthcheck: {start_period: 300s}
  depends_on: [scale-jbof1, scale-jbof2, scale-jbof3, scale-postgres]

services:
  fabric:
    <<: *rdma
    build: *build
    command: [/usr/lib/crowfly/demo/fabric]
    user: root
    privileged: true
    ipc: shareable
    volumes: [/lib/modules:/lib/modules:ro]
    healthcheck: *marked-ready
  jbof1: {<<: *rdma-jbof, command: [/usr/lib/crowfly/demo/jbof, "1"]}
  jbof2: {<<: *rdma-jbof, command: [/usr/lib/crowfly/demo/jbof, "2"]}
  jbof3: {<<: *rdma-jbof, command: [/usr/lib/crowfly/demo/jbof, "3"]}
  gateway:
    <<: *rdma-host
    command: [/usr/lib/crowfly/demo/gateway]
    depends_on:
      jbof1: {condition: service_healthy}
      jbof2: {condition: service_healthy}
      jbof3: {condition: service_healthy}
  sidecar:
    <<: *rdma-host
    command: [/usr/lib/crowfly/demo/sidecar]
    healthcheck: {disable: true}
    depends_on:
      gateway: {condition: service_healthy}
  client:
    <<: *rdma-host
    entrypoint: [/usr/lib/crowfly/demo/client]
    healthcheck: {disable: true}
    depends_on: [sidecar]

  tcp-network:
    <<: *service
    profiles: [tcp]
    build: *build
    command: [/usr/lib/crowfly/demo/fabric]
    environment:
      DEMO_TRANSPORT: tcp
    cap_drop: [ALL]
    ipc: shareable
    ports: ["127.0.0.1:${CROWFLY_PORT:-9000}:9000"]
    healthcheck: *marked-ready
  tcp-jbof1: {<<: *tcp-jbof, command: [/usr/lib/crowfly/demo/jbof, "1"]}
  tcp-jbof2: {<<: *tcp-jbof, command: [/usr/lib/crowfly/demo/jbof, "2"]}
  tcp-jbof3: {<<: *tcp-jbof, command: [/usr/lib/crowfly/demo/jbof, "3"]}
  tcp-gateway:
    <<: *tcp
    command: [/usr/lib/crowfly/demo/gateway]
    depends_on:
      tcp-jbof1: {condition: service_healthy}
      tcp-jbof2: {condition: service_healthy}
      tcp-jbof3: {condition: service_healthy}
  tcp-sidecar:
    <<: *tcp
    command: [/usr/lib/crowfly/demo/sidecar]
    healthcheck: {disable: true}
    depends_on:
      tcp-gateway: {condition: service_healthy}
  tcp-client:
    <<: *tcp
    entrypoint: [/usr/lib/crowfly/demo/client]
    healthcheck: {disable: true}
    depends_on: [tcp-sidecar]

  scale-network:
    <<: *service
    image: crowfly-scale
    profiles: [scale]
    build: {<<: *build, target: scale}
    command: [/usr/lib/crowfly/demo/fabric, --shared-catalog]
    environment:
      DEMO_TRANSPORT: tcp
    cap_drop: [ALL]
    ipc: shareable
    ports: ["127.0.0.1:${CROWFLY_PORT:-9000}:9000"]
    healthcheck: {disable: true}
  scale-jbof1: {<<: *scale-storage, command: [/usr/lib/crowfly/demo/jbof, "1"]}
  scale-jbof2: {<<: *scale-storage, command: [/usr/lib/crowfly/demo/jbof, "2"]}
  scale-jbof3: {<<: *scale-storage, command: [/usr/lib/crowfly/demo/jbof, "3"]}
  scale-postgres:
    <<: *scale-storage
    command: [/usr/lib/crowfly/demo/postgres]
    stop_signal: SIGINT # After SIGTERM it would wait for its clients.
  scale-gateway1:
    <<: *scale-gateway
    command: [/usr/lib/crowfly/demo/member, "1"]
    environment: {DEMO_TRANSPORT: tcp, CROWFLY_LISTEN: "127.0.0.1:9001"}
  scale-gateway2:
    <<: *scale-gateway
    command: [/usr/lib/crowfly/demo/member, "2"]
    environment: {DEMO_TRANSPORT: tcp, CROWFLY_LISTEN: "127.0.0.1:9002"}
  scale-balancer:
    <<: *scale
    command: [/usr/sbin/haproxy, -db, -f, /etc/haproxy/haproxy.cfg]
    healthcheck: {disable: true}
    depends_on:
      scale-gateway1: {condition: service_healthy}
      scale-gateway2: {condition: service_healthy}
  scale-client:
    <<: *scale
    entrypoint: [/usr/lib/crowfly/demo/client]
    environment: {DEMO_TRANSPORT: tcp, DEMO_TOUR: scale-tour, CROWFLY_LISTEN: "0.0.0.0:9000"}
    healthcheck: {disable: true}
    depends_on: [scale-balancer]
