import base64
import itertools

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import browser
from harness.command import Command
from harness.direct import BLOCK, DirectClient, blocks_for, reserving, shards_of
from harness.gateway import Gateway
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, checksum, etag_of, random_bytes, refused
from harness.pool import PATHS, Pool
from harness.process import StartRefused, wait_until
from harness.target import target_flags
from harness.tenants import as_key, new_key

CHUNK = 64 * KIB
MARK = b"plaintext that must never reach a device. "
OWN_KEY, OTHER_KEY = b"thirty-two bytes of its own key.", b"thirty-two bytes of another key."
MODES = {
    "none": {},
    "managed": {"ServerSideEncryption": "AES256"},
    "own": {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": OWN_KEY.decode()},
    "other": {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": OTHER_KEY.decode()},
}


def marked(size):
    return (MARK * (size // len(MARK) + 1))[:size]


def to_read(mode, prefix=""):
    return {prefix + name: value for name, value in MODES[mode].items() if "Customer" in name}


def encrypted_bucket(gateway):
    bucket = Bucket(gateway)
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    return bucket


def decrypt(direct, layout):
    """From docs/reference/formats.md, for segments of one data shard."""
    [piece] = layout["pieces"]
    cipher, plain = AESGCM(base64.b64decode(piece["data_key"])), b""
    assert piece["cipher"] == "aes-256-gcm"
    for segment in piece["segments"]:
        [shard], size = segment["shards"], segment["bytes"]
        chunks = -(-size // CHUNK)
        tags = (
            base64.b64decode(shard["tags"])
            if "tags" in shard
            else direct.read_at(shard, blocks_for(size) * BLOCK + 4 * chunks, 16 * chunks)
        )
        stored = direct.read_at(shard, 0, size)
        for index in range(chunks):
            nonce = (segment["offset"] // CHUNK + index).to_bytes(12, "little")
            plain += cipher.decrypt(nonce, stored[index * CHUNK :][:CHUNK] + tags[index * 16 :][:16], None)
    return plain


@pytest.mark.parametrize("mode", ["managed", "own"])
def test_either_path_reads_any_range_of_what_either_wrote_and_direct_stays_direct(tls_gateway, work, mode):
    bucket = encrypted_bucket(tls_gateway)
    crowfly = Command(tls_gateway, work)
    (work / "key").write_text(base64.b64encode(OWN_KEY).decode() + "\r\n")
    flags = ["--sse-c-key-file", "key"] if mode == "own" else []
    for size, writer in itertools.product([0, 1, CHUNK + 1, 5 * MIB + 77], PATHS):
        data, key = random_bytes(size, seed=size), f"{writer}-{size}"
        before = tls_gateway.payload_bytes()
        crowfly("cp", "-", bucket.uri(key), "--path", writer, *flags, feed=data)
        for offset, length in {(0, size or 1), (size // 3, size // 2 + 1), (max(0, size - 1), 1)} if size else ():
            range_flags = ["--offset", str(offset), "--length", str(length)]
            assert_same(
                crowfly.run("cat", bucket.uri(key), "--path", "direct", *range_flags, *flags)[0],
                data[offset : offset + length],
            )
        assert tls_gateway.payload_bytes() - before == (size if writer == "gateway" else 0)
        reply = bucket.get_object(Key=key, ChecksumMode="ENABLED", **to_read(mode))
        assert (reply["Body"].read(), reply["ChecksumCRC32C"]) == (data, checksum("CRC32C", data))
        assert reply["ServerSideEncryption" if mode == "managed" else "SSECustomerAlgorithm"] == "AES256"
    assert bucket.get(key, Range="bytes=65530-200000", **to_read(mode)) == data[65530:200001]


def test_the_stored_form_is_as_documented_and_each_write_has_its_own_key(tls_gateway, work):
    bucket, crowfly = encrypted_bucket(tls_gateway), Command(tls_gateway, work)
    direct, keys = DirectClient(bucket), set()
    for size, path in itertools.product([100, MIB, 2 * MIB + 5], PATHS):
        crowfly("cp", "-", bucket.uri("key"), "--path", path, feed=marked(size))
        layout = direct.layout("key")
        assert decrypt(direct, layout) == marked(size)
        keys.add(layout["pieces"][0]["data_key"])
    assert len(keys) == 6 and "data_key" not in crowfly("layout", bucket.uri("key"), "--json")


def test_no_plaintext_or_key_is_kept_whichever_way_it_was_written(start_gateway, work):
    gateway = start_gateway("--always-encrypt", "--embedded-size", "96MiB", "--log-level", "debug", tls=True)
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    assert bucket.get_bucket_encryption()["ServerSideEncryptionConfiguration"]["Rules"]
    assert bucket.put("put", marked(MIB))["ETag"] == etag_of(marked(MIB))
    assert bucket.put("own", marked(MIB), **MODES["own"])["ETag"] != etag_of(marked(MIB))
    bucket.put_parts("parts", [marked(5 * MIB), marked(9)])
    crowfly("cp", "-", bucket.uri("direct"), "--path", "direct", feed=marked(3 * MIB))
    signed = browser.signed_policy(gateway, browser.policy_text([{"bucket": bucket.name}, {"key": "form"}]))
    assert (
        browser.submit(
            gateway, f"{gateway.url}/{bucket.name}", browser.form({"key": "form"} | signed, marked(999))
        ).status
        == 204
    )
    assert {bucket.head(key).get("ServerSideEncryption") for key in ("put", "parts", "direct", "form")} == {"AES256"}
    data_key = base64.b64decode(DirectClient(bucket).layout("direct")["pieces"][0]["data_key"])
    assert "no problems" in crowfly("admin", "check", "--data")
    for kept in [gateway.log().encode(), *(file.read_bytes() for file in gateway.data.iterdir() if file.is_file())]:
        for secret in (MARK, OWN_KEY, data_key):
            assert secret not in kept and base64.b64encode(secret) not in kept


def test_over_http_no_key_travels(gateway, crowfly, work):
    bucket, data = encrypted_bucket(gateway), random_bytes(2 * MIB)
    assert "only over HTTPS" in crowfly.fails("cp", "-", bucket.uri("key"), "--path", "direct", feed=data)
    crowfly("cp", "-", bucket.uri("key"), feed=data)
    output, errors = crowfly.run("cat", bucket.uri("key"))
    assert output == data and "only over HTTPS" in errors
    assert "data_key" not in DirectClient(bucket).call("list", bucket=bucket.name).body.decode()
    with refused(400, "InvalidRequest"):
        bucket.put("own", b"", **MODES["own"])
    (work / "key").write_bytes(OWN_KEY)
    requests = gateway.metric("crowfly_gateway_requests_total", operation="Reserve")
    assert "only over HTTPS" in crowfly.fails("cp", "-", bucket.uri("own"), "--sse-c-key-file", "key", feed=data)
    assert gateway.metric("crowfly_gateway_requests_total", operation="Reserve") == requests


def test_a_writer_that_does_not_encrypt_cannot_store_plaintext_there(tls_gateway):
    direct = DirectClient(encrypted_bucket(tls_gateway))
    assert direct.call("reserve", **reserving(direct.bucket, "key", 4)).error == (403, "AccessDenied")
    reservation = direct.reserve("key", 4, encrypts=True)
    assert direct.call("commit", **reservation.write(b"data")).error == (400, "InvalidLayout")


def test_a_customers_object_needs_that_key(tls_gateway):
    bucket = Bucket(tls_gateway)
    bucket.put("own", b"data", **MODES["own"])
    bucket.put("plain", b"data")
    upload = Upload(bucket, "parts", **MODES["own"])
    for mode, code in (("none", "InvalidRequest"), ("other", "InvalidArgument")):
        with refused(400, code):
            bucket.get("own", **to_read(mode))
        with refused(400, code):
            bucket.get_object_attributes(Key="own", ObjectAttributes=["Checksum"], **to_read(mode))
        with refused(400, code):
            bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/own", **to_read(mode, "CopySource"))
        with refused(400, code):
            bucket.upload_part(PartNumber=1, Body=b"part", **upload.names, **to_read(mode))
    with refused(400, "InvalidRequest"):
        bucket.get("plain", **to_read("own"))
    assert DirectClient(bucket).ask("own").status == 400
    with refused(501, "NotImplemented"):
        bucket.put("kms", b"", ServerSideEncryption="aws:kms")
    with refused(400, "InvalidArgument"):
        bucket.put("both", b"", **MODES["own"], **MODES["managed"])


@pytest.mark.parametrize(("source", "destination"), list(itertools.product(["none", "managed", "own"], MODES)))
def test_a_copy_is_encrypted_as_asked_or_if_its_source_is_and_shares_blocks_only_if_alike(
    tls_gateway, source, destination
):
    bucket, data = Bucket(tls_gateway), random_bytes(MIB + 70 * KIB)
    bucket.put("source", data, Metadata={"a": "b"}, **MODES[source])
    copying = {"CopySource": f"{bucket.name}/source"} | to_read(source, "CopySource")
    live = tls_gateway.space("live")
    bucket.copy_object(Key="copy", **copying, **MODES[destination])
    result = "managed" if destination == "none" and source != "none" else destination
    assert (tls_gateway.space("live") - live < len(data)) == (source == result)
    upload = Upload(bucket, "part", **MODES[destination])
    part = bucket.upload_part_copy(
        PartNumber=1, CopySourceRange="bytes=5-1100000", **upload.names, **copying, **to_read(destination)
    )
    upload.complete([{"PartNumber": 1, "ETag": part["CopyPartResult"]["ETag"]}])
    bucket.delete_object(Key="source")
    reply = bucket.get_object(Key="copy", **to_read(destination))
    assert (reply["Body"].read(), reply["Metadata"]) == (data, {"a": "b"})
    assert ("ServerSideEncryption" in reply) == (result == "managed")
    assert bucket.get("part", **to_read(destination)) == data[5:1100001]


def test_altered_ciphertext_is_an_error_even_if_its_checksum_matches(tls_gateway, work):
    bucket, crowfly = encrypted_bucket(tls_gateway), Command(tls_gateway, work)
    bucket.put("key", marked(1000))
    direct = DirectClient(bucket)
    [shard] = shards_of(direct.layout("key"))
    polynomial = bytes.fromhex("f176ec0501")  # Adding it leaves a CRC32C as it was.
    direct.write_at(shard, 0, bytes(a ^ b for a, b in zip(direct.read_at(shard, 0, 5), polynomial, strict=True)))
    assert bucket.request("GET", "key").error == (500, "InternalError")
    output, errors = crowfly.run("cat", bucket.uri("key"), "--path", "direct", status=1)
    assert output == b"" and "authentication tag" in errors


def test_repair_and_scrub_work_without_the_keys(start_gateway, start_target, work):
    targets = [start_target(size="128MiB", jbof=jbof) for jbof in "abcd"]
    flags = ["--lease", "1s", "--redundancy", "ec:2+1", "--repair-after", "0"]
    pool = Pool(start_gateway(*target_flags(targets), *flags, tls=True), targets, work)
    (work / "key").write_text(OWN_KEY.hex())
    objects = {
        f"{path}-{size}": (path, random_bytes(size)) for path in PATHS for size in (9, 3 * MIB // 2, 7 * MIB + 1)
    }
    for key, (path, data) in objects.items():
        pool.crowfly("cp", "-", pool.bucket.uri(key), "--path", path, "--sse-c-key-file", "key", feed=data)

    def assert_all_read():
        for path in PATHS:
            output, _ = pool.crowfly.run(
                "cat", *map(pool.bucket.uri, objects), "--path", path, "--sse-c-key-file", "key"
            )
            assert_same(output, b"".join(data for _, data in objects.values()))

    pool.scrub()
    assert pool.repair()["verified_bytes"] > 16 * MIB and pool.repair()["damaged_shards"] == 0
    pool.kill(1)
    wait_until(lambda: pool.device(1)["live_bytes"] == 0, "it is rebuilt")
    pool.restart_with(targets, *flags[2:4])
    pool.kill(2)
    assert_all_read()


def test_the_master_key_rotates_without_rewriting_data_and_a_wrong_one_stops_the_start(own, tmp_path):
    gateway = own(Gateway, "--always-encrypt").start()
    key = new_key(gateway)
    credentials = {"access_key": key.access_key, "secret_key": key.secret_key, "tenant": key.tenant}
    bucket = Bucket(gateway)
    bucket.put("before", b"one")
    first, second, third = gateway.data / "master-key", tmp_path / "second", tmp_path / "third"

    def start_with(*flags):
        gateway.flags = list(flags)
        gateway.start()

    def blobs():
        return gateway.ask_catalog("SELECT * FROM blobs WHERE length(data_key) > 0")

    gateway.stop()
    stored = blobs()
    for _ in range(2):
        start_with("--master-key-file", second, "--old-master-key-file", first)
        gateway.stop()
    assert blobs() == stored and second.read_text() != first.read_text()
    for flags, cause in (
        ([], "the master key .* is not the one"),
        (["--master-key-file", third], "the master key .* is missing"),
        (["--master-key-file", third, "--old-master-key-file", first], "the old master key .* is not the one"),
    ):
        with pytest.raises(StartRefused, match=cause):
            start_with(*flags)
    start_with("--master-key-file", second, "--always-encrypt")
    bucket.put("after", b"two")
    assert bucket.get("before") == b"one" and as_key(gateway, credentials).request("GET", "/").status == 200

    gateway.stop()
    start_with("--master-key-file", third, "--replace-master-key")
    assert b"--old-master-key-file" in bucket.request("GET", "after").body
    assert as_key(gateway, credentials).request("GET", "/").status == 403
    gateway.stop()
    start_with("--master-key-file", third, "--old-master-key-file", second)
    assert (bucket.get("before"), bucket.get("after")) == (b"one", b"two")
    assert as_key(gateway, credentials).request("GET", "/").status == 200
