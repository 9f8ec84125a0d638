"""The crowfly command."""

import json
import os
import pty
import subprocess
from contextlib import contextmanager, suppress

from harness.process import PATIENCE_S, program


class Command:
    """Runs in `folder`, against a Gateway or anything else with a client_environment()."""

    def __init__(self, server, folder, **variables):
        self.environment = {name: value for name, value in (server.client_environment() | variables).items() if value}
        self.folder = folder

    @contextmanager
    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        with subprocess.Popen(
            [program("crowfly"), *arguments], env=self.environment, cwd=self.folder, **pipes
        ) as child:
            try:
                yield child
            finally:
                child.kill()

    def run(self, *arguments, status=0, feed=b""):
        """Returns its output and its errors."""
        with self.start(*arguments) as child:
            output, errors = child.communicate(feed, PATIENCE_S)
        assert child.returncode == status, errors
        return output, errors.decode()

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options)[0].decode()

    def json(self, *arguments, **options):
        return [json.loads(line) for line in self(*arguments, "--json", **options).splitlines()]

    def fails(self, *arguments, status=1, **options):
        """Returns its errors."""
        return self.run(*arguments, status=status, **options)[1]

    def on_terminal(self, *arguments):
        """Returns all that the terminal got."""
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as reader, self.start(*arguments, stdout=terminal, stderr=terminal):
            os.close(terminal)
            shown = b""
            with suppress(OSError):  # Linux ends a terminal's output with EIO.
                while more := reader.read(1 << 16):
                    shown += more
        return shown


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
