"""Makes a target on loopback slow, as a JBOF behind a sick switch is: late, but with all its bandwidth."""

import queue
import socket
import socketserver
import threading
import time
from contextlib import suppress
from typing import Any


class DelayRelay(socketserver.ThreadingTCPServer):
    """Holds all that hosts send for `delay_s`, which may be changed at any time."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port: int, port: int = 0, delay_s: float = 0) -> None:
        super().__init__(("127.0.0.1", port), socketserver.BaseRequestHandler)
        self.target_port, self.port, self.delay_s = target_port, self.socket.getsockname()[1], delay_s
        self.connections = 0
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, host: Any, _: object) -> None:
        self.connections += 1
        held: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target_port)) as target:
            for end in (host, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.hold, args=[host, held], daemon=True).start()
            threading.Thread(target=release, args=[held, target], daemon=True).start()
            while data := target.recv(1 << 20):
                host.sendall(data)

    def hold(self, host: socket.socket, held: queue.SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            while data := host.recv(1 << 20):
                held.put((time.monotonic() + self.delay_s, data))
        held.put((0, b""))


def release(held: queue.SimpleQueue[tuple[float, bytes]], target: socket.socket) -> None:
    with suppress(OSError):
        for due, data in iter(held.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)
