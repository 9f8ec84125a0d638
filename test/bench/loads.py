"""The loads that are put on a server. Each returns one figure, or raises Failure if any request failed."""

import http.client
import json
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from servers import BUCKET, REGION, Failure, Server, run

Load = Callable[[Server, int], float]

OBJECT_BYTES = {"large": 32 << 20, "small": 4 << 10}
LARGE_CONNECTIONS = 4
SMALL_CONNECTIONS = 32
LISTED_KEYS = 5000
WRK_THREADS = 2


def presigned(server: Server, method: str, key: str, bucket: str = BUCKET) -> str:
    request = AWSRequest(method, f"{server.url}/{bucket}/{key}")
    S3SigV4QueryAuth(Credentials(*server.keys), "s3", REGION).add_auth(request)
    return str(request.url)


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


def store_listed_keys(server: Server, scratch: Path, prefix: str = "listed", size: int = 1, jobs: int = 32) -> None:
    folder = scratch / f"listed-{size}"
    if not folder.exists():
        folder.mkdir()
        for number in range(LISTED_KEYS):
            (folder / f"{number:09}").write_bytes(os.urandom(size))
    server.crowfly(
        "cp", "--recursive", "--quiet", f"--jobs={jobs}", "--path=gateway", folder, f"s3://{BUCKET}/{prefix}"
    )


def wrk(server: Server, key: str, connections: int, seconds: int, *paths_file: Path) -> dict[str, float]:
    """With a file of presigned paths, it asks for those instead of the key."""
    threads = min(WRK_THREADS, connections)
    flags = [f"--threads={threads}", f"--connections={connections}", f"--duration={seconds}s", "--timeout=60s"]
    script = Path(__file__).with_name("summary.lua")
    output = run(["wrk", *flags, "--script", script, presigned(server, "GET", key), *paths_file])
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
    return bench(server, "get", "samples/", seconds, "--existing", "--path=direct", "--concurrency=2", "--batch=128")


def direct_small_read(server: Server, seconds: int) -> float:
    return float(read_samples(server, seconds)["objects_per_second"])


def large_put(server: Server, seconds: int, path: str = "gateway") -> float:
    return megabytes_a_second(
        bench(server, "put", "put", seconds, f"--path={path}", f"--concurrency={LARGE_CONNECTIONS}")
    )


def direct_write(server: Server, seconds: int) -> float:
    return large_put(server, seconds, "direct")


def first_byte(server: Server, seconds: int) -> float:
    """In microseconds. The object is one packet, so its last byte comes with its first."""
    return wrk(server, "small", 1, seconds)["median_us"]


def large_get(server: Server, seconds: int) -> float:
    summary = wrk(server, "large", LARGE_CONNECTIONS, seconds)
    return summary["bytes"] / summary["seconds"] / 1e6


def small_get(server: Server, seconds: int) -> float:
    summary = wrk(server, "small", SMALL_CONNECTIONS, seconds)
    return summary["requests"] / summary["seconds"]


def small_put(server: Server, seconds: int) -> float:
    flags = ["--path=gateway", f"--size={OBJECT_BYTES['small']}", f"--concurrency={SMALL_CONNECTIONS}"]
    return float(bench(server, "put", "put", seconds, *flags)["operations_per_second"])


def direct_small_write(server: Server, seconds: int) -> float:
    flags = ["--path=direct", f"--size={OBJECT_BYTES['small']}", "--concurrency=2", "--batch=1000"]
    return float(bench(server, "put", "put", seconds, *flags)["objects_per_second"])


def listing(server: Server, seconds: int) -> float:
    return float(bench(server, "list", "listed/", seconds, "--existing", "--concurrency=1")["keys_per_second"])
