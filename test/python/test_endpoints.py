"""A client with several endpoints, in its own calls and in those that boto3 makes."""

import asyncio
import importlib.util
import io
import os
import pickle
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import crowfly
import crowfly.aio
import fsspec
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EndpointConnectionError

from harness.gateway import fetch
from harness.objects import MIB, Bucket, random_bytes
from harness.relays import relays_to

DATA = random_bytes(2 * MIB)
FAULTS = ["refuses", "unavailable", "hangs"]


def settings(attempts=1, mode="legacy", **more):
    return Config(proxies={}, read_timeout=1, retries={"total_max_attempts": attempts, "mode": mode}, **more)


def keys_of(gateway):
    return {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}


@pytest.fixture
def relays(gateway):
    with relays_to(gateway, 3) as made:
        yield made


@pytest.fixture
def s3(connect, gateway, relays):
    return connect(gateway, endpoint_url=relays.urls, config=settings())


def in_use(s3, relays):
    (relay,) = (relay for relay in relays if relay.url == s3.meta.endpoint_url)
    return relay


@pytest.mark.parametrize("mode", ["legacy", "standard"])
@pytest.mark.parametrize("fault", FAULTS)
def test_boto3s_calls_move_on_and_stay(connect, gateway, relays, bucket, fault, mode):
    s3 = connect(gateway, endpoint_url=" , ".join(relays.urls), config=settings(mode=mode), path="gateway")
    first = in_use(s3, relays)
    first.spoil(fault)
    reply = s3.put_object(Bucket=bucket.name, Key="k", Body=io.BytesIO(b"whole"))
    assert (reply["ResponseMetadata"]["RetryAttempts"], bucket.get("k")) == (1, b"whole")
    second = in_use(s3, relays)
    assert f"host: {second.host}\r\n".encode() in b"".join(second.received).lower()
    relays.take_asked()
    s3.head_object(Bucket=bucket.name, Key="k")
    assert relays.take_asked() == [second]


@pytest.mark.parametrize("fault", FAULTS)
def test_direct_calls_move_on_and_stay(connect, gateway, relays, bucket, fault):
    s3 = connect(gateway, endpoint_url=tuple(relays.urls), config=settings(), path="direct")
    s3.put_object(Bucket=bucket.name, Key="k", Body=DATA)
    (first,) = relays.take_asked()
    first.spoil(fault)
    for _ in range(3):
        assert s3.get_object(Bucket=bucket.name, Key="k")["Body"].read() == DATA
    assert s3.stats()["retries"] == 1


def test_boto3s_calls_move_on_over_https(connect, tls_gateway):
    with relays_to(tls_gateway, 2) as relays:
        s3, bucket = connect(tls_gateway, endpoint_url=relays.urls, path="gateway"), Bucket(tls_gateway)
        in_use(s3, relays).spoil("refuses")
        s3.put_object(Bucket=bucket.name, Key="k", Body=DATA)
    assert bucket.get("k") == DATA


def test_threads_that_fail_together_move_to_one_endpoint(s3, relays):
    first = in_use(s3, relays)
    first.spoil("hangs")
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(lambda _: s3.list_buckets(), range(5)))
    assert {relay.url for relay in relays.take_asked()} == {first.url, s3.meta.endpoint_url}


def test_a_refusal_moves_nothing(s3, relays, bucket):
    first = in_use(s3, relays)
    with pytest.raises(ClientError, match="404"):
        s3.head_object(Bucket=bucket.name, Key="absent")
    assert relays.take_asked() == [first]


def test_a_gateway_that_hung_is_the_last_resort_while_another_is_only_busy(connect, gateway, relays):
    s3 = connect(gateway, endpoint_url=relays.urls[:2], config=settings(attempts=2))
    first = in_use(s3, relays)
    first.spoil("hangs")
    s3.list_buckets()
    first.spoil(None)
    in_use(s3, relays).spoil("unavailable")
    assert s3.list_buckets()["ResponseMetadata"]["RetryAttempts"] == 2
    assert in_use(s3, relays) is first


@pytest.mark.parametrize(("attempts", "retries"), [(1, 2), (4, 3)])
def test_boto3s_calls_ask_each_endpoint_and_then_retry_as_configured(connect, gateway, relays, attempts, retries):
    s3 = connect(gateway, endpoint_url=relays.urls, config=settings(attempts))
    for relay in relays:
        relay.spoil("unavailable")
    with pytest.raises(ClientError, match="503") as caught:
        s3.list_buckets()
    assert (caught.value.response["ResponseMetadata"]["RetryAttempts"], relays.take_asked()) == (retries, relays)


def test_the_error_names_every_endpoint(connect, gateway, relays, bucket):
    s3 = connect(gateway, endpoint_url=relays.urls, path="direct")
    for relay in relays:
        relay.spoil("refuses")
    for call in (s3.head_object, s3.get_object):
        with pytest.raises(EndpointConnectionError) as caught:
            call(Bucket=bucket.name, Key="k")
        assert all(f"{url}: " in caught.value.__notes__[0] for url in relays.urls)


@pytest.mark.parametrize("signature", ["s3", "s3v4"])
def test_what_is_presigned_names_the_endpoint_in_use(connect, gateway, relays, bucket, signature):
    s3 = connect(gateway, endpoint_url=relays.urls, config=settings(signature_version=signature))
    bucket.put("k", b"text")
    in_use(s3, relays).spoil("refuses")
    s3.list_buckets()
    assert fetch(s3.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "k"})) == (200, "text")
    assert s3.generate_presigned_post(bucket.name, "k")["url"] == f"{s3.meta.endpoint_url}/{bucket.name}"


def test_virtual_addressing_moves_too(connect, gateway):
    hosts = []

    def refuse(request, **_):
        hosts.append(urlsplit(request.url).netloc)
        raise EndpointConnectionError(endpoint_url=request.url)

    config = settings(s3={"addressing_style": "virtual"})
    s3 = connect(gateway, endpoint_url="http://localhost:1,http://localhost:2", config=config)
    s3.meta.events.register("before-send", refuse)
    with pytest.raises(EndpointConnectionError):
        s3.head_bucket(Bucket="models")
    assert sorted(hosts) == ["models.localhost:1", "models.localhost:2"]


def test_clients_spread_however_the_process_is_seeded(connect, gateway, relays):
    def start():
        random.seed(0)
        return connect(gateway, endpoint_url=relays.urls).meta.endpoint_url

    first = start()
    assert any(start() != first for _ in range(30))


def test_a_pickle_keeps_every_endpoint(s3, relays, bucket):
    pickled = pickle.dumps(s3)
    bucket.put("k", DATA)
    for relay in relays:
        for other in relays:
            other.spoil(None if other is relay else "unavailable")
        twin = pickle.loads(pickled)
        assert twin.head_object(Bucket=bucket.name, Key="k")["ContentLength"] == len(DATA)
        assert twin.get_object(Bucket=bucket.name, Key="k")["Body"].read() == DATA
        assert twin.stats()["direct_read_bytes"] == len(DATA)
        twin.close()


def test_fsspec_and_asyncio_take_a_list(gateway, relays, bucket):
    arguments = {"endpoint_url": relays.urls, "config": settings(), **keys_of(gateway)}
    files = fsspec.filesystem("crowfly", **arguments, skip_instance_cache=True)
    files.pipe(f"{bucket.name}/k", DATA)
    relays.take_asked()
    files.ls(bucket.name)
    relays.take_asked()[0].spoil("refuses")
    assert files.ls(bucket.name, detail=False) == [f"{bucket.name}/k"]

    async def size():
        async with crowfly.aio.client("s3", **arguments) as s3:
            in_use(s3, relays).spoil("refuses")
            return (await s3.head_object(Bucket=bucket.name, Key="k"))["ContentLength"]

    assert asyncio.run(size()) == len(DATA)


def test_debians_boto3_moves_on(gateway, relays, tmp_path):
    for package in ("crowfly", "nanobind_backend"):
        (tmp_path / package).symlink_to(os.path.dirname(importlib.util.find_spec(package).origin))
    variables = {"PYTHONPATH": str(tmp_path), "CROWFLY_ENDPOINTS": ",".join(relays.urls), "AWS_MAX_ATTEMPTS": "1"}
    for relay in relays:
        relay.spoil("unavailable")
    command = ["/usr/bin/python3", "-c", "import crowfly; crowfly.client('s3').list_buckets()"]
    done = subprocess.run(command, env=gateway.client_environment() | variables, capture_output=True, check=False)
    assert b"(503)" in done.stderr
    assert relays.take_asked() == relays


def test_the_variable_ranks_between_the_argument_and_boto3s_own(gateway, relays, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
    monkeypatch.setenv("CROWFLY_ENDPOINTS", ",".join(relays.urls[:2]))
    keys, third = keys_of(gateway), relays.urls[2]
    assert crowfly.client("s3", **keys).meta.endpoint_url in relays.urls[:2]
    assert crowfly.client("s3", endpoint_url=third, **keys).meta.endpoint_url == third
    assert crowfly.client("s3", "us-east-1", None, True, None, [third], **keys).meta.endpoint_url == third
    assert crowfly.client("sts", region_name="us-east-1", **keys).meta.endpoint_url == gateway.url


@pytest.mark.parametrize(
    ("endpoints", "words"),
    [
        ("http://127.0.0.1:1,https://127.0.0.1:2", "mix http and https"),
        ("http://127.0.0.1:1,", "empty entry"),
        (["http://127.0.0.1:1", ""], "empty entry"),
        ([], "is empty"),
        ("http://127.0.0.1:1,127.0.0.1:2", "127.0.0.1:2 is not of the form"),
        ("http://127.0.0.1:1,http://127.0.0.1:2/path", "not of the form"),
        ("http://127.0.0.1:1,http://127.0.0.1:99999", "not of the form"),
        ("http://127.0.0.1:1,http://a:b@127.0.0.1:2", "user name or password"),
    ],
)
def test_a_bad_list_is_refused_at_once(connect, gateway, endpoints, words):
    with pytest.raises(ValueError, match=words):
        connect(gateway, endpoint_url=endpoints)
