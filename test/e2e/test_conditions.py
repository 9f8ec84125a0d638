import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from harness.objects import Upload, checksum, etag_of, refused

ETAG, OTHER = etag_of(b"old"), etag_of(b"other")
PAST, FUTURE = "Sat, 01 Jan 2000 00:00:00 GMT", "Sun, 01 Jan 2090 00:00:00 GMT"
READS = [
    ({"if-match": ETAG}, 200),
    ({"if-match": "*"}, 200),
    ({"if-match": f"{OTHER}, {ETAG}"}, 200),
    ({"if-match": ETAG.strip('"')}, 200),
    ({"if-match": OTHER}, 412),
    ({"if-none-match": OTHER}, 200),
    ({"if-none-match": ETAG}, 304),
    ({"if-none-match": "*"}, 304),
    ({"if-modified-since": PAST}, 200),
    ({"if-modified-since": "its own"}, 304),
    ({"if-unmodified-since": FUTURE}, 200),
    ({"if-unmodified-since": "its own"}, 200),
    ({"if-unmodified-since": PAST}, 412),
    ({"if-match": ETAG, "if-unmodified-since": PAST}, 200),
    ({"if-none-match": ETAG, "if-modified-since": PAST}, 304),
]


def put_and_fill_in_its_date(bucket, conditions):
    bucket.put("key", b"old")
    modified = bucket.request("HEAD", "key").headers["last-modified"]
    return {name: value.replace("its own", modified) for name, value in conditions.items()}


@pytest.mark.parametrize(("conditions", "status"), READS, ids=str)
def test_a_read_obeys_its_conditions(bucket, conditions, status):
    headers = put_and_fill_in_its_date(bucket, conditions)
    assert bucket.request("HEAD", "key", headers=headers).status == status
    reply = bucket.request("GET", "key", headers=headers)
    assert reply.error == (status, "PreconditionFailed" if status == 412 else None)
    assert status == 412 or reply.headers["etag"] == ETAG


@pytest.mark.parametrize(("conditions", "status"), READS, ids=str)
def test_a_copy_obeys_the_conditions_on_its_source(bucket, conditions, status):
    headers = {f"x-amz-copy-source-{n}": v for n, v in put_and_fill_in_its_date(bucket, conditions).items()}
    reply = bucket.request("PUT", "copy", headers=headers | {"x-amz-copy-source": f"{bucket.name}/key"})
    assert reply.error == ((200, None) if status == 200 else (412, "PreconditionFailed"))
    assert ("copy" in bucket.keys()) == (status == 200)


def test_a_date_that_cannot_be_read_is_no_condition(bucket):
    bucket.put("key", b"old")
    assert bucket.request("GET", "key", headers={"if-unmodified-since": "yesterday"}).body == b"old"


def test_not_modified_has_the_headers_that_a_cache_needs_and_no_body(bucket):
    bucket.put("key", b"old", CacheControl="max-age=60", Expires=FUTURE)
    with bucket.gateway.connect() as connection:
        reply = connection.exchange(bucket.signed("GET", "key", headers={"if-none-match": ETAG}))
        whole = connection.exchange(bucket.signed("GET", "key"))
    assert (reply.status, whole.body) == (304, b"old")
    for name in ("etag", "last-modified", "cache-control", "expires"):
        assert reply.headers.get(name) == whole.headers[name], name


@pytest.mark.parametrize(
    ("conditions", "status"), [({"if-match": OTHER}, 412), ({"if-none-match": ETAG}, 304), ({"if-match": ETAG}, 416)]
)
def test_conditions_come_before_the_range(bucket, conditions, status):
    bucket.put("key", b"old")
    assert bucket.request("GET", "key", headers=conditions | {"range": "bytes=3-"}).status == status


@pytest.mark.parametrize("conditions", [{"if-match": ETAG}, {"if-none-match": "*"}, {"if-unmodified-since": PAST}])
def test_a_missing_key_comes_before_the_conditions_of_a_read(bucket, conditions):
    assert bucket.request("GET", "key", headers=conditions).error == (404, "NoSuchKey")


@pytest.fixture(params=["put", "copy", "complete"])
def write(request, bucket):
    """Writes b"new" to "key" in one of the three ways, under conditions."""
    if request.param == "put":
        return lambda **conditions: bucket.put("key", b"new", **conditions)
    if request.param == "copy":
        bucket.put("source", b"new")
        return lambda **conditions: bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source", **conditions)
    upload = Upload(bucket, "key")
    parts = [upload.put(1, b"new")]
    return lambda **conditions: upload.complete(parts, **conditions)


def test_if_none_match_writes_only_where_there_is_no_object(bucket, write):
    bucket.put("key", b"old")
    with refused(412, "PreconditionFailed"):
        write(IfNoneMatch="*")
    assert bucket.get("key") == b"old"
    bucket.delete_object(Key="key")
    write(IfNoneMatch="*")
    assert bucket.get("key") == b"new"


def test_if_match_replaces_only_the_object_that_it_names(bucket, write):
    with refused(404, "NoSuchKey"):
        write(IfMatch=ETAG)
    bucket.put("key", b"old")
    with refused(412, "PreconditionFailed"):
        write(IfMatch=OTHER)
    assert bucket.get("key") == b"old"
    write(IfMatch=ETAG)
    assert bucket.get("key") == b"new"


@pytest.mark.parametrize("condition", [{"if-none-match": "*"}, {"if-match": ETAG}], ids=str)
def test_one_of_twenty_racing_writers_wins(bucket, condition):
    if "if-match" in condition:
        bucket.put("key", b"old")
    requests = [bucket.signed("PUT", "key", body=b"writer %d" % number, headers=condition) for number in range(20)]
    connections = [bucket.gateway.connect() for _ in requests]
    # All have passed any early check before the first can commit.
    for connection, request in zip(connections, requests, strict=True):
        connection.send(bytes(request)[:-1])

    def finish(connection, request):
        with connection:
            return connection.exchange(request.body[-1:]).status

    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(finish, connections, requests))
    assert statuses.count(200) == 1 and set(statuses) <= {200, 409, 412}
    assert bucket.get("key") == requests[statuses.index(200)].body


def test_one_of_twenty_racing_puts_copies_and_completions_wins(bucket):
    def writer(number):
        data = b"writer %d" % number
        if number % 3 == 0:
            return lambda: bucket.put("key", data, IfNoneMatch="*")
        if number % 3 == 1:
            bucket.put(f"source{number}", data)
            return lambda: bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source{number}", IfNoneMatch="*")
        upload = Upload(bucket, "key")
        parts = [upload.put(1, data)]
        return lambda: upload.complete(parts, IfNoneMatch="*")

    writers, start = [writer(number) for number in range(20)], threading.Barrier(20)

    def race(write):
        start.wait()
        try:
            return write()["ResponseMetadata"]["HTTPStatusCode"]
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]

    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(race, writers))
    assert statuses.count(200) == 1 and set(statuses) <= {200, 409, 412}
    assert bucket.get("key") == b"writer %d" % statuses.index(200)


def test_a_delete_whose_condition_fails_deletes_nothing(bucket):
    bucket.put("key", b"old")
    assert bucket.request("DELETE", "key", headers={"if-match": OTHER}).error == (412, "PreconditionFailed")
    body = f"<Delete><Object><Key>key</Key><ETag>{OTHER}</ETag></Object></Delete>".encode()
    reply = bucket.request("POST", query={"delete": ""}, body=body, headers={"content-md5": checksum("MD5", body)})
    assert reply.text("Code") == "PreconditionFailed"
    assert bucket.get("key") == b"old"


def test_a_write_can_refuse_to_replace_certain_etags(bucket):
    bucket.put("key", b"old", IfNoneMatch=ETAG)
    with refused(412, "PreconditionFailed"):
        bucket.put("key", b"new", IfNoneMatch=f"{OTHER}, {ETAG}")
    with refused(400, "InvalidArgument"):
        bucket.put("key", b"new", IfNoneMatch=",")
    bucket.put("key", b"new", IfNoneMatch=OTHER)
    assert bucket.get("key") == b"new"
