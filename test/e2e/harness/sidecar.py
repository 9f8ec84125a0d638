import os
import re

from harness.gateway import MeteredServer
from harness.process import program


class Sidecar(MeteredServer):
    """A crowfly-sidecar with the endpoint and key of `gateway`. `url` is its S3 endpoint, if it has one."""

    def __init__(self, folder, gateway, *flags, variables=None):
        super().__init__(folder)
        self.gateway = gateway
        self.flags = list(flags)
        self.variables = variables or {}

    def start(self):
        command = [program("crowfly-sidecar"), "--metrics-listen", "127.0.0.1:0", *self.flags]
        command += [] if "--listen" in self.flags else ["--listen", "off"]
        line = self.launch(command, self.gateway.client_environment() | self.variables)
        assert line.startswith("crowfly-sidecar: serving "), line
        # It names each part as "S3 at URL, metrics at URL".
        self.serves = dict(re.findall(r"(\S+) at ([^,]+)", line))
        self.url, self.metrics_url = self.serves.get("S3"), self.serves["metrics"]
        return self

    def read_bytes(self, source):
        return self.metric("crowfly_sidecar_read_bytes_total", source=source)

    def spoil_cache(self):
        """Changes a byte in each page of the cache's memory, which is the one mapping that no child would get."""
        with open(f"/proc/{self.process.pid}/smaps") as maps:
            found = re.findall(r"^([0-9a-f]+)-[0-9a-f]+ rw-p.*\n(?:(?!VmFlags).*\n)*VmFlags:.* dc ", maps.read(), re.M)
        [start] = [int(address, 16) for address in found]
        with open(f"/proc/{self.process.pid}/mem", "wb", buffering=0) as memory:
            for page in range(0, int(self.metric("crowfly_sidecar_cached_bytes")), 4096):
                os.pwrite(memory.fileno(), b"spoilt", start + page)

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+) kB", status.read())[1]) << 10
