"""Measures Crowfly's plug-ins for inference engines beside what they replace, and prints the figures as Markdown.

For each row, the other library first tries every peer server, and then its other settings on the fastest. The figures
are medians of later trials, which alternate. Each has 50 small PUTs a second going on beside it. Wrong bytes fail the
run.
"""

import argparse
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import loads
from console import hardware, positive, run_program, say, some_of
from libraries import weights
from libraries.speeds import print_speed
from servers import DEVICE_BYTES, PEERS, crowfly, new_folder, peer

ROWS = ["weights"]
LIBRARIES = ["runai-model-streamer", "torch"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench --inference", description=__doc__)
    parser.add_argument("--rows", type=some_of(ROWS), default=ROWS, help=f"some of {','.join(ROWS)} (all)")
    servers = [*PEERS, "crowfly"]
    about = f"some of {','.join(servers)} ({','.join(PEERS)})"
    parser.add_argument("--servers", type=some_of(servers), default=[*PEERS], help=about)
    parser.add_argument("--trials", type=positive, default=3, help="for each figure (3)")
    parser.add_argument("--layers", type=positive, default=8, help="of the model whose weights are loaded (8)")
    parser.add_argument("--width", type=positive, default=2048, help="that model's hidden size (2048)")
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure (/var/tmp)")
    arguments = parser.parse_args()
    if arguments.width % 4:
        parser.error("--width must be a multiple of 4")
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
        rows = {"weights": [weights.Model(arguments.layers, arguments.width, scratch).row()]}
        for name in arguments.rows:
            print_speed(rows[name], list(rows[name][0].peers), own, peers, arguments.trials)
        print(", ".join(f"{name} {version(name)}" for name in LIBRARIES) + ".")
        print(loads.background_summary(), hardware(scratch), sep="\n")


if __name__ == "__main__":
    run_program(main)
