"""A server that plays S3, STS and a container's credentials agent, and records who asked it for what."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

AUTHORIZATION = re.compile(r"Credential=(.*)/\d{8}/([^/]*)/(\w+)/aws4_request, ?SignedHeaders=(.*), ?Signature=(\w+)")
BUCKETS = "<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>"


def in_seconds(seconds):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200):
        self.send_response(status)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def signer(self, service, body):
        """The access key and the token, and the code of what is wrong with the signature."""
        # The headers were read as Latin-1.
        headers = {name.lower(): value.encode("latin-1").decode() for name, value in self.headers.items()}
        key, region, signed_for, names, signature = AUTHORIZATION.search(headers["authorization"]).groups()
        who = {"key": key, "token": headers.get("x-amz-security-token"), "region": region}
        if key not in self.server.secrets and not re.fullmatch(r"[\w.-]+", key, re.ASCII):
            return who, "InvalidAccessKeyId" if service == "s3" else "InvalidClientTokenId"
        signed = {name: headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, self.server.url + self.path, signed, body)
        request.context["timestamp"] = headers["x-amz-date"]
        auth = S3SigV4Auth(Credentials(key, self.server.secrets.get(key, f"{key}-secret")), service, region)
        right = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        return who, None if (signed_for, signature) == (service, right) else "SignatureDoesNotMatch"

    def do_GET(self):
        if self.path.startswith("/agent"):
            self.server.seen.append({"call": self.path, "authorization": self.headers["authorization"]})
            keys = {"AccessKeyId": "agent", "SecretAccessKey": "agent-secret", "Token": "agent-token"}
            return self.reply(json.dumps(keys | {"Expiration": in_seconds(3600)}))
        who, fault = self.signer("s3", b"")
        fault = fault or (self.server.faults.pop(0) if self.server.faults else None)
        self.server.seen.append({"call": "S3", **who, "fault": fault})
        return self.reply(f"<Error><Code>{fault}</Code></Error>", 403) if fault else self.reply(BUCKETS)

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        form = dict(parse_qsl(body.decode(), keep_blank_values=True))
        who, fault = self.signer("sts", body) if self.headers["authorization"] else ({}, None)
        action, role = form.pop("Action"), form["RoleArn"].rpartition("/")[2]
        form["RoleSessionName"] = re.sub(r"^(botocore-session|crowfly)-\d+$", "made up", form["RoleSessionName"])
        self.server.seen.append({"call": action, "path": self.path, **who, **form})
        if fault or role == "forbidden":
            error = f"<Error><Code>{fault or 'AccessDenied'}</Code><Message>Not you.</Message></Error>"
            return self.reply(f"<ErrorResponse>{error}</ErrorResponse>", 403)
        keys = f"<AccessKeyId>{role}</AccessKeyId><SecretAccessKey>{role}-secret</SecretAccessKey>"
        keys += f"<SessionToken>{role}-token</SessionToken><Expiration>{in_seconds(3600)}</Expiration>"
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        return self.reply(
            f'<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/">{result}</{action}Response>'
        )


class Identities(ThreadingHTTPServer):
    """The secret of the key K is K-secret, unless `secrets` has another. The role R gets the key R."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.secrets = [], {}
        self.faults = []  # The codes with which to refuse the next requests to S3.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self):
        seen, self.seen = self.seen, []
        return seen
