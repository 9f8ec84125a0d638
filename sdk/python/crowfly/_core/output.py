"""The rules by which closing a file stores its bytes, or discards them."""

import io
import sys
from types import TracebackType

from crowfly._core import fork
from crowfly._core.connection import log, printable


def warn_not_stored(url: str, reason: str) -> None:
    log.warning("%s was not stored: %s", printable(url), reason)


class Output(io.BufferedIOBase):
    """Stores its bytes when it is closed, unless an exception, the collector or a forked child closes it."""

    _is_settled = True  # It has been stored or discarded, or its constructor failed.

    def __init__(self, url: str) -> None:
        self._url = url
        self._is_settled = False
        self._generation = fork.generation
        # A file that is opened in a handler, as to save on Ctrl-C, has nothing to fear from that exception.
        self._handled_when_opened = sys.exception()

    def _discard(self) -> None:
        raise NotImplementedError

    def _finish(self) -> None:
        """The last step of closing, which stores whatever has not been discarded."""
        raise NotImplementedError

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        # io's wrappers, fsspec.open and pandas all answer an exception with a bare close().
        if (handled := sys.exception()) is not None and handled is not self._handled_when_opened:
            self._give_up(f"it was closed during {handled!r}")
        self._close()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if kind is not None and not self.closed:
            self._discard()
        self._close()

    def __del__(self) -> None:
        self._give_up("it was dropped without being closed")

    def _dealloc_warn(self, wrapper: object) -> None:
        """io's wrappers call this when they are collected, just before they close what they wrap."""
        self.__del__()

    def _give_up(self, reason: str) -> None:
        if not self.closed and not self._is_settled:
            self._discard()
            if self._generation == fork.generation:
                warn_not_stored(self._url, reason)

    def _close(self) -> None:
        if not self.closed:
            try:
                if self._generation != fork.generation:
                    self._discard()
                self._finish()
            finally:
                self._mark_closed()

    def _mark_closed(self) -> None:
        self._handled_when_opened = None
        super().close()
