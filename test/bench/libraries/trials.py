"""A row of the benchmark, and how its figures are got."""

import multiprocessing
import os
import statistics
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from console import say
from loads import background_writes
from servers import Failure, Server

TRIAL_PATIENCE_S = 900

Result = TypeVar("Result")
Way = Callable[[Server], float]  # One trial, which gives a rate.
Ways = Mapping[str, Way]  # By description, the likeliest to win first.


class WrongBytes(Failure):
    """Ends the run, where a library's other failures on one server only rule that server out."""


@dataclass(frozen=True)
class Line:
    title: str
    ways: Ways


@dataclass(frozen=True)
class Row:
    unit: str
    own: Sequence[Line]
    peers: Mapping[str, Ways]  # By library.
    prepare: Callable[[Server], None] = lambda _server: None
    must_sync: bool = False


@dataclass(frozen=True)
class Entrant:
    name: str
    description: str
    way: Way
    server: Server

    def __str__(self) -> str:
        return f"{self.name} ({self.description}) on {self.server.name}"


def in_new_process(work: Callable[[Server], Result], server: Server) -> Result:
    """So that no trial has another's connections, threads or heap. This process itself must never use a client."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            del os.environ[name]
        os.environ.update(server.client_variables())
        try:
            sender.send(work(server))
        except Failure as failure:
            sender.send(failure)
        except BaseException:  # torch.distributed.checkpoint's errors are no Exceptions.
            sender.send(Failure(traceback.format_exc(limit=-3)))

    process = context.Process(target=run)
    with background_writes(server), receiver:
        with sender:
            process.start()
        try:
            if not receiver.poll(TRIAL_PATIENCE_S):
                raise Failure(f"a trial on {server.name} took over {TRIAL_PATIENCE_S} s")
            result: Result | Failure = receiver.recv()
        except EOFError:
            raise Failure(f"a trial on {server.name} crashed") from None
        finally:
            process.kill()
            process.join()
    if isinstance(result, Failure):
        raise result
    return result


def run_trial(entrant: Entrant, stage: str, unit: str) -> float:
    os.sync()
    try:
        figure = in_new_process(entrant.way, entrant.server)
    except Failure as failure:
        raise type(failure)(f"{entrant}: {failure}") from None
    say(f"{stage}: {figure:>7,.0f} {unit}  {entrant}")
    return figure


def choose(name: str, ways: Ways, servers: Sequence[Server], unit: str) -> Entrant:
    """Tries the first way on each server, and the other ways on the fastest of those."""
    first, *others = ways
    figures: dict[Entrant, float] = {}
    for server in servers:
        entrant = Entrant(name, first, ways[first], server)
        try:
            figures[entrant] = run_trial(entrant, "Choosing", unit)
        except Failure as failure:
            if isinstance(failure, WrongBytes) or (server == servers[-1] and not figures):
                raise
            say(f"Ruled out: {failure}")
    fastest = max(figures, key=figures.__getitem__).server
    for description in others:
        entrant = Entrant(name, description, ways[description], fastest)
        figures[entrant] = run_trial(entrant, "Choosing", unit)
    return max(figures, key=figures.__getitem__)


def medians(entrants: Sequence[Entrant], trials: int, unit: str) -> dict[Entrant, float]:
    figures: dict[Entrant, list[float]] = {entrant: [] for entrant in entrants}
    for trial in range(trials):
        # Each trial starts with another entrant, so that none always follows the same one.
        first = trial % len(entrants)
        for entrant in [*entrants[first:], *entrants[:first]]:
            figures[entrant].append(run_trial(entrant, f"Trial {trial + 1} of {trials}", unit))
    return {entrant: statistics.median(found) for entrant, found in figures.items()}
