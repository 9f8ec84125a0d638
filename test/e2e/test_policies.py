"""Bucket and key policies, as S3 clients and the direct path meet them."""

import json

import pytest

from harness.batches import batch_in
from harness.command import Command
from harness.direct import DirectClient, reserving
from harness.objects import MIB, Bucket, Upload, random_bytes, refused
from harness.tenants import admin, anonymous, new_key, policy, principal, seen_by, set_policy, statement
from harness.versions import set_versioning

DENIED = 403, "AccessDenied"


@pytest.fixture
def owned(gateway):
    bucket = Bucket(new_key(gateway, direct="write"))
    bucket.put("public/a", b"for all", Tagging="kind=open")
    bucket.put("private/a", b"for us", Tagging="kind=closed")
    return bucket


@pytest.fixture
def visited(gateway, owned):
    """The same bucket, to another tenant."""
    return seen_by(new_key(gateway, direct="write"), owned)


def grant(owned, visited, actions, keys="*", **more):
    return statement(
        "Allow", actions, f"{owned.name}/{keys}" if keys else owned.name, principal(visited.gateway), **more
    )


def test_a_policy_reads_back_as_it_was_written_and_a_bad_one_changes_nothing(owned, visited):
    text = json.dumps(json.loads(policy(grant(owned, visited, "GetObject"))), indent=3).replace("\n", "\r\n")
    owned.put_bucket_policy(Policy="\ufeff" + text)
    with refused(400, "MalformedPolicy") as caught:
        set_policy(owned, grant(owned, visited, "*", Condition={"StringEquals": {"aws:SourceVpc": "v"}}))
    assert "aws:SourceVpc" in str(caught.value)
    assert (owned.get_bucket_policy()["Policy"], visited.get("private/a")) == (text, b"for us")
    assert not owned.get_bucket_policy_status()["PolicyStatus"]["IsPublic"]
    owned.delete_bucket_policy()
    with refused(*DENIED):
        visited.get("private/a")


def test_anonymous_reads_need_a_policy_and_no_block(gateway, owned):
    public = seen_by(anonymous(gateway), owned)
    for_all = statement("Allow", "GetObject", f"{owned.name}/public/*", "*")
    with refused(*DENIED) as caught:
        set_policy(owned, for_all)
    assert "BlockPublicPolicy" in str(caught.value) and public.request("GET", "public/a").error == DENIED

    owned.delete_public_access_block()
    set_policy(owned, for_all)
    assert public.request("GET", "public/a").body == b"for all"
    assert owned.get_bucket_policy_status()["PolicyStatus"]["IsPublic"]
    for method, key in (("GET", "private/a"), ("GET", "public/missing"), ("GET", ""), ("PUT", "public/a")):
        assert public.request(method, key).error == DENIED
    owned.put_public_access_block(PublicAccessBlockConfiguration={"RestrictPublicBuckets": True})
    assert (public.request("GET", "public/a").error, owned.get("public/a")) == (DENIED, b"for all")


def test_a_gateway_can_make_its_buckets_without_the_block(start_gateway):
    bucket = Bucket(start_gateway("--block-public-access", "false"))
    set_policy(bucket, statement("Allow", "ListBucket", who="*"))
    assert seen_by(anonymous(bucket.gateway), bucket).request("GET").status == 200


def test_only_who_may_list_a_key_learns_that_it_is_missing(owned, visited):
    under_public = {"StringLike": {"s3:prefix": "public/*"}}
    set_policy(
        owned, grant(owned, visited, "GetObject"), grant(owned, visited, "ListBucket", "", Condition=under_public)
    )
    mine = Bucket(visited.gateway)
    for key, error in (("public/b", (404, "NoSuchKey")), ("private/b", DENIED)):
        assert visited.request("GET", key).error == error
        assert mine.request("PUT", "copy", headers={"x-amz-copy-source": f"{owned.name}/{key}"}).error == error
    assert visited.list_objects_v2(Prefix="public/")["KeyCount"] == 1
    assert visited.request("GET").error == DENIED
    direct = DirectClient(visited)
    assert direct.call("list", bucket=owned.name, prefix="p").error == DENIED
    assert direct.call("batch", bucket=owned.name, keys=["private/b"]).error == DENIED
    assert batch_in(direct.call("batch", bucket=owned.name, keys=["public/b"]))["objects"][0]["etag"] == ""


@pytest.mark.parametrize("by", ["prefix", "tag"])
def test_no_batch_or_listing_gives_a_layout_that_a_get_would_deny(owned, visited, by):
    limit = (
        {"keys": "public/*"}
        if by == "prefix"
        else {"Condition": {"StringEquals": {"s3:ExistingObjectTag/kind": "open"}}}
    )
    reads = grant(owned, visited, "GetObject", **limit)
    set_policy(owned, reads, grant(owned, visited, "ListBucket", ""))
    direct, keys = DirectClient(visited), ["private/a", "public/a"]
    assert (direct.ask("private/a").error, direct.read(direct.layout("public/a"))) == (DENIED, b"for all")
    for reply in (direct.call("list", bucket=owned.name), direct.call("batch", bucket=owned.name, keys=keys)):
        assert [(one["key"], one["pieces"] is not None) for one in batch_in(reply)["objects"]] == [
            (keys[0], False),
            (keys[1], True),
        ]
    assert direct.call("hold", bucket=owned.name, key="private/a", blobs=[]).error == DENIED
    set_policy(owned, reads)
    assert direct.call("batch", bucket=owned.name, keys=keys).error == DENIED


@pytest.mark.parametrize("whose", ["bucket", "key"])
def test_a_layout_from_before_a_policy_changed_is_not_renewed(gateway, owned, visited, whose):
    set_policy(owned, grant(owned, visited, "GetObject"))
    direct = DirectClient(visited)
    layout = direct.layout("private/a")
    assert not direct.renew(layout)["drop"]
    if whose == "bucket":
        set_policy(owned, grant(owned, visited, "GetObject", "public/*"))
    else:
        narrower = policy(statement("Allow", "GetObject", "*/public/*"))
        admin(gateway, "set-key", access_key=visited.gateway.access_key, policy=narrower)
    assert direct.renew(layout)["drop"] and direct.hold("private/a", layout).error == DENIED
    assert not direct.renew(direct.layout("public/a"))["drop"]


def test_a_copy_needs_its_source_its_version_and_its_tags(owned, visited):
    set_versioning(owned, "Enabled")
    version = owned.put("plain", b"1")["VersionId"]
    mine = Bucket(visited.gateway)
    upload = Upload(mine, "parts")
    set_policy(owned, grant(owned, visited, "GetObject", "p?blic/*"), grant(owned, visited, "GetObject", "plain"))
    for source in ("private/a", "public/a", f"plain?versionId={version}"):
        assert mine.request("PUT", "copy", headers={"x-amz-copy-source": f"{owned.name}/{source}"}).error == DENIED
    with refused(*DENIED):
        mine.upload_part_copy(CopySource=f"{owned.name}/private/a", PartNumber=1, **upload.names)
    assert "TagCount" not in visited.get_object(Key="public/a")
    mine.copy_object(Key="copy", CopySource=f"{owned.name}/public/a", TaggingDirective="REPLACE")
    assert (mine.keys(), mine.get("copy")) == (["copy"], b"for all")


def test_a_deny_on_a_copys_source_holds_however_that_is_spelt(owned):
    secret = {"StringLike": {"s3:x-amz-copy-source": f"{owned.name}/private/*"}}
    set_policy(owned, statement("Deny", "PutObject", who="*", Condition=secret))
    for source in (f"{owned.name}/private/a", f"/{owned.name}/private%2Fa", f"{owned.name}/%70rivate/a?versionId=null"):
        assert owned.request("PUT", "copy", headers={"x-amz-copy-source": source}).error == DENIED
    owned.copy_object(Key="copy", CopySource=f"{owned.name}/public/a")


def test_each_key_of_a_deletion_is_judged(owned, visited):
    set_policy(owned, grant(owned, visited, "DeleteObject", "public/*"))
    objects = [{"Key": "public/a"}, {"Key": "private/a"}, {"Key": "public/a", "VersionId": "null"}]
    reply = visited.delete_objects(Delete={"Objects": objects})
    assert [(one["Key"], one["Code"]) for one in reply["Errors"]] == [
        (key, "AccessDenied") for key in ("private/a", "public/a")
    ]
    assert owned.keys() == ["private/a"]


def test_a_write_needs_the_actions_of_its_tags_and_locks(gateway):
    owner = new_key(gateway)
    bucket = Bucket(owner)
    set_versioning(bucket, "Enabled")
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    key = new_key(
        gateway, owner.tenant, policy=policy(statement("Allow", ["PutObject", "GetObject", "DeleteObjectVersion"]))
    )
    limited = seen_by(key, bucket)
    retention = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": "2100-01-01"}
    for more in ({"Tagging": "a=b"}, {"ObjectLockLegalHoldStatus": "ON"}, retention):
        with refused(*DENIED):
            limited.put("key", b"", **more)
    version = bucket.put("key", b"", **retention)["VersionId"]
    with refused(*DENIED):
        limited.delete_object(Key="key", VersionId=version, BypassGovernanceRetention=True)
    assert "ObjectLockMode" not in limited.head("key") and "ObjectLockMode" in bucket.head("key")


def test_conditions_on_the_connection_see_the_real_one(either_gateway):
    bucket = Bucket(either_gateway)
    bucket.put("key", b"data")

    def is_denied_under(condition):
        set_policy(bucket, statement("Deny", "GetObject", who="*", Condition=condition))
        return bucket.request("GET", "key", headers={"x-forwarded-for": "10.0.0.1", "referer": "a"}).status == 403

    assert is_denied_under({"Bool": {"aws:SecureTransport": "false"}}) == (either_gateway.certificate is None)
    assert is_denied_under({"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}})
    assert not is_denied_under({"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}})
    assert is_denied_under({"DateGreaterThan": {"aws:CurrentTime": "2020-01-01T00:00:00Z"}})
    assert is_denied_under({"StringEquals": {"aws:Referer": "a", "s3:authType": "REST-HEADER"}})


def test_a_demand_for_encryption_holds_for_parts_and_on_the_direct_path(tls_gateway, work):
    owner = new_key(tls_gateway, direct="write")
    bucket, crowfly = Bucket(owner), Command(owner, work)
    unless_encrypted = {"StringNotEquals": {"s3:x-amz-server-side-encryption": "AES256"}}
    set_policy(bucket, statement("Deny", "PutObject", who="*", Condition=unless_encrypted))
    (work / "file").write_bytes(random_bytes(2 * MIB))
    for path in ("direct", "gateway"):
        assert "s3:PutObject" in crowfly.fails("cp", "file", bucket.uri(path), "--path", path)
        crowfly("cp", "file", bucket.uri(path), "--path", path, "--sse")
    upload = Upload(bucket, "parts", ServerSideEncryption="AES256")
    parts = [upload.put(1, b"part")]
    assert upload.complete(parts)["ETag"] == upload.complete(parts)["ETag"]
    assert bucket.keys() == ["direct", "gateway", "parts"]


def test_a_direct_commit_is_judged_by_its_own_key_and_headers(owned, visited):
    untagged = {"Null": {"s3:RequestObjectTag/kind": "true"}}
    set_policy(owned, grant(owned, visited, ["PutObject", "PutObjectTagging"], "public/*", Condition=untagged))
    direct = DirectClient(visited)
    assert direct.call("reserve", **reserving(owned, "private/b", 1)).error == DENIED
    commit = direct.reserve("public/b", 4).write(b"data")
    assert direct.call("commit", **commit, headers={"X-Amz-Tagging": "kind=open"}).error == DENIED
    assert direct.call("commit", **commit).status == 200

    blob = direct.call("reserve-batch", bucket=owned.name, runs=[]).json()["blob"]
    empty = {"segments": [], "checksum": {"algorithm": "CRC32C", "value": "AAAAAA=="}}
    objects = [empty | {"key": key} for key in ("public/c", "private/c")]
    assert direct.call("commit-batch", blob=blob, objects=objects).error == DENIED
    assert owned.keys() == ["private/a", "public/a", "public/b"]
