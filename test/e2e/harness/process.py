"""Crowfly's programs as child processes."""

import os
import re
import select
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("CROWFLY_BIN") or ROOT / "build/bin").resolve()
PATIENCE_S = 60


def program(name):
    path = BIN / name
    assert path.exists(), f"{path} is missing; run scripts/build"
    return str(path)


def clean_environment(home):
    """Has none of the user's keys, profiles, proxies or CROWFLY_* settings."""
    sanitizers = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return {
        "PATH": f"{BIN}:/usr/bin:/bin",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_PAGER": "",
        **sanitizers,
    }


def wait_until(condition, what, timeout_s=PATIENCE_S):
    """Returns the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout_s, f"gave up waiting until {what}"
        time.sleep(min(0.02 + waited / 20, 0.2))  # Asking costs CPU that the other tests need.
    return value


def suspend(child):
    """SIGSTOP reaches one thread first, and on a busy machine the others work on for a while."""
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


class StartRefused(Exception):
    def __init__(self, status, message):
        super().__init__(f"exit status {status}: {message}")
        self.status = status
        self.message = message


class Server:
    """A program that prints one line when it is ready, and serves until it gets a signal."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.log_file = folder / "stderr.log"
        self.process = None
        self.reserved = ExitStack()

    def reserve_port(self):
        """No other test is given it while the program is down. Connections to it are then refused."""
        holder = self.reserved.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def launch(self, command, environment):
        """Returns the line, or raises StartRefused."""
        assert self.process is None
        with self.log_file.open("ab") as log:
            earlier = log.tell()
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env=environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], f"{command[0]} hangs:\n{self.log()}"
        if line := self.process.stdout.readline():
            return line.rstrip("\n")
        status = self.wait()
        assert status > 0, f"{command[0]} ended with {status} before it was ready:\n{self.log()}"
        raise StartRefused(status, self.log_file.read_bytes()[earlier:].decode(errors="replace"))

    def log(self):
        return self.log_file.read_text(errors="replace")

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        """Returns the exit status."""
        process, self.process = self.process, None
        with process:
            try:
                status = process.wait(PATIENCE_S)
            finally:
                process.kill()
        assert not re.search(r"Sanitizer|runtime error:", self.log()), self.log()
        return status

    def stop(self):
        self.signal(signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"ended with {status}:\n{self.log()[-4000:]}"

    def kill(self):
        self.signal(signal.SIGKILL)
        status = self.wait()
        assert status == -signal.SIGKILL, f"had already ended with {status}:\n{self.log()[-4000:]}"

    def close(self):
        """Fails the test if the program crashed along the way, or cannot stop cleanly."""
        self.reserved.close()
        if self.process:
            self.signal(signal.SIGCONT)
            self.stop()
        if self.log_file.exists():
            print(f"--- {self.log_file}\n{self.log()[-4000:]}")
