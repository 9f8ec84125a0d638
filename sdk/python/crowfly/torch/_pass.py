"""IterableDataset's iterator, and how a saved state and set_epoch() together decide what it yields."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from crowfly.torch._epoch import Epoch
from crowfly.torch._progress import Progress


class Pass(Iterator[Any]):
    """StatefulDataLoader saves and loads its state, so other passes over the data set do not disturb a loader's."""

    def __init__(
        self,
        start: Progress,
        epoch: Epoch,
        read: Callable[[Any], Iterator[Any]],
        on_step: Callable[["Pass"], None],
    ) -> None:
        self.progress = start
        self._epoch, self._read, self._on_step = epoch, read, on_step
        self._named = start.epoch  # What set_epoch() asked for.
        self._is_resumed = False
        self._items: Iterator[Any] | None = None
        # Given the state of a pass that had ended, StatefulDataLoader resumes that, drops it and begins another.
        if epoch.take_ended(start.worker, start.workers):
            self._is_resumed = True
            start.skip_to_end()

    def state_dict(self) -> dict[str, Any]:
        if self._items is None and not self._is_resumed:
            self.progress.epoch = self._wanted_epoch()
        return dataclasses.asdict(self.progress)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        progress = self.progress
        progress.go_on_from(Progress.from_state(state_dict))
        self._is_resumed, self._items = True, None
        has_ended = self._named is not None and self._named == progress.epoch and progress.is_over()
        self._epoch.note_ended(progress.worker, progress.workers, has_ended)

    def unread_epoch(self) -> int | None:
        """The epoch that was to follow the saved one's end, if nothing has been asked of this pass."""
        is_unread = self._is_resumed and self._items is None and self.progress.is_over()
        wanted = self._wanted_epoch()
        return wanted if is_unread and wanted != (self.progress.epoch or 0) else None

    def __next__(self) -> Any:
        progress = self.progress
        if self._items is None:
            self._items = self._begin()
        if self._named is None and progress.workers and progress.seed is not None:
            self._refuse_late_epoch()
        self._on_step(self)
        return next(self._items)

    def _wanted_epoch(self) -> int | None:
        # The main process can follow set_epoch() until the first item. Workers could not all change at once.
        return self._named if self.progress.workers else self._epoch.get()

    def _begin(self) -> Iterator[Any]:
        progress, wanted = self.progress, self._wanted_epoch()
        if not progress.workers:
            self._epoch.note_ended(0, 0, False)
        is_in_any_epoch = progress.epoch is None and (progress.seed is None or not progress.yielded)
        if not self._is_resumed or is_in_any_epoch:
            progress.epoch = wanted
        saved = progress.epoch or 0
        if wanted is None or wanted == saved:
            return _items_of(progress, self._read, None)
        # A worker cannot tell the middle of an epoch from its end: the loader may have dropped the last objects, or
        # may be about to replay its last steps. To finish the epoch before the next one is right in each case.
        if wanted == saved + 1 or progress.is_over():
            return _items_of(progress, self._read, wanted)
        raise ValueError(
            f"the state is from the middle of epoch {saved}, but set_epoch() asks for epoch {wanted}. "
            f"Resume with set_epoch({saved}), or start epoch {wanted} without the state"
        )

    def _refuse_late_epoch(self) -> None:
        begun = self.progress.epoch or 0
        if (number := self._epoch.changed_to()) not in (None, begun):
            raise RuntimeError(
                f"the loader's workers had begun epoch {begun} when set_epoch({number}) was first called. "
                "Call set_epoch() before iter(loader) and loader.state_dict(), since both start the workers"
            )


def _items_of(progress: Progress, read: Callable[[Any], Iterator[Any]], next_epoch: int | None) -> Iterator[Any]:
    """Not a method, since a cycle would keep a dropped pass and its read-ahead until the collector ran."""
    for item in read(progress.share()[progress.yielded :]):
        progress.yielded += 1
        yield item
    if next_epoch is not None:
        progress.epoch, progress.yielded = next_epoch, 0
        yield from _items_of(progress, read, None)
