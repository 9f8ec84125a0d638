"""What the tools do with versions, tags and a bucket's settings."""

import json

import pytest

from harness.command import Command, files_in
from harness.objects import Bucket, assert_same, etag_of, refused
from harness.tree import FILES, LARGE, write_files

KEY = "dir/a b+é.txt"


@pytest.fixture
def history(bucket, tmp_path):
    """Gives KEY a version through each path and then a delete marker, and returns the versions' ids."""
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    first = bucket.put(KEY, b"first")["VersionId"]
    Command(bucket.gateway, tmp_path)("cp", "--path", "direct", "-", bucket.uri(KEY), feed=b"the second")
    second = bucket.head(KEY)["VersionId"]
    bucket.delete_object(Key=KEY)
    return first, second


def versions_in(bucket):
    listing = bucket.list_object_versions()
    return [entry["Key"] for entry in listing.get("Versions", []) + listing.get("DeleteMarkers", [])]


def test_rclone_turns_versioning_on_fetches_an_old_version_and_cleans_up(rclone, bucket, tmp_path, work):
    rclone("backend", "versioning", bucket.uri(), "Enabled")
    assert bucket.get_bucket_versioning()["Status"] == "Enabled"
    for data in (b"first", b"the second"):
        write_files(tmp_path / "up", {KEY: data})
        rclone("sync", tmp_path / "up", bucket.uri())
    rclone("copy", "--s3-versions", bucket.uri(), work)
    files = files_in(work)
    assert (files.pop(KEY), list(files.values())) == (b"the second", [b"first"])
    rclone("backend", "cleanup-hidden", bucket.uri())
    assert (versions_in(bucket), bucket.get(KEY)) == ([KEY], b"the second")


def test_rclone_purges_a_bucket_with_its_versions(rclone, bucket, history):
    rclone("purge", bucket.uri())
    with refused(404):
        bucket.head_bucket()


def test_s5cmd_lists_reads_and_removes_versions(s5cmd, bucket, history):
    listed = s5cmd("ls", "--all-versions", bucket.uri("*")).splitlines()
    assert len(listed) == 3 and set(history) < {line.split()[-1] for line in listed}
    assert [s5cmd("cat", "--version-id", version, bucket.uri(KEY)) for version in history] == ["first", "the second"]
    s5cmd("rm", "--all-versions", bucket.uri("*"))
    assert versions_in(bucket) == []


def test_the_aws_cli_brings_back_a_deleted_object(aws, bucket, history):
    listing = json.loads(aws("s3api", "list-object-versions", "--bucket", bucket.name, "--page-size", 1))
    assert [entry["VersionId"] for entry in listing["Versions"]] == [*reversed(history)]
    (marker,) = listing["DeleteMarkers"]
    aws("s3api", "delete-object", "--bucket", bucket.name, "--key", KEY, "--version-id", marker["VersionId"])
    assert bucket.get(KEY) == b"the second"


def test_the_aws_cli_keeps_tags_in_a_copy_whole_or_in_parts(aws, bucket):
    other, tags = Bucket(bucket.gateway), [{"Key": "cost centre", "Value": "a+b=é/1"}, {"Key": "empty", "Value": ""}]
    for key in ("a b", LARGE):
        bucket.put(key, FILES[key])
        bucket.put_object_tagging(Key=key, Tagging={"TagSet": tags})
    aws("s3", "cp", "--recursive", bucket.uri(), other.uri())
    assert other.head(LARGE, PartNumber=1)["PartsCount"] > 1
    for key in ("a b", LARGE):
        assert sorted(other.get_object_tagging(Key=key)["TagSet"], key=lambda tag: tag["Key"]) == tags
        assert_same(other.get(key), FILES[key])


def test_s3cmd_describes_an_object_and_its_bucket(s3cmd, bucket):
    def info(uri):
        fields = (line.split(":", 1) for line in s3cmd("info", uri).splitlines()[1:])
        return {name.strip(): value.strip() for name, value in fields}

    bucket.put(KEY, b"data", ContentType="text/plain")
    of_object, of_bucket = info(bucket.uri(KEY)), info(bucket.uri())
    assert (of_object["File size"], of_object["MD5 sum"]) == ("4", etag_of(b"data").strip('"'))
    assert of_bucket["Location"] == "us-east-1"
    for found in (of_object, of_bucket):
        assert found["ACL"].endswith("FULL_CONTROL") and found["CORS"] == "none"
