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

import loads
from console import print_table
from servers import BUCKET, DEVICE_BYTES, Server, crowfly, new_folder, paced_cluster, run

TARGETS = 2
BYTES_A_SECOND = {"get": 200 * 10**6, "put": 40 * 10**6}  # Well within what one shared disk can give.
READ_OBJECT_BYTES = 8 << 20
WRITTEN_OBJECT_BYTES = 2 << 20
WRITERS = 16
SETTLING_S = 2
PRIORITIES = (48, 16)


def new_tenant(server: Server, priority: int) -> Server:
    name = f"priority-{priority}"
    return dataclasses.replace(server.as_new_tenant(name, f"--priority={priority}", "--admin"), name=name)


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
    return [f"{work.upper()}, {path}, {whole // 10**6} MB/s", f"{ratio:.2f}", f"{both:.0%}", f"{alone:.0%}"]


def report_shares(trials: int, seconds: int, scratch: Path) -> None:
    table = [["priorities 48 and 16, on two targets", "ratio", "both", "16 alone"]]
    for work, rate in BYTES_A_SECOND.items():
        with paced_cluster(scratch, TARGETS, rate, "none") as server:
            tenants = [new_tenant(server, priority) for priority in PRIORITIES]
            for tenant, number in itertools.product(tenants, range(4 if work == "get" else 0)):
                loads.exchange(tenant, "PUT", f"get/{number}", os.urandom(READ_OBJECT_BYTES), tenant.name)
            # As the tenant that is always busy. A third would claim a share of its own.
            with loads.background_writes(dataclasses.replace(tenants[1], name=server.name), tenants[1].name):
                table += [share_row(tenants, work, path, trials, seconds) for path in ("gateway", "direct")]
    print_table(table)


def cipher_speed(seconds: int) -> float:
    """OpenSSL's own, on one core, for chunks of Crowfly's size, in MB/s."""
    output = run(
        ["openssl", "speed", "-mr", "-decrypt", "-evp", "aes-256-gcm", "-bytes", "65536", "-seconds", str(seconds)]
    )
    return float(output.split()[-1].split(":")[-1]) / 1e6


def report_encryption(trials: int, seconds: int, scratch: Path) -> None:
    with new_folder(scratch) as folder, crowfly(folder / "server", DEVICE_BYTES, tls=True) as server:
        (folder / "object").write_bytes(os.urandom(loads.OBJECT_BYTES["large"]))
        server.crowfly("cp", folder / "object", f"s3://{BUCKET}/plain")
        server.crowfly("cp", folder / "object", f"s3://{BUCKET}/encrypted", "--sse")

        def read(key: str) -> float:
            with loads.background_writes(server):
                return loads.megabytes_a_second(loads.bench(server, "get", key, seconds, "--existing", "--path=direct"))

        rounds = [(read("plain"), read("encrypted"), cipher_speed(seconds)) for _ in range(trials)]
    plain, encrypted, cipher = map(statistics.median, zip(*rounds, strict=True))
    share = encrypted / min(plain, cipher)
    figures = [f"{figure:,.0f}" for figure in (plain, cipher, encrypted)]
    print_table(
        [
            ["direct read (MB/s)", "plain", "OpenSSL's AES-256-GCM, one core", "encrypted", "of the lesser"],
            ["32 MiB", *figures, f"{share:.0%}"],
        ]
    )


def populate(server: Server, buckets: int, keys: int, is_shared: bool) -> None:
    """Spreads the keys over the buckets, which are one tenant's, or each of its own."""
    owners = []
    for name in (f"tenant-{number}" for number in range(buckets)):
        if is_shared:
            loads.exchange(server, "PUT", "", bucket=name)
        owners.append((server if is_shared else server.as_new_tenant(name, "--quota=1GiB"), name))
    objects = [(*owners[number % buckets], f"{number:09}") for number in range(max(keys, buckets))]
    loads.choose_reads(server, loads.store_shuffled(objects))


def report_many(tenants: int, keys: int, trials: int, seconds: int, scratch: Path) -> None:
    with new_folder(scratch) as folder, ExitStack() as running:
        servers = [running.enter_context(crowfly(folder / name, DEVICE_BYTES)) for name in ("one", "many")]
        for server, is_shared in zip(servers, (True, False), strict=True):
            populate(server, tenants, keys, is_shared)
        rounds = [[loads.trial(loads.small_get, server, seconds) for server in servers] for _ in range(trials)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    print_table(
        [
            [f"4 KiB GETs a second, over {tenants:,} buckets", "one tenant", f"{tenants:,} tenants", "lost"],
            ["random keys", f"{one:,.0f}", f"{many:,.0f}", f"{1 - many / one:.1%}"],
        ]
    )
