"""HTTP/1.1 and SigV4 by hand, for the requests that no well-behaved client would send."""

import hashlib
import hmac
import json
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote
from xml.etree import ElementTree

SIGNED_CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
SIGNED_CHUNKS_AND_TRAILER = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"
UNSIGNED_CHUNKS_AND_TRAILER = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
UNSIGNED = "UNSIGNED-PAYLOAD"


def sha256_hex(data):
    return hashlib.sha256(data).hexdigest()


class Request:
    """`path` and `query` are not yet percent-encoded. A header whose value is None is left out."""

    def __init__(self, url, method, path, query=None, headers=None, body=b"", time=None, region="us-east-1"):
        self.method = method
        self.path = quote(path)
        self.query = dict(query or {})
        self.body = body
        self.time = (time or datetime.now(UTC)).strftime("%Y%m%dT%H%M%SZ")
        self.scope = f"{self.time[:8]}/{region}/s3/aws4_request"
        usual = {
            "host": url.split("://")[1],
            "x-amz-date": self.time,
            "x-amz-content-sha256": sha256_hex(body),
            "content-length": len(body) if body or method in ("PUT", "POST") else None,
        }
        self.headers = {name: str(value) for name, value in (usual | (headers or {})).items() if value is not None}

    def query_string(self):
        pairs = sorted((quote(name, safe=""), quote(str(value), safe="")) for name, value in self.query.items())
        return "&".join(f"{name}={value}" for name, value in pairs)

    def signature_of(self, kind, *lines):
        return hmac.new(self.key, "\n".join([kind, self.time, self.scope, *lines]).encode(), "sha256").hexdigest()

    def sign(self, access_key, secret_key):
        """Signs the headers that it has now, but for those that frame the body."""
        self.key = f"AWS4{secret_key}".encode()
        for step in self.scope.split("/"):
            self.key = hmac.digest(self.key, step.encode(), "sha256")
        unsigned = ("content-length", "transfer-encoding", "expect", "connection", "authorization")
        signed = sorted((n.lower(), " ".join(v.split())) for n, v in self.headers.items() if n not in unsigned)
        names = ";".join(name for name, _ in signed)
        canonical = [self.method, self.path, self.query_string(), "".join(f"{n}:{v}\n" for n, v in signed), names]
        canonical.append(self.headers.get("x-amz-content-sha256", sha256_hex(self.body)))
        self.signature = self.signature_of("AWS4-HMAC-SHA256", sha256_hex("\n".join(canonical).encode()))
        self.headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={access_key}/{self.scope}, SignedHeaders={names}, Signature={self.signature}"
        )
        return self

    def set_body(self, body):
        self.body = body
        self.headers["content-length"] = str(len(body))
        return self

    def aws_chunks(self, chunks, trailer=None, trailer_end="\r\n"):
        """The frames of an aws-chunked body in the form that the request declares. `trailer` is "name:value"."""
        is_signed = self.headers["x-amz-content-sha256"] != UNSIGNED_CHUNKS_AND_TRAILER
        previous, frames = self.signature, []
        for chunk in [*chunks, b""]:
            previous = self.signature_of("AWS4-HMAC-SHA256-PAYLOAD", previous, sha256_hex(b""), sha256_hex(chunk))
            extension = f";chunk-signature={previous}" if is_signed else ""
            frames.append(f"{len(chunk):x}{extension}\r\n".encode() + (chunk + b"\r\n" if chunk else b""))
        end = trailer + trailer_end if trailer else ""
        if trailer and is_signed:
            signature = self.signature_of("AWS4-HMAC-SHA256-TRAILER", previous, sha256_hex(f"{trailer}\n".encode()))
            end += f"x-amz-trailer-signature:{signature}\r\n"
        return [*frames, f"{end}\r\n".encode()]

    def head(self):
        target = f"{self.path}?{self.query_string()}" if self.query else self.path
        lines = [f"{self.method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in self.headers.items())]
        return "\r\n".join([*lines, "", ""]).encode()

    def __bytes__(self):
        return self.head() + self.body


def http_chunks(pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])


@dataclass
class Reply:
    status: int
    headers: dict  # By lower-case name.
    header_names: list  # As they were sent.
    body: bytes

    def __repr__(self):
        return f"Reply({self.status}, {self.body[:400]!r})"

    def texts(self, element):
        return [found.text or "" for found in ElementTree.fromstring(self.body).iterfind(f".//{{*}}{element}")]

    def text(self, element):
        (only,) = self.texts(element)
        return only

    @property
    def error(self):
        """The status and S3's code, if there is one."""
        return self.status, self.text("Code") if self.status >= 300 and self.body else None

    @property
    def is_cut_short(self):
        return len(self.body) < int(self.headers["content-length"])

    def json(self):
        assert self.status == 200, self
        return json.loads(self.body)


class Connection:
    def __init__(self, host, port, tls=None):
        self.socket = socket.create_connection((host, port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.input.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(bytes(data))

    def read_head(self):
        first = self.input.readline()
        if not first:
            raise ConnectionError("closed without a reply")
        assert first.startswith(b"HTTP/1."), f"out of step: {first[:200]!r}"
        fields = []
        while line := self.input.readline().rstrip(b"\r\n"):
            fields.append(line.decode("latin-1").split(":", 1))
        headers = {name.lower(): value.strip() for name, value in fields}
        return Reply(int(first.split()[1]), headers, [name for name, _ in fields], b"")

    def read_bytes(self, count):
        """Fewer, if the connection ends first."""
        data = bytearray()
        try:
            while len(data) < count and (more := self.input.read1(min(count - len(data), 1 << 20))):
                data += more
        except ConnectionResetError:
            pass
        return bytes(data)

    def read_reply(self, method="GET"):
        reply = self.read_head()
        if method == "HEAD" or reply.status in (100, 204, 304):
            return reply
        if reply.headers.get("transfer-encoding") == "chunked":
            while size := int(self.input.readline(), 16):
                reply.body += self.input.read(size + 2)[:-2]
            self.input.readline()
        else:
            reply.body = self.read_bytes(int(reply.headers["content-length"]))
        return reply

    def exchange(self, request):
        self.send(request)
        return self.read_reply(getattr(request, "method", "GET"))

    def is_closed_by_peer(self):
        """Waits for the next byte or the end."""
        return self.read_bytes(1) == b""
