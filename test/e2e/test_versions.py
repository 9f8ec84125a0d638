from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.direct import DirectClient
from harness.objects import MIB, Bucket, Upload, etag_of, random_bytes, refused
from harness.process import wait_until
from harness.versions import set_versioning, versioned_bucket, versions_in, versions_of

UNUSED_ID = "00000000ffffffff"


@pytest.fixture
def versioned(gateway):
    return versioned_bucket(gateway)


def test_a_bucket_names_no_version_until_it_has_had_versioning(bucket):
    assert "Status" not in bucket.get_bucket_versioning()
    assert "VersionId" not in bucket.put("key", b"old") | bucket.head("key")
    assert versions_in(bucket) == [("key", "null", False, True)]
    assert bucket.get("key", VersionId="null") == b"old"
    for status in ("Enabled", "Suspended"):
        assert set_versioning(bucket, status).get_bucket_versioning()["Status"] == status
        assert bucket.head("key")["VersionId"] == "null"


@pytest.mark.parametrize(
    ("inner", "error"),
    [
        ("", (400, "IllegalVersioningConfigurationException")),
        ("<Status>Disabled</Status>", (400, "MalformedXML")),
        ("<Status>Enabled</Status><Status>Suspended</Status>", (400, "MalformedXML")),
        ("<Status>Enabled</Status><MfaDelete>Enabled</MfaDelete>", (501, "NotImplemented")),
    ],
)
def test_a_bad_configuration_changes_nothing(bucket, inner, error):
    body = f"<VersioningConfiguration>{inner}</VersioningConfiguration>".encode()
    assert bucket.request("PUT", query={"versioning": ""}, body=body).error == error
    assert "Status" not in bucket.get_bucket_versioning()


def test_each_way_of_writing_adds_a_version(versioned):
    direct = DirectClient(versioned)
    message = direct.reserve("key", 6).write(b"direct")
    ids = {
        b"plain": versioned.put("key", b"plain", Metadata={"n": "1"})["VersionId"],
        b"parts": versioned.put_parts("key", [b"parts"])["VersionId"],
        b"direct": direct.call("commit", **message).json()["version_id"],
    }
    copy = versioned.copy_object(
        Key="key", CopySource={"Bucket": versioned.name, "Key": "key", "VersionId": ids[b"plain"]}
    )
    assert copy["CopySourceVersionId"] == ids[b"plain"]
    assert direct.call("commit", **message).json()["version_id"] == ids[b"direct"]
    assert [entry[1] for entry in versions_in(versioned)] == [copy["VersionId"], *reversed(ids.values())]
    assert (versioned.get("key"), versioned.head("key")["Metadata"]) == (b"plain", {"n": "1"})
    for data, version in ids.items():
        assert versioned.get("key", VersionId=version, Range="bytes=1-") == data[1:]
        assert direct.read(direct.layout("key", query={"versionId": version})) == data


def test_a_part_is_copied_from_an_old_version(versioned):
    old = versioned.put("source", b"0123456789")["VersionId"]
    versioned.delete_object(Key="source")
    upload = Upload(versioned, "key")
    source = {"Bucket": versioned.name, "Key": "source", "VersionId": old}
    part = versioned.upload_part_copy(PartNumber=1, CopySource=source, CopySourceRange="bytes=2-4", **upload.names)
    assert part["CopySourceVersionId"] == old
    parts = [{"PartNumber": 1, "ETag": part["CopyPartResult"]["ETag"]}]
    assert upload.complete(parts)["VersionId"] == upload.complete(parts)["VersionId"]
    assert versioned.get("key") == b"234" and len(versions_in(versioned, prefix="key")) == 1


def test_a_delete_marker_hides_a_key_until_it_is_deleted(versioned):
    versioned.put("dir/key", b"kept")
    marker = versioned.delete_object(Key="dir/key")
    assert marker["DeleteMarker"] and "CommonPrefixes" not in versioned.list_objects_v2(Delimiter="/")
    named = {"versionId": marker["VersionId"]}
    for method in ("GET", "HEAD"):
        for query, status in (({}, 404), (named, 405)):
            reply = versioned.request(method, "dir/key", query=query)
            assert (reply.status, reply.headers["x-amz-delete-marker"]) == (status, "true")
            assert reply.headers["x-amz-version-id"] == marker["VersionId"]
            assert ("last-modified" in reply.headers) == (status == 405)
    source = {"Bucket": versioned.name, "Key": "dir/key"}
    with refused(404, "NoSuchKey"):
        versioned.copy_object(Key="copy", CopySource=source)
    with refused(400, "InvalidRequest"):
        versioned.copy_object(Key="copy", CopySource=source | {"VersionId": marker["VersionId"]})
    assert versioned.delete_object(Key="dir/key", VersionId=marker["VersionId"])["DeleteMarker"]
    assert versioned.get("dir/key") == b"kept" and versioned.keys() == ["dir/key"]


def test_a_suspended_bucket_replaces_only_the_null_version(bucket):
    bucket.put("key", b"first null")
    kept = set_versioning(bucket, "Enabled").put("key", b"kept")["VersionId"]
    assert "VersionId" not in set_versioning(bucket, "Suspended").put("key", b"second null")
    assert versions_in(bucket) == [("key", "null", False, True), ("key", kept, False, False)]
    assert bucket.get("key", VersionId="null") == b"second null"
    assert bucket.delete_object(Key="key")["VersionId"] == "null"
    assert versions_in(bucket) == [("key", "null", True, True), ("key", kept, False, False)]
    bucket.delete_object(Key="key", VersionId="null")
    assert bucket.get("key") == b"kept"


def test_a_version_belongs_to_its_key(versioned):
    other = versioned.put("other", b"other")["VersionId"]
    versioned.put("key", b"key")
    for version in (other, UNUSED_ID, "f" * 16, "null"):
        with refused(404, "NoSuchVersion"):
            versioned.get("key", VersionId=version)
        versioned.delete_object(Key="key", VersionId=version)
    for version in ("", "0" * 16, other.lstrip("0"), other + "0", "NULL", "../x"):
        for method in ("GET", "DELETE"):
            assert versioned.request(method, "key", query={"versionId": version}).error == (400, "InvalidArgument")
    assert [entry[0] for entry in versions_in(versioned)] == ["key", "other"]


def test_a_bucket_is_not_empty_while_it_has_a_marker(versioned):
    marker = versioned.delete_object(Key="never there")["VersionId"]
    with refused(409, "BucketNotEmpty"):
        versioned.delete_bucket()
    versioned.delete_object(Key="never there", VersionId=marker)
    versioned.delete_bucket()
    assert "Status" not in Bucket(versioned.gateway, versioned.name).get_bucket_versioning()


def test_deleting_many_reports_on_each(versioned):
    old, _ = (versioned.put(key, b"data")["VersionId"] for key in "ab")
    objects = [
        {"Key": "b", "ETag": etag_of(b"other")},
        {"Key": "b", "VersionId": "nonsense"},
        {"Key": "a", "ETag": etag_of(b"data")},
        {"Key": "a", "VersionId": old},
    ]
    reply = versioned.delete_objects(Delete={"Objects": objects})
    [marker, survivor] = versions_in(versioned)
    assert reply["Deleted"] == [{"Key": "a", "DeleteMarker": True, "DeleteMarkerVersionId": marker[1]}, objects[3]]
    assert [error["Code"] for error in reply["Errors"]] == ["PreconditionFailed", "NoSuchVersion"]
    assert survivor[0] == "b"
    quiet = versioned.delete_objects(Delete={"Objects": objects[:1] + objects[3:], "Quiet": True})
    assert "Deleted" not in quiet and len(quiet["Errors"]) == 1


def test_conditions_are_about_the_current_version(versioned):
    old = versioned.put("key", b"old")["VersionId"]
    versioned.put("key", b"new")
    for data in (b"old", b"new"):
        with refused(412, "PreconditionFailed"):
            versioned.delete_object(Key="key", VersionId=old, IfMatch=etag_of(data))
    with refused(412, "PreconditionFailed"):
        versioned.delete_object(Key="key", IfMatch=etag_of(b"old"))
    with refused(404, "NoSuchKey"):
        versioned.delete_object(Key="absent", IfMatch="*")
    assert versioned.delete_object(Key="key", IfMatch=etag_of(b"new"))["DeleteMarker"]
    with refused(412, "PreconditionFailed"):
        versioned.delete_object(Key="key", IfMatch="*")
    with refused(404, "NoSuchKey"):
        versioned.put("key", b"again", IfMatch=etag_of(b"new"))
    versioned.put("key", b"again", IfNoneMatch="*")
    assert len(versions_in(versioned)) == 4


@pytest.mark.parametrize("make", [Bucket, versioned_bucket])
def test_of_deletes_and_puts_that_match_one_etag_just_one_wins(gateway, make):
    bucket = make(gateway)
    headers = {"if-match": bucket.put("key", b"old")["ETag"]}

    def attempt(number):
        if number % 2:
            return bucket.request("DELETE", "key", headers=headers).status
        return bucket.request("PUT", "key", headers=headers, body=b"%d" % number).status

    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(attempt, range(20)))
    assert len([status for status in statuses if status not in (404, 412)]) == 1 and min(statuses) < 300


def fill(bucket):
    for key in ("a", "b/1", "b/2", "c", "é"):
        bucket.put(key, b"null")
    set_versioning(bucket, "Enabled")
    for key in ("a", "c", "a", "b/1", "d", "c"):
        bucket.put(key, b"version")
    for key in ("c", "b/2", "e"):
        bucket.delete_object(Key=key)
    return bucket


def pages_of(bucket, size, **query):
    while True:
        reply = bucket.request("GET", query={"versions": "", "max-keys": str(size)} | query)
        yield reply
        if reply.text("IsTruncated") == "false":
            return
        query["key-marker"] = reply.text("NextKeyMarker")
        query["version-id-marker"] = "".join(reply.texts("NextVersionIdMarker"))


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_pages_of_versions_join_up(bucket, size):
    whole = versions_in(fill(bucket))
    assert "".join(key[0] for key, *_ in whole) == "aaabbbbccccdeé"
    assert [key for key, _, _, is_latest in whole if is_latest] == ["a", "b/1", "b/2", "c", "d", "e", "é"]
    assert [entry for page in pages_of(bucket, size) for entry in versions_of(page)] == whole
    pages = list(pages_of(bucket, size, delimiter="/"))
    assert [entry for page in pages for entry in versions_of(page)] == [one for one in whole if "/" not in one[0]]
    assert sum(page.texts("Prefix").count("b/") for page in pages) == 1


@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_bucket_can_be_emptied_page_by_page(bucket, size):
    for page in pages_of(fill(bucket), size):
        for key, version, *_ in versions_of(page):
            bucket.delete_object(Key=key, VersionId=version)
    assert versions_in(bucket) == []


@pytest.mark.parametrize("size", [1, 2, 4])
def test_deleting_a_null_version_between_pages_neither_repeats_nor_skips(bucket, size):
    set_versioning(bucket, "Enabled").put("c", b"older than its null version")
    whole, seen = versions_in(fill(set_versioning(bucket, "Suspended"))), []
    for page in pages_of(bucket, size):
        for key, version, *_ in versions_of(page):
            seen.append((key, version))
            if version == "null":
                bucket.delete_object(Key=key, VersionId=version)
    assert seen == [entry[:2] for entry in whole]
    after_null = versions_in(bucket, **{"key-marker": "a", "version-id-marker": "null"})
    assert after_null[0][0] == "b/1"


def test_a_version_marker_needs_a_key_marker(bucket):
    reply = bucket.request("GET", query={"versions": "", "version-id-marker": UNUSED_ID})
    assert reply.error == (400, "InvalidArgument")


def test_the_feed_names_a_row_whenever_its_answer_changes(versioned):
    direct = DirectClient(versioned)
    first = versioned.put("key", b"first")["VersionId"]
    for change in (
        lambda: versioned.put_object_tagging(Key="key", Tagging={"TagSet": []}),
        lambda: versioned.put("key", b"second"),
        lambda: versioned.delete_object(Key="key", VersionId=versioned.head("key")["VersionId"]),
        lambda: versioned.delete_object(Key="key"),
    ):
        layout = direct.layout("key")
        change()
        assert direct.renew(layout)["changed"] == [layout["row"]]
    layout = direct.layout("key", query={"versionId": first})
    versioned.delete_object(Key="key", VersionId=first)
    assert direct.renew(layout)["changed"] == [layout["row"]]


def test_old_versions_keep_their_space_until_they_are_deleted(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket = versioned_bucket(gateway)
    data = {bucket.put("key", one)["VersionId"]: one for one in (random_bytes(MIB, seed) for seed in range(3))}
    bucket.delete_object(Key="key")
    gateway.kill()
    status = gateway.start().status()
    assert (status["objects"], status["object_bytes"], gateway.space("retired")) == (3, 3 * MIB, 0)
    for version, expected in data.items():
        assert bucket.get("key", VersionId=version) == expected
        bucket.delete_object(Key="key", VersionId=version)
    wait_until(lambda: gateway.space("live") + gateway.space("retired") == 0, "the space to come back")
    gateway.assert_extents_partition_devices()
