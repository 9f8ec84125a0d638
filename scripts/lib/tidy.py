"""Runs clang-tidy on the units that compile the given sources, and fails if no unit compiles one of them."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

Command = dict[str, str]


def sources_of(command: Command) -> set[Path]:
    file = Path(command["file"])
    return {file.resolve(), *(ROOT / name for name in re.findall(r'^#include "(.*\.cpp)"', file.read_text(), re.M))}


def choose_commands(sources: set[Path], build_folders: list[Path]) -> list[Command]:
    """The first that compiles each source. Later ones are for another preset, or for a planted bug."""
    chosen, left = [], set(sources)
    for folder in build_folders:
        for command in json.loads((folder / "compile_commands.json").read_text()):
            if compiled := left & sources_of(command):
                chosen.append(command)
                left -= compiled
    if left:
        sys.exit(f"No target compiles {', '.join(sorted(str(source.relative_to(ROOT)) for source in left))}")
    return chosen


def passes(program: str, database: str, command: Command) -> bool:
    words = [program, "-p", database, f"--config-file={ROOT}/.clang-tidy", "--quiet", command["file"]]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stdout), end="", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--build", type=Path, action="append", required=True, help="has compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    commands = choose_commands({source.resolve() for source in arguments.sources}, arguments.build)
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(arguments.jobs) as threads:
        Path(database, "compile_commands.json").write_text(json.dumps(commands))
        outcomes = list(threads.map(lambda command: passes(arguments.program, database, command), commands))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
