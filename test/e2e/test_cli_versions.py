"""The crowfly command in buckets with versioning."""

from datetime import UTC, datetime, timedelta

import pytest

from harness.command import files_in


@pytest.fixture
def versioned(bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    return bucket


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_an_old_version_is_read_and_restored_by_its_id(crowfly, versioned, work, path):
    url = versioned.uri("k")
    [first] = crowfly.json("cp", "-", url, "--path", path, feed=b"first")
    versioned.put("k", b"the second")
    old = ["--version-id", first["version_id"], "--path", path]

    assert crowfly("cat", url, "--offset", "1", *old) == "irst"
    [download] = crowfly.json("cp", url, "old", *old)
    assert (download["version_id"], download["path"]) == (first["version_id"], path)
    assert files_in(work) == {"old": b"first"}
    [layout] = crowfly.json("layout", url, *old)
    assert (layout["size"], layout["version_id"]) == (5, first["version_id"])

    [copy] = crowfly.json("cp", url, url, *old)
    assert (copy["source_version_id"], copy["version_id"]) == (first["version_id"], versioned.head("k")["VersionId"])
    assert versioned.get("k") == b"first"


def test_rm_makes_a_delete_marker_that_ls_shows_and_rm_takes_away(crowfly, versioned):
    url = versioned.uri("a b")
    stored = versioned.put("a b", b"text")
    versioned.put("folder/k", b"")
    [marker] = crowfly.json("rm", url)
    assert marker["delete_marker"] is True
    assert "NoSuchKey" in crowfly.fails("cat", url)
    assert "MethodNotAllowed" in crowfly.fails("cat", url, "--version-id", marker["version_id"])

    folder, newest, oldest = crowfly.json("ls", "--versions", versioned.uri())
    assert folder == {"prefix": "folder/"}
    assert (newest["version_id"], newest["is_latest"], newest["delete_marker"]) == (marker["version_id"], True, True)
    assert (oldest["version_id"], oldest["is_latest"], oldest["etag"]) == (stored["VersionId"], False, stored["ETag"])
    assert [line.split(maxsplit=5)[2:] for line in crowfly("ls", "--versions", url).splitlines()] == [
        ["DELETED", marker["version_id"], "latest", "a b"],
        ["4", stored["VersionId"], "old", "a b"],
    ]

    crowfly("rm", url, "--version-id", marker["version_id"])
    assert crowfly("cat", url) == "text"
    assert "NoSuchVersion" in crowfly.fails("cat", url, "--version-id", marker["version_id"])


def test_ls_goes_on_past_a_page_of_one_keys_versions(crowfly, versioned):
    versioned.delete_objects(Delete={"Objects": [{"Key": f"k{number}"} for number in range(999)]})
    ids = [versioned.put("last +é", b"")["VersionId"] for _ in range(3)]
    listed = crowfly.json("ls", "-r", "--versions", versioned.uri())
    assert [entry["version_id"] for entry in listed[999:]] == ids[::-1]


def test_rm_obeys_a_lock_unless_told_to_bypass_it(crowfly, versioned):
    versioned.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    until = datetime.now(UTC) + timedelta(days=1)
    stored = versioned.put("k", b"text", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)
    command = ["rm", versioned.uri("k"), "--version-id", stored["VersionId"]]
    assert "AccessDenied" in crowfly.fails(*command)
    assert versioned.keys() == ["k"]
    crowfly(*command, "--bypass-governance-retention")
    assert versioned.keys() == []


def test_rb_force_destroys_no_version(crowfly, versioned):
    stored = versioned.put("k", b"text")
    assert "BucketNotEmpty" in crowfly.fails("rb", "--force", versioned.uri())
    assert versioned.get("k", VersionId=stored["VersionId"]) == b"text"


def test_bench_leaves_no_version_behind(crowfly, versioned):
    versioned.put("mine", b"")
    crowfly("bench", "put", versioned.uri(), "--size", "1", "--objects", "2", "--duration", "50ms")
    assert [entry["key"] for entry in crowfly.json("ls", "-r", "--versions", versioned.uri())] == ["mine"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["rm", "s3://b/k", "--version-id", ""],
        ["rm", "-r", "s3://b/k", "--version-id", "v"],
        ["rm", "s3://b/k", "--bypass-governance-retention"],
        ["cp", "-r", "s3://b/k", ".", "--version-id", "v"],
        ["cp", "-", "s3://b/k", "--version-id", "v"],
        ["cat", "s3://b/k", "s3://b/l", "--version-id", "v"],
        ["ls", "--versions"],
    ],
)
def test_a_version_option_that_makes_no_sense_is_bad_usage(crowfly, arguments):
    assert "--version" in crowfly.fails(*arguments, status=2)
