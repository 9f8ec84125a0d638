"""A loopback relay that ends TLS for a database, as poolers and cloud proxies do, and sends full-sized records."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

RECORD_BYTES = 16384


class TlsRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, postgres, certificate, key):
        super().__init__(("127.0.0.1", 0), None)
        self.postgres = postgres
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.long_answers = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def url(self, database):
        return self.postgres.url(database).replace(f":{self.postgres.port}/", f":{self.server_address[1]}/")

    def finish_request(self, plain, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.postgres.port)) as database:
            for end in (plain, database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.recv(8, socket.MSG_WAITALL)  # SSLRequest
            plain.sendall(b"S")
            with self.tls.wrap_socket(plain, server_side=True) as gateway:
                self.relay(gateway, database)

    def relay(self, gateway, database):
        while source := select.select([gateway, database], [], [])[0][0]:
            if not (data := source.recv(1 << 20)):
                return
            if source is gateway:
                database.sendall(data)
                continue
            while len(data) >= 8192 and data[-6:-1] != b"Z\0\0\0\5" and (more := database.recv(1 << 20)):
                data += more
            # The short record goes first, so that an answer ends with a full one.
            self.long_answers += len(data) > RECORD_BYTES
            gateway.sendall(data[: len(data) % RECORD_BYTES])
            gateway.sendall(data[len(data) % RECORD_BYTES :])
