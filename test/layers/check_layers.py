"""Fails if a file includes a folder that its target does not link, or if targets link in a cycle.

All targets share one include root, and static libraries may link in cycles, so the build notices neither.
"""

import graphlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass
class Target:
    name: str
    folder: Path
    kind: str
    sources: set[Path]
    links: set[str]
    public_links: set[str]


def read_targets(file: Path) -> dict[str, Target]:
    """Keeps only links between the project's targets. A private one is wrapped in $<LINK_ONLY:> among the public."""
    rows = [line.split("|") for line in file.read_text().splitlines()]
    names = {row[0] for row in rows}
    targets = {}
    for name, folder, kind, sources, links, public_links in rows:
        public = names & set(public_links.split(";"))
        files = {Path(folder, source) for source in sources.split(";")}
        targets[name] = Target(name, Path(folder), kind, files, public | (names & set(links.split(";"))), public)
    return targets


def owner_of(file: Path, targets: list[Target]) -> Target | None:
    """The target that lists the file, or else the nearest folder's first."""
    for target in targets:
        if file in target.sources:
            return target
    for folder in file.parents:
        for target in targets:
            if target.folder == folder and target.kind not in ("INTERFACE_LIBRARY", "UTILITY"):
                return target
    return None


def usable_by(target: Target, targets: dict[str, Target]) -> set[str]:
    usable = {target.name}
    waiting = set(target.links)
    while waiting:
        name = waiting.pop()
        usable.add(name)
        waiting |= targets[name].public_links - usable
    return usable


def main(root: Path, description: Path) -> int:
    targets = read_targets(description)
    faults = []
    try:
        graphlib.TopologicalSorter({name: target.links for name, target in targets.items()}).prepare()
    except graphlib.CycleError as error:
        faults.append("targets link in a cycle: " + " -> ".join(reversed(error.args[1])))

    folders = {target.folder for target in targets.values()} - {root}
    files = {file for folder in folders for file in folder.rglob("*") if file.suffix in (".h", ".cpp")}
    owners = {file: owner for file in files if (owner := owner_of(file, list(targets.values())))}
    checked = 0
    for file, owner in sorted(owners.items()):
        usable = usable_by(owner, targets)
        for name in INCLUDE.findall(file.read_text()):
            included = next((path.resolve() for path in (file.parent / name, root / name) if path.is_file()), None)
            if included is None:
                continue  # It comes by an include path that only a link gives.
            checked += 1
            other = owners[included].name if included in owners else "a target for it"
            if other not in usable:
                faults.append(f"{file.relative_to(root)} includes {name}, but {owner.name} does not link {other}")

    print(*faults, f"{checked} includes in {len(owners)} files of {len(targets)} targets", sep="\n")
    return 1 if faults or checked == 0 else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
