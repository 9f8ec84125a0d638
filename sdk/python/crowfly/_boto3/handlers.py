"""Finds the handlers that an application has added to a client's events."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from botocore.awsrequest import create_request_object
from botocore.handlers import disable_signing

from crowfly._boto3 import internals

Handler = Callable[..., Any]
Registration = tuple[str, str, Handler]  # The method of the client's events that was called, and its arguments.

# These concern an HTTP request or its reply, which a direct call does not have.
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
_LIBRARIES = frozenset({"aiobotocore", "botocore", "boto3", "s3transfer", "crowfly"})


def module_of(function: Handler) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__module__", None) or ""


def _is_added(handler: Handler) -> bool:
    module = module_of(handler)
    return module.partition(".")[0] not in _LIBRARIES or module == "botocore.stub" or handler is disable_signing


def _added(client: Any, event: str) -> list[Handler]:
    return [handler for handler in internals.handlers_of(client, event) if _is_added(handler)]


def _first_handled(client: Any, operation: str, events: Sequence[str]) -> str | None:
    if _added(client, "before-endpoint-resolution.s3"):
        return "before-endpoint-resolution"
    return next((event for event in events if _added(client, f"{event}.s3.{operation}")), None)


def missed_by_call(client: Any, operation: str) -> str | None:
    """An event whose handler would not be called if the operation went direct."""
    return _first_handled(client, operation, [event for event in _WIRE_EVENTS if event != "before-sign"])


def missed_by_another_client(client: Any, operation: str) -> str | None:
    """The same, if another client made the call in this one's place."""
    return _first_handled(client, operation, _CALL_EVENTS + _WIRE_EVENTS)


class _SignerUsed(BaseException):
    """Not an Exception, which a handler might catch."""


class _NoSigner:
    """A handler that uses the signer may change who signs, which no comparison of requests would show."""

    def __getattribute__(self, name: str) -> NoReturn:
        raise _SignerUsed

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise _SignerUsed


def _copied(value: Any) -> Any:
    return {name: _copied(each) for name, each in value.items()} if type(value) is dict else value


def changed_before_signing(client: Any, operation: str, request: dict[str, Any]) -> bool:
    """Shows a copy of the request to the handlers of before-sign. Many, like MLflow's, change only other requests."""
    event = f"before-sign.s3.{operation}"
    if not (added := _added(client, event)):
        return False
    shown = create_request_object(_copied(request))

    def state() -> Any:
        return _copied(vars(shown) | {"headers": shown.headers.items()})

    before = state()
    details = {"signing_name": "s3", "region_name": client.meta.region_name, "operation_name": operation}
    details |= {"signature_version": client.meta.config.signature_version, "request_signer": _NoSigner()}
    try:
        for handler in added:
            handler(event_name=event, request=shown, **details)
    except _SignerUsed:
        return True
    return bool(state() != before)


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
    return [registration for registration in internals.registrations(client) if _is_added(registration[2])]
