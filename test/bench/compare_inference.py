"""Measures Crowfly's plug-ins for inference engines beside what they replace, and prints the figures as Markdown.

For each row, the other library first tries every peer server, and then its other settings on the fastest. The figures
are medians of later trials, which alternate. Each has 50 small PUTs a second going on beside it. Wrong bytes fail the
run.
"""

import argparse
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import first_token
import loads
from console import hardware, positive, run_program, say, some_of
from libraries import kv_chunks, weights
from libraries.speeds import print_speed
from servers import DEVICE_BYTES, PEERS, crowfly, new_folder, peer

ROWS = ["weights", "kv", "first-token"]
LIBRARIES = ["runai-model-streamer", "boto3", "obstore", "torch"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench --inference", description=__doc__)
    parser.add_argument("--rows", type=some_of(ROWS), default=ROWS, help=f"some of {','.join(ROWS)} (all)")
    servers = [*PEERS, "crowfly"]
    about = f"some of {','.join(servers)} ({','.join(PEERS)})"
    parser.add_argument("--servers", type=some_of(servers), default=[*PEERS], help=about)
    parser.add_argument("--trials", type=positive, default=3, help="for each figure (3)")
    parser.add_argument("--layers", type=positive, default=8, help="of the model whose weights are loaded (8)")
    parser.add_argument("--width", type=positive, default=2048, help="that model's hidden size (2048)")
    parser.add_argument(
        "--chunk-kib",
        type=lambda text: [positive(size) for size in text.split(",")],
        default=[512, 6144, 32768],
        help="the sizes of KV chunks (512,6144,32768)",
    )
    parser.add_argument("--batch-mib", type=positive, default=192, help="of chunks that move at once (192)")
    parser.add_argument("--lookups", type=positive, default=1000, help="chunks that are looked up at once (1000)")
    parser.add_argument("--tokens", type=positive, default=2048, help="in a prompt, roughly: 300 to 3,900 (2048)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    arguments = parser.parse_args()
    if arguments.width % 4:
        parser.error("--width must be a multiple of 4")
    if not 300 <= arguments.tokens <= 3900:
        parser.error("--tokens must be from 300 to 3,900, to fill a chunk and to fit the model")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with ExitStack() as running:
        scratch = running.enter_context(new_folder(arguments.folder.resolve()))
        say("Starting the servers")
        own = running.enter_context(crowfly(scratch / "crowfly", DEVICE_BYTES))
        peers = [
            running.enter_context(peer(kind, scratch / kind)) if kind in PEERS else own for kind in arguments.servers
        ]
        sizes = [kib << 10 for kib in arguments.chunk_kib]
        # Two batches fill it, so writes have to evict.
        own.make_cache(2 * max(arguments.batch_mib << 20, *sizes))
        if "weights" in arguments.rows:
            row = weights.Model(arguments.layers, arguments.width, scratch).row()
            print_speed([row], list(row.peers), own, peers, arguments.trials)
        if "kv" in arguments.rows:
            rows = kv_chunks.rows(arguments.batch_mib, arguments.lookups, sizes)
            print_speed(rows, list(rows[0].peers), own, peers, arguments.trials)
            print(kv_chunks.lookup_summary(own, arguments.lookups), end="\n\n")
        if "first-token" in arguments.rows:
            first_token.measure(own, scratch, arguments.tokens, arguments.trials)
        print(", ".join(f"{name} {version(name)}" for name in LIBRARIES) + ".")
        print(loads.background_summary(), hardware(scratch), sep="\n")


if __name__ == "__main__":
    run_program(main)
