"""A small S3 server for the crowfly command. It has no tags or encryption, and checks no conditions."""

import http.server
import threading
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, unquote, urlsplit

from harness.objects import etag_of


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        server, url = self.server, urlsplit(self.path)
        key = server.stored_as(unquote(url.path).removeprefix("/old").removeprefix("/"))
        server.requests.append((self.path, self.headers))
        if "tagging" in url.query:
            return self.send(501, b"<Error><Code>NotImplemented</Code></Error>")
        server.before(self.command, key)
        if not key:
            return self.send_listing(parse_qs(url.query))
        if self.command == "PUT":
            server.objects[key] = self.rfile.read(int(self.headers["Content-Length"]))
            server.metadata[key] = {name: text for name, text in self.headers.items() if name.startswith("x-amz-meta-")}
        if key not in server.objects:
            return self.send(404)
        data = server.objects.pop(key) if self.command == "DELETE" else server.objects[key]
        body = server.sent(key, data) if self.command in ("GET", "HEAD") else b""
        return self.send(200, body, {"ETag": server.etag_of(data)} | server.metadata.get(key, {}))

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def send_listing(self, query):
        if "continuation-token" in query:
            return self.send(403, b"<Error><Code>AccessDenied</Code></Error>")
        rows = "".join(
            f"<Contents><Key>{key}</Key><ETag>{self.server.etag_of(data)}</ETag><Size>{len(data)}</Size></Contents>"
            for key, data in sorted(self.server.objects.items())
            if key.startswith(query.get("prefix", [""])[0])
        )
        if self.server.cuts_listing:
            rows += "<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>"
        return self.send(200, f"<ListBucketResult>{rows}</ListBucketResult>".encode())

    def send(self, status, body=b"", headers=None):
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | self.server.headers | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)


class OtherServer(http.server.ThreadingHTTPServer):
    """Serves `objects` as the bucket "old"."""

    request_queue_size = 32

    def __init__(self, objects):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.metadata, self.requests = objects, {}, []
        url = f"http://127.0.0.1:{self.server_port}"
        self.as_source, self.as_destination = ["--source-endpoint-url", url], ["--destination-endpoint-url", url]
        # For a test to change.
        self.headers = {}
        self.etag_of = etag_of
        self.before = lambda method, key: None
        self.sent = lambda key, data: data
        self.stored_as = lambda key: key
        self.cuts_listing = False


@contextmanager
def other_server(crowfly, objects):
    for end in ("SOURCE", "DESTINATION"):
        crowfly.environment |= {f"CROWFLY_{end}_ACCESS_KEY_ID": "theirs", f"CROWFLY_{end}_SECRET_ACCESS_KEY": "secret"}
    with OtherServer(objects) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
