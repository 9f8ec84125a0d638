"""Writers that a fence must deal with, and targets that answer its probe wrongly."""

import json
import socket
import socketserver
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

from harness.objects import MIB, random_bytes
from harness.process import program, wait_until

GREETING_BYTES, CONNECT_BYTES = 128, 72 + 1024
PROBE_QUEUE = 0xFFFE
DATA = random_bytes(8 * MIB)
DEAD = {"device": 1, "host_nqn": "nqn.2026-12.test:dead", "id": 9999}


def held(gateway):
    entries = gateway.request("POST", "/_crowfly/v1/quarantine", body=b"{}").json()["entries"]
    return [controller for entry in entries for controller in entry["controllers"]]


def wait_until_held(gateway, reason):
    wait_until(lambda: any(reason in one["reason"] for one in held(gateway)), f"it is held because {reason}")


def wait_until_released(gateway, least_bytes):
    wait_until(lambda: gateway.released_bytes(by="fence") >= least_bytes, "the space is released")
    wait_until(lambda: gateway.space("quarantined") == 0, "all of it is")


def head_of_first_device(gateway):
    serial = wait_until(lambda: gateway.status()["devices"][0].get("serial"), "the target has been asked")
    return f"Crowfly software target, serial {serial}"


def put_in_doubt(direct, controller):
    if "head" not in controller:
        controller = controller | {"head": head_of_first_device(direct.gateway)}
    reservation = direct.reserve("key", MIB)
    reservation.extend(controllers=[{"path": direct.devices[1]["paths"][0]} | controller])
    reservation.release([1])
    return reservation


def start_writing(child, direct):
    """Returns the first block that it writes."""
    child.stdin.write(DATA[: 4 * MIB])
    child.stdin.flush()
    start = {"device": 1, "first_block": 256, "blocks": 1280}  # Any journal comes first.
    wait_until(lambda: DATA[: 4 * MIB] in direct.read_at(start, 0, 5 * MIB), "it has written all that it was given")
    return 256 + direct.read_at(start, 0, 5 * MIB).index(DATA[: 4 * MIB]) // 4096


class HeedlessWriter:
    def __init__(self, process, device):
        self.process = process
        self.controller = {"device": device["id"]} | json.loads(process.stdout.readline())

    def keep_writing(self, block):
        print(block, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "writing\n"


@contextmanager
def heedless_writer(device, keep_alive_s=600):
    """A real controller on a device of the device list, in a process that pays no heed to leases."""
    host_nqn = [device["host_nqn"]] if "host_nqn" in device else []
    command = [program("crowfly-heedless-writer"), device["paths"][0], str(keep_alive_s * 1000), *host_nqn]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield HeedlessWriter(process, device)
        finally:
            process.kill()


class Connect(bytearray):
    """The PDU of a Connect command."""

    @property
    def queue(self):
        return struct.unpack_from("<H", self, 8 + 42)[0]

    @property
    def host_id(self):
        return bytes(self[72:88])

    @property
    def host_nqn(self):
        return self[72 + 512 : 72 + 768].rstrip(b"\0").decode()

    def name_no_controller(self):
        struct.pack_into("<H", self, 72 + 16, 0xFFEF)

    def name_no_format(self):
        struct.pack_into("<H", self, 8 + 40, 1)


class ProbeRelay(socketserver.ThreadingTCPServer):
    """Stands before a Target, and has `edit` change each probe on its way there. It drops one if that returns True."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target, edit):
        super().__init__(("127.0.0.1", 0), None)
        self.target_port, self.edit = target.port, edit
        self.file = target.file
        self.url = target.url.replace(f":{target.port}/", f":{self.server_address[1]}/")
        self.host_ids = set()  # Of the controllers that were made.
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def finish_request(self, host, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target_port)) as target:
            for end in (host, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=pass_on, args=[target, host], daemon=True)
            answers.start()
            with host.makefile("rb", buffering=0) as stream:
                target.sendall(read_all(stream, GREETING_BYTES))
                connect = Connect(read_all(stream, CONNECT_BYTES))
            is_probe = len(connect) == CONNECT_BYTES and connect.queue == PROBE_QUEUE
            if not is_probe:
                self.host_ids.add(connect.host_id)
            if not (is_probe and self.edit(self, connect)):
                target.sendall(connect)
            pass_on(host, target)
            answers.join()


def read_all(stream, count):
    data = b""
    while len(data) < count and (more := stream.read(count - len(data))):
        data += more
    return data


def pass_on(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
