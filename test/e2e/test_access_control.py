"""Every bucket answers as one with ACLs disabled, and with no other configuration, does on AWS."""

import pytest

from harness.objects import Bucket, Upload, refused

NO_ACLS = (400, "AccessControlListNotSupported")
OWNER = f"{1:064}"
ACCOUNT = f"{1:012}"
OTHER_ACLS = [
    {"ACL": "public-read"},
    {"ACL": "bucket-owner-read"},
    {"GrantRead": f"id={OWNER}"},
    {"GrantFullControl": "id=2"},
]
FLAGS = ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"]


def ownership(value):
    return {"Rules": [{"ObjectOwnership": value}]}


def test_the_owner_alone_has_full_control(gateway, bucket):
    bucket.put("key", b"data")
    owner = gateway.s3.list_buckets()["Owner"]
    for acl in (bucket.get_bucket_acl(), bucket.get_object_acl(Key="key")):
        assert acl["Owner"] == owner
        assert acl["Grants"] == [{"Grantee": owner | {"Type": "CanonicalUser"}, "Permission": "FULL_CONTROL"}]
    for method, headers in [("GET", {}), ("PUT", {"x-amz-acl": "bucket-owner-full-control"})]:
        assert bucket.request(method, "absent", query={"acl": ""}, headers=headers).error == (404, "NoSuchKey")


def test_each_version_has_the_acl(bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    version = {"Key": "key", "VersionId": bucket.put("key", b"data")["VersionId"]}
    bucket.delete_object(Key="key")
    with refused(404, "NoSuchKey"):
        bucket.get_object_acl(Key="key")
    assert bucket.get_object_acl(**version)["Owner"]["ID"] == OWNER
    bucket.put_object_acl(**version, ACL="bucket-owner-full-control")
    bucket.delete_object(**version)
    with refused(404, "NoSuchVersion"):
        bucket.get_object_acl(**version)


@pytest.mark.parametrize("acl", OTHER_ACLS, ids=str)
def test_an_acl_cannot_be_set(bucket, acl):
    bucket.put("key", b"data")
    with refused(*NO_ACLS):
        bucket.put_bucket_acl(**acl)
    with refused(*NO_ACLS):
        bucket.put_object_acl(Key="key", **acl)
    assert bucket.get("key") == b"data"


def test_an_object_or_a_bucket_takes_back_the_acl_that_it_has(bucket):
    bucket.put("key", b"data")
    acl = bucket.get_object_acl(Key="key")
    policy = {"Owner": acl["Owner"], "Grants": acl["Grants"]}
    bucket.put_object_acl(Key="key", AccessControlPolicy=policy)
    bucket.put_object_acl(Key="key", ACL="bucket-owner-full-control")
    bucket.put_object_acl(Key="key", ACL="private")
    bucket.put_bucket_acl(ACL="private")
    bucket.put_bucket_acl(AccessControlPolicy=policy)
    everyone = {"Type": "Group", "URI": "http://acs.amazonaws.com/groups/global/AllUsers"}
    for change in (
        {"Grants": [*acl["Grants"], {"Grantee": everyone, "Permission": "READ"}]},
        {"Grants": []},
        {"Owner": {"ID": "2"}},
    ):
        with refused(*NO_ACLS):
            bucket.put_object_acl(Key="key", AccessControlPolicy=policy | change)
    assert bucket.get("key") == b"data"


@pytest.mark.parametrize("key", ["", "key"])
@pytest.mark.parametrize(
    ("details", "code"),
    [
        ({"headers": {"x-amz-acl": "public-ready"}}, "InvalidArgument"),
        ({"headers": {"x-amz-acl": "private", "x-amz-grant-read": "id=2"}}, "InvalidRequest"),
        ({}, "InvalidRequest"),
        ({"body": b"<AccessControlPolicy>"}, "MalformedACLError"),
        ({"body": b"<AccessControlPolicy/>"}, "MalformedACLError"),
    ],
    ids=str,
)
def test_a_malformed_acl_is_refused(bucket, key, details, code):
    bucket.put("key", b"data")
    assert bucket.request("PUT", key, query={"acl": ""}, **details).error == (400, code)


def writes(bucket):
    bucket.put("source", b"data")
    return [
        lambda **acl: bucket.put("key", b"data", **acl),
        lambda **acl: bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source", **acl),
        lambda **acl: bucket.put_parts("key", [b"data"], **acl),
    ]


@pytest.mark.parametrize("acl", OTHER_ACLS, ids=str)
def test_nothing_is_made_with_another_acl(gateway, bucket, acl):
    for write in writes(bucket):
        with refused(*NO_ACLS):
            write(**acl)
    assert bucket.keys() == ["source"]
    with refused(400, "InvalidBucketAclWithObjectOwnership"):
        gateway.s3.create_bucket(Bucket="never-made", **acl)
    assert gateway.request("HEAD", "/never-made").status == 404


@pytest.mark.parametrize(
    "acl", [{"ACL": "private"}, {"ACL": "bucket-owner-full-control"}, {"GrantFullControl": f'id="{OWNER}"'}], ids=str
)
def test_a_write_may_ask_for_the_acl_that_it_gets_anyway(bucket, acl):
    for write in writes(bucket):
        write(**acl)
        assert bucket.get("key") == b"data"
        bucket.delete_object(Key="key")


def test_ownership_is_enforced_and_cannot_be_otherwise(gateway, bucket):
    assert bucket.get_bucket_ownership_controls()["OwnershipControls"] == ownership("BucketOwnerEnforced")
    for value, status in [("ObjectWriter", 501), ("BucketOwnerPreferred", 501), ("Nobody", 400)]:
        with refused(status, "NotImplemented" if status == 501 else "MalformedXML"):
            bucket.put_bucket_ownership_controls(OwnershipControls=ownership(value))
        with refused(status, "NotImplemented" if status == 501 else "InvalidArgument"):
            gateway.s3.create_bucket(Bucket="never-made", ObjectOwnership=value)
    bucket.delete_bucket_ownership_controls()
    with refused(404, "OwnershipControlsNotFoundError"):
        bucket.get_bucket_ownership_controls()
    with refused(*NO_ACLS):
        bucket.put("key", b"data", ACL="public-read")
    bucket.put_bucket_ownership_controls(OwnershipControls=ownership("BucketOwnerEnforced"))
    assert bucket.get_bucket_ownership_controls()["OwnershipControls"] == ownership("BucketOwnerEnforced")


def test_the_public_access_block_starts_whole_and_is_stored(gateway, bucket):
    def block(of=bucket):
        return of.get_public_access_block()["PublicAccessBlockConfiguration"]

    assert block() == dict.fromkeys(FLAGS, True)
    bucket.put_public_access_block(PublicAccessBlockConfiguration={"IgnorePublicAcls": True, "BlockPublicAcls": False})
    for flags in ("<BlockPublicAcls>perhaps</BlockPublicAcls>", "<Other>true</Other>"):
        body = f"<PublicAccessBlockConfiguration>{flags}</PublicAccessBlockConfiguration>".encode()
        assert bucket.request("PUT", query={"publicAccessBlock": ""}, body=body).error == (400, "MalformedXML")
    assert block() == dict.fromkeys(FLAGS, False) | {"IgnorePublicAcls": True}
    assert block(Bucket(gateway)) == dict.fromkeys(FLAGS, True)
    bucket.delete_public_access_block()
    with refused(404, "NoSuchPublicAccessBlockConfiguration"):
        block()


def test_a_request_for_another_owners_bucket_is_denied(bucket):
    bucket.put("key", b"data")
    copy = {"Key": "copy", "CopySource": f"{bucket.name}/key"}
    part = {"Key": "copy", "UploadId": Upload(bucket, "copy").id, "PartNumber": 1}
    calls = [
        lambda owner: bucket.list_objects_v2(ExpectedBucketOwner=owner),
        lambda owner: bucket.get("key", ExpectedBucketOwner=owner),
        lambda owner: bucket.put("new", b"data", ExpectedBucketOwner=owner),
        lambda owner: bucket.copy_object(**copy, ExpectedSourceBucketOwner=owner),
        lambda owner: bucket.upload_part_copy(**copy | part, ExpectedSourceBucketOwner=owner),
    ]
    for call in calls:
        with refused(403, "AccessDenied"):
            call("111122223333")
    assert bucket.keys() == ["key"]
    for call in calls:
        call(ACCOUNT)
        call(OWNER)
    assert bucket.keys() == ["copy", "key", "new"]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("policy", "NoSuchBucketPolicy"),
        ("policy_status", "NoSuchBucketPolicy"),
        ("encryption", "ServerSideEncryptionConfigurationNotFoundError"),
        ("website", "NoSuchWebsiteConfiguration"),
        ("replication", "ReplicationConfigurationNotFoundError"),
    ],
)
def test_a_configuration_that_cannot_be_set_is_not_found(bucket, name, code):
    with refused(404, code):
        getattr(bucket, f"get_bucket_{name}")()


def test_other_configurations_are_as_in_a_new_bucket(bucket):
    for name in ("logging", "notification_configuration", "accelerate_configuration"):
        assert list(getattr(bucket, f"get_bucket_{name}")()) == ["ResponseMetadata"]
    assert bucket.get_bucket_request_payment()["Payer"] == "BucketOwner"


@pytest.mark.parametrize(
    "name",
    [
        *["accelerate", "acl", "cors", "encryption", "logging", "notification", "ownershipControls", "policy"],
        *["policyStatus", "publicAccessBlock", "replication", "requestPayment", "website"],
    ],
)
def test_a_missing_bucket_has_no_configuration(gateway, name):
    assert gateway.request("GET", "/never-made", query={name: ""}).error == (404, "NoSuchBucket")
    assert gateway.request("DELETE", "/never-made", query={name: ""}).status in (404, 501)
