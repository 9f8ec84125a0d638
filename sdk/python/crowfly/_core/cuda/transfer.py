"""Moves objects' bytes to and from GPU memory, through pinned stages.

1. A stage goes to the device only after its read has been verified.
2. Copies run on streams of our own, once the caller's stream has finished its earlier work. They have finished when
   the call ends, however it ends, so later work on any stream is ordered too.
3. While one stage is copied, the I/O of the others is in flight.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from ctypes import c_int
from typing import NamedTuple

from crowfly._core.cuda.buffer import DeviceBuffer
from crowfly._core.cuda.driver import STREAM_CAPTURE_MODE_THREAD_LOCAL, load_driver
from crowfly._core.cuda.stages import STAGE_BYTES, Stage, pool
from crowfly._core.handles import Handle, Pending, Upload

_STAGES_IN_FLIGHT = 8


class _Piece(NamedTuple):
    offset: int
    place: int  # In its stage.
    size: int
    address: int
    context: int
    stream: int  # The caller's.


def read_into(handle: Handle, ranges: Iterable[tuple[int, DeviceBuffer]]) -> None:
    """Fills each buffer from its offset in the object."""
    _Read(handle).run(ranges)


def write_from(upload: Upload, source: DeviceBuffer) -> None:
    """Appends the buffer. After an exception some of it may have been appended, so the upload must be aborted."""
    _Write(upload).run([(0, source)])


class _Transfer:
    def __init__(self) -> None:
        self._driver = load_driver()
        self._callers_context = self._driver.current_context()
        self._capture_mode = c_int(STREAM_CAPTURE_MODE_THREAD_LOCAL)  # Holds the caller's while ours is set.
        self._streams: dict[int, int] = {}  # Ours, by context.
        self._awaited: set[tuple[int, int]] = set()
        self._in_flight: deque[tuple[Pending, Stage, list[_Piece]]] = deque()

    def run(self, ranges: Iterable[tuple[int, DeviceBuffer]]) -> None:
        # The list keeps the buffers' owners alive, and a bad address is refused before any byte moves.
        located = [(offset, part, self._driver.context_of(part.address)) for offset, part in ranges if part.nbytes]
        try:
            # In the default mode, pinning or waiting would fail, and ruin a graph that another thread is capturing.
            self._driver.exchange_capture_mode(self._capture_mode)
            for pieces in _pack(located):
                stage = self._take_stage()
                self._driver.set_context(pieces[0].context)
                stage.pin(self._driver)
                self._in_flight.append((self._start(stage, pieces), stage, pieces))
            while self._in_flight:
                self._finish_oldest()
        finally:
            # Ctrl-C must not cut this short. It is raised afterwards.
            interruption = None
            while True:
                try:
                    self._close()
                    break
                except (KeyboardInterrupt, SystemExit) as error:
                    interruption = error
            if interruption is not None:
                raise interruption

    def _start(self, stage: Stage, pieces: list[_Piece]) -> Pending:
        raise NotImplementedError

    def _finish(self, stage: Stage, pieces: list[_Piece]) -> None:
        """Called once the stage's I/O has succeeded."""

    def _take_stage(self) -> Stage:
        while self._in_flight:
            if len(self._in_flight) < _STAGES_IN_FLIGHT and (stage := pool.take_spare(self)):
                return stage
            self._finish_oldest()
        return pool.take(self)

    def _finish_oldest(self) -> None:
        pending, stage, pieces = self._in_flight[0]
        pending.wait()
        self._finish(stage, pieces)
        self._in_flight.popleft()
        pool.give_back(stage)

    def _copy(self, start: Callable[[int, int, int, int], None], stage: Stage, pieces: list[_Piece]) -> None:
        driver = self._driver
        contexts = dict.fromkeys(piece.context for piece in pieces)
        for context in contexts:
            driver.set_context(context)
            if context not in self._streams:
                self._streams[context] = driver.create_stream()
            for piece in pieces:
                if piece.context == context:
                    if (context, piece.stream) not in self._awaited:
                        driver.synchronise(piece.stream)
                        self._awaited.add((context, piece.stream))
                    start(piece.address, stage.address + piece.place, piece.size, self._streams[context])
        for context in contexts:
            driver.set_context(context)
            driver.synchronise(self._streams[context])

    def _close(self) -> None:
        """It may be repeated."""
        while self._in_flight:
            self._in_flight[0][0].cancel()
            self._in_flight.popleft()
        # The driver fails here only when a context is lost: that runs no more copies, and _copy has reported it.
        for context, stream in list(self._streams.items()):
            with suppress(RuntimeError):
                self._driver.set_context(context)
                self._driver.synchronise(stream)
            del self._streams[context]
            with suppress(RuntimeError):
                self._driver.destroy_stream(stream)
        pool.forget(self)
        if self._capture_mode.value != STREAM_CAPTURE_MODE_THREAD_LOCAL:
            self._driver.exchange_capture_mode(self._capture_mode)
        self._driver.set_context(self._callers_context)


class _Read(_Transfer):
    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle

    def _start(self, stage: Stage, pieces: list[_Piece]) -> Pending:
        return self._handle.start([(each.offset, stage.view[each.place : each.place + each.size]) for each in pieces])

    def _finish(self, stage: Stage, pieces: list[_Piece]) -> None:
        self._copy(self._driver.start_to_device, stage, pieces)


class _Write(_Transfer):
    def __init__(self, upload: Upload) -> None:
        super().__init__()
        self._upload = upload

    def _start(self, stage: Stage, pieces: list[_Piece]) -> Pending:
        self._copy(self._driver.start_to_host, stage, pieces)
        return self._upload.start(stage.view[: pieces[-1].place + pieces[-1].size])


def _pack(located: list[tuple[int, DeviceBuffer, int]]) -> Iterator[list[_Piece]]:
    """A stage's worth at a time. Cuts fall on round offsets of the object, so that no chunk is read twice."""
    pieces: list[_Piece] = []
    used = 0
    for offset, buffer, context in located:
        done = 0
        while done < buffer.nbytes:
            size = min(buffer.nbytes - done, STAGE_BYTES - (offset + done) % STAGE_BYTES)
            if used + size > STAGE_BYTES:
                yield pieces
                pieces, used = [], 0
            pieces.append(_Piece(offset + done, used, size, buffer.address + done, context, buffer.stream))
            used += size
            done += size
    if pieces:
        yield pieces
