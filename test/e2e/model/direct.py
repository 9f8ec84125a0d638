"""The model's operations on the direct path, with their answers in the model's form."""

import json
import subprocess
from types import SimpleNamespace

from harness.direct import DirectClient
from harness.process import PATIENCE_S, program
from model.plain import Plain, describe


class Sdk:
    """The C++ SDK, in one process that keeps its layouts and its handles from call to call."""

    def __init__(self, gateway):
        self.file = gateway.folder / "sdk-bytes"
        self.process = subprocess.Popen(
            [program("crowfly-sdk-driver")],
            env=gateway.client_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        with self.process:
            try:
                self.process.communicate(timeout=PATIENCE_S)
            finally:
                self.process.kill()
        assert self.process.returncode == 0

    def run(self, operation, given):
        call = given | {"call": operation, "file": str(self.file)}
        self.file.unlink(missing_ok=True)
        self.file.write_bytes(call.pop("data", b""))
        print(json.dumps(call), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if operation == "head" and "code" in answer:
            answer["code"] = None  # The SDK made it up from the status.
        return answer | {"data": self.file.read_bytes()} if operation in ("get", "reread") else answer


class Layouts(Plain):
    """Reads by layouts, of the parts and ranges too that the SDK never asks the gateway for."""

    def __init__(self, gateway):
        super().__init__(gateway)
        self.devices = DirectClient(SimpleNamespace(gateway=gateway))

    def get(self, **given):
        reply = self._send("GET", given, headers={"x-crowfly-layout": "1"})
        layout = json.loads(reply.headers["x-crowfly-layout"])
        layout = reply.json() if layout.get("in_body") else layout
        return describe(reply.headers, layout["size"]) | {"data": self.devices.read(layout)}
