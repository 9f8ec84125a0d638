"""An address in front of targets, which a test can move to another, and which can make them pass for another kind."""

import socket
import socketserver
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harness.fencing import CONNECT_BYTES, GREETING_BYTES, Connect, pass_on, read_all
from harness.target import Target

DATA_PDU = 7
IDENTIFY_BYTES, SMART_BYTES = 4096, 512

Fields = dict[int, bytes]  # Of a page, by offset.


def identity(model: str, serial: str = "0" * 20, firmware: str = "1") -> Fields:
    return {4: serial.encode().ljust(20), 24: model.encode().ljust(40), 64: firmware.encode().ljust(8)}


def spdk(release: str, model: str = "SPDK bdev Controller") -> Fields:
    """With Intel's vendor ids, and its arbitration burst."""
    return identity(model, firmware=release) | {0: struct.pack("<HH", 0x8086, 0x8086), 72: b"\x06"}


class Front(socketserver.ThreadingTCPServer):
    """New connections go to `target`, whose Identify Controller and SMART pages get the fields that are set here."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target: Target, identify: Fields | None = None, smart: Fields | None = None) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target, self.identify, self.smart = target, identify or {}, smart or {}
        self.file, self.jbof = target.file, target.jbof
        self.url = target.url.replace(f":{target.port}/", f":{self.server_address[1]}/")
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, host: Any, _: Any) -> None:
        pages = {IDENTIFY_BYTES: self.identify, SMART_BYTES: self.smart}
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target.port)) as target:
            for end in (host, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            is_admin = threading.Event()
            answers = threading.Thread(target=pass_answers, args=[target, host, is_admin.is_set, pages], daemon=True)
            answers.start()
            with host.makefile("rb", buffering=0) as stream:
                target.sendall(read_all(stream, GREETING_BYTES))
                connect = Connect(read_all(stream, CONNECT_BYTES))
            if len(connect) == CONNECT_BYTES and connect.queue == 0:
                is_admin.set()
            target.sendall(connect)
            pass_on(host, target)
            answers.join()


def pass_answers(
    target: socket.socket, host: socket.socket, is_admin: Callable[[], bool], pages: dict[int, Fields]
) -> None:
    with suppress(OSError), target.makefile("rb") as stream:
        while len(header := stream.read(8)) == 8:
            kind, _, _, start, length = struct.unpack("<BBBBI", header)
            pdu = bytearray(header + stream.read(length - 8))
            size = len(pdu) - start
            is_edited = size == SMART_BYTES or pdu[start + 24 : start + 31] == b"Crowfly"
            if kind == DATA_PDU and is_admin() and is_edited:
                for offset, value in pages[size].items():
                    pdu[start + offset : start + offset + len(value)] = value
            host.sendall(pdu)
    with suppress(OSError):
        host.shutdown(socket.SHUT_RDWR)
