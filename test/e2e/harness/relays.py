"""Ports in front of one gateway, which a client takes for several gateways, and which a test can spoil."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nServer: Crowfly\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Relay:
    """Passes bytes on while its `fault` is None. The others are "refuses", "hangs" and, for HTTP, "unavailable"."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.fault = None
        self.received = []  # What clients sent, piece by piece.
        self.edit = lambda data: data  # Of each such piece.
        self.listener = socket.socket()
        self.listener.bind(("127.0.0.1", 0))
        self.listener.listen()
        self.host = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.url = f"{gateway.url.partition(':')[0]}://{self.host}"
        self.connections = []
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, fault):
        self.fault = fault
        if fault == "refuses":
            self._shut(self.listener, *self.connections)

    def refuse_new_connections(self):
        self._shut(self.listener)

    def close(self):
        self.spoil("refuses")
        for connection in [self.listener, *self.connections]:
            connection.close()

    @staticmethod
    def _shut(*connections):
        for connection in connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection((self.gateway.host, self.gateway.port))
                self.connections += [client, server]
                for arguments in [(client, server, True), (server, client, False)]:
                    arguments[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, sink, is_from_client):
        has_refused = False
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_from_client:
                    self.received.append(data)
                if self.fault is None and not has_refused:
                    sink.sendall(self.edit(data) if is_from_client else data)
                elif self.fault == "unavailable" and is_from_client and not has_refused:
                    has_refused = True
                    source.sendall(UNAVAILABLE)
        self._shut(source, sink)


class Relays(list):
    @property
    def urls(self):
        return [relay.url for relay in self]

    def take_asked(self):
        """Those that a client has sent anything since this was last called."""
        asked = [relay for relay in self if relay.received]
        for relay in self:
            relay.received = []
        return asked


@contextmanager
def relays_to(gateway, count):
    with ExitStack() as stack:
        relays = Relays(Relay(gateway) for _ in range(count))
        for relay in relays:
            stack.callback(relay.close)
        yield relays
