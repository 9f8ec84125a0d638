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
        line = self.launch(command, self.gateway.client_environment() | self.variables)
        assert line.startswith("crowfly-sidecar: serving "), line
        # It names each part as "S3 at URL, metrics at URL".
        self.serves = dict(re.findall(r"(\S+) at ([^,]+)", line))
        self.url, self.metrics_url = self.serves.get("S3"), self.serves["metrics"]
        return self

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+) kB", status.read())[1]) << 10
