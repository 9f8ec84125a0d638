"""What the benchmarks read from the command line, and how they print."""

import argparse
import os
import platform
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from servers import Failure, run


def cpu_ticks() -> tuple[int, int]:
    """Since boot: those that a hypervisor withheld, and those that were used."""
    user, nice, system, _, _, irq, softirq, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return stolen, user + nice + system + irq + softirq


TICKS_AT_START = cpu_ticks()


def some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]

    return parse


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    for cells in (rows[0], ["---"] + ["---:"] * (len(rows[0]) - 1), *rows[1:]):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def hardware(scratch: Path) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    file_system = run(["df", "--output=fstype", scratch]).split()[-1]
    stolen, used = (now - then for now, then in zip(cpu_ticks(), TICKS_AT_START, strict=True))
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({models[0]}) shared by clients and servers, {memory_gib:.0f} GiB of "
        f"memory, {file_system}, Linux {platform.release()}, loopback TCP. "
        f"A hypervisor withheld {stolen / max(1, stolen + used):.0%} of the CPU time that was wanted."
    )


def run_program(main: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
