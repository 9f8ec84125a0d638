"""The file system takes what programs give to s3fs."""

import importlib
import pickle
import threading
import urllib.request

import boto3
import botocore.session
import fsspec
import pytest
from comparing import crossing
from crowfly.fsspec import CrowflyFileSystem
from file_systems import fs, options, top  # noqa: F401

from harness.objects import MIB, Bucket, assert_same, random_bytes

# ruff: noqa: F811

DATA = random_bytes(5 * MIB + 1)
OWN_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}


def test_it_can_be_registered_for_s3_urls(options, bucket, top, monkeypatch):
    monkeypatch.setitem(importlib.import_module("fsspec.registry")._registry, "s3", CrowflyFileSystem)
    with fsspec.open(f"s3://{top}/a/file", "wb", **options) as file:
        file.write(b"data")
    assert dict(fsspec.get_mapper(f"s3://{top}/a", **options)) == {"file": b"data"}
    with fsspec.open_files(f"s3://{top}/*/f*", **options) as [file]:
        assert file.read() == b"data"
    assert bucket.keys() == ["a/file"]
    with fsspec.open(f"s3://{top}/a/file?versionId=null", **options) as file:
        assert file.read() == b"data"


@pytest.mark.parametrize("path", ["direct", "gateway"])
@pytest.mark.parametrize("encryption", [{"ServerSideEncryption": "AES256"}, OWN_KEY], ids=["managed", "customer's"])
def test_additional_arguments_reach_every_write_and_read(connect, tls_gateway, work, monkeypatch, path, encryption):
    monkeypatch.setattr("crowfly.fsspec._names._LARGEST_COPY_BYTES", 5 * MIB)
    bucket, more = Bucket(tls_gateway), encryption | {"CacheControl": "private", "ACL": None}
    fs, top = CrowflyFileSystem(client=connect(tls_gateway, path=path), s3_additional_kwargs=more), bucket.name
    (work / "local").write_bytes(b"put")
    fs.pipe(f"{top}/large", DATA)
    fs.put(work / "local", f"{top}/put")
    fs.touch(f"{top}/appended")
    with fs.open(f"{top}/appended", "a") as file:
        file.write("more")
    fs.cp(f"{top}/put", f"{top}/copied")
    fs.mv(f"{top}/large", f"{top}/moved")

    expected = {"appended": b"more", "copied": b"put", "moved": DATA, "put": b"put"}
    assert fs.cat(top, recursive=True) == {f"{top}/{key}": body for key, body in expected.items()}
    fs.get(f"{top}/", work / "got", recursive=True)
    assert {file.name: file.read_bytes() for file in (work / "got").iterdir()} == expected
    scheme = next(iter(encryption))
    for key in expected:
        head = bucket.head(key, **(OWN_KEY if encryption is OWN_KEY else {}))
        assert (head[scheme], head["CacheControl"]) == ("AES256", "private")


def test_a_calls_own_arguments_may_be_spelt_as_s3fs_spells_them(options, bucket, top):
    fs = CrowflyFileSystem(
        **options | {"path": "auto"}, requester_pays=True, s3_additional_kwargs={"ContentType": "a/b"}
    )
    sent = {}
    fs.client.meta.events.register(
        "provide-client-params.s3", lambda params, model, **_: sent.update({model.name: dict(params)})
    )
    with fs.open(f"{top}/file", "wb", acl="private", s3_additional_kwargs={"ContentType": "c/d"}) as file:
        file.write(b"data")
    assert (fs.cat(f"{top}/file"), fs.ls(top, detail=False)) == (b"data", [f"{top}/file"])
    assert (sent["PutObject"]["ACL"], bucket.head("file")["ContentType"]) == ("private", "c/d")
    assert {sent[call]["RequestPayer"] for call in ("PutObject", "GetObject", "ListObjectsV2")} == {"requester"}


def test_encryption_that_the_server_lacks_is_an_error_and_stores_nothing(options, bucket, top):
    fs = CrowflyFileSystem(**options | {"path": "auto"}, s3_additional_kwargs={"ServerSideEncryption": "aws:kms"})
    with pytest.raises(OSError, match="(?i)kms|encryption"):
        fs.pipe(f"{top}/file", DATA)
    assert bucket.keys() == []


def test_a_version_aware_file_system_reads_the_version_in_a_name(options, fs, bucket, top, work):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    aware = CrowflyFileSystem(**options, version_aware=True)
    with aware.open(f"{top}/file", "wb") as file:
        file.write(b"old")
    old, new = file.version_id, bucket.put("file", b"newer")["VersionId"]
    bucket.put("file2", b"")
    name = f"{top}/file?versionId={old}"

    with crossing(bucket.gateway, 0):
        assert aware.cat([name, f"{top}/file"]) == {name: b"old", f"{top}/file": b"newer"}
        assert aware.cat([f"{top}/file"], version_id=old) == {f"{top}/file": b"old"}
        aware.get(name, work / "got")
        with aware.open(f"{top}/file") as file:
            assert (file.version_id, (work / "got").read_bytes()) == (new, b"old")
    assert aware.size(name) == fs.info(f"{top}/file", version_id=old)["size"] == 3
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(aware.sign(name)) as reply:
        assert reply.read() == b"old"
    assert set(aware.ls(f"{top}/file", versions=True, detail=False)) == {name, f"{top}/file?versionId={new}"}
    assert len(aware.ls(top, versions=True)) == 3
    aware.cp_file(name, f"{top}/restored")
    assert bucket.get("restored") == b"old"

    for change in (aware.rm, aware.rm_file, aware.touch, lambda name: aware.mv(name, f"{top}/moved")):
        with pytest.raises(ValueError, match="can only be read"):
            change(name)
    with pytest.raises(ValueError, match="another version"):
        aware.cat_file(name, version_id=new)
    with pytest.raises(ValueError, match="version_aware=True"):
        fs.ls(top, versions=True)
    assert (fs.exists(name), bucket.keys()) == (False, ["file", "file2", "restored"])


def test_max_concurrency_bounds_the_files_in_flight(options, top):
    fs, threads = CrowflyFileSystem(**options | {"path": "gateway"}, max_concurrency=2), set()
    fs.client.meta.events.register("before-call.s3.PutObject", lambda **_: threads.add(threading.get_ident()))
    fs.pipe({f"{top}/{number}": b"data" for number in range(16)})
    assert 1 <= len(threads) <= 2


def test_the_options_that_dvc_builds_and_s3fss_tuning_are_taken(gateway, bucket, top):
    fs = CrowflyFileSystem(
        username=gateway.access_key,
        password=gateway.secret_key,
        use_ssl=True,
        client_kwargs={"endpoint_url": gateway.url, "use_ssl": False},
        config_kwargs={"s3": {}},
        s3_additional_kwargs={},
        **dict.fromkeys(["cache_regions", "fixed_upload_size", "local_expiry_check", "default_fill_cache"], True),
        **dict.fromkeys(["anon", "requester_pays", "version_aware", "asynchronous", "use_listings_cache"], False),
        **dict.fromkeys(["loop", "session", "profile", "token"]),
        batch_size=4,
    )
    with crossing(gateway, 0):
        fs.pipe(f"{top}/file", DATA, chunksize=MIB, max_concurrency=3)
        with fs.open(f"{top}/file", fill_cache=False, cache_type="readahead", acl=False, size=len(DATA)) as file:
            assert_same(file.read(), DATA)


def test_a_pickle_keeps_the_encryption_beside_a_session(gateway, bucket, top):
    session, more = boto3.Session(gateway.access_key, gateway.secret_key), {"ServerSideEncryption": "AES256"}
    fs = CrowflyFileSystem(endpoint_url=gateway.url, session=session, s3_additional_kwargs=more)
    pickle.loads(pickle.dumps(fs)).pipe(f"{top}/file", b"data")
    assert bucket.head("file")["ServerSideEncryption"] == "AES256"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"s3_additional_kwargs": {"ServerSideEncryptoin": "AES256"}}, "ServerSideEncryptoin"),
        ({"s3_additional_kwargs": {"Key": "k"}}, "has Key"),
        ({"ServerSideEncryption": "AES256"}, "ServerSideEncryption"),
        ({"username": "another"}, "aws_access_key_id twice"),
        ({"session": botocore.session.Session()}, "takes a boto3.Session"),
        ({"config_kwargs": {"connector_args": {}}}, "connector_args"),
        ({"max_concurrency": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_honoured_is_named(options, wrong, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CrowflyFileSystem(**options, **wrong)
