"""How a drop-in client is made, and made again in another process."""

import io
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import boto3
import botocore.session
import crowfly
import pytest
from botocore import UNSIGNED
from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
from botocore.exceptions import ClientError, CredentialRetrievalError, NoCredentialsError
from comparing import Pair, comparable, crossing, fallbacks, outcome
from test_put_object import in_parts

from harness.objects import MIB, random_bytes
from harness.process import ROOT

DATA = random_bytes(MIB)


@pytest.fixture
def pair(gateway, monkeypatch):
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    made = Pair(gateway)
    made.bucket.put("k", DATA)
    return made


def read(s3, names):
    """What it read, and how much of that came directly."""
    before = s3.stats()["direct_read_bytes"]
    return comparable(s3.get_object(**names)["Body"]), s3.stats()["direct_read_bytes"] - before


DIRECTLY = comparable(DATA), len(DATA)


def pickled(s3):
    return pickle.loads(pickle.dumps(s3))


def test_it_is_a_boto3_client_and_other_services_are_boto3s_own(pair):
    assert isinstance(pair.ours, crowfly.Client) and type(pair.ours).__name__ == type(pair.boto).__name__
    assert set(dir(pair.boto)) <= set(dir(pair.ours))
    pair.direct(lambda s3: list(s3.get_paginator("list_objects_v2").paginate(Bucket=pair.bucket.name)))
    pair.direct(lambda s3: s3.get_waiter("object_exists").wait(**pair.names))
    pair.direct(lambda s3: s3.generate_presigned_url("get_object", pair.names).partition("?")[0])
    pair.direct(lambda s3: s3.copy(pair.names, pair.bucket.name, "copy"))
    other = crowfly.client("sqs", "eu-west-1", endpoint_url=pair.gateway.url)
    assert (isinstance(other, crowfly.Client), other.meta.region_name) == (False, "eu-west-1")
    for wrong in ({"path": "fast"}, {"consistency": "weak"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            pair.new(**wrong)


def test_settings_come_from_the_environment_and_a_pickle_keeps_them(tls_gateway, monkeypatch):
    pair = Pair(tls_gateway)
    pair.bucket.put("k", DATA)
    with monkeypatch.context() as patch:
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        for name, value in tls_gateway.client_environment().items():
            patch.setenv(name, value)
        s3 = crowfly.client("s3", "eu-west-3", path="direct")
    copy = pickled(s3)
    assert (copy.meta.endpoint_url, copy.meta.region_name) == (tls_gateway.url, "eu-west-3")
    assert read(s3, pair.names) == read(copy, pair.names) == DIRECTLY
    assert outcome(lambda s3: s3.get_object(**pair.names, PartNumber=1), copy)[0] is crowfly.NoDirectPathError


def test_it_works_after_close_and_from_many_threads(pair):
    pair.ours.close()

    def round_trip(number):
        names, data = pair.names | {"Key": str(number)}, random_bytes(MIB, number)
        pair.ours.put_object(**names, Body=data)
        return pair.ours.get_object(**names)["Body"].read() == data

    with ThreadPoolExecutor(8) as pool, crossing(pair.gateway, 0):
        assert all(pool.map(round_trip, range(16)))


def test_with_cached_consistency_a_client_reads_its_own_changes(pair):
    s3, names, source = pair.new(consistency="cached"), pair.names, pair.names | {"Key": "source"}
    pair.bucket.put("source", b"copied")
    by_boto3 = {"ExtraArgs": {"RequestPayer": "requester"}}
    for change, expected in [
        (lambda: s3.put_object(**names, Body=b"small"), b"small"),
        (lambda: s3.put_object(**names, Body=DATA[::-1]), DATA[::-1]),
        (lambda: s3.copy_object(**names, CopySource=source), b"copied"),
        (lambda: in_parts(s3, names, [b"part"], {}, {}), b"part"),
        (lambda: s3.upload_fileobj(io.BytesIO(b"file"), **names, **by_boto3), b"file"),
        (lambda: s3.put_object(**names, Body=DATA, WriteOffsetBytes=len(DATA)), DATA + DATA),
        (lambda: s3.rename_object(**names, RenameSource="source"), b"copied"),
        (lambda: s3.rename_object(**source, RenameSource=f"/{names['Bucket']}/%6B"), None),
        (lambda: s3.delete_object(**names), None),
        (lambda: s3.delete_objects(Bucket=names["Bucket"], Delete={"Objects": [{"Key": "k"}]}), None),
    ]:
        s3.put_object(**names, Body=DATA)
        assert read(s3, names) == DIRECTLY
        change()
        found = outcome(lambda s3: read(s3, names), s3)[0]
        assert found == (s3.exceptions.NoSuchKey if expected is None else comparable(comparable(expected)))


def only_the_end(params, **_):
    params["Range"] = "bytes=-1"


def test_a_spawned_process_gets_the_config_and_the_handlers(gateway):
    pair = Pair(gateway, read_timeout=17)
    pair.bucket.put("k", DATA)
    pair.ours.meta.events.register("before-parameter-build.s3.GetObject", only_the_end)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, crossing(gateway, 0):
        assert pool.submit(read, pair.ours, pair.names).result() == (DATA[-1:], 1)
    assert pickled(pickled(pair.ours)).meta.config.read_timeout == 17

    pair.ours.meta.events.register("before-sign.s3", lambda **_: None)
    with pytest.raises(pickle.PicklingError, match="its handler of before-sign.s3"):
        pickle.dumps(pair.ours)


def test_a_client_with_no_keys_gains_none_from_a_pickle(pair, monkeypatch):
    unsigned = Pair(pair.gateway, signature_version=UNSIGNED).ours
    keyless = crowfly.client("s3", endpoint_url=pair.gateway.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", pair.gateway.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", pair.gateway.secret_key)
    with pytest.raises(ClientError, match="AccessDenied"):
        read(pickled(unsigned), pair.names)
    for s3 in (keyless, pickled(keyless)):
        with pytest.raises(NoCredentialsError):
            read(s3, pair.names)


class KeyFile:
    """Keys that are always about to expire, so that botocore asks for them at every use."""

    def __init__(self, path, gateway):
        self.path, self.gateway = str(path), (gateway.access_key, gateway.secret_key)
        self.write(good=True)

    def write(self, good):
        access_key, secret_key = self.gateway
        expiry = (datetime.now(UTC) + timedelta(minutes=9)).isoformat()
        keys = {"AccessKeyId": access_key, "SecretAccessKey": secret_key if good else "revoked", "Expiration": expiry}
        with open(self.path, "w") as file:
            json.dump({"Version": 1, **keys}, file)

    def __call__(self):
        with open(self.path) as file:
            keys = json.load(file)
        names = {"access_key": "AccessKeyId", "secret_key": "SecretAccessKey", "expiry_time": "Expiration"}
        return {"token": None} | {name: keys[field] for name, field in names.items()}


def session_refreshed_by(function, method="custom"):
    core = botocore.session.Session()
    core._credentials = DeferredRefreshableCredentials(function, method)
    return boto3.Session(botocore_session=core)


def session_of_a_profile(keys, folder):
    (folder / "config").write_text(f"[profile rotating]\ncredential_process = cat {keys.path}\n")
    core = botocore.session.Session(profile="rotating")
    core.set_config_variable("config_file", str(folder / "config"))
    return boto3.Session(botocore_session=core)


@pytest.mark.parametrize("source", ["profile", "function"])
def test_refreshing_credentials_refresh_on_both_sides_of_a_pickle(pair, tmp_path, source):
    keys = KeyFile(tmp_path / "keys", pair.gateway)
    session = session_of_a_profile(keys, tmp_path) if source == "profile" else session_refreshed_by(keys)
    s3 = crowfly.client("s3", session=session, endpoint_url=pair.gateway.url)
    clients = [s3, pickled(s3), pickled(pickled(s3))]
    assert source == "function" or pair.gateway.secret_key.encode() not in pickle.dumps(s3)
    for good in (True, False, True):
        keys.write(good)
        for client in clients:
            found = outcome(lambda s3: read(s3, pair.names), client)
            assert found == comparable(DIRECTLY) if good else "SignatureDoesNotMatch" in found[1], (good, found)


def test_credentials_that_another_process_cannot_get_are_a_clear_error(pair, tmp_path):
    keys = KeyFile(tmp_path / "keys", pair.gateway)
    role = AssumeRoleCredentialFetcher(None, None, "arn:aws:iam::000000000001:role/never-assumed")
    for session, cause in [
        (session_refreshed_by(lambda: keys()), "the function that refreshes its credentials"),
        (session_refreshed_by(role.fetch_credentials, "assume-role"), r"credentials \(assume-role\) refresh"),
    ]:
        with pytest.raises(pickle.PicklingError, match=cause):
            pickle.dumps(crowfly.client("s3", session=session, endpoint_url=pair.gateway.url))

    saved = pickle.dumps(
        crowfly.client("s3", session=session_of_a_profile(keys, tmp_path), endpoint_url=pair.gateway.url)
    )
    (tmp_path / "config").write_text("[profile rotating]\naws_access_key_id = someone\naws_secret_access_key = else\n")
    with pytest.raises(CredentialRetrievalError, match="lead to others"):
        pickle.loads(saved)


def own_port(s3, names):
    """Of the connection that boto3 uses."""
    with s3.get_object(**names, PartNumber=1)["Body"] as stream:
        port = stream.connection.sock.getsockname()[1]
        assert stream.read() == DATA
    return port


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_shares_no_connection_with_its_busy_parent(either_gateway):
    pair = Pair(either_gateway)
    pair.bucket.put("k", DATA)
    parents_port, done = own_port(pair.ours, pair.names), threading.Event()
    body = pair.ours.get_object(**pair.names)["Body"]

    def keep_reading():
        while not done.is_set():
            assert pair.ours.get_object(**pair.names)["Body"].read() == DATA

    def in_child():
        assert own_port(pair.ours, pair.names) != parents_port
        assert read(pair.ours, pair.names) == read(pair.new(), pair.names) == DIRECTLY
        assert body.read() == DATA
        pair.ours.put_object(**pair.names | {"Key": "from the child"}, Body=DATA)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join()
        done.set()
        reading.result()
    assert child.exitcode == 0
    assert own_port(pair.ours, pair.names) == parents_port
    assert body.read() == pair.bucket.get("from the child") == DATA
    assert fallbacks(pair.ours) == {"argument:PartNumber": 2}


def run_with(gateway, python, *words):
    package = os.path.dirname(os.path.dirname(crowfly.__file__))
    environment = gateway.client_environment() | {"PYTHONPATH": package}
    return subprocess.run(
        [python, *words], env=environment, cwd=gateway.folder, check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.mark.parametrize("example", ["drop_in.py", "beyond_boto3.py", "with_asyncio.py"])
def test_the_examples_run(pair, example):
    with crossing(pair.gateway, 0):
        assert b"no fallback" in run_with(
            pair.gateway, sys.executable, ROOT / "sdk/python/examples" / example, pair.bucket.name
        )
