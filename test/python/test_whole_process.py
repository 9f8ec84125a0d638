"""crowfly.install(), which cannot be undone, so each test has a process of its own. This Python has no s3fs."""

import json

import pytest
from comparing import crossing

from harness.objects import MIB, assert_same, random_bytes

DATA = random_bytes(2 * MIB)
START = """
    import io, json, logging, os, pickle, sys
    import boto3, botocore.session, crowfly, pytest
    from botocore.config import Config

    bucket = sys.argv[1]
    given = {"Bucket": bucket, "Key": "given"}
    logging.basicConfig(stream=sys.stdout, format="%(name)s: %(message)s")
"""


@pytest.fixture
def run(run_python, bucket):
    bucket.put("given", DATA)
    return lambda source, *arguments: run_python(bucket.gateway, START + source, bucket.name, *arguments)


def test_every_way_to_make_a_client_goes_direct(run, bucket):
    program = """
    session, earlier = boto3.Session(), boto3.client("s3")
    crowfly.install()
    patched = botocore.session.Session.create_client
    crowfly.install()
    assert botocore.session.Session.create_client is patched
    assert not {"fsspec", "pandas"} & sys.modules.keys()

    clients = [boto3.client("s3"), session.client("s3"), boto3.Session().client("s3"), crowfly.client("s3")]
    clients += [botocore.session.get_session().create_client("s3", "us-east-1"), boto3.resource("s3").meta.client]
    clients += [pickle.loads(pickle.dumps(s3)) for s3 in clients[3:5]]
    for number, s3 in enumerate(clients):
        before = s3.stats()["direct_read_bytes"]
        data = s3.get_object(**given)["Body"].read()
        s3.put_object(Bucket=bucket, Key=f"put{number}", Body=data)
        assert (s3.stats()["direct_read_bytes"] - before, s3.stats()["fallbacks"]) == (len(data), {})
    resource = session.resource("s3").Bucket(bucket)
    resource.upload_fileobj(io.BytesIO(resource.Object("given").get()["Body"].read()), "uploaded")
    resource.Object("uploaded").download_fileobj(file := io.BytesIO())
    assert file.getvalue() == data
    assert not isinstance(earlier, crowfly.Client)
    """
    with crossing(bucket.gateway, 0):
        assert run(program) == ""
    assert len(bucket.keys()) == 10
    for key in bucket.keys():
        assert_same(bucket.get(key), DATA)


def test_other_services_amazon_and_anonymous_clients_are_boto3s_own(run):
    program = """
    crowfly.install(path="direct")
    unsigned = boto3.client("s3", config=Config(signature_version=botocore.UNSIGNED))
    with pytest.raises(unsigned.exceptions.ClientError, match="AccessDenied"):
        unsigned.get_object(**given)
    os.environ["CROWFLY_ENDPOINTS"] = os.environ.pop("AWS_ENDPOINT_URL")
    amazons = boto3.client("s3")
    assert amazons.meta.endpoint_url == "https://s3.amazonaws.com"
    for client in (unsigned, amazons, boto3.client("sts", endpoint_url=os.environ["CROWFLY_ENDPOINTS"])):
        assert type(client).__bases__ == (botocore.client.BaseClient,)
    with pytest.raises(ValueError, match="'fast'"):
        crowfly.install(path="fast")
    """
    assert run(program) == ""


@pytest.mark.parametrize(("path", "name"), [("auto", "Other"), ("direct", "Other"), ("auto", "MinIO")])
def test_another_server_gets_boto3s_requests_and_at_most_one_question(run, other_server, path, name):
    program = """
    if sys.argv[3] != "without":
        crowfly.install(path=sys.argv[3])
    for _ in range(2):
        s3 = boto3.client("s3", endpoint_url=sys.argv[2])
        data = s3.get_object(**given, ResponseContentType="a/b")["Body"].read()
        s3.put_object(Bucket=bucket, Key="put", Body=data)
        s3.upload_fileobj(small := io.BytesIO(b"small"), bucket, "small")
        s3.download_fileobj(bucket, "put", file := io.BytesIO())
        assert (file.getvalue() == data, small.closed) == (True, True)
    """
    other_server.name = name
    assert run(program, other_server.url, "without") == ""
    expected, other_server.requests = other_server.requests, []
    assert run(program, other_server.url, path) == ""
    others = [request for request in other_server.requests if not request[1].startswith("/_crowfly/")]
    assert (others, len(other_server.requests) - len(others)) == (expected, name != "MinIO")


def test_a_mocked_or_stubbed_client_asks_nothing(run, other_server):
    program = """
    from botocore.stub import Stubber

    crowfly.install()
    s3 = boto3.client("s3", endpoint_url=sys.argv[2])
    with Stubber(s3) as stubber:
        stubber.add_response("head_object", {"ContentLength": 4, "ETag": '"e"'})
        for _ in range(2):
            stubber.add_response("get_object", {"Body": io.BytesIO(b"stub")})
        s3.download_fileobj(**given, Fileobj=io.BytesIO())
        s3.get_object(**given)
    s3.meta.events.register("before-send", lambda **_: {}["mock"])
    with pytest.raises(KeyError, match="mock"):
        s3.get_object(**given)
    """
    assert (run(program, other_server.url), other_server.requests) == ("", [])


def test_a_sessions_handler_takes_effect_and_a_gateways_fallback_is_reported(run, bucket):
    program = """
    crowfly.install()
    session = boto3.Session()
    in_french = lambda request, **_: request.headers.add_header("Content-Language", "fr")
    session.events.register("request-created.s3", in_french)
    session.client("s3").put_object(Bucket=bucket, Key="put", Body=bytes(1 << 20))
    crowfly.install(path="direct")
    with pytest.raises(crowfly.NoDirectPathError, match="request-created"):
        session.client("s3").get_object(**given)
    """
    [warning] = run(program).splitlines()
    assert warning.startswith("crowfly: using plain S3 (handler:request-created)")
    assert bucket.head("put")["ContentLanguage"] == "fr"


def test_clients_share_their_threads_but_never_their_keys(run, bucket):
    program = """
    from botocore.exceptions import ClientError

    crowfly.install()
    kept, threads = [], []
    keys = {name.lower(): os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    for _ in range(10):
        kept.append(boto3.client("s3", **keys))
        data = kept[-1].get_object(**given)["Body"].read()
        threads.append(len(os.listdir("/proc/self/task")))
    assert threads[-1] < threads[0] + 9, threads
    kept[0].close()

    session = boto3.Session()
    changed = session.client("s3")
    changed.get_object(**given)
    session.get_credentials().secret_key = "wrong"
    for s3 in (changed, boto3.client("s3", **keys | {"aws_secret_access_key": "wrong"})):
        with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
            s3.put_object(Bucket=bucket, Key="put", Body=data)
    assert kept[1].get_object(**given)["Body"].read() == data
    """
    with crossing(bucket.gateway, 0):
        run(program)
    assert bucket.keys() == ["given"]


def test_a_client_of_one_listed_gateway_fails_over_to_the_others(run, bucket):
    program = """
    import socket

    (closed := socket.socket()).bind(("127.0.0.1", 0))
    gone = "http://127.0.0.1:%d" % closed.getsockname()[1]
    os.environ["CROWFLY_ENDPOINTS"] = f"{os.environ['AWS_ENDPOINT_URL']},{gone}"
    crowfly.install()
    # Each client begins with either.
    while (s3 := boto3.client("s3", endpoint_url=gone + "/")).meta.endpoint_url != gone:
        pass
    assert len(s3.get_object(**given)["Body"].read()) == s3.head_object(**given)["ContentLength"]
    """
    with crossing(bucket.gateway, 0):
        run(program)


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_workers_and_exit_handlers_go_direct(run, bucket, start):
    program = """
    import atexit, concurrent.futures, multiprocessing

    def copy(key, s3=None):
        s3 = s3 or boto3.client("s3")
        s3.put_object(Bucket=bucket, Key=key, Body=s3.get_object(**given)["Body"].read())

    if __name__ == "__main__":
        atexit.register(copy, "at exit")
        crowfly.install()
        copy("parent", s3 := boto3.client("s3"))
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[2])) as pool:
            list(pool.map(copy, ["own client", "parent's client"], [None, s3]))
    """
    with crossing(bucket.gateway, 0):
        assert run(program, start) == ""
    assert bucket.keys() == ["at exit", "given", "own client", "parent", "parent's client"]


@pytest.mark.parametrize("before", ["import fsspec", "pass"])
def test_without_s3fs_our_file_system_serves_s3_urls(run, bucket, other_server, before):
    program = f"""
    {before}
    crowfly.install(path="direct")
    import fsspec

    for scheme in ("s3", "s3a"):
        top = f"{{scheme}}://{{bucket}}"
        with fsspec.open(f"{{top}}/given") as source, fsspec.open(f"{{top}}/{{scheme}}", "wb") as copy:
            copy.write(source.read())
    fs = pickle.loads(pickle.dumps(fsspec.filesystem("s3")))
    print(json.dumps([fs.unstrip_protocol(name) for name in fs.ls(bucket)]))

    other = fsspec.filesystem("s3", endpoint_url=sys.argv[2])
    assert other.cat_file(f"{{bucket}}/s3", 0, 9) == fs.read_bytes(f"{{bucket}}/s3a")[:9]
    fsspec.config.conf["s3"] = {{"anon": True}}
    with pytest.raises(PermissionError):
        fsspec.filesystem("s3", path="auto").info(f"{{bucket}}/given")
    """
    with crossing(bucket.gateway, 9):
        assert json.loads(run(program, other_server.url)) == [bucket.uri(key) for key in ("given", "s3", "s3a")]


def test_pandas_keeps_pyarrows_client_for_another_server(run, other_server):
    program = """
    import pandas

    crowfly.install()
    os.environ["AWS_ENDPOINT_URL_S3"] = sys.argv[2]
    with pytest.raises(FileNotFoundError):
        pandas.read_parquet(f"s3://{bucket}/absent")
    assert "crowfly.fsspec" not in sys.modules
    """
    assert run(program, other_server.url) == ""
    assert any(path.endswith("/absent") for _, path in other_server.requests)


def test_pandas_keeps_pyarrows_client_if_botocore_finds_no_keys(run, bucket):
    program = """
    import pandas

    crowfly.install()
    frame, url = pandas.DataFrame({"a": [1]}), f"s3://{bucket}/frame"
    frame.to_parquet(url)
    os.environ["AWS_PROFILE"] = "missing"
    assert pandas.read_parquet(url).equals(frame)
    for name in ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del os.environ[name]
    assert pandas.read_parquet(url).equals(frame)
    """
    public = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{bucket.name}/*",
    }
    bucket.delete_public_access_block()
    bucket.put_bucket_policy(Policy=json.dumps({"Version": "2012-10-17", "Statement": [public]}))
    assert run(program) == ""
