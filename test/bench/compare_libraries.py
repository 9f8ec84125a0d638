"""Measures the Python package beside boto3, obstore and s3torchconnector, and prints the figures as Markdown.

For each row, each of the others first tries every peer server, and then its other ways of working on the fastest. The
figures are medians of later trials, which go round the winners in turn. Each has 50 small PUTs a second going on
beside it. Wrong bytes fail the run.
"""

import argparse
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import loads
from console import hardware, positive, print_table, run_program, say, some_of
from libraries import checkpoints, epochs, reads
from libraries.speeds import Table, print_speed, syncing
from servers import PEERS, Server, crowfly, peer

ROWS = ["read", "read-bytes", "epoch", "load", "save", "memory"]
LIBRARIES = ["boto3", "obstore", "s3torchconnector"]
DEVICE_BYTES = 256 << 30  # Sparse.


def print_memory(sizes_mib: Sequence[int], libraries: Sequence[str], own: Server, other: Server) -> None:
    table: Table = [["peak RSS beyond the tensors (MiB)", "Crowfly", *libraries]]
    for size_mib in sizes_mib:
        say(f"== Memory, with a checkpoint of {size_mib:,} MiB")
        ours = checkpoints.memory_mib("Crowfly", size_mib, own)
        theirs = [checkpoints.memory_mib(library, size_mib, other) for library in libraries]
        for operation in ours:
            table.append([f"{operation}, {size_mib:,} MiB", *(f"{each[operation]:.0f}" for each in (ours, *theirs))])
    print_table(table)
    print(f"The others ran on {other.name}. async_save's own copy of the tensors is left out.\n", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench --python", description=__doc__)
    for flag, choices, default in (
        ("--rows", ROWS, ROWS),
        ("--libraries", LIBRARIES, LIBRARIES),
        ("--servers", [*PEERS, "crowfly"], [*PEERS]),
    ):
        about = f"some of {','.join(choices)} ({'all' if default == choices else ','.join(default)})"
        parser.add_argument(flag, type=some_of(choices), default=default, help=about)
    parser.add_argument("--trials", type=positive, default=3, help="for each figure (3)")
    parser.add_argument("--object-mib", type=positive, default=128, help="what the read rows read (128)")
    parser.add_argument("--samples", type=positive, default=loads.SMALL_KEYS, help="in the epoch (12000)")
    parser.add_argument("--checkpoint-mib", type=positive, default=384, help="for the rows load and save (384)")
    parser.add_argument(
        "--memory-mib",
        type=lambda text: [positive(size) for size in text.split(",")],
        default=[192, 768],
        help="the memory row's checkpoints (192,768)",
    )
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # One rank is meant, and so are more workers than cores.
    warnings.filterwarnings("ignore", "torch.distributed is|This DataLoader will create")
    with ExitStack() as running:
        folder = tempfile.TemporaryDirectory(prefix="crowfly-bench-", dir=arguments.folder.resolve())
        scratch = Path(running.enter_context(folder))
        say("Starting the servers")
        own = running.enter_context(crowfly(scratch / "crowfly", DEVICE_BYTES))
        peers = [
            running.enter_context(peer(kind, scratch / kind)) if kind in PEERS else own for kind in arguments.servers
        ]
        if {"save", "memory"} & set(arguments.rows):
            syncing(peers)

        large = reads.LargeObject(arguments.object_mib, scratch)
        rows = {
            "read": large.into_buffer(),
            "read-bytes": large.as_bytes(),
            "epoch": epochs.row(arguments.samples, scratch),
            "load": checkpoints.load_row(arguments.checkpoint_mib, scratch),
            "save": checkpoints.save_row(arguments.checkpoint_mib),
        }
        if chosen := [row for name, row in rows.items() if name in arguments.rows]:
            print_speed(chosen, arguments.libraries, own, peers, arguments.trials)
        if "memory" in arguments.rows:
            print_memory(arguments.memory_mib, arguments.libraries, own, syncing(peers)[0])
        print(", ".join(f"{name} {version(name)}" for name in (*arguments.libraries, "torch")) + ".")
        print(loads.background_summary(), hardware(scratch), sep="\n")


if __name__ == "__main__":
    run_program(main)
