"""One worker's pass over a data set: which objects it has, in which order, and how many it has yielded."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any, Self

import numpy

_MUST_MATCH = {
    "objects": "the number of objects",
    "listing": "the digest of the objects' names and sizes",
    "seed": "the seed of the shuffle",
    "enable_sharding": "enable_sharding",
    "ranks": "the number of ranks",
    "rank": "the rank",
    "workers": "the number of workers",
    "worker": "the worker",
}


@dataclasses.dataclass
class Progress:
    """Its fields are those of a saved state."""

    objects: int
    listing: str
    seed: int | None  # None keeps the listing's order.
    enable_sharding: bool
    rank: int
    ranks: int
    worker: int
    workers: int  # 0 in the main process.
    epoch: int | None  # None before any set_epoch(). Its order is that of 0.
    yielded: int = 0

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if odd := sorted(state.keys() ^ {field.name for field in dataclasses.fields(cls)}):
            raise ValueError(f"this is not what IterableDataset.state_dict() returns: the keys differ in {odd}")
        return cls(**state)

    def go_on_from(self, saved: Self) -> None:
        for field, meaning in _MUST_MATCH.items():
            if (then := getattr(saved, field)) != (now := getattr(self, field)):
                raise ValueError(
                    f"cannot resume without repeating or skipping objects: {meaning} was {then} when the state was "
                    f"saved, and is now {now}. Put that back, or start an epoch without the state"
                )
        if not 0 <= saved.yielded <= len(self._places()):
            raise ValueError(f"the state is damaged: it has yielded {saved.yielded} of {len(self._places())} objects")
        self.epoch, self.yielded = saved.epoch, saved.yielded

    def is_over(self) -> bool:
        return self.yielded == len(self._places())

    def skip_to_end(self) -> None:
        self.yielded = len(self._places())

    def share(self) -> Any:
        """The numbers of its objects in the listing."""
        if self.seed is None:
            return self._places()
        order = self._permutation(b"%d %d" % (self.seed, self.epoch or 0))
        if not self.enable_sharding:
            return order
        if self.ranks > 1:
            # The seed has no part in this, so ranks whose seeds differ still read each object once between them.
            is_ours = self._permutation(b"ranks %d" % (self.epoch or 0)) % self.ranks == self.rank
            order = order[is_ours[order]]
        return order[self.worker :: max(self.workers, 1)].copy()

    def _permutation(self, name: bytes) -> Any:
        # Of the generators at hand, only RandomState promises the same numbers in every release.
        digest = hashlib.sha256(name).digest()
        return numpy.random.RandomState(numpy.frombuffer(digest, "<u4")).permutation(self.objects)

    def _places(self) -> range:
        if not self.enable_sharding:
            return range(self.objects)
        return range(self.rank + self.ranks * self.worker, self.objects, self.ranks * max(self.workers, 1))
