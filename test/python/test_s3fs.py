"""The real s3fs after crowfly.install()."""

import textwrap

import pytest
from comparing import crossing

from harness.objects import MIB, Bucket, assert_same, random_bytes

DATA = random_bytes(11 * MIB)
OWN_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}
START = """
    import asyncio, logging, os, pickle, sys
    import crowfly

    bucket = sys.argv[1]
    logging.basicConfig(stream=sys.stdout, format="%(name)s: %(message)s")

    def error_of(call, *arguments, **named):
        try:
            call(*arguments, **named)
        except Exception as error:
            return type(error).__name__
"""


@pytest.fixture
def run(run_program, tmp_path):
    def run(bucket, source, *arguments):
        (tmp_path / "program.py").write_text(textwrap.dedent(START + source))
        return run_program(bucket.gateway, "program.py", bucket.name, *arguments)

    return run


def test_a_file_system_that_was_made_earlier_goes_direct_and_keeps_its_ways(run, bucket):
    program = """
    import atexit, fsspec
    from s3fs import S3FileSystem

    fs = S3FileSystem(default_block_size=5 << 20, version_aware=True)
    first = fs.info(f"{bucket}/given")["VersionId"]
    crowfly.install(path="direct")

    data = fs.cat(f"{bucket}/given")
    fs.get(f"{bucket}/given", "local.txt", max_concurrency=1)
    fs.put("local.txt", f"{bucket}/put")
    with fs.open(f"{bucket}/parts", "wb", block_size=5 << 20) as file:
        file.write(data[: 6 << 20])
        file.write(data[6 << 20 :])
    with fsspec.open(f"s3a://{bucket}/small", "wb") as file:
        file.write(b"small")
    assert type(fsspec.filesystem("s3")) is S3FileSystem
    assert error_of(fs.pipe, f"{bucket}/small", b"again", mode="create") == "FileExistsError"
    assert error_of(fs.cat_file, f"{bucket}/absent", start=1) == "FileNotFoundError"

    with S3FileSystem().open(f"{bucket}/given") as file:
        fs.pipe(f"{bucket}/given", data[::-1])
        assert error_of(file.read, 1) == "FileExpired"
    assert pickle.loads(pickle.dumps(fs)).cat_file(f"{bucket}/given?versionId={first}", start=3, end=9) == data[3:9]

    async def main():
        fs = S3FileSystem(asynchronous=True)
        session = await fs.set_session()
        file = await fs.open_async(f"{bucket}/parts")
        assert [await file.read(3), await file.read(0), await file.read()] == [data[:3], b"", data[3:]]

        async def body(**arguments):
            return (await fs._call_s3("get_object", Bucket=bucket, Key="parts", **arguments))["Body"]

        async with await body() as stream:
            assert (await stream.readinto(start := bytearray(5)), start, stream.tell()) == (5, data[:5], 5)
            assert stream.readable() and await anext(stream) == data[5:1029]
            assert b"".join([chunk async for chunk in stream.iter_chunks(1 << 20)]) == data[1029:]
            assert not stream.readable()
        assert await (await body(Range="bytes=0-9999")).readlines() == data[:10000].splitlines()
        await session.close()

    asyncio.run(main())
    atexit.register(fs.pipe, f"{bucket}/at exit", b"end")
    """
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put("given", DATA)
    with crossing(bucket.gateway, len(b"end")):
        assert run(bucket, program) == ""
    for key in ("put", "parts"):
        assert_same(bucket.get(key), DATA)
    assert (bucket.get("small"), bucket.head("put")["ContentType"]) == (b"small", "text/plain")
    assert bucket.head("parts", PartNumber=1)["PartsCount"] == 2


def test_its_keys_certificate_and_encryption_are_those_of_the_direct_path(run, tls_gateway):
    program = f"""
    crowfly.install()
    import s3fs

    keys = {{"key": os.environ.pop("AWS_ACCESS_KEY_ID"), "secret": os.environ.pop("AWS_SECRET_ACCESS_KEY")}}
    del os.environ["SSL_CERT_FILE"]
    options = keys | {{"client_kwargs": {{"verify": os.environ.pop("AWS_CA_BUNDLE")}}}}
    options["config_kwargs"] = {{"retries": {{"max_attempts": 0}}, "s3": {{"addressing_style": "path"}}}}
    fs = s3fs.S3FileSystem(**options, s3_additional_kwargs={OWN_KEY})
    fs.pipe(f"{{bucket}}/copy", fs.cat(f"{{bucket}}/given"))
    for refused in (s3fs.S3FileSystem(**options | {{"secret": "wrong"}}), s3fs.S3FileSystem(**options, anon=True)):
        assert error_of(refused.cat_file, f"{{bucket}}/open", start=1) == "PermissionError"
    """
    bucket = Bucket(tls_gateway)
    bucket.put("given", DATA, **OWN_KEY)
    bucket.put("open", b"data")
    with crossing(tls_gateway, 0):
        assert run(bucket, program) == ""
    assert_same(bucket.get("copy", **OWN_KEY), DATA)


def test_another_server_and_a_sessions_handlers_are_left_to_aiobotocore(run, bucket, other_server):
    program = """
    crowfly.install()
    import aiobotocore.session, s3fs

    other = s3fs.S3FileSystem(endpoint_url=sys.argv[2])
    other.pipe(f"{bucket}/copy", data := other.cat(f"{bucket}/given"))
    print("then")
    session = aiobotocore.session.AioSession()
    session.register("before-parameter-build.s3.PutObject", lambda params, **_: params.update(ContentLanguage="fr"))
    s3fs.S3FileSystem(session=session).pipe(f"{bucket}/handled", data)
    """
    bucket.put("given", DATA)
    with crossing(bucket.gateway, 3 * len(DATA)):
        then, warning = run(bucket, program, other_server.url).splitlines()
    assert then == "then" and warning.startswith("crowfly: using plain S3 (handler:before-parameter-build)")
    assert sum(path.startswith("/_crowfly/") for _, path in other_server.requests) == 1
    assert bucket.head("handled")["ContentLanguage"] == "fr"
