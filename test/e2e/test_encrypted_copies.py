"""Copies of encrypted objects, in parts, into uploads that asked for no encryption."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import Command
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, Upload, assert_same, checksum, multipart_etag_of, random_bytes, refused

MARK = b"plaintext that must never reach a device. "
SECRET = MARK * (20 * MIB // len(MARK))
MANAGED = {"ServerSideEncryption": "AES256"}
OWN = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}
FROM_OWN = {f"CopySource{name}": value for name, value in OWN.items()}


@pytest.fixture
def bucket(start_gateway):
    return Bucket(start_gateway("--embedded-size", "256MiB", tls=True))


def copy_part(upload, number, source, size=None, **arguments):
    """Of the source's first `size` bytes. Returns the part's entry for `complete`."""
    arguments |= {"CopySourceRange": f"bytes=0-{size - 1}"} if size else {}
    reply = upload.bucket.upload_part_copy(
        PartNumber=number, CopySource=f"{upload.bucket.name}/{source}", **upload.names, **arguments
    )
    return {"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]}


def assert_encrypted(bucket, key, data, work):
    reply = bucket.get_object(Key=key)
    assert reply.get("ServerSideEncryption") == "AES256"
    assert_same(reply["Body"].read(), data)
    assert_same(Command(bucket.gateway, work).run("cat", bucket.uri(key), "--path", "direct")[0], data)
    assert all(piece["cipher"] == "aes-256-gcm" for piece in DirectClient(bucket).layout(key)["pieces"])


def assert_nothing_leaked(gateway, work):
    assert "no problems" in Command(gateway, work)("admin", "check", "--data")
    assert gateway.device_file.read_bytes().find(MARK) == -1


def test_the_aws_cli_moves_and_copies_an_encrypted_object_without_storing_it_in_the_clear(bucket, work):
    gateway, other = bucket.gateway, Bucket(bucket.gateway)
    bucket.put("first", SECRET, **MANAGED)
    for words in (["mv", bucket.uri("first"), other.uri("second")], ["cp", other.uri("second"), bucket.uri("third")]):
        command = ["/usr/bin/aws", "--endpoint-url", gateway.url, "s3", *words]
        subprocess.run(command, env=gateway.client_environment(), check=True, capture_output=True)
    assert_nothing_leaked(gateway, work)
    assert bucket.keys() == ["third"] and bucket.head("third")["ETag"].endswith('-3"')
    assert_encrypted(other, "second", SECRET, work)
    assert_encrypted(bucket, "third", SECRET, work)


@pytest.mark.parametrize(("written", "read"), [(MANAGED, {}), (OWN, FROM_OWN)], ids=["managed", "own"])
def test_plain_parts_from_before_during_and_after_the_copy_end_up_encrypted_too(bucket, work, written, read):
    plain, secret = random_bytes(5 * MIB), SECRET[: 5 * MIB + 1]
    bucket.put("plain", plain)
    bucket.put("secret", secret, **written)
    upload = Upload(bucket, "mixed")
    parts = [upload.put(1, plain), copy_part(upload, 2, "plain")]
    direct = DirectClient(bucket)
    begun_in_the_clear = direct.reserve("mixed", 4, upload_id=upload.id, part_number=8).write(b"last")
    with ThreadPoolExecutor() as threads:
        running = [
            threads.submit(copy_part, upload, 3, "secret", **read),
            threads.submit(upload.put, 4, plain),
            threads.submit(copy_part, upload, 5, "secret", 5 * MIB, **read),
            threads.submit(copy_part, upload, 6, "plain"),
        ]
    parts += [one.result() for one in running] + [upload.put(7, plain)]
    parts.append({"PartNumber": 8, "ETag": direct.call("commit", **begun_in_the_clear).json()["etag"]})

    done = upload.complete(parts)
    assert_nothing_leaked(bucket.gateway, work)
    assert (done["ServerSideEncryption"], upload.complete(parts)["ETag"]) == ("AES256", done["ETag"])
    data = plain * 2 + secret + plain + secret[:-1] + plain * 2 + b"last"
    assert_encrypted(bucket, "mixed", data, work)
    assert "ServerSideEncryption" not in bucket.head("plain") and bucket.get("plain") == plain
    bucket.copy_object(Key="again", CopySource=f"{bucket.name}/mixed")
    assert_encrypted(bucket, "again", data, work)


def test_an_upload_stays_encrypted_across_a_restart_and_keeps_its_digests_when_completed_twice_at_once(bucket, work):
    plain = random_bytes(5 * MIB)
    bucket.put("secret", MARK, **MANAGED)
    upload = Upload(bucket, "mixed", ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")
    parts = [upload.put(number, plain) for number in (1, 2, 3)] + [copy_part(upload, 4, "secret")]
    bucket.gateway.restart()
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(upload.complete, [parts, parts]))
    assert {(reply["ETag"], reply["ChecksumCRC32"]) for reply in replies} == {
        (multipart_etag_of([plain] * 3 + [MARK]), checksum("CRC32", plain * 3 + MARK))
    }
    assert_encrypted(bucket, "mixed", plain * 3 + MARK, work)
    assert_nothing_leaked(bucket.gateway, work)


def test_a_copy_that_is_refused_leaves_its_upload_as_it_was(tls_gateway):
    bucket = Bucket(tls_gateway)
    bucket.put("secret", MARK, **OWN)
    upload = Upload(bucket, "plain")
    with refused(400, "InvalidRequest"):
        copy_part(upload, 1, "secret")
    assert "ServerSideEncryption" not in upload.complete([upload.put(1, b"data")])
