"""One get_object, put_object or upload_part, after botocore has validated it and built its request."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from botocore.awsrequest import AWSResponse
from botocore.httpchecksum import handle_checksum_body

from crowfly import _handlers

if TYPE_CHECKING:
    from crowfly._client import Client

Reply = tuple[Any, dict[str, Any]]  # As botocore wants it: an AWSResponse, and what was parsed from that.

# botocore adds these to a request that it has built, and they ask for nothing of the object.
_INCIDENTAL_HEADERS = frozenset({"Expect", "X-Amzn-Trace-Id"})


class Declined(Exception):
    """A call made for a file transfer cannot go direct. Nothing has been read or sent."""

    def __init__(self, expects_refusal: bool) -> None:
        self.expects_refusal = expects_refusal


@dataclasses.dataclass
class Call:
    client: "Client"
    model: Any
    arguments: dict[str, Any]
    validates: bool  # The caller asked that the object's own checksum be checked, beyond those of its chunks.
    built: dict[str, Any] = dataclasses.field(default_factory=dict)  # The request, before any handler saw it.
    expects_refusal: bool = False  # It is sent as plain S3 only to get the gateway's own error.
    plain_bytes: int = 0  # Of its body, if boto3 sends that.

    def goes_direct(self, request: dict[str, Any], unhonoured: list[str]) -> bool:
        """If not, the fallback has been counted."""
        store = self.client._store
        operation = self.model.name
        if unhonoured:
            store.fall_back_for_arguments(operation, unhonoured)
        elif event := _handlers.missed_by_call(self.client, operation):
            fall_back_for_handler(self.client, operation, event)
        elif change := next(self._changes_in(request), None):
            store.fall_back("handler:before-call", f"{operation}: an event handler changed the request's {change}")
        else:
            return store.route(operation, self.arguments["Bucket"])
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
            handle_checksum_body(http, received, self.built["context"], self.model)
        added: dict[str, Any] = {}
        self.client.meta.events.emit(
            f"before-parse.s3.{self.model.name}",
            operation_model=self.model,
            response_dict=received,
            customized_response_dict=added,
        )
        parser = self.client._endpoint._response_parser_factory.create_parser("rest-xml")
        parsed = parser.parse(received, self.model.output_shape) | added
        parsed["ResponseMetadata"]["RetryAttempts"] = 0
        return http, parsed


def fall_back_for_handler(client: "Client", operation: str, event: str) -> None:
    client._store.fall_back(f"handler:{event}", f"{operation}: the direct path would skip a handler of {event}")
