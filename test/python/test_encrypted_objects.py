"""Encryption keeps the direct path direct."""

import io

import pytest
from botocore.exceptions import ClientError
from comparing import crossing

from harness.objects import KIB, MIB, Bucket, random_bytes

DATA = random_bytes(6 * MIB + 5)
MANAGED = {"ServerSideEncryption": "AES256"}
OWN = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}
EITHER = pytest.mark.parametrize(("to_write", "to_read"), [(MANAGED, {}), (OWN, OWN)], ids=["managed", "own"])


@pytest.fixture
def s3(connect, tls_gateway):
    return connect(tls_gateway, path="direct")


@pytest.fixture
def names(tls_gateway):
    return {"Bucket": Bucket(tls_gateway).name, "Key": "k"}


def encryption_in(reply):
    return {name: value for name, value in reply.items() if name.startswith(("SSE", "ServerSide"))}


@EITHER
def test_objects_and_files_move_direct_and_are_described_as_boto3_does(tls_gateway, s3, names, to_write, to_read):
    expected = encryption_in(tls_gateway.s3.put_object(**names, Body=b"", **to_write))
    with crossing(tls_gateway, 0):
        assert encryption_in(s3.put_object(**names, Body=DATA, **to_write)) == expected != {}
        reply = s3.get_object(**names, Range="bytes=70000-", **to_read)
        assert (reply["Body"].read(), encryption_in(reply)) == (DATA[70000:], expected)
        s3.upload_fileobj(io.BytesIO(DATA[1:]), **names, ExtraArgs=to_write)
        s3.download_fileobj(**names, Fileobj=(copy := io.BytesIO()), ExtraArgs=to_read)
        assert copy.getvalue() == DATA[1:]
    reply = tls_gateway.s3.get_object(**names, **to_read)
    assert (reply["Body"].read(), encryption_in(reply)) == (DATA[1:], expected)


@EITHER
def test_a_range_may_span_parts_that_came_by_different_paths(tls_gateway, s3, names, to_write, to_read):
    upload = names | {"UploadId": s3.create_multipart_upload(**names, **to_write)["UploadId"]}
    parts = [
        {"PartNumber": number, "ETag": client.upload_part(**upload, PartNumber=number, Body=DATA, **to_read)["ETag"]}
        for number, client in enumerate([s3, tls_gateway.s3, s3], start=1)
    ]
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, **to_read)
    for client in (s3, tls_gateway.s3):
        reply = client.get_object(**names, Range=f"bytes={len(DATA) - 3}-{2 * len(DATA) + 2}", **to_read)
        assert reply["Body"].read() == DATA[-3:] + DATA + DATA[:3]


def test_a_customers_object_opens_with_no_other_key_even_once_it_has_been_read(connect, tls_gateway, names):
    s3 = connect(tls_gateway, consistency="cached")
    s3.put_object(**names, Body=DATA, **OWN)
    assert s3.get_object(**names, **OWN)["Body"].read() == DATA
    for wrong in ({}, OWN | {"SSECustomerKey": "thirty-two bytes of another key."}):
        with pytest.raises(ClientError, match="customer's key"):
            s3.get_object(**names, **wrong)


@pytest.mark.parametrize("asked_by", ["bucket", "call"])
def test_batches_are_encrypted_object_by_object(tls_gateway, s3, names, asked_by):
    bucket = names["Bucket"]
    if asked_by == "bucket":
        rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
        s3.put_bucket_encryption(Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": [rule]})
    objects = {f"{number}": DATA[number : number + number * 9 * KIB] for number in range(20)}
    with crossing(tls_gateway, 0):
        s3.put_many(Bucket=bucket, Objects=objects, **(MANAGED if asked_by == "call" else {}))
        assert list(s3.get_many(Bucket=bucket, Keys=objects)) == list(objects.values())
    for key, data in objects.items():
        reply = tls_gateway.s3.get_object(Bucket=bucket, Key=key)
        assert (reply["Body"].read(), encryption_in(reply)) == (data, MANAGED)


@EITHER
@pytest.mark.parametrize("path", ["auto", "direct", "gateway"])
def test_no_way_of_writing_drops_the_encryption(connect, tls_gateway, names, tmp_path, path, to_write, to_read):
    s3, bucket = connect(tls_gateway, path=path), names["Bucket"]
    s3.put_many(Bucket=bucket, Objects={f"{number}": b"small" for number in range(9)} | {"large": DATA}, **to_write)
    s3.put_many(Bucket=bucket, Objects={"alone": b"small"}, **to_write)
    with s3.open_writer(Bucket=bucket, Key="written", **to_write) as writer:
        writer.write(DATA)
    (tmp_path / "file").write_bytes(DATA)
    s3.upload_file(str(tmp_path / "file"), bucket, "file", ExtraArgs=to_write)
    for key, data in {"8": b"small", "alone": b"small", "large": DATA, "written": DATA, "file": DATA}.items():
        reply = tls_gateway.s3.get_object(Bucket=bucket, Key=key, **to_read)
        assert reply["Body"].read() == data and encryption_in(reply), key


def test_over_http_a_batch_is_encrypted_by_the_gateway(connect, gateway):
    bucket = Bucket(gateway)
    connect(gateway).put_many(Bucket=bucket.name, Objects={f"{number}": b"small" for number in range(9)}, **MANAGED)
    assert encryption_in(bucket.head("8")) == MANAGED
