"""A loopback relay between a gateway and its database, which can count round trips and lose messages."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

SYNC = b"S\0\0\0\4"
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"


class DatabaseRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, postgres):
        super().__init__(("127.0.0.1", 0), None)
        self.postgres = postgres
        self.is_down = False
        self.has_cut = threading.Event()
        self.round_trips = 0
        self.watch(None)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def url(self, database):
        return self.postgres.url(database).replace(f":{self.postgres.port}/", f":{self.server_address[1]}/")

    def watch(self, marker, lose=None, then_go_down=False):
        """A connection that sends `marker` has its round trips counted, and is cut at a message with `lose`."""
        self.marker, self.lose, self.then_go_down = marker, lose, then_go_down

    def finish_request(self, gateway, _):
        is_watched = False
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.postgres.port)) as database:
            for end in (gateway, database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while source := select.select([gateway, database], [], [])[0][0]:
                if self.is_down or not (data := source.recv(1 << 20)):
                    return
                if source is gateway:
                    is_watched |= self.marker is not None and self.marker in data
                    self.round_trips += data.endswith(SYNC) and is_watched
                if is_watched and self.lose and self.lose in data:
                    self.is_down = self.then_go_down
                    self.watch(None)
                    self.has_cut.set()
                    return
                (database if source is gateway else gateway).sendall(data)
