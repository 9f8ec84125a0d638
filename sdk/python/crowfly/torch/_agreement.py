"""Checks that the ranks which share out a data set have the same one."""

from collections import Counter

import torch.distributed

_made: Counter[str] = Counter()


def require_agreement(url: str, order: str) -> None:
    """Compares `order` with what the first rank to come here had for its data set of that URL.

    It uses the group's store, not a collective, which would hang if only some ranks made the data set.
    """
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    _made[url] += 1
    store = torch.distributed.distributed_c10d._get_default_store()
    first = store.compare_set(f"crowfly/data set/{_made[url]}/{url}", "", order).decode()
    if first != order:
        raise RuntimeError(
            f"this rank's data set of {url!r} has {order}, but another's has {first}, so some objects would be read "
            "twice and others never. Give every rank the same seed, and start again once the objects stop changing"
        )
