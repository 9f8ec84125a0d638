"""Finds the handlers that an application has added to a client's events, which botocore has no call to list."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from botocore.handlers import disable_signing

Handler = Callable[..., Any]

# These concern an HTTP request or its reply, so a direct call never emits them.
_WIRE_EVENTS = (
    "choose-signer",
    "request-created",
    "before-sign",
    "before-send",
    "before-parse",
    "response-received",
    "needs-retry",
)
_CALL_EVENTS = ("provide-client-params", "before-parameter-build", "before-call", "after-call", "after-call-error")
_LIBRARIES = frozenset({"botocore", "boto3", "s3transfer", "crowfly"})


class Registration(NamedTuple):
    method: str  # Of the client's events: register_first, register or register_last.
    event: str
    handler: Handler


def module_of(function: Handler) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__module__", None) or ""


def _is_added(handler: Handler) -> bool:
    module = module_of(handler)
    return module.partition(".")[0] not in _LIBRARIES or module == "botocore.stub" or handler is disable_signing


def _added(client: Any, event: str) -> list[Handler]:
    return [handler for handler in client.meta.events._emitter._handlers.prefix_search(event) if _is_added(handler)]


def missed_by_call(client: Any, operation: str) -> str | None:
    """An event whose handler would not be called if the operation went direct."""
    if _added(client, "before-endpoint-resolution.s3"):
        return "before-endpoint-resolution"
    return next((event for event in _WIRE_EVENTS if _added(client, f"{event}.s3.{operation}")), None)


def missed_by_transfer(client: Any, operation: str, replaced: Sequence[str]) -> str | None:
    """The same for a transfer that makes one `operation`, where boto3's own might make the `replaced` ones."""
    for event in _CALL_EVENTS + _WIRE_EVENTS:
        called = _added(client, f"{event}.s3.{operation}")
        if any(module_of(handler) == "botocore.stub" for handler in called):
            return event  # A Stubber has been told to expect boto3's own calls.
        for other in replaced:
            if any(handler not in called for handler in _added(client, f"{event}.s3.{other}")):
                return event
    return missed_by_call(client, operation)


def registrations(client: Any) -> list[Registration]:
    def beneath(node: dict[str, Any], names: list[str]) -> Iterator[Registration]:
        for method, handlers in zip(
            ("register_first", "register", "register_last"), node["values"] or (), strict=False
        ):
            yield from (Registration(method, ".".join(names), handler) for handler in handlers if _is_added(handler))
        for name, child in node["children"].items():
            yield from beneath(child, [*names, name])

    return list(beneath(client.meta.events._emitter._handlers._root, []))
