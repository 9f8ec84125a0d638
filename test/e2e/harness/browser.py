"""What a browser sends: presigned URLs and form uploads. Whatever a URL's host, the request goes to the gateway."""

import base64
import hmac
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

BOUNDARY = "----FormBoundary7MA4YWxk"
FORM_TYPE = f"multipart/form-data; boundary={BOUNDARY}"


def head_of(method, url, headers):
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    lines = [f"{name}: {value}" for name, value in ({"host": parts.netloc} | headers).items() if value is not None]
    return "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "", ""]).encode()


def visit(gateway, method, url, body=b"", headers=None):
    with gateway.connect() as connection:
        connection.send(head_of(method, url, {"content-length": len(body)} | (headers or {})) + body)
        return connection.read_reply(method)


def part(name, value, filename=None):
    disposition = f'form-data; name="{name}"' + ("" if filename is None else f'; filename="{filename}"')
    data = value if isinstance(value, bytes) else str(value).encode()
    return f"--{BOUNDARY}\r\nContent-Disposition: {disposition}\r\n\r\n".encode() + data + b"\r\n"


def form(fields, data, filename="file.bin", after=b""):
    """With no file if `data` is None."""
    file = b"" if data is None else part("file", data, filename)
    return b"".join(part(*field) for field in fields.items()) + file + after + f"--{BOUNDARY}--\r\n".encode()


def submit(gateway, url, body, headers=None):
    return visit(gateway, "POST", url, body, {"content-type": FORM_TYPE} | (headers or {}))


def policy_text(conditions, lasts=timedelta(minutes=10)):
    return json.dumps({"expiration": f"{datetime.now(UTC) + lasts:%Y-%m-%dT%H:%M:%S.000Z}", "conditions": conditions})


def signed_policy(gateway, text):
    """The fields that carry a policy, signed with Signature Version 2, which adds no conditions of its own."""
    policy = base64.b64encode(text.encode())
    signature = base64.b64encode(hmac.digest(gateway.secret_key.encode(), policy, "sha1"))
    return {"AWSAccessKeyId": gateway.access_key, "policy": policy.decode(), "signature": signature.decode()}
