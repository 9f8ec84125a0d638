"""The store of a client whose owner asked boto3 for it, and so may have meant it for any S3 server."""

import threading
import time
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError

from crowfly import _native
from crowfly._boto3 import internals
from crowfly._boto3.routing import RoutingStore
from crowfly._boto3.store import current_keys
from crowfly._core import fork
from crowfly._core.connection import BadVariableError, Connection
from crowfly._core.store import Store

# Not for ever: a load balancer may have answered for gateways that were down.
_OTHER_SERVER_MEMORY_S = 3600
_NO_ANSWER_MEMORY_S = 60
_OTHER_SERVERS = ("AmazonS3", "MinIO")  # Any other name may be that of a proxy in front of a gateway.


class _Server:
    """What the process has learnt about an endpoint."""

    def __init__(self) -> None:
        self.is_gateway = False
        self.is_other_until = 0.0
        self.after_fork()
        fork.renewed.add(self)

    def after_fork(self) -> None:
        self.asking = threading.Lock()


_servers: dict[str, _Server] = {}
# Many programs make a boto3 client for each call. Each would have its own threads, and connections to every device.
_connections: weakref.WeakValueDictionary[Hashable, Connection] = weakref.WeakValueDictionary()


def _identity(credentials: Any) -> Hashable:
    return current_keys(credentials) if type(credentials) is Credentials else credentials


class InstalledStore(RoutingStore):
    """Until it knows that its endpoint is a gateway, it leaves calls to boto3 without a warning or an error."""

    def __init__(
        self, client: Any, boto: Any, urls: Sequence[str], path: str, consistency: str, change: str | None
    ) -> None:
        super().__init__(client, boto, urls, path, consistency, change)
        self._server = _servers.setdefault(urls[0], _Server())
        self._is_unanswered_until = 0.0
        self._unreported: tuple[str, str] | None = None
        self._connected_as: Hashable = None
        boto.meta.events.register_last("after-call.s3", self.note_reply)

    def note_reply(self, parsed: Mapping[str, Any], **_: Any) -> None:
        """Spares the question, if a server names itself."""
        name = parsed.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("server")
        if name in _OTHER_SERVERS:
            self._server.is_other_until = time.monotonic() + _OTHER_SERVER_MEMORY_S
        elif name == "Crowfly":
            self._server.is_gateway = True
            unreported, self._unreported = self._unreported, None
            if unreported and self.path == "auto":
                self.fall_back(*unreported)

    def is_left_alone(self) -> bool:
        """Whether serves_endpoint() would say no without asking."""
        if self._server.is_gateway:
            return False
        return bool(self._obstacle) or time.monotonic() < max(self._server.is_other_until, self._is_unanswered_until)

    def is_unanswered(self) -> bool:
        """Whether serves_endpoint() said no only because its question failed."""
        return not self._server.is_gateway and time.monotonic() < self._is_unanswered_until

    def serves_endpoint(self) -> bool:
        if not self._server.is_gateway and not self.is_left_alone():
            with self._server.asking:
                if not self._server.is_gateway and not self.is_left_alone():
                    self._ask()
        return self._server.is_gateway

    def _ask(self) -> None:
        try:
            connection = self.connection()
            if connection.call("GetObject", connection.native.is_crowfly):
                self._server.is_gateway = True
                return
            self._server.is_other_until = time.monotonic() + _OTHER_SERVER_MEMORY_S
        except BadVariableError:
            raise
        except (BotoCoreError, ClientError, ValueError):
            # The cause may be this client's keys or certificates, so it says nothing of other clients.
            self._is_unanswered_until = time.monotonic() + _NO_ANSWER_MEMORY_S
        Store.close(self)

    def _why_not_native(self) -> tuple[str, str] | None:
        is_gateway = self.serves_endpoint()
        return self._obstacle or (None if is_gateway else ("no_answer", f"{self.urls[0]} did not answer as a gateway"))

    def fall_back(self, reason: str, detail: str) -> None:
        if self.serves_endpoint() if self.path == "direct" else self._server.is_gateway:
            super().fall_back(reason, detail)
        else:
            self._unreported = reason, detail

    def connection(self) -> Connection:
        with self._lock:
            # Some programs assign new keys to a client's credentials.
            if self._connection and _identity(internals.credentials_of(self.boto)) != self._connected_as:
                Store.close(self)
            return super().connection()

    def _connect_with(self, config: _native.Config, credentials: Any) -> Connection:
        self._connected_as = identity = _identity(credentials)
        settings = (getattr(config, name) for name, kind in vars(_native.Config).items() if isinstance(kind, property))
        key = fork.generation, identity, *settings
        if (original := _connections.get(key)) is None:
            unchanging = Credentials(*identity) if isinstance(identity, tuple) else credentials
            original = _connections[key] = super()._connect_with(config, unchanging)
        self._totals.subtract(original.native.stats()[0])
        return original.shared(self.translated)
