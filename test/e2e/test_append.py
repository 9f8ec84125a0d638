"""x-amz-write-offset-bytes, on both paths. test_model.py covers its conditions, versions and locks."""

import pytest

from harness.command import Command
from harness.direct import DirectClient, reserving
from harness.objects import MIB, Bucket, assert_same, checksum, random_bytes, refused
from harness.tenants import admin, call, new_key, policy, seen_by, statement
from harness.versions import set_versioning, versioned_bucket

OFFSET = "x-amz-write-offset-bytes"
MANAGED = {"ServerSideEncryption": "AES256"}
OWN_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}


def append(bucket, offset, data, key="log", **arguments):
    return bucket.put(key, data, WriteOffsetBytes=offset, **arguments)


def checksums(reply):
    return {name: value for name, value in reply.items() if name.startswith("Checksum") and name != "ChecksumType"}


def test_the_old_blocks_stay_where_they_are_and_old_layouts_are_not_renewed(start_gateway, work):
    bucket = Bucket(start_gateway())
    direct, head, tail = DirectClient(bucket), random_bytes(MIB + 1), random_bytes(70_000)
    bucket.put("log", head)
    before = direct.layout("log")
    assert append(bucket, len(head), b"plain")["Size"] == len(head) + 5
    direct.put("log", tail, **{OFFSET: str(len(head) + 5)})
    after = direct.layout("log")
    assert (after["pieces"][0], len(after["pieces"])) == (before["pieces"][0], 3)
    assert before["row"] in direct.renew(before)["changed"]
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/log")
    bucket.delete_object(Key="log")
    bucket.gateway.kill()
    bucket.gateway.start()
    assert_same(bucket.get("copy"), head + b"plain" + tail)
    assert "no problems" in Command(bucket.gateway, work)("admin", "check", "--data")


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [("CRC32", "CRC32", True), ("CRC64NVME", None, True), ("CRC32C", None, True)]
    + [("CRC32", "CRC32C", False), ("SHA256", "SHA256", False)],
)
def test_a_checksum_is_of_the_whole_object_or_absent(bucket, first, second, kept):
    bucket.put("log", b"head", ChecksumAlgorithm=first)
    sent = {f"x-amz-checksum-{second.lower()}": checksum(second, b"tail")} if second else {}
    reply = bucket.request("PUT", "log", headers={OFFSET: "4"} | sent, body=b"tail")
    assert reply.status == 200 and not any(name.startswith("x-amz-checksum") for name in reply.headers)
    expected = {f"Checksum{first}": checksum(first, b"headtail")} if kept else {}
    assert checksums(bucket.head("log", ChecksumMode="ENABLED")) == expected


def test_an_object_of_parts_becomes_one_without(bucket):
    parts = [random_bytes(5 * MIB), b"end"]
    bucket.put_parts("log", parts, ChecksumAlgorithm="CRC32")  # A checksum of checksums, which no other joins.
    append(bucket, 5 * MIB + 3, b"more", ChecksumAlgorithm="CRC32")
    found = bucket.get_object_attributes(Key="log", ObjectAttributes=["ObjectParts", "Checksum"])
    assert "ObjectParts" not in found and not found.get("Checksum")
    assert_same(bucket.get("log", PartNumber=1), b"".join(parts) + b"more")


def test_what_describes_the_object_cannot_be_changed(bucket):
    described = {"Metadata": {"a": "1"}, "Tagging": "k=v"}
    bucket.put("log", b"1", ContentType="text/x", **described)
    for other in ({"Metadata": {"a": "2"}}, {"Tagging": "k=w"}, {"StorageClass": "STANDARD_IA"}):
        with refused(400, "InvalidRequest"):
            append(bucket, 1, b"2", **other)
    append(bucket, 1, b"2", ContentType="application/octet-stream", **described)
    assert (bucket.get("log"), bucket.head("log")["ContentType"]) == (b"12", "text/x")


def test_an_offset_that_cannot_be_honoured_replaces_nothing(bucket):
    bucket.put("log", b"old")
    direct, header = DirectClient(bucket), {OFFSET: "3"}
    for given in ("", "-1", "3.0", "3,3", "9" * 30):
        assert bucket.request("PUT", "log", headers={OFFSET: given}, body=b"x").error == (400, "InvalidArgument"), given
    upload = bucket.create_multipart_upload(Key="log")["UploadId"]
    part = {"uploadId": upload, "partNumber": 1}
    batch = direct.reserve_batch(4096)
    [member] = batch.write_batch([("log", b"x")])
    for reply in (
        bucket.request("PUT", "log", headers=header | {"x-amz-copy-source": f"{bucket.name}/log"}),
        bucket.request("POST", "log", query={"uploads": ""}, headers=header),
        direct.call("reserve", **reserving(bucket, "log", 1), upload_id=upload, part_number=1, headers=header),
        direct.call("commit-batch", blob=batch.blob, objects=[member | {"headers": header}]),
        bucket.request("PUT", "log", query=part, headers=header, body=b"x"),
    ):
        assert reply.error == (501, "NotImplemented")
    batch.release()
    assert bucket.get("log") == b"old"


def test_a_reservation_is_refused_early_and_a_repeated_commit_appends_once(bucket):
    direct = DirectClient(bucket)
    direct.put("log", b"head")
    assert direct.call("reserve", **reserving(bucket, "log", 4), headers={OFFSET: "3"}).error[1] == "InvalidWriteOffset"
    winner, loser = (direct.reserve("log", 4, headers={OFFSET: "4"}) for _ in range(2))
    commit = winner.write(b"tail") | {"headers": {OFFSET: "4"}}
    first = direct.call("commit", **commit).json()
    assert direct.call("commit", **commit).json() == first
    assert direct.call("commit", **loser.write(b"late"), headers={OFFSET: "4"}).error == (400, "InvalidWriteOffset")
    loser.release()
    reply = bucket.get_object(Key="log", ChecksumMode="ENABLED")
    assert (reply["Body"].read(), reply["ETag"]) == (b"headtail", first["etag"])
    assert reply["ChecksumCRC32C"] == checksum("CRC32C", b"headtail")


def test_the_limits_on_pieces(bucket):
    """Each copied part brings all of its source's pieces, which is quicker than a thousand appends."""
    bucket.put("log", b"")
    for offset in range(37):
        append(bucket, offset, b"x")
    bucket.put("pad", random_bytes(5 * MIB))
    append(bucket, 37, random_bytes(5 * MIB))  # So 38 pieces, and enough for a part.
    upload = bucket.create_multipart_upload(Key="long")["UploadId"]
    parts = []
    for number, source in enumerate(["log"] * 26 + ["pad"] * 11, 1):
        reply = bucket.upload_part_copy(
            Key="long", UploadId=upload, PartNumber=number, CopySource=f"{bucket.name}/{source}"
        )
        parts.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
    bucket.complete_multipart_upload(Key="long", UploadId=upload, MultipartUpload={"Parts": parts})
    size = append(bucket, bucket.head("long")["ContentLength"], b"the 1,000th", "long")["Size"]
    with refused(400, "TooManyParts"):
        append(bucket, size, b"one more", "long")
    assert bucket.get("long", Range="bytes=-11") == b"the 1,000th"

    # Renames have a limit too, but only on the pieces that they must copy.
    def rename_all(old, new):
        renames = [{"source": f"{old}{number}", "key": f"{new}{number}"} for number in range(31)]
        return call(bucket.gateway, "rename", bucket=bucket.name, renames=renames)

    for number in range(31):
        bucket.copy_object(Key=f"a{number}", CopySource=f"{bucket.name}/long")
    assert rename_all("a", "b").status == 200
    set_versioning(bucket, "Enabled")
    assert rename_all("b", "c").error == (400, "TooManyParts")


def test_quotas_count_the_new_bytes_or_the_whole_of_a_new_version(gateway):
    plain, versioned = Bucket(gateway), versioned_bucket(gateway)
    for bucket in (plain, versioned):
        bucket.put("log", b"1234")
        admin(gateway, "set-quota", bucket=bucket.name, quota_bytes=8)
    append(plain, 4, b"5678")
    for bucket, size in ((plain, 8), (versioned, 4)):
        with refused(403, "QuotaExceeded"):
            append(bucket, size, b"x")


def test_it_needs_what_a_copy_onto_itself_would_and_tells_others_nothing(gateway):
    bucket = Bucket(new_key(gateway))
    bucket.put("log", b"secret", Tagging="k=v")
    needed = ["GetObject", "GetObjectTagging", "PutObject", "PutObjectTagging"]

    def with_key(actions):
        rights = policy(statement("Allow", actions))
        return seen_by(new_key(gateway, bucket.gateway.tenant, direct="write", policy=rights), bucket)

    for lacking in needed:
        seen = with_key([action for action in needed if action != lacking])
        for offset in (5, 6):
            with refused(403, "AccessDenied"):
                append(seen, offset, b"x")
    # A writer that says nothing of it until the commit is judged then.
    direct = DirectClient(with_key(["PutObject"]))
    reservation = direct.reserve("log", 1)
    assert direct.call("commit", **reservation.write(b"x"), headers={OFFSET: "6"}).error == (403, "AccessDenied")
    reservation.release()
    append(direct.bucket, 0, b"new", "other")
    append(with_key(needed), 6, b"!")
    assert bucket.get("log") == b"secret!"


def test_the_new_bytes_are_encrypted_as_the_old_ones_are_or_are_refused(start_gateway):
    bucket, mark = Bucket(start_gateway("--embedded-size", "64MiB", tls=True)), b"must never reach a device. " * 100
    for key, encryption in {"plain": {}, "managed": MANAGED, "own": OWN_KEY}.items():
        bucket.put(key, b"head", **encryption)
    for key, encryption in [("plain", MANAGED), ("plain", OWN_KEY), ("managed", OWN_KEY), ("own", MANAGED)]:
        with refused(400, "EncryptionTypeMismatch"):
            append(bucket, 4, mark, key, **encryption)
    with refused(400, "InvalidArgument"):
        append(bucket, 4, mark, "own", **OWN_KEY | {"SSECustomerKey": "x" * 32})
    with refused(400, "EncryptionTypeMismatch"):
        append(bucket, 4, mark, "own")

    direct = DirectClient(bucket)
    in_the_clear = direct.reserve("managed", 4)
    reply = direct.call("commit", **in_the_clear.write(b"tail"), headers={OFFSET: "4"})
    assert reply.error == (400, "EncryptionTypeMismatch")
    grant = direct.call("reserve", **reserving(bucket, "managed", 4), encrypts=True, headers={OFFSET: "4"}).json()
    assert grant["cipher"] == "aes-256-gcm"

    assert append(bucket, 4, mark, "managed")["ServerSideEncryption"] == "AES256"
    append(bucket, 4, mark, "own", **OWN_KEY)
    assert bucket.get("managed") == bucket.get("own", **OWN_KEY) == b"head" + mark
    default = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [default]})
    with refused(400, "EncryptionTypeMismatch"):
        append(bucket, 4, mark, "plain")
    assert bucket.gateway.device_file.read_bytes().find(mark) == -1
