"""No fallback is silent, and stats() says which way each byte went."""

import logging

import boto3
import crowfly
import pytest
from botocore.config import Config
from botocore.exceptions import EndpointConnectionError, NoCredentialsError, SSLError

from harness.objects import MIB, Bucket, assert_same, random_bytes

DATA = random_bytes(2 * MIB)
PATHS = ["direct_read_bytes", "direct_write_bytes", "gateway_read_bytes", "gateway_write_bytes"]


def round_trip(s3, bucket):
    """Writes DATA once and reads it twice. Returns the bytes by path, in those units."""
    name, buffer = {"Bucket": bucket.name, "Key": "key"}, bytearray(len(DATA))
    with s3.open_writer(**name) as writer:
        writer.write(DATA)
    s3.get_into(**name, Buffer=buffer)
    assert_same(buffer + next(s3.get_many(Bucket=bucket.name, Keys=["key"])), DATA * 2)
    return [s3.stats()[path] / len(DATA) for path in PATHS]


@pytest.mark.parametrize(("path", "shares"), [("auto", [2, 1, 0, 0]), ("gateway", [0, 0, 2, 1])])
def test_stats_agree_with_the_gateway(connect, either_gateway, path, shares, caplog):
    s3, before = connect(either_gateway, path=path), either_gateway.payload_bytes()
    assert round_trip(s3, Bucket(either_gateway)) == shares
    assert either_gateway.payload_bytes() - before == sum(shares[2:]) * len(DATA)
    assert (s3.stats()["fallbacks"], caplog.text) == ({}, "")
    s3.close()
    assert round_trip(s3, Bucket(either_gateway)) == [2 * share for share in shares]


@pytest.fixture
def without_fabric(start_cluster, monkeypatch):
    """A gateway whose devices no client can connect to, since its host name is too long for NVMe."""
    monkeypatch.setenv("CROWFLY_HOST_NQN", "nqn." + "x" * 300)
    return start_cluster(block_sizes=[4096])[0].gateway


def test_a_fallback_is_counted_and_logged_once(connect, without_fabric, caplog):
    s3 = connect(without_fabric)
    assert round_trip(s3, Bucket(without_fabric)) == [0, 0, 2, 1]
    assert list(s3.stats()["fallbacks"]) == ["no_fabric"] and s3.stats()["fallbacks"]["no_fabric"]["count"] >= 3
    [(logger, level, message)] = caplog.record_tuples
    assert (logger, level, message.startswith("using plain S3 (no_fabric)")) == ("crowfly", logging.WARNING, True)


def test_path_direct_makes_a_fallback_an_error(connect, without_fabric):
    bucket, s3 = Bucket(without_fabric), connect(without_fabric, path="direct")
    bucket.put("key", DATA)
    name = {"Bucket": bucket.name, "Key": "key"}
    for call in (
        lambda: round_trip(s3, bucket),
        lambda: s3.get_into(**name, Buffer=bytearray(len(DATA))),
        lambda: s3.open_reader(**name).read(),
        lambda: next(s3.get_many(Bucket=bucket.name, Keys=["key"])),
    ):
        with pytest.raises(crowfly.NoDirectPathError, match="no_fabric"):
            call()


def test_a_proxy_is_not_bypassed(connect, gateway, bucket):
    # The gateway serves as its own proxy.
    s3 = connect(gateway, config=Config(proxies={"http": gateway.url}), path="direct")
    with pytest.raises(crowfly.NoDirectPathError, match="through a proxy"):
        round_trip(s3, bucket)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_certificates_are_checked_as_boto3_is_told_to(connect, tls_gateway):
    bucket = Bucket(tls_gateway)
    assert round_trip(connect(tls_gateway, verify=False), bucket) == [2, 1, 0, 0]
    with pytest.raises(SSLError):
        round_trip(connect(tls_gateway, verify=True), bucket)
    with pytest.raises(EndpointConnectionError) as caught:
        round_trip(connect(tls_gateway, verify=True, path="direct"), bucket)
    assert "certificate is not trusted" in caught.value.__notes__[0]


def test_a_lost_gateway_and_missing_keys_raise_what_boto3_does(connect, start_gateway):
    bucket = Bucket(start_gateway())
    with pytest.raises(NoCredentialsError):
        round_trip(connect(bucket.gateway, aws_access_key_id=None, aws_secret_access_key=None), bucket)
    used = connect(bucket.gateway)
    round_trip(used, bucket)
    bucket.gateway.stop()
    for s3 in (used, connect(bucket.gateway)):
        with pytest.raises(EndpointConnectionError):
            s3.open_reader(Bucket=bucket.name, Key="key")


def test_cached_consistency_saves_the_request(connect, gateway, bucket):
    bucket.put("key", DATA)
    for consistency, requests in (("strong", 5), ("cached", 0)):
        s3, arguments = connect(gateway, consistency=consistency), {"Key": "key", "Buffer": bytearray(len(DATA))}
        s3.get_into(Bucket=bucket.name, **arguments)
        before = s3.stats()["requests"]
        for _ in range(5):
            s3.get_into(Bucket=bucket.name, **arguments)
        assert s3.stats()["requests"] - before == requests


def test_unknown_settings_are_refused(connect, gateway):
    for setting in ("path", "consistency"):
        with pytest.raises(ValueError, match=f"{setting} must be"):
            connect(gateway, **{setting: "fast"})


def test_a_resource_goes_direct_once_it_has_our_client(connect, gateway, bucket):
    keys = {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}
    resource = boto3.resource("s3", endpoint_url=gateway.url, region_name="us-east-1", **keys)
    resource.meta.client = connect(gateway, path="direct")
    resource.Bucket(bucket.name).put_object(Key="key", Body=DATA)
    assert_same(resource.Object(bucket.name, "key").get()["Body"].read(), DATA)
    assert [resource.meta.client.stats()[path] for path in PATHS] == [len(DATA), len(DATA), 0, 0]
