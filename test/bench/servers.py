"""The servers under test, as child processes on loopback."""

import json
import os
import random
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from postgres import Postgres

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("CROWFLY_BIN") or ROOT / "build/bin").resolve()
PEERS = {"minio": "MinIO", "seaweedfs": "SeaweedFS", "garage": "Garage"}
PEERS_THAT_SYNC = {"MinIO", "Garage"}
BUCKET = "bench"
CACHE_BUCKET = "bench-cache"
REGION = "us-east-1"
# In the shape that Garage insists on.
ACCESS_KEY = "GK" + secrets.token_hex(12)
SECRET_KEY = secrets.token_hex(32)
DEVICE_BYTES = 64 << 30  # Sparse.
START_PATIENCE_S = 90
IDLE_PATIENCE_S = 20
STOP_PATIENCE_S = 3

Words = Sequence[str | Path]


class Failure(Exception):
    """There is no figure to trust."""


def run(command: Words, environment: dict[str, str] | None = None) -> str:
    """Returns the command's output."""
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{Path(command[0]).name} ended with {done.returncode}: {done.stderr.strip() or done.stdout}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    pid: int
    log: Path
    keys: tuple[str, str] = (ACCESS_KEY, SECRET_KEY)
    certificate: str = ""
    programs: Path = BIN

    def client_variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.keys[0],
            "AWS_SECRET_ACCESS_KEY": self.keys[1],
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        } | ({"AWS_CA_BUNDLE": self.certificate} if self.certificate else {})

    def crowfly(self, *arguments: str | Path, wrapper: Words = ()) -> str:
        try:
            return run([*wrapper, self.programs / "crowfly", *arguments], self.client_variables())
        except Failure as failure:
            raise Failure(f"{self.name}: {failure}") from None

    def admin(self, *arguments: str) -> str:
        """With the root key."""
        return replace(self, keys=(ACCESS_KEY, SECRET_KEY)).crowfly("admin", *arguments)

    def make_cache(self, size: int) -> None:
        self.crowfly("mb", f"s3://{CACHE_BUCKET}")
        self.admin("cache", f"s3://{CACHE_BUCKET}", f"--size={size}")

    def as_new_tenant(self, name: str, flag: str, *key_flags: str) -> "Server":
        """With a key that may go direct, and a bucket of the tenant's name."""
        self.admin("tenant", "create", name, flag)
        key = json.loads(self.admin("key", "create", f"--tenant={name}", "--direct=write", *key_flags, "--json"))
        tenant = replace(self, keys=(key["access_key"], key["secret_key"]))
        tenant.crowfly("mb", f"s3://{name}")
        return tenant


@contextmanager
def child(command: Words, log: Path, variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "CROWFLY_"))}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=inherited | variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_PATIENCE_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def cpu_seconds_below(pid: int) -> float:
    """Of its descendants that are running."""
    seconds = 0.0
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for one in (task / "children").read_text().split():
                seconds += cpu_seconds_of(int(one)) + cpu_seconds_below(int(one))
    return seconds


def cpu_seconds_of(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def wait_until_idle() -> None:
    """Some servers go on working after a trial, which would slow the next server's."""
    began = time.monotonic()
    while time.monotonic() < began + IDLE_PATIENCE_S:
        before = cpu_seconds_below(os.getpid())
        time.sleep(0.25)
        if cpu_seconds_below(os.getpid()) - before < 0.035:
            return
    print(f"The servers were still busy after {IDLE_PATIENCE_S} s, which slows the next trial", file=sys.stderr)


def while_starting(process: subprocess.Popen[bytes], log: Path, pause_s: float = 0.1) -> Iterator[None]:
    """Turns of a loop that waits for a server. It raises Failure rather than end."""
    deadline = time.monotonic() + START_PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        yield
        time.sleep(pause_s)
    raise Failure(f"{log.stem} did not start:\n{log.read_text(errors='replace')[-2000:]}")


def announced(pattern: str, process: subprocess.Popen[bytes], log: Path) -> str:
    matches = (re.search(pattern, log.read_text(errors="replace")) for _ in while_starting(process, log, 0.001))
    return next(match[1] for match in matches if match)


@contextmanager
def target(
    folder: Path, name: str, device_bytes: int, port: int = 0, rate: int = 0, programs: Path = BIN
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Gives its URL too."""
    log = folder / f"{name}.log"
    flags = ["--size", str(device_bytes), "--listen", f"127.0.0.1:{port}", "--nqn", f"nqn.2026-12.test:{name}"]
    with child(
        [programs / "crowfly-target", "--file", folder / f"{name}.img", f"--rate={rate}", *flags], log, {}
    ) as process:
        yield announced(r"(nvme\+tcp://\S+)\s", process, log), process


@contextmanager
def gateway(folder: Path, *flags: str, tls: bool = False, programs: Path = BIN) -> Iterator[Server]:
    """As a tenant with a quota sees it. A later start in the same folder finds that tenant and its bucket."""
    certificate = str(folder / "certificate.pem") if tls else ""
    if tls:
        request = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-subj",
            "/CN=bench",
        ]
        run([*request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", folder / "key.pem"])
        flags = (*flags, f"--tls-cert={certificate}", f"--tls-key={folder}/key.pem")
    log = folder / "crowfly-gateway.log"
    keys = {"CROWFLY_ROOT_ACCESS_KEY": ACCESS_KEY, "CROWFLY_ROOT_SECRET_KEY": SECRET_KEY}
    command: Words = [programs / "crowfly-gateway", "--data", folder / "data", "--listen", "127.0.0.1:0", *flags]
    with child(command, log, keys) as process:
        server = Server(
            "Crowfly",
            announced(r"crowfly-gateway: serving (https?://\S+)\s", process, log),
            process.pid,
            log,
            certificate=certificate,
            programs=programs,
        )
        if not (key_file := folder / "tenant-key").exists():
            key_file.write_text(" ".join(server.as_new_tenant(BUCKET, "--quota=100TiB").keys))
        access_key, secret_key = key_file.read_text().split()
        yield replace(server, keys=(access_key, secret_key))


@contextmanager
def crowfly(folder: Path, device_bytes: int, *flags: str, tls: bool = False, programs: Path = BIN) -> Iterator[Server]:
    """A gateway, with its bytes behind one target."""
    folder.mkdir()
    with (
        target(folder, "crowfly-target", device_bytes, programs=programs) as (url, _),
        gateway(folder, f"--target={url}", *flags, tls=tls, programs=programs) as server,
    ):
        yield server


@contextmanager
def database_near(scratch: Path) -> Iterator[Postgres]:
    """In the nearest folder, itself or above, that the database's own user can reach."""
    reachable = (one for one in (scratch, *scratch.parents) if all(up.stat().st_mode & 1 for up in (one, *one.parents)))
    with closing(Postgres(parent=next(reachable))) as database:
        yield database.start()


@contextmanager
def new_folder(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crowfly-bench-", dir=parent) as folder:
        yield Path(folder)


def as_jbofs(urls: Sequence[str]) -> list[str]:
    return [f"--target={url}?jbof={number}" for number, url in enumerate(urls)]


@contextmanager
def paced_cluster(scratch: Path, targets: int, rate: int, redundancy: str) -> Iterator[Server]:
    with new_folder(scratch) as folder, ExitStack() as running:
        urls = [running.enter_context(target(folder, f"t{n}", DEVICE_BYTES, rate=rate))[0] for n in range(targets)]
        yield running.enter_context(gateway(folder, *as_jbofs(urls), f"--redundancy={redundancy}"))


def free_peer_port() -> int:
    """One whose neighbours, which s3-peer takes too, are free, and below the ports that clients get."""
    for port in random.sample(range(10000, 20000, 4), 100):
        try:
            for taken in (port + near + far for near in range(4) for far in (0, 10000)):
                socket.create_server(("127.0.0.1", taken)).close()
        except OSError:
            continue
        return port
    raise Failure("found no free ports for a peer")


def any_server(kind: str, folder: Path) -> AbstractContextManager[Server]:
    return peer(kind, folder) if kind in PEERS else crowfly(folder, DEVICE_BYTES)


@contextmanager
def peer(kind: str, folder: Path) -> Iterator[Server]:
    run([ROOT / "scripts/s3-peer", "install"])
    folder.mkdir()
    port, log = free_peer_port(), folder / f"{kind}.log"
    keys = {"PEER_ACCESS_KEY": ACCESS_KEY, "PEER_SECRET_KEY": SECRET_KEY}
    with child([ROOT / "scripts/s3-peer", kind, folder, str(port)], log, keys) as process:
        server = Server(PEERS[kind], f"http://127.0.0.1:{port}", process.pid, log)
        for _ in while_starting(process, log):
            with suppress(Failure):
                server.crowfly("mb", f"s3://{BUCKET}")
            # SeaweedFS makes buckets some time before it can store bytes.
            with suppress(Failure):
                server.crowfly("cp", __file__, f"s3://{BUCKET}/ready")
                break
        yield server
