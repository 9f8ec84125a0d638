"""The process's pinned host buffers, through which all GPU memory is read and written."""

import ctypes
import mmap
import threading

from crowfly._core.cuda.driver import Driver

STAGE_BYTES = 4 << 20
_STAGES = 16


class Stage:
    """Our own mapping, pinned: memory that CUDA allocated would vanish with the context that asked for it."""

    def __init__(self) -> None:
        # A shared mapping, so that a fork cannot move its pages from under the device.
        self.view = memoryview(mmap.mmap(-1, STAGE_BYTES, mmap.MAP_SHARED))
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.view))
        self.owner: object = None
        self._pinned = False

    def pin(self, driver: Driver) -> None:
        if not self._pinned:
            driver.pin(self.address, STAGE_BYTES)
            self._pinned = True


class StagePool:
    """Each stage names its owner, so one that was interrupted at any point can still give back all that it took."""

    def __init__(self) -> None:
        # Entered directly: Ctrl-C can land inside Condition.__enter__, and leave it held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._stages: list[Stage] = []
        self._waiting: list[object] = []

    def take(self, owner: object) -> Stage:
        """Waits its turn. Only for an owner that holds none, or owners could wait for each other."""
        with self._lock:
            self._waiting.append(owner)
            while self._waiting[0] is not owner or (stage := self._take_free(owner)) is None:
                self._changed.wait()
            self._waiting.remove(owner)
            self._changed.notify_all()
            return stage

    def take_spare(self, owner: object) -> Stage | None:
        with self._lock:
            return None if self._waiting else self._take_free(owner)

    def give_back(self, stage: Stage) -> None:
        with self._lock:
            stage.owner = None
            self._changed.notify_all()

    def forget(self, owner: object) -> None:
        with self._lock:
            self._waiting = [other for other in self._waiting if other is not owner]
            for stage in self._stages:
                if stage.owner is owner:
                    stage.owner = None
            self._changed.notify_all()

    def _take_free(self, owner: object) -> Stage | None:
        stage = next((stage for stage in self._stages if stage.owner is None), None)
        if stage is None and len(self._stages) < _STAGES:
            stage = Stage()
            self._stages.append(stage)
        if stage is not None:
            stage.owner = owner
        return stage


pool = StagePool()
