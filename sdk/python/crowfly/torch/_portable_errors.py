"""Errors that can travel to another process."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import ClientError


@contextmanager
def portable_errors() -> Iterator[None]:
    """Turns boto3's classes such as NoSuchKey, which cannot be pickled, into the ClientError that they derive from.

    PyTorch pickles a rank's or a worker's exception for the others, and if that fails they go on waiting for it.
    """
    try:
        yield
    except ClientError as error:
        if type(error) is ClientError:
            raise
        raise ClientError(error.response, error.operation_name) from error
