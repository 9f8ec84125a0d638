"""The native client of one process."""

import copy
import logging
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from crowfly import _native

log = logging.getLogger("crowfly")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

Keys = tuple[str, str, str]  # The access key, the secret key and the session token.


class BadVariableError(ValueError):
    """One of the CROWFLY_ variables has a value that means nothing."""


def _number_in(variable: str, least: int, most: int, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal() or not least <= int(text) <= most:
        raise BadVariableError(f"{variable} must be a number from {least} to {most}, not {text!r}")
    return int(text)


def apply_variables(config: _native.Config) -> None:
    config.host_nqn = os.environ.get("CROWFLY_HOST_NQN", "")
    config.sidecar_socket = os.environ.get("CROWFLY_SIDECAR_SOCKET", "")
    config.engine_threads = _number_in("CROWFLY_ENGINE_THREADS", 1, 256, config.engine_threads)
    config.hedge_after_ms = _number_in("CROWFLY_HEDGE_AFTER_MS", 0, 3_600_000, config.hedge_after_ms)
    config.busy_poll_us = _number_in("CROWFLY_BUSY_POLL_US", 0, 1_000_000, config.busy_poll_us)
    config.restart_wait_ms = 1000 * _number_in("CROWFLY_RESTART_WAIT_S", 0, 86_400, config.restart_wait_ms // 1000)
    config.use_attached = _number_in("CROWFLY_USE_ATTACHED", 0, 1, 1) == 1
    config.prefetch_bytes = _number_in("CROWFLY_PREFETCH_MIB", 0, 1 << 20, config.prefetch_bytes >> 20) << 20


class Connection:
    """Any thread may use it. `keys` is asked before each call, and replaces those of the config."""

    def __init__(
        self,
        config: _native.Config,
        translated: Callable[[str, _native.Error], Exception],
        keys: Callable[[], Keys] | None,
    ) -> None:
        self.native = _native.Client(config, keys is not None)
        self.translated = translated
        self._keys = keys
        self._passed: Keys | None = None
        self._original: Connection | None = None

    def shared(self, translated: Callable[[str, _native.Error], Exception]) -> "Connection":
        """The same native client, with other exceptions. It keeps this one alive."""
        twin = copy.copy(self)
        twin.translated, twin._original = translated, self
        return twin

    def pass_keys(self) -> None:
        if self._keys and (keys := self._keys()) != self._passed:
            self.native.set_credentials(*keys)
            self._passed = keys

    def call(
        self, operation: str, function: Callable[_Arguments, _Result], *args: _Arguments.args, **kw: _Arguments.kwargs
    ) -> _Result:
        """Calls the native module with current keys, logs what it has to say, and translates its error."""
        self.pass_keys()
        try:
            return function(*args, **kw)
        except _native.Error as error:
            raise self.translated(operation, error) from None
        finally:
            for level, message in self.native.take_logs():
                log.log(logging.getLevelNamesMapping()[level], "%s", printable(message))


Connect = Callable[[], Connection]  # Gives this process's, which after a fork is a new one.


def printable(text: str) -> str:
    """Keeps a key's line breaks and escapes out of a log."""
    return text if text.isprintable() else repr(text)
