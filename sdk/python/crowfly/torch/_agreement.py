"""Checks that the ranks which share out a data set have listed the same objects."""

import os
import time
from collections import Counter

import torch.distributed

_PATIENCE_S = 30.0
_POLL_S = 0.05

_made: Counter[str] = Counter()


def require_agreement(url: str, listing: str) -> None:
    """Compares `listing` with that of the first rank to make as many data sets of the URL.

    It uses the group's store, not a collective, which would hang if only some ranks made the data set.
    """
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    if ranks == 1:
        return
    # torchrun's store outlives the processes that it restarts.
    scope = f"crowfly/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{ranks}/{url}"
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
