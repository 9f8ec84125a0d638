"""What another process needs to make the same boto3 client: a crowfly.Client's pickle."""

import dataclasses
import pickle
from collections.abc import Sequence
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials, RefreshableCredentials
from botocore.exceptions import CredentialRetrievalError

from crowfly._boto3 import handlers, internals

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
        return _FromChain(credentials.method, internals.refresher_of(credentials)[1])


@dataclasses.dataclass(frozen=True)
class _FromFunction:
    """Refreshing credentials of the application's own."""

    refresh: Any
    method: str


@dataclasses.dataclass(frozen=True)
class PickledConfig:
    settings: dict[str, Any]  # The session's: its profile, and the files that it reads.
    credentials: Any
    arguments: dict[str, Any]
    config: dict[str, Any]
    is_unsigned: bool  # botocore's marker for that does not pickle.
    added: list[handlers.Registration]

    @staticmethod
    def of(plain: Any, session: Any, arguments: dict[str, Any], urls: Sequence[str]) -> "PickledConfig":
        """`plain` was made by session.client("s3", **arguments). Raises PicklingError rather than lose anything."""
        core = internals.core_session_of(session)
        settings = core.instance_variables()
        config: dict[str, Any] = {}
        for given in filter(None, (core.get_default_client_config(), arguments.get("config"))):
            config |= internals.options_given_to(given)
        if is_unsigned := config.get("signature_version") is UNSIGNED:
            del config["signature_version"]
        # The environment gave these when the client was made, and may differ there.
        hidden = internals.settings_of(plain)
        endpoint = urls if len(urls) > 1 else hidden.given_endpoint
        resolved = {"region_name": plain.meta.region_name, "verify": hidden.verify, "endpoint_url": endpoint}
        kept = {name: value for name, value in arguments.items() if name not in (*_KEY_ARGUMENTS, "config")}
        added = handlers.registrations(plain)
        for _, event, handler in added:
            _check_pickles(handler, f"its handler of {event}")
        credentials = _portable(hidden.credentials, settings)
        return PickledConfig(settings, credentials, kept | resolved, config, is_unsigned, added)

    def session(self) -> Any:
        core = core_session(self.settings)
        match self.credentials:
            case _FromChain(method):
                if _FromChain.of(core.get_credentials()) != self.credentials:
                    message = "the pickled client had such credentials, but this process's settings lead to others"
                    raise CredentialRetrievalError(provider=method, error_msg=message)
            case _FromFunction(refresh, method):
                internals.set_credentials(core, DeferredRefreshableCredentials(refresh, method))
            case None if not self.is_unsigned:
                core.get_component("credential_provider").providers.clear()
            case fixed:
                internals.set_credentials(core, fixed)
        return boto3.Session(botocore_session=core)

    def client_arguments(self) -> dict[str, Any]:
        signing = {"signature_version": UNSIGNED} if self.is_unsigned else {}
        return self.arguments | {"config": Config(**self.config, **signing)}

    def add_handlers(self, plain: Any) -> None:
        there_already = handlers.registrations(plain)  # Some libraries add theirs to every client.
        for method, event, handler in self.added:
            if (method, event, handler) not in there_already:
                getattr(plain.meta.events, method)(event, handler)


def core_session(settings: dict[str, Any]) -> Any:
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
    refresh = internals.refresher_of(credentials)[0]
    if not handlers.module_of(refresh).startswith("botocore."):
        _check_pickles(refresh, "the function that refreshes its credentials")
        return _FromFunction(refresh, credentials.method)
    if _FromChain.of(core_session(settings).get_credentials()) != source:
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
