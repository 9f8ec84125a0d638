"""Runs rows, and prints their figures as Markdown."""

from collections.abc import Mapping, Sequence

from console import print_table, say
from libraries.trials import Entrant, Line, Row, choose, medians
from servers import PEERS_THAT_SYNC, Failure, Server

Table = list[list[str]]


def syncing(servers: Sequence[Server]) -> list[Server]:
    if found := [server for server in servers if server.name == "Crowfly" or server.name in PEERS_THAT_SYNC]:
        return found
    raise Failure("rows that write need a server that syncs, which SeaweedFS does not")


def speed_cells(line: Line, unit: str, own: float, others: Mapping[str, float]) -> list[str]:
    cells = [f"{line.title} ({unit})", *(f"{figure:,.0f}" for figure in (own, *others.values()))]
    if "boto3" in others:
        cells.append(f"{own / others['boto3']:.2f}×")
    return [*cells, f"{own / max(others.values()):.2f}×"]


def print_speed(
    rows: Sequence[Row], libraries: Sequence[str], own: Server, peers: Sequence[Server], trials: int
) -> None:
    speeds: Table = [["work", "Crowfly", *libraries, *(["to boto3"] if "boto3" in libraries else []), "to the best"]]
    winners: Table = [["how", "Crowfly", *libraries]]
    for row in rows:
        say(f"== {row.own[0].title}")
        servers = syncing(peers) if row.must_sync else peers
        for server in dict.fromkeys([own, *servers]):
            row.prepare(server)
        ours = [choose("Crowfly", line.ways, [own], row.unit) for line in row.own]
        theirs: list[Entrant] = [choose(library, row.peers[library], servers, row.unit) for library in libraries]
        figures = medians([*ours, *theirs], trials, row.unit)
        for line, entrant in zip(row.own, ours, strict=True):
            speeds.append(speed_cells(line, row.unit, figures[entrant], {each.name: figures[each] for each in theirs}))
            ways = (f"{each.description}; {each.server.name}" for each in theirs)
            winners.append([line.title, entrant.description, *ways])
    print_table(speeds)
    print_table(winners)
    print(f"Medians of {trials} trials.\n", flush=True)
