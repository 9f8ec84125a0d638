"""A sidecar's S3 endpoint in front of a gateway.

With CROWFLY_TEST_SIDECAR=on, the fixtures' gateways each have one, which holds the root key and writes bodies of any
size directly. With CROWFLY_TEST_SIDECAR=strict, a test also fails if the gateway sends any byte of an object, or
receives 1 MiB. It does receive some, since it reads a small body before it refuses its PUT.
"""

import copy
import os

from harness.gateway import Gateway
from harness.objects import MIB
from harness.sidecar import Sidecar

MODE = os.environ.get("CROWFLY_TEST_SIDECAR", "")
assert MODE in ("", "on", "strict"), "CROWFLY_TEST_SIDECAR must be on or strict"
WAYS = ["in", "out"]
LISTEN = ["--listen", "127.0.0.1:0"]


def point_at(server, sidecar):
    server.__dict__.pop("s3", None)
    server.url, server.host, server.port = sidecar.url, "127.0.0.1", int(sidecar.url.rpartition(":")[2])
    return server


def through(sidecar, server=None):
    """The gateway, or a key's view of it, with its requests sent to the sidecar."""
    seen = point_at(copy.copy(server or sidecar.gateway), sidecar)
    if sidecar.url.startswith("http:"):
        seen.certificate = None
    return seen


def tls_flags(server):
    return ["--tls-cert", server.certificate, "--tls-key", server.tls_key] if server.certificate else []


def direct_bytes(sidecar, **labels):
    return sidecar.metric("crowfly_sidecar_s3_bytes_total", path="direct", **labels)


class FrontedGateway(Gateway):
    """Its url, host and port are the sidecar's."""

    sidecar = None
    own_port = 0

    def start(self):
        self.port = self.own_port
        super().start()
        self.own_port = self.port
        if self.sidecar is None:
            flags = [*LISTEN, *tls_flags(self), "--min-direct-write", "1"]
            self.sidecar = Sidecar(self.folder / "sidecar", self, *flags).start()
        self.direct_at_start = {way: direct_bytes(self.sidecar, direction=way) for way in WAYS}
        self.passed = [0, 0]
        return point_at(self, self.sidecar)

    def payload_bytes(self, direction=None):
        """All that S3 clients have moved, by either path."""
        ways = [direction] if direction else WAYS
        moved = sum(direct_bytes(self.sidecar, direction=way) - self.direct_at_start[way] for way in ways)
        return moved + sum(Gateway.payload_bytes(self, direction=way) for way in ways)

    def check_payload(self):
        if MODE == "strict":
            earlier, self.passed = self.passed, [Gateway.payload_bytes(self, direction=way) for way in WAYS]
            received, sent = (now - then for now, then in zip(self.passed, earlier, strict=True))
            assert received < MIB and sent == 0, f"bytes passed through the gateway:\n{self.sidecar.scrape()}"

    def stop(self):
        try:
            self.check_payload()
        finally:
            super().stop()

    def close(self):
        try:
            super().close()
        finally:
            if self.sidecar:
                self.sidecar.close()


GATEWAY = FrontedGateway if MODE else Gateway
