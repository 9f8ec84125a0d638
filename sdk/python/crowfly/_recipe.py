"""What another process needs to make the same boto3 client: a crowfly.Client's pickle."""

import dataclasses
import pickle
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials, RefreshableCredentials
from botocore.exceptions import CredentialRetrievalError

from crowfly import _handlers

_REMEDY = "; make the client in the process that uses it"
_KEY_ARGUMENTS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_account_id")


@dataclasses.dataclass(frozen=True)
class _FromChain:
    """Refreshing credentials that boto3's chain found, and must find again."""

    method: str
    role: str | None

    @staticmethod
    def of(credentials: Any) -> "_FromChain | None":
        if not isinstance(credentials, RefreshableCredentials):
            return None
        fetcher = getattr(credentials._refresh_using, "__self__", None)
        return _FromChain(credentials.method, getattr(fetcher, "_role_arn", None))


@dataclasses.dataclass(frozen=True)
class _FromFunction:
    """Refreshing credentials of the application's own."""

    refresh: Any
    method: str


@dataclasses.dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any]  # The session's: its profile, and the files that it reads.
    credentials: Any
    arguments: dict[str, Any]
    config: dict[str, Any]
    is_unsigned: bool  # botocore's marker for that does not pickle.
    handlers: list[_handlers.Registration]

    @staticmethod
    def of(plain: Any, session: Any, arguments: dict[str, Any], endpoint_urls: list[str]) -> "Recipe":
        """`plain` was made by session.client("s3", **arguments). Raises PicklingError rather than lose anything."""
        settings = session._session.instance_variables()
        config: dict[str, Any] = {}
        for given in filter(None, (session._session.get_default_client_config(), arguments.get("config"))):
            config |= given._user_provided_options
        if is_unsigned := config.get("signature_version") is UNSIGNED:
            del config["signature_version"]
        # The environment gave these when the client was made, and may differ there.
        resolved = {
            "region_name": plain.meta.region_name,
            "verify": plain._endpoint.http_session._verify,
            "endpoint_url": plain._ruleset_resolver._builtins["SDK::Endpoint"],
        }
        if len(endpoint_urls) > 1:
            resolved["endpoint_url"] = endpoint_urls
        kept = {name: value for name, value in arguments.items() if name not in (*_KEY_ARGUMENTS, "config")}
        handlers = _handlers.registrations(plain)
        for _, event, handler in handlers:
            _check_pickles(handler, f"its handler of {event}")
        credentials = _portable(plain._request_signer._credentials, settings)
        return Recipe(settings, credentials, kept | resolved, config, is_unsigned, handlers)

    def session(self) -> Any:
        core = _core_session(self.settings)
        match self.credentials:
            case _FromChain(method):
                if _FromChain.of(core.get_credentials()) != self.credentials:
                    message = "the pickled client had such credentials, but this process's settings lead to others"
                    raise CredentialRetrievalError(provider=method, error_msg=message)
            case _FromFunction(refresh, method):
                core._credentials = DeferredRefreshableCredentials(refresh, method)
            case None if not self.is_unsigned:
                core.get_component("credential_provider").providers.clear()
            case fixed:
                core._credentials = fixed
        return boto3.Session(botocore_session=core)

    def client_arguments(self) -> dict[str, Any]:
        signing = {"signature_version": UNSIGNED} if self.is_unsigned else {}
        return self.arguments | {"config": Config(**self.config, **signing)}

    def add_handlers(self, plain: Any) -> None:
        there_already = _handlers.registrations(plain)  # Some libraries add theirs to every client.
        for registration in self.handlers:
            if registration not in there_already:
                getattr(plain.meta.events, registration.method)(registration.event, registration.handler)


def _core_session(settings: dict[str, Any]) -> Any:
    core = botocore.session.Session()
    for name, value in settings.items():
        core.set_config_variable(name, value)
    return core


def _portable(credentials: Any, settings: dict[str, Any]) -> Any:
    """Keys that never change travel as they are. Of refreshing ones only the way to get them does."""
    source = _FromChain.of(credentials)
    if source is None:
        _check_pickles(credentials, "its credentials")
        return credentials
    refresh = credentials._refresh_using
    if not _handlers.module_of(refresh).startswith("botocore."):
        _check_pickles(refresh, "the function that refreshes its credentials")
        return _FromFunction(refresh, credentials.method)
    if _FromChain.of(_core_session(settings).get_credentials()) != source:
        raise pickle.PicklingError(
            f"cannot pickle this crowfly client: its credentials ({source.method}) refresh, and are not those that "
            f"another process would get from the profile and the environment{_REMEDY}"
        )
    return source


def _check_pickles(value: Any, what: str) -> None:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise pickle.PicklingError(
            f"cannot pickle this crowfly client, because of {what} ({error}){_REMEDY}"
        ) from error
