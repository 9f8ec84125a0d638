"""Fair shares, encryption, and what many tenants cost."""

import dataclasses
import itertools
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import loads
from console import goal_text, print_table
from servers import BUCKET, DEVICE_BYTES, Server, gateway, new_folder, paced_cluster, run, target

TARGETS = 2
BYTES_A_SECOND = {"get": 200 * 10**6, "put": 40 * 10**6}  # Well within what one shared disk can give.
READ_OBJECT_BYTES = 8 << 20
WRITTEN_OBJECT_BYTES = 2 << 20
WRITERS = 16
SETTLING_S = 2
PRIORITIES = (48, 16)


def new_tenant(server: Server, name: str, flag: str, *key_flags: str) -> Server:
    """With a key, and a bucket of its name."""
    server.crowfly("admin", "tenant", "create", name, flag)
    key = json.loads(
        server.crowfly("admin", "key", "create", f"--tenant={name}", "--direct=write", *key_flags, "--json")
    )
    tenant = dataclasses.replace(server, name=name, keys=(key["access_key"], key["secret_key"]))
    tenant.crowfly("mb", f"s3://{name}")
    return tenant


def read_rates(tenants: list[Server], path: str, seconds: int) -> list[float]:
    def rate(tenant: Server) -> float:
        result = loads.bench(tenant, "get", "get/", seconds, f"--path={path}", "--existing", bucket=tenant.name)
        return float(result["bytes_per_second"])

    with ThreadPoolExecutor() as threads:
        return list(threads.map(rate, tenants))


def write_rates(tenants: list[Server], path: str, seconds: int) -> list[float]:
    """From their buckets' growth while all are busy, since slow writers begin and end at different times."""

    def stored(tenant: Server) -> tuple[float, int]:
        return time.monotonic(), json.loads(tenant.crowfly("admin", "usage", "--json"))["bytes"]

    flags = [f"--path={path}", f"--size={WRITTEN_OBJECT_BYTES}", f"--concurrency={WRITERS}"]
    with ThreadPoolExecutor() as threads:
        writing = [
            threads.submit(loads.bench, tenant, "put", "put/", seconds + 2 * SETTLING_S, *flags, bucket=tenant.name)
            for tenant in tenants
        ]
        time.sleep(SETTLING_S)
        before = list(map(stored, tenants))
        time.sleep(seconds)
        after = list(map(stored, tenants))
    for one in writing:
        one.result()
    return [(last - first) / (end - start) for (start, first), (end, last) in zip(before, after, strict=True)]


def share_row(tenants: list[Server], work: str, path: str, trials: int, seconds: int) -> list[str]:
    whole = TARGETS * BYTES_A_SECOND[work]
    rates = read_rates if work == "get" else write_rates
    # Twice as long, since whoever ends last has the targets to itself.
    rounds = [[rates(some, path, 2 * seconds) for some in (tenants, tenants[1:])] for _ in range(trials)]
    ratio = statistics.median(high / low for (high, low), _ in rounds)
    both, alone = (statistics.median(sum(one[case]) for one in rounds) / whole for case in (0, 1))
    goal = goal_text("3 within 15%", abs(ratio / 3 - 1) <= 0.15) if path == "gateway" else ""
    name = f"{work.upper()}, {path}, {whole // 10**6} MB/s"
    return [name, f"{ratio:.2f}", goal, f"{both:.0%}", f"{alone:.0%}", goal_text("95%", alone >= 0.95)]


def report_shares(trials: int, seconds: int, scratch: Path) -> None:
    table = [["priorities 48 and 16, on two targets", "ratio", "goal", "both", "16 alone", "goal"]]
    for work, rate in BYTES_A_SECOND.items():
        with paced_cluster(scratch, TARGETS, rate, "none") as server:
            tenants = [new_tenant(server, f"priority-{one}", f"--priority={one}", "--admin") for one in PRIORITIES]
            for tenant, number in itertools.product(tenants, range(4 if work == "get" else 0)):
                loads.exchange(tenant, "PUT", f"get/{number}", os.urandom(READ_OBJECT_BYTES), tenant.name)
            table += [share_row(tenants, work, path, trials, seconds) for path in ("gateway", "direct")]
    print_table(table)


def cipher_speed(seconds: int) -> float:
    """OpenSSL's own, on one core, for chunks of Crowfly's size, in MB/s."""
    output = run(
        ["openssl", "speed", "-mr", "-decrypt", "-evp", "aes-256-gcm", "-bytes", "65536", "-seconds", str(seconds)]
    )
    return float(output.split()[-1].split(":")[-1]) / 1e6


def report_encryption(trials: int, seconds: int, scratch: Path) -> None:
    with (
        new_folder(scratch) as folder,
        target(folder, "target", DEVICE_BYTES) as (url, _),
        gateway(folder, f"--target={url}", tls=True) as server,
    ):
        (folder / "object").write_bytes(os.urandom(loads.OBJECT_BYTES["large"]))
        server.crowfly("cp", folder / "object", f"s3://{BUCKET}/plain")
        server.crowfly("cp", folder / "object", f"s3://{BUCKET}/encrypted", "--sse")

        def read(key: str) -> float:
            return loads.megabytes_a_second(loads.bench(server, "get", key, seconds, "--existing", "--path=direct"))

        rounds = [(read("plain"), read("encrypted"), cipher_speed(seconds)) for _ in range(trials)]
    plain, encrypted, cipher = map(statistics.median, zip(*rounds, strict=True))
    share = encrypted / min(plain, cipher)
    figures = [f"{figure:,.0f}" for figure in (plain, cipher, encrypted)]
    print_table(
        [
            ["direct read (MB/s)", "plain", "OpenSSL's AES-256-GCM, one core", "encrypted", "of the lesser", "goal"],
            ["32 MiB", *figures, f"{share:.0%}", goal_text("70%", share >= 0.7)],
        ]
    )


def populate(server: Server, folder: Path, buckets: int, is_shared: bool) -> Path:
    """An object in each bucket, and a file of their presigned paths."""
    paths, tenant = [], server
    for number in range(buckets):
        name = f"tenant-{number}"
        if is_shared and number > 0:
            loads.exchange(tenant, "PUT", "", bucket=name)
        else:
            tenant = new_tenant(server, name, "--quota=1GiB")
        loads.exchange(tenant, "PUT", "small", os.urandom(loads.OBJECT_BYTES["small"]), name)
        url = urlsplit(loads.presigned(tenant, "GET", "small", name))
        paths.append(f"{url.path}?{url.query}\n")
    (folder / "paths").write_text("".join(paths))
    return folder / "paths"


def report_many(tenants: int, trials: int, seconds: int, scratch: Path) -> None:
    with ExitStack() as running:
        cases = []
        for is_shared in (True, False):
            folder = running.enter_context(new_folder(scratch))
            server = running.enter_context(gateway(folder, f"--embedded-size={DEVICE_BYTES}"))
            cases.append((server, populate(server, folder, tenants, is_shared)))
        rounds = [
            [loads.wrk(server, "small", loads.SMALL_CONNECTIONS, seconds, paths) for server, paths in cases]
            for _ in range(trials)
        ]
    one, many = (
        statistics.median(pair[case]["requests"] / pair[case]["seconds"] for pair in rounds) for case in (0, 1)
    )
    print_table(
        [
            [f"4 KiB GETs a second, over {tenants:,} buckets", "one tenant", f"{tenants:,} tenants", "lost", "goal"],
            [
                "each in turn",
                f"{one:,.0f}",
                f"{many:,.0f}",
                f"{1 - many / one:.1%}",
                goal_text("under 10%", many > 0.9 * one),
            ],
        ]
    )
