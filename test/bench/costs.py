"""What the direct path costs the gateway, and the client's engine."""

import json
import statistics
import time
from pathlib import Path

import loads
from console import print_table
from servers import BIN, DEVICE_BYTES, Server, crowfly, new_folder, run

NODE_BYTES_A_SECOND = 100e9  # 800 Gb/s.


def cpu_seconds(server: Server) -> float:
    threads = Path(f"/proc/{server.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def cpu_ms_per_gb(server: Server, load: loads.Load, seconds: int) -> float:
    """Less what the background writes take in as long."""
    with loads.background_writes(server):
        before = cpu_seconds(server)
        time.sleep(seconds)
        between = cpu_seconds(server)
        gigabytes = load(server, seconds) * seconds / 1000
        return 1000 * (cpu_seconds(server) - between - (between - before)) / gigabytes


def report_gateway(keys: int, trials: int, seconds: int, scratch: Path) -> None:
    with new_folder(scratch) as folder, crowfly(folder / "server", DEVICE_BYTES) as server:
        loads.store_object(server, "large")
        ways = (loads.direct_read, loads.large_get)
        rounds = [[cpu_ms_per_gb(server, load, seconds) for load in ways] for _ in range(trials)]
        loads.store_small_objects(server, keys)
        with loads.background_writes(server):
            samples = loads.read_samples(server, 1)
    direct, proxied = (statistics.median(figures) for figures in zip(*rounds, strict=True))
    print_table(
        [
            ["the gateway's part", "figure"],
            ["CPU for a GB through it (ms)", f"{proxied:.0f}"],
            ["CPU for a GB read direct (ms)", f"{direct:.1f} ({direct / proxied:.1%})"],
            ["Requests for 10,000 direct reads of 4 KiB", f"{10_000 * samples['requests'] / samples['objects']:.0f}"],
        ]
    )


def report_engine() -> None:
    seconds = {int(size): taken for size, taken in json.loads(run([BIN / "engine-bench"])).items()}
    (small, small_s), (large, large_s) = sorted(seconds.items())
    per_byte = (large_s - small_s) / (large - small)
    per_command = small_s - small * per_byte
    print_table(
        [
            ["the engine, on a null transport", "CPU"],
            ["A command (µs)", f"{per_command * 1e6:.2f}"],
            ["A GB (ms)", f"{per_byte * 1e12:.0f}"],
        ]
    )
    table = [["model: 800 Gb/s in commands of", "commands a second", "cores"]]
    for name, size in {"1 MiB": 1 << 20, "128 KiB": 128 << 10}.items():
        commands = NODE_BYTES_A_SECOND / size
        table.append([name, f"{commands:,.0f}", f"{commands * per_command + NODE_BYTES_A_SECOND * per_byte:.1f}"])
    print_table(table)
