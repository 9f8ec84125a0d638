"""RenameObject, and the route for many renames. test_model.py covers their conditions, versions and locks."""

import uuid
from datetime import UTC, datetime

import pytest

from harness.direct import DirectClient
from harness.objects import MIB, Bucket, assert_same, random_bytes, refused
from harness.recovery import lose, restore
from harness.tenants import admin, anonymous, call, new_key, policy, seen_by, set_policy, statement
from harness.versions import versioned_bucket, versions_in

DENIED = 403, "AccessDenied"
OWN_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "thirty-two bytes of its own key."}


def rename(bucket, source, key, **arguments):
    return bucket.rename_object(Key=key, RenameSource=f"/{bucket.name}/{source}", **arguments)


def rename_all(bucket, *pairs, **fields):
    renames = [{"source": source, "key": key} for source, key in pairs]
    return call(bucket.gateway, "rename", bucket=bucket.name, renames=renames, **fields)


def contents(bucket):
    return {key: bucket.get(key) for key in bucket.keys()}


@pytest.mark.parametrize("make", [Bucket, versioned_bucket])
def test_an_object_keeps_its_blocks_and_all_that_describes_it(gateway, make):
    bucket, parts = make(gateway), [random_bytes(5 * MIB), b"end"]
    described = {"Metadata": {"a": "1"}, "ContentType": "text/x", "Tagging": "k=v", "StorageClass": "STANDARD_IA"}
    bucket.put_parts("old", parts, ChecksumAlgorithm="SHA256", **described)
    direct = DirectClient(bucket)

    def description(key):
        head = bucket.head(key, ChecksumMode="ENABLED")
        found = bucket.get_object_attributes(Key=key, ObjectAttributes=["ObjectParts"])["ObjectParts"]
        kept = ["ETag", "ChecksumSHA256", "Metadata", "ContentType", "StorageClass"]
        return [head[name] for name in kept], found, bucket.get_object_tagging(Key=key)["TagSet"]

    before, layout = description("old"), direct.layout("old")
    rename(bucket, "old", "new")
    assert (bucket.keys(), description("new")) == (["new"], before)
    assert direct.layout("new")["pieces"] == layout["pieces"]
    assert_same(bucket.get("new"), b"".join(parts))
    assert direct.renew(layout)["changed"] == [layout["row"]]
    assert direct.renew(direct.layout("new"))["changed"] == []


def test_each_spelling_of_the_source(bucket):
    for given in (f"/{bucket.name}/a%20b+c", f"{bucket.name}/a%20b+c", "/a%20b+c", "a%20b%2Bc"):
        bucket.put("a b+c", given.encode())
        bucket.rename_object(Key="new", RenameSource=given)
        assert contents(bucket) == {"new": given.encode()}
    bucket.put(f"{bucket.name}/new", b"nested")
    for given in (f"{bucket.name}/new", "new?versionId=null", "%zz", "", f"/{bucket.name}/"):
        reply = bucket.request("PUT", "other", query={"renameObject": ""}, headers={"x-amz-rename-source": given})
        assert reply.error == (400, "InvalidArgument"), given
    assert len(bucket.keys()) == 2


def test_what_a_rename_cannot_change_is_refused(bucket):
    bucket.put("old", b"data")
    for name in ("x-amz-meta-a", "x-amz-tagging", "x-amz-server-side-encryption", "x-amz-rename-source-if-size"):
        headers = {"x-amz-rename-source": "old", name: "1"}
        assert bucket.request("PUT", "new", query={"renameObject": ""}, headers=headers).status == 501, name
    assert bucket.keys() == ["old"]


def test_conditions_on_dates(bucket):
    bucket.put("old", b"old")
    bucket.put("new", b"new")
    early, late = datetime(2001, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
    for side in ("Source", "Destination"):
        for condition in ({f"{side}IfModifiedSince": late}, {f"{side}IfUnmodifiedSince": early}):
            with refused(412, "PreconditionFailed"):
                rename(bucket, "old", "new", **condition)
    with refused(412, "PreconditionFailed"):
        rename(bucket, "old", "absent", DestinationIfModifiedSince=early)
    rename(bucket, "old", "new", SourceIfModifiedSince=early, DestinationIfUnmodifiedSince=late)
    assert contents(bucket) == {"new": b"old"}


def test_a_repeat_with_the_same_token_renames_nothing_newer_even_after_a_restore(start_pool):
    bucket = versioned_bucket(start_pool("ab").gateway)
    bucket.put("a", b"fir")
    bucket.put("a", b"st", WriteOffsetBytes=3)
    first = rename_all(bucket, ("a", "b"), token="t").json()
    bucket.put("a", b"second")
    lose(bucket.gateway)
    restore(bucket.gateway)
    assert rename_all(bucket, ("a", "b"), token="t").json() == first
    rename(bucket, "a", "b", ClientToken="t")
    with refused(400, "IdempotencyParameterMismatch"):
        rename(bucket, "a", "c", ClientToken="t")
    assert contents(bucket) == {"a": b"second", "b": b"first"}
    # A refusal uses no token up.
    assert rename_all(bucket, ("c", "d"), token="u").error == (404, "NoSuchKey")
    assert rename_all(bucket, ("a", "d"), token="u").status == 200


def test_a_thousand_at_once_or_none(bucket):
    direct, keys = DirectClient(bucket), [f"{number:04}" for number in range(1000)]
    nothing = {"segments": [], "checksum": {"algorithm": "CRC32C", "value": "AAAAAA=="}}
    objects = [nothing | {"key": f"old/{key}"} for key in keys]
    assert direct.call("commit-batch", blob=direct.reserve_batch().blob, objects=objects).status == 200
    pairs = [(f"old/{key}", f"new/{key}") for key in keys]
    assert rename_all(bucket, *pairs[1:], ("absent", "x")).error == (404, "NoSuchKey")
    for wrong in ([], [*pairs, ("y", "x")], [pairs[0], (pairs[0][0], "x")], [pairs[0], (pairs[1][0], pairs[0][1])]):
        assert rename_all(bucket, *wrong).error == (400, "InvalidArgument")
    assert bucket.keys() == [old for old, _ in pairs]
    assert len(rename_all(bucket, *pairs, token=uuid.uuid4().hex).json()["objects"]) == 1000
    assert bucket.keys() == [new for _, new in pairs]


def test_a_full_bucket_takes_a_rename_unless_that_adds_a_version(gateway):
    plain, versioned = Bucket(gateway), versioned_bucket(gateway)
    for bucket in (plain, versioned):
        bucket.put("old", b"data")
        admin(gateway, "set-quota", bucket=bucket.name, quota_bytes=1, quota_objects=1)
    rename(plain, "old", "new")
    with refused(403, "QuotaExceeded"):
        rename(versioned, "old", "new")
    assert (plain.keys(), len(versions_in(versioned))) == (["new"], 1)
    assert admin(gateway, "set-quota", bucket=plain.name)["bytes"] == 4


@pytest.fixture
def owned(gateway):
    return Bucket(new_key(gateway))


def with_key(gateway, bucket, *statements):
    return seen_by(new_key(gateway, bucket.gateway.tenant, policy=policy(*statements)), bucket)


def assert_denied(bucket, source, key):
    with refused(*DENIED):
        rename(bucket, source, key)
    assert rename_all(bucket, (source, key)).error == DENIED


def test_it_needs_each_action_of_a_copy_and_a_delete_and_no_other(gateway, owned):
    owned.put("old", b"data", Tagging="k=v")
    needs = {"old": ["GetObject", "GetObjectTagging", "DeleteObject"], "new": ["PutObject", "PutObjectTagging"]}
    allowed = [statement("Allow", action, f"{owned.name}/{key}") for key in needs for action in needs[key]]
    for lacking in allowed:
        assert_denied(with_key(gateway, owned, *(one for one in allowed if one is not lacking)), "old", "new")
    for outsider in (anonymous(gateway), new_key(gateway, admin=True, direct="write")):
        reply = seen_by(outsider, owned).request(
            "PUT", "new", query={"renameObject": ""}, headers={"x-amz-rename-source": "old"}
        )
        assert reply.error == rename_all(seen_by(outsider, owned), ("old", "new")).error == DENIED
    mover = with_key(gateway, owned, *allowed)
    rename(mover, "old", "new")
    assert_denied(mover, "old", "new")  # It may not list, so it is not told that the source is gone.
    assert owned.keys() == ["new"]


@pytest.mark.parametrize(
    ("action", "condition"),
    [
        ("GetObject", {"StringEquals": {"s3:ExistingObjectTag/k": "v"}}),
        ("PutObject", {"StringEquals": {"s3:RequestObjectTag/k": "v"}}),
        ("PutObject", {"StringEquals": {"s3:x-amz-storage-class": "STANDARD_IA"}}),
        ("PutObject", {"StringLike": {"s3:x-amz-copy-source": "*/kept"}}),
        ("PutObject", {"Null": {"s3:x-amz-server-side-encryption": "true"}}),
    ],
    ids=str,
)
def test_a_policy_judges_the_object_that_moves(owned, action, condition):
    owned.put("kept", b"data", Tagging="k=v", StorageClass="STANDARD_IA")
    owned.put("free", b"data", ServerSideEncryption="AES256")
    set_policy(owned, statement("Deny", action, f"{owned.name}/*", who="*", Condition=condition))
    assert_denied(owned, "kept", "new")
    rename(owned, "free", "new")


def test_a_policy_that_forbids_overwriting_wants_the_condition(owned):
    owned.put("old", b"data")
    unconditional = {"Null": {"s3:if-none-match": "true"}}
    set_policy(owned, statement("Deny", "PutObject", f"{owned.name}/*", who="*", Condition=unconditional))
    assert_denied(owned, "old", "new")
    rename(owned, "old", "new", DestinationIfNoneMatch="*")


def test_encryption_stays_as_it_was_whatever_the_buckets_default(tls_gateway):
    bucket = Bucket(tls_gateway)
    kinds = {"plain": {}, "managed": {"ServerSideEncryption": "AES256"}, "own": OWN_KEY}
    for key, encryption in kinds.items():
        bucket.put(key, key.encode(), **encryption)
    default = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [default]})
    assert rename_all(bucket, *((key, f"{key}2") for key in kinds)).status == 200
    assert [bucket.head(f"{key}2").get("ServerSideEncryption") for key in ("plain", "managed")] == [None, "AES256"]
    assert [bucket.get("plain2"), bucket.get("managed2"), bucket.get("own2", **OWN_KEY)] == [
        b"plain",
        b"managed",
        b"own",
    ]
    with refused(400, "InvalidRequest"):
        bucket.get("own2")
