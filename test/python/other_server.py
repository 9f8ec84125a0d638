"""An S3 server that is not Crowfly."""

import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Disguise(BaseHTTPRequestHandler):
    """Plain S3 and no more: it hands that to a gateway, and has none of Crowfly's routes or headers."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        assert "x-crowfly-layout" not in self.headers
        self.server.requests.append((self.command, self.path.partition("?")[0]))
        path = "/no-such-bucket/key" if self.path.startswith("/_crowfly/") else self.path
        with closing(HTTPConnection(self.server.gateway.host, self.server.gateway.port)) as connection:
            connection.request(self.command, path, body, dict(self.headers))
            reply = connection.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                self.send_header(name, self.server.name if name == "Server" else value)
            self.end_headers()
            self.wfile.write(reply.read())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture
def other_server(gateway):
    """It has a `url`, the `name` in its replies, and the method and path of its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Disguise) as server:
        server.gateway, server.requests, server.url = gateway, [], f"http://127.0.0.1:{server.server_port}"
        server.name = "Other"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()
