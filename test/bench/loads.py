"""The loads that are put on a server. Each returns one figure, or raises Failure if any request failed."""

import http.client
import json
import os
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import background
from servers import BUCKET, REGION, Failure, Server, run

Load = Callable[[Server, int], float]

OBJECT_BYTES = {"large": 32 << 20, "small": 4 << 10}
LARGE_CONNECTIONS = 4
SMALL_CONNECTIONS = 32
SMALL_KEYS = 12_000
SMALL_PREFIX = "small/"
BACKGROUND_KEYS = 500
WRK_THREADS = 2

background_rates: dict[str, list[float]] = defaultdict(list)  # Each trial's, by the server's name.


def presigned(server: Server, method: str, key: str, bucket: str = BUCKET) -> str:
    request = AWSRequest(method, f"{server.url}/{bucket}/{key}")
    S3SigV4QueryAuth(Credentials(*server.keys), "s3", REGION, expires=24 * 3600).add_auth(request)
    return str(request.url)


@cache
def background_urls(server: Server, bucket: str) -> str:
    return " ".join(presigned(server, "PUT", f"background/{number}", bucket) for number in range(BACKGROUND_KEYS))


@contextmanager
def background_writes(server: Server, bucket: str = BUCKET) -> Iterator[None]:
    """A cache that any commit empties must not flatter a figure, so every trial runs inside this."""
    command, trust = [sys.executable, "-I", background.__file__], {"SSL_CERT_FILE": server.certificate}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=trust, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as writer:
        assert writer.stdin and writer.stdout
        try:
            print(background_urls(server, bucket), file=writer.stdin, flush=True)
            writer.stdout.readline()
            yield
            rate, errors = writer.communicate("\n")
        finally:
            writer.kill()
    if writer.returncode != 0:
        raise Failure(f"{server.name}: {errors.strip()}")
    background_rates[server.name].append(float(rate))


def background_summary() -> str:
    rates = [f"{name} {statistics.median(some):.0f} ({min(some):.0f})" for name, some in background_rates.items()]
    return f"Background PUTs a second, in the median trial and the worst: {', '.join(rates) or 'none'}."


def trial(load: Load, server: Server, seconds: int) -> float:
    with background_writes(server):
        return load(server, seconds)


def exchange(server: Server, method: str, key: str, body: bytes | None = None, bucket: str = BUCKET) -> bytes:
    url = urlsplit(presigned(server, method, key, bucket))
    with closing(http.client.HTTPConnection(url.netloc, timeout=120)) as connection:
        connection.request(method, f"{url.path}?{url.query}", body)
        reply = connection.getresponse()
        if reply.status != 200:
            raise Failure(f"{server.name}: {method} {key} got {reply.status}: {reply.read(500)!r}")
        return reply.read()


def store_object(server: Server, key: str) -> None:
    """Reading it back warms it, and would find a redirect, which wrk takes for a success."""
    data = os.urandom(OBJECT_BYTES[key])
    exchange(server, "PUT", key, data)
    if exchange(server, "GET", key) != data:
        raise Failure(f"{server.name}: other bytes came back for {key}")


def paths_file(server: Server) -> Path:
    return server.log.with_name("paths")


def choose_reads(server: Server, urls: Iterable[str]) -> None:
    """Gives the small GETs these presigned URLs to go round, in a random order."""
    paths = [url.removeprefix(server.url) + "\n" for url in urls]
    random.Random(1).shuffle(paths)
    paths_file(server).write_text("".join(paths))


def store_shuffled(objects: Sequence[tuple[Server, str, str]]) -> list[str]:
    """Takes owners, buckets and keys, and gives URLs to read. The keys' order says nothing of where their bytes lie."""

    def store(owner: Server, bucket: str, key: str) -> str:
        exchange(owner, "PUT", key, os.urandom(OBJECT_BYTES["small"]), bucket)
        return presigned(owner, "GET", key, bucket)

    with ThreadPoolExecutor(SMALL_CONNECTIONS) as threads:
        return list(threads.map(lambda one: store(*one), random.Random(2).sample(objects, len(objects))))


def store_small_objects(server: Server, count: int) -> None:
    choose_reads(server, store_shuffled([(server, BUCKET, f"{SMALL_PREFIX}{number:09}") for number in range(count)]))


def wrk(server: Server, connections: int, seconds: int, *target: str | Path) -> dict[str, float]:
    """The target is a URL, and perhaps a file of paths to ask for in its place."""
    threads = min(WRK_THREADS, connections)
    flags = [f"--threads={threads}", f"--connections={connections}", f"--duration={seconds}s", "--timeout=60s"]
    output = run(["wrk", *flags, "--script", Path(__file__).with_name("summary.lua"), *target])
    summary: dict[str, float] = json.loads(output.splitlines()[-1])
    if summary["bad_statuses"] or summary["socket_errors"] or not summary["requests"]:
        raise Failure(f"{server.name}: not every GET succeeded: {summary}")
    return summary


def bench(server: Server, work: str, prefix: str, seconds: int, *flags: str, bucket: str = BUCKET) -> dict[str, Any]:
    output = server.crowfly("bench", work, f"s3://{bucket}/{prefix}", f"--duration={seconds}s", "--json", *flags)
    result: dict[str, Any] = json.loads(output)
    return result


def megabytes_a_second(result: dict[str, Any]) -> float:
    return float(result["bytes_per_second"]) / 1e6


def direct_read(server: Server, seconds: int) -> float:
    flags = ["--existing", "--path=direct", f"--concurrency={LARGE_CONNECTIONS}"]
    return megabytes_a_second(bench(server, "get", "large", seconds, *flags))


def read_samples(server: Server, seconds: int) -> dict[str, Any]:
    return bench(server, "get", SMALL_PREFIX, seconds, "--existing", "--path=direct", "--concurrency=2", "--batch=128")


def direct_small_read(server: Server, seconds: int) -> float:
    return float(read_samples(server, seconds)["objects_per_second"])


def direct_small_get(server: Server, seconds: int) -> float:
    flags = ["--existing", "--path=direct", f"--concurrency={SMALL_CONNECTIONS}"]
    return float(bench(server, "get", SMALL_PREFIX, seconds, *flags)["operations_per_second"])


def large_put(server: Server, seconds: int, path: str = "gateway") -> float:
    return megabytes_a_second(
        bench(server, "put", "put", seconds, f"--path={path}", f"--concurrency={LARGE_CONNECTIONS}")
    )


def direct_write(server: Server, seconds: int) -> float:
    return large_put(server, seconds, "direct")


def first_byte(server: Server, seconds: int) -> float:
    """In microseconds. The object is one packet, so its last byte comes with its first."""
    return wrk(server, 1, seconds, server.url, paths_file(server))["median_us"]


def large_get(server: Server, seconds: int) -> float:
    summary = wrk(server, LARGE_CONNECTIONS, seconds, presigned(server, "GET", "large"))
    return summary["bytes"] / summary["seconds"] / 1e6


def small_get(server: Server, seconds: int, connections: int = SMALL_CONNECTIONS) -> float:
    summary = wrk(server, connections, seconds, server.url, paths_file(server))
    return summary["requests"] / summary["seconds"]


def small_put(server: Server, seconds: int, path: str = "gateway") -> float:
    flags = [f"--path={path}", f"--size={OBJECT_BYTES['small']}", f"--concurrency={SMALL_CONNECTIONS}"]
    return float(bench(server, "put", "put", seconds, *flags)["operations_per_second"])


def direct_small_put(server: Server, seconds: int) -> float:
    """Each reserves, records its controllers and commits, as a large one does."""
    return small_put(server, seconds, "direct")


def direct_small_write(server: Server, seconds: int) -> float:
    flags = ["--path=direct", f"--size={OBJECT_BYTES['small']}", "--concurrency=2", "--batch=1000"]
    return float(bench(server, "put", "put", seconds, *flags)["objects_per_second"])


def listing(server: Server, seconds: int) -> float:
    return float(bench(server, "list", SMALL_PREFIX, seconds, "--existing", "--concurrency=1")["keys_per_second"])
