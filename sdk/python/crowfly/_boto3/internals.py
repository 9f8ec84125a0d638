"""Every use of a private or undocumented member of boto3, botocore and urllib3.

Any release of theirs may change these, so they are checked when this module is imported, and again on each new client.
Nothing else here may be called for a client of which change_in() has something to say.
"""

import functools
import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import botocore.session
import urllib3

# The attributes that each class must still have, or its methods use.
ATTRIBUTES = {
    "boto3.session:Session": "_session",
    "botocore.client:BaseClient": "_convert_to_request_dict _emit_api_params _endpoint _request_signer "
    "_ruleset_resolver _serializer",
    "botocore.client:ClientMeta": "_endpoint_url",
    "botocore.config:Config": "_user_provided_options",
    "botocore.credentials:BaseAssumeRoleCredentialFetcher": "_role_arn",
    "botocore.credentials:RefreshableCredentials": "_refresh_lock _refresh_using",
    "botocore.endpoint:Endpoint": "_needs_retry _response_parser_factory http_session",
    "botocore.hooks:EventAliaser": "_emitter",
    "botocore.hooks:HierarchicalEmitter": "_handlers prefix_search",
    "botocore.hooks:_PrefixTrie": "_root",
    "botocore.httpsession:URLLib3Session": "_cert_file _manager _proxy_config _proxy_managers _verify",
    "botocore.regions:EndpointRulesetResolver": "_builtins",
    "botocore.session:Session": "_credentials",
    "botocore.signers:RequestSigner": "_credentials",
    "urllib3.response:HTTPResponse": "_fp _fp_bytes_read",
}
# The parameters that each function must still have.
_SIGNATURES = {
    "botocore.client:BaseClient._emit_api_params": "self api_params operation_model context",
    "botocore.endpoint:Endpoint._needs_retry": "self attempts operation_model request_dict response caught_exception",
    "botocore.httpchecksum:handle_checksum_body": "http_response response context operation_model",
    "botocore.httpsession:get_cert_path": "verify",
}
_REGISTER_METHODS = ("register_first", "register", "register_last")
OBSERVED, BUILT = "crowfly_observed", "crowfly_built"  # In botocore's request context.
_LOOKUP_ERRORS = (AttributeError, ImportError, LookupError, TypeError, ValueError)


def _names_used_by(kind: type) -> set[str]:
    methods = [inspect.unwrap(member) for member in vars(kind).values() if inspect.isfunction(member)]
    return {*dir(kind), *(name for method in methods for name in method.__code__.co_names)}


def _change_in_classes() -> str | None:
    try:
        for owner, names in ATTRIBUTES.items():
            if missing := set(names.split()) - _names_used_by(pkgutil.resolve_name(owner)):
                return f"{owner} has no {min(missing)}"
        for function, parameters in _SIGNATURES.items():
            if list(inspect.signature(pkgutil.resolve_name(function)).parameters) != parameters.split():
                return f"{function} has other parameters"
    except _LOOKUP_ERRORS as error:
        return repr(error)
    return None


_CHANGE = _change_in_classes()


class Settings(NamedTuple):
    credentials: Any
    verify: Any
    ca_bundle: Any
    client_certificate: Any
    proxy_for: Callable[[str], str | None]
    given_endpoint: str | None  # None if botocore chooses among Amazon's.


def credentials_of(boto: Any) -> Any:
    return boto._request_signer._credentials


def verify_of(boto: Any) -> Any:
    return boto._endpoint.http_session._verify


def settings_of(boto: Any) -> Settings:
    http, endpoint = boto._endpoint.http_session, boto._ruleset_resolver._builtins["SDK::Endpoint"]
    tls = http._verify, botocore.httpsession.get_cert_path(http._verify), http._cert_file
    return Settings(credentials_of(boto), *tls, http._proxy_config.proxy_url_for, endpoint)


def change_in(boto: Any, session: Any) -> str | None:
    """What is not as this module expects. A name can stay while the value behind it changes, so it tries the values."""
    if _CHANGE:
        return _CHANGE
    try:
        for read in (settings_of, registrations, parser_of, _new_pools):
            read(boto)
        handlers_of(boto, "before-call")
        core_session_of(session).instance_variables()
    except _LOOKUP_ERRORS as error:
        return repr(error)
    return None


def core_session_of(session: Any) -> Any:
    """botocore's, given that or boto3's."""
    return session if isinstance(session, botocore.session.Session) else session._session


def options_given_to(config: Any) -> dict[str, Any]:
    return dict(config._user_provided_options)


def set_endpoint_url(boto: Any, url: str) -> None:
    """Changes only what meta.endpoint_url says."""
    boto.meta._endpoint_url = url


def set_credentials(core_session: Any, credentials: Any) -> None:
    core_session._credentials = credentials


def refresher_of(credentials: Any) -> tuple[Any, str | None]:
    """The function that refreshes them, and the role that it assumes."""
    function = credentials._refresh_using
    return function, getattr(getattr(function, "__self__", None), "_role_arn", None)


_inherited: list[Any] = []  # Never freed: that takes locks which one of the parent's threads may have held.


def _new_pools(boto: Any) -> Any:
    old = boto._endpoint.http_session._manager
    pools = urllib3.PoolManager(**old.connection_pool_kw)
    pools.pool_classes_by_scheme = old.pool_classes_by_scheme
    return pools


def renew_after_fork(boto: Any) -> None:
    """Gives it connections of its own: on shared ones, two processes would read each other's replies."""
    http = boto._endpoint.http_session
    _inherited.append((http._manager, http._proxy_managers))
    http._manager, http._proxy_managers = _new_pools(boto), {}
    if hasattr(credentials := credentials_of(boto), "_refresh_lock"):
        credentials._refresh_lock = threading.Lock()


def handlers_of(boto: Any, event: str) -> list[Any]:
    return list(boto.meta.events._emitter._handlers.prefix_search(event))


def registrations(boto: Any) -> list[tuple[str, str, Any]]:
    """Each handler of the client's events, after the method that registered it and its event."""

    def beneath(node: dict[str, Any], names: list[str]) -> Iterator[tuple[str, str, Any]]:
        for method, handlers in zip(_REGISTER_METHODS, node["values"] or (), strict=False):
            yield from ((method, ".".join(names), handler) for handler in handlers)
        for name, child in node["children"].items():
            yield from beneath(child, [*names, name])

    return list(beneath(boto.meta.events._emitter._handlers._root, []))


def serialised(boto: Any, operation: str, arguments: dict[str, Any]) -> Any:
    """Raises what the call would for these arguments."""
    return boto._serializer.serialize_to_request(arguments, boto.meta.service_model.operation_model(operation))


def parser_of(boto: Any) -> Any:
    return boto._endpoint._response_parser_factory.create_parser("rest-xml")


def add_checksum_check(http: Any, received: dict[str, Any], context: dict[str, Any], model: Any) -> None:
    botocore.httpchecksum.handle_checksum_body(http, received, context, model)


def decide_retries(boto: Any, decide: Callable[[Callable[[], bool], dict[str, Any], Any, Any], bool]) -> None:
    """`decide` is given botocore's own decision to call, the request's context, and its response or its error.

    A handler of needs-retry would not do: botocore's own raises once the attempts are spent.
    """
    own = boto._endpoint._needs_retry

    def needs_retry(attempts: int, model: Any, request: Any, response: Any = None, error: Any = None) -> bool:
        usual = functools.partial(own, attempts, model, request, response, error)
        return decide(usual, request["context"], response and response[0], error)

    boto._endpoint._needs_retry = needs_retry


class Observed:
    """Comes before botocore's class among a client's bases, and notes what two steps of a call made in its context."""

    def _emit_api_params(self, api_params: Any, operation_model: Any, context: dict[str, Any]) -> Any:
        validates = "ChecksumMode" in api_params  # Before botocore adds it by default.
        arguments = super()._emit_api_params(api_params, operation_model, context)  # type: ignore[misc]
        context[OBSERVED] = self, arguments, validates
        return arguments

    def _convert_to_request_dict(self, *positional: Any, **named: Any) -> Any:
        request = super()._convert_to_request_dict(*positional, **named)  # type: ignore[misc]
        request["context"][BUILT] = request | {"headers": dict(request["headers"])}
        return request


NO_SOCKET = SimpleNamespace(raw=SimpleNamespace(_sock=SimpleNamespace(settimeout=lambda seconds: None)))
"""Where StreamingBody.set_socket_timeout looks. A read from the devices has the fabric's own time limits instead."""


class Response(urllib3.HTTPResponse):
    """Programs reach this through `with body as stream`, so it is urllib3's own but for one copy."""

    def readinto(self: Any, b: Any) -> Any:
        if self.decode_content:
            return super().readinto(b)
        count = self._fp.readinto(b)
        self._fp_bytes_read += count
        self.length_remaining -= count
        return count
