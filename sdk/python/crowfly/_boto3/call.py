"""One get_object, put_object or upload_part, after botocore has validated it and built its request."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from botocore.awsrequest import AWSResponse

from crowfly._boto3 import handlers, internals
from crowfly._boto3.routing import RoutingStore

Reply = tuple[Any, dict[str, Any]]  # As botocore wants it: an AWSResponse, and what was parsed from that.

# botocore adds these to a request that it has built, and they ask for nothing of the object.
_INCIDENTAL_HEADERS = frozenset({"Expect", "X-Amzn-Trace-Id"})


class Declined(Exception):
    """A call of a declining client cannot go direct. Nothing has been read or sent."""

    def __init__(self, expects_refusal: bool) -> None:
        self.expects_refusal = expects_refusal


def declining(client: Any) -> Any:
    """The same client, but that a call which cannot go direct raises Declined."""
    twin = copy.copy(client)
    twin._declines = True
    return twin


@dataclasses.dataclass
class Call:
    store: RoutingStore
    model: Any
    arguments: dict[str, Any]
    validates: bool  # The caller asked that the object's own checksum be checked, beyond those of its chunks.
    built: dict[str, Any]  # The request, before any handler saw it.
    expects_refusal: bool = False  # It is sent as plain S3 only to get the gateway's own error.
    plain_bytes: int = 0  # Of its body, if boto3 sends that.

    def goes_direct(self, request: dict[str, Any], unhonoured: list[str]) -> bool:
        """If not, the fallback has been counted."""
        store, operation = self.store, self.model.name
        if not unhonoured and (event := handlers.missed_by_call(store.boto, operation)):
            fall_back_for_handler(store, operation, event)
        elif not unhonoured and (change := next(self._changes_in(request), None)):
            store.fall_back("handler:before-call", f"{operation}: an event handler changed the request's {change}")
        elif store.route(operation, self.arguments["Bucket"], unhonoured):
            if not handlers.changed_before_signing(store.boto, operation, request):
                return True
            store.fall_back("handler:before-sign", f"{operation}: an event handler changed the request or its signer")
        return False

    def _changes_in(self, request: dict[str, Any]) -> Iterator[str]:
        before, after = self.built["headers"], request["headers"]
        for name in sorted((before.keys() | after.keys()) - _INCIDENTAL_HEADERS):
            if before.get(name) != after.get(name):
                yield f"header {name}"
        yield from (part for part in ("method", "url", "body") if request[part] is not self.built[part])

    def reply(self, status: int, headers: Mapping[str, str], raw: Any, body: Any) -> Reply:
        """Has botocore parse what it would have received."""
        http = AWSResponse(self.built["url"], status, headers, raw)
        received = {"status_code": status, "headers": http.headers, "body": body, "context": {}}
        if self.validates:
            internals.add_checksum_check(http, received, self.built["context"], self.model)
        added: dict[str, Any] = {}
        self.store.boto.meta.events.emit(
            f"before-parse.s3.{self.model.name}",
            operation_model=self.model,
            response_dict=received,
            customized_response_dict=added,
        )
        parsed = internals.parser_of(self.store.boto).parse(received, self.model.output_shape) | added
        parsed["ResponseMetadata"]["RetryAttempts"] = 0
        return http, parsed


def fall_back_for_handler(store: RoutingStore, operation: str, event: str) -> None:
    store.fall_back(f"handler:{event}", f"{operation}: the direct path would skip a handler of {event}")
