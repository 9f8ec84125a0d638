"""Makes drop-in clients of those that botocore's sessions create, and so of boto3's clients and resources."""

import functools
import inspect
from typing import Any

import botocore.session

from crowfly._boto3 import client, failover
from crowfly._boto3.installed_store import InstalledStore
from crowfly._boto3.store import is_amazons

path: client.Path | None = None
"""What install() was last given."""

_CREATE_CLIENT = inspect.signature(botocore.session.Session.create_client)


def may_go_direct(boto: Any) -> bool:
    """From its settings alone. The client may also be aiobotocore's."""
    meta = boto.meta
    is_signed_s3 = meta.service_model.service_name == "s3" and meta.config.signature_version is not botocore.UNSIGNED
    return is_signed_s3 and path != "gateway" and not is_amazons(meta.endpoint_url)


def for_any_server(service_name: str, session: Any = None, **arguments: Any) -> Any:
    """Takes crowfly.client's arguments, but chooses its endpoint and treats other servers as install()'s clients do."""
    ours = arguments.pop("path", path or "auto"), arguments.pop("consistency", "strong")
    urls = failover.listed(arguments["endpoint_url"]) if arguments.get("endpoint_url") else []
    if len(urls) == 1:
        urls = failover.beside(urls[0])
    return client.new_client(InstalledStore, service_name, urls, session, *ours, arguments)


def patch() -> None:
    create = botocore.session.Session.create_client

    @functools.wraps(create)
    def create_client(session: Any, *positional: Any, **named: Any) -> Any:
        boto = create(session, *positional, **named)
        if client.wants_plain.get() or not may_go_direct(boto):
            return boto
        arguments = dict(list(_CREATE_CLIENT.bind(session, *positional, **named).arguments.items())[2:])
        urls = failover.beside(boto.meta.endpoint_url)
        endpoints = failover.endpoints_of(urls)
        return client.extended(InstalledStore, boto, urls, endpoints, session, path or "auto", "strong", arguments)

    botocore.session.Session.create_client = create_client
