"""crowfly.client()."""

from typing import Any

import boto3

from crowfly._extras import Extras
from crowfly._store import Store


class Client(Extras):
    """boto3's S3 client, with the direct path."""


def client(*args: Any, session: Any = None, path: str = "auto", consistency: str = "strong", **kwargs: Any) -> Any:
    made = (session or boto3).client(*args, **kwargs)
    made.__class__ = type("S3", (Client, type(made)), {})
    made._store = Store(made, path, consistency)
    return made
