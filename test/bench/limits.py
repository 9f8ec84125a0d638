"""What this machine's loopback and disk can do with no object store in the way, in MB/s."""

import json
from pathlib import Path

import loads
from servers import announced, child, free_peer_port, new_folder, run


def iperf3(scratch: Path, seconds: int) -> float:
    port, log = free_peer_port(), scratch / "iperf3.log"
    with child(["iperf3", "--server", "--bind=127.0.0.1", f"--port={port}", "--forceflush"], log, {}) as server:
        announced("(listening)", server, log)
        flags = [f"--port={port}", f"--time={seconds}", f"--parallel={loads.LARGE_CONNECTIONS}", "--length=1M"]
        report = json.loads(run(["iperf3", "--client=127.0.0.1", "--zerocopy", "--json", *flags]))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 8e6


def fio(scratch: Path, seconds: int) -> float:
    flags = ["--rw=write", "--bs=1M", "--direct=1", "--ioengine=libaio", "--iodepth=16", "--size=32G", "--end_fsync=1"]
    with new_folder(scratch) as folder:
        command = ["fio", "--name=disk", f"--directory={folder}", f"--runtime={seconds}", "--output-format=json"]
        return float(json.loads(run([*command, *flags]))["jobs"][0]["write"]["bw_bytes"]) / 1e6
