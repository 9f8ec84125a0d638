"""Checks that the ranks which share out a data set or a model have listed the same objects."""

import os
import time
from collections import Counter

import torch.distributed

_PATIENCE_S = 30.0
_POLL_S = 0.05

_made: Counter[str] = Counter()
_versions: dict[str, list[str]] = {}


def _scope_of(url: str) -> str | None:
    """What starts the URL's keys in the group's store. None if there is no other rank."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    ranks = torch.distributed.get_world_size()
    # torchrun's store outlives the processes that it restarts.
    return f"crowfly/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{ranks}/{url}" if ranks > 1 else None


def require_same_version(url: str, digest: str) -> None:
    """Compares a model's digest with that of the first rank to load as many versions of it. It waits for no rank."""
    if (scope := _scope_of(url)) is None:
        return
    loaded = _versions.setdefault(scope, [])
    if loaded[-1:] != [digest]:
        loaded.append(digest)
    store = torch.distributed.distributed_c10d._get_default_store()
    if store.compare_set(f"{scope}/version {len(loaded)}", "", digest).decode() != digest:
        raise RuntimeError(
            f"{url} was replaced while the ranks started, and they found different versions: start again"
        )


def require_agreement(url: str, listing: str) -> None:
    """Compares `listing` with that of the first rank to make as many data sets of the URL.

    It uses the group's store, not a collective, which would hang if only some ranks made the data set.
    """
    if (scope := _scope_of(url)) is None:
        return
    rank = torch.distributed.get_rank()
    _made[scope] += 1
    store = torch.distributed.distributed_c10d._get_default_store()
    store.set(f"{scope}/{rank} {listing}", "listed")
    first = store.compare_set(f"{scope}/{_made[scope]}", "", f"{rank} {listing}").decode()
    other, _, theirs = first.partition(" ")
    # That rank may have made a data set for itself, and be yet to make the one that it shares with this rank.
    deadline = time.monotonic() + _PATIENCE_S
    while not store.check([f"{scope}/{other} {listing}"]):
        if time.monotonic() > deadline:
            raise RuntimeError(
                f"this rank's data set of {url!r} has {listing}, but rank {other}'s has {theirs}, so some objects "
                "would be read twice and others never. Give every rank the same `shuffle`, and start again once the "
                "objects stop changing"
            )
        time.sleep(_POLL_S)
