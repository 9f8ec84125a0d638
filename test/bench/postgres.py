"""Debian's PostgreSQL as a child process on loopback, for the benchmarks and the tests."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

PATIENCE_S = 60
PASSWORD = secrets.token_hex(12)
# The server refuses to run as root.
ACCOUNT: dict[str, Any] = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def program(name: str) -> Path:
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    if not found:
        raise FileNotFoundError(f"there is no {name}: install Debian's package postgresql")
    return found[-1]


def run(name: str, *arguments: str | Path) -> str:
    environment = {"PGPASSWORD": PASSWORD, "LANG": "C.UTF-8"}
    done = subprocess.run(
        [program(name), *arguments], env=environment, cwd="/", capture_output=True, text=True, **ACCOUNT
    )
    if done.returncode != 0:
        raise RuntimeError(f"{name} failed: {done.stderr}")
    return str(done.stdout)


def unused_port() -> int:
    """Below the ports that clients get, so that none takes it while the server restarts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 10000 + secrets.randbelow(20000))) as probe:
            return int(probe.getsockname()[1])


class Postgres:
    """A server with a folder of its own, which close() removes. With a `primary`, it is that one's standby."""

    def __init__(self, *settings: str, primary: "Postgres | None" = None, parent: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="crowfly-postgres-", dir=parent))
        self.data = self.folder / "data"
        self.port = unused_port()
        self.settings = list(settings)
        self.process: subprocess.Popen[bytes] | None = None
        if ACCOUNT:
            shutil.chown(self.folder, ACCOUNT["user"])
        if primary:
            run("pg_basebackup", "-d", primary.url("postgres", "postgres"), "-D", self.data, "-R", "-N", "-c", "fast")
            return
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        # A collation that is not by bytes, as most databases have.
        locale = ["--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en"]
        run(
            "initdb",
            "-D",
            self.data,
            "-U",
            "postgres",
            "-A",
            "password",
            f"--pwfile={self.folder}/password",
            "-N",
            *locale,
        )

    def start(self) -> "Postgres":
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", *self.settings]
        with (self.folder / "log").open("ab") as log:
            command = [str(program("postgres")), "-D", str(self.data), *(f"--{setting}" for setting in settings)]
            self.process = subprocess.Popen(command, cwd="/", stdout=log, stderr=log, env={}, **ACCOUNT)
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(RuntimeError):
                self.sql("SELECT 1")
                return self
            time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """SIGQUIT ends it as a crash would."""
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE_S)
            self.process = None

    def close(self) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database: str, user: str | None = None) -> str:
        return f"postgresql://{user or database}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres") -> list[list[str]]:
        url = self.url(database, "postgres") + "?options=-csearch_path%3Dcrowfly"
        return [line.split("|") for line in run("psql", url, "-XAtq", "-c", statement).splitlines()]

    def new_database(self) -> str:
        """Gives its name, which is also that of its owner, who has no other rights."""
        name = f"catalog_{secrets.token_hex(6)}"
        make = [f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'", f"CREATE DATABASE {name} OWNER {name}"]
        run("psql", self.url("postgres"), "-X", "-v", "ON_ERROR_STOP=1", "-c", make[0], "-c", make[1])
        return name
