"""Turns S3's errors into the ones that code written for files expects. The original is the cause."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions

from crowfly import Error, NoDirectPathError

_BY_CODE = {
    "BucketAlreadyExists": errno.EEXIST,
    "BucketAlreadyOwnedByYou": errno.EEXIST,
    "BucketNotEmpty": errno.ENOTEMPTY,
    "EntityTooLarge": errno.EFBIG,
    "ExpiredToken": errno.EACCES,
    "InvalidToken": errno.EACCES,
    "KeyTooLongError": errno.ENAMETOOLONG,
}
_BY_STATUS = {
    400: errno.EINVAL,
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    412: errno.ESTALE,
    501: errno.ENOTSUP,
    507: errno.ENOSPC,
}


def os_error(number: int, path: str, detail: str | None = None) -> OSError:
    """Of the subclass that belongs to the number."""
    return OSError(number, detail or os.strerror(number), path)


def refusal(path: str, status: int | None, code: str, message: str) -> OSError:
    number = _BY_CODE.get(code) or _BY_STATUS.get(status or 0, errno.EIO)
    return os_error(number, path, f"{code}: {message}")


@contextmanager
def as_os_errors(path: str, *, exclusive: bool = False) -> Iterator[None]:
    """With `exclusive`, the only condition sent was that the key is new."""
    try:
        yield
    except exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if exclusive and status == 412:
            raise os_error(errno.EEXIST, path) from error
        details = error.response.get("Error", {})
        raise refusal(path, status, details.get("Code", ""), details.get("Message", "")) from error
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        raise os_error(errno.EACCES, path, str(error)) from error
    except (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError) as error:
        raise os_error(errno.ETIMEDOUT, path, str(error)) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise ConnectionError(f"{path}: {error}") from error
    except exceptions.ParamValidationError as error:
        raise ValueError(f"{path}: {error}") from error
    except NoDirectPathError:
        raise
    except (Error, exceptions.IncompleteReadError, exceptions.FlexibleChecksumError) as error:
        raise os_error(errno.EIO, path, str(error)) from error
