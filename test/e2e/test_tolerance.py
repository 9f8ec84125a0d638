"""What AWS ignores is ignored, and a setting that is accepted reads back as it was sent."""

import pytest

from harness import wire
from harness.browser import visit
from harness.command import Command
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, Upload, b64, digest, random_bytes, refused
from harness.tenants import new_key, policy, seen_by, statement

CLASSES = ["REDUCED_REDUNDANCY", "STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING", "GLACIER_IR"]
AES256 = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}


@pytest.mark.parametrize(
    "query",
    [
        {"job": "7"},
        {"id": "3", "prefix": "p"},
        {"session": "a", "part": "3", "location": "eu"},
        {"response-other": "x"},
    ],
    ids=str,
)
def test_an_applications_own_parameter_changes_nothing(bucket, query):
    assert bucket.request("PUT", "key", query=query, body=b"data").status == 200
    assert bucket.request("GET", "key", query=query).body == b"data"
    assert bucket.request("HEAD", "key", query=query).status == 200
    assert bucket.request("DELETE", "key", query=query).status == 204
    assert bucket.keys() == []


@pytest.mark.parametrize("query", [{"1700000000": ""}, {"policy": ""}, {"select": "1"}, {"restore": "1"}], ids=str)
def test_a_read_also_ignores_what_could_be_a_subresource_of_a_write(bucket, query):
    bucket.put("key", b"data")
    assert bucket.request("GET", "key", query=query).body == b"data"


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_a_presigned_url_may_have_an_applications_parameter(gateway, bucket, version):
    bucket.put("key", b"data")
    s3 = gateway.new_s3(signature_version=version)
    s3.meta.events.register("before-sign.s3", lambda request, **_: setattr(request, "url", request.url + "?job=7"))
    url = s3.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "key"})
    assert "job=7" in url and visit(gateway, "GET", url).body == b"data"


def test_a_listing_ignores_minios_parameter_and_empty_ones(bucket):
    bucket.put("key", b"data")
    empty = dict.fromkeys(["encoding-type", "max-keys", "marker", "continuation-token", "start-after"], "")
    for kind in ({}, {"list-type": "2"}, {"versions": ""}):
        assert bucket.request("GET", query=kind | empty | {"metadata": "true"}).texts("Key") == ["key"]


@pytest.mark.parametrize(
    "query", [{"start-after": "a"}, {"continuation-token": "a"}, {"list-type": "2", "marker": "a"}], ids=str
)
def test_the_other_listings_place_to_start_is_not_ignored(bucket, query):
    assert bucket.request("GET", query=query).error == (400, "InvalidArgument")


def test_headers_that_are_unknown_or_for_another_operation_are_ignored(bucket):
    unknown = {"x-amz-not-yet-invented": "1", "x-amz-checksum-mode": "ENABLED", "x-amz-mfa": "1 2"}
    of_an_object = {"x-amz-meta-a": "1", "x-amz-storage-class": "GLACIER", "x-amz-tagging": "a=b"}
    harmless = {"x-amz-server-side-encryption-bucket-key-enabled": "true", "x-amz-checksum-type": "FULL_OBJECT"}
    assert bucket.request("PUT", "key", body=b"data", headers=unknown | harmless).status == 200
    assert bucket.request("GET", "key", headers=unknown | of_an_object | {"x-amz-acl": "public-read"}).body == b"data"
    upload = Upload(bucket, "parts")
    part = {"uploadId": upload.id, "partNumber": 1}
    etag = bucket.request("PUT", "parts", query=part, body=b"part", headers=unknown | of_an_object).headers["etag"]
    upload.complete([{"PartNumber": 1, "ETag": etag}])
    assert {"x-amz-meta-a", "x-amz-storage-class"}.isdisjoint(bucket.request("HEAD", "parts").headers)
    assert bucket.request("DELETE", "key", headers=unknown | of_an_object).status == 204


def test_an_ignored_header_does_not_meet_a_policys_condition(gateway):
    bucket = Bucket(new_key(gateway))
    bucket.put("source", b"data")
    only_copies = statement(
        "Allow", "PutObject", Condition={"StringLike": {"s3:x-amz-copy-source": f"{bucket.name}/*"}}
    )
    copier = seen_by(
        new_key(gateway, bucket.gateway.tenant, policy=policy(only_copies, statement("Allow", "GetObject"))), bucket
    )
    header = {"x-amz-copy-source": f"{bucket.name}/source"}
    assert copier.request("PUT", "copy", headers=header).status == 200
    assert copier.request("POST", "new", query={"uploads": ""}, headers=header).status == 403


def test_an_empty_header_is_absent_unless_that_would_lose_something(bucket):
    names = ["security-token", "acl", "storage-class", "server-side-encryption", "tagging", "expected-bucket-owner"]
    empty = {f"x-amz-{name}": "" for name in [*names, "meta-kept", "website-redirect-location"]}
    assert bucket.request("PUT", "key", body=b"data", headers=empty).status == 200
    assert bucket.head("key")["Metadata"] == {"kept": ""}
    assert bucket.request("GET", "key", query={"X-Amz-Security-Token": ""}).body == b"data"
    unsigned = bucket.signed("GET", "key")
    unsigned.headers["x-amz-security-token"] = ""
    assert bucket.gateway.send(unsigned).body == b"data"
    assert bucket.request("PUT", "key", headers={"x-amz-copy-source": ""}).status == 400
    assert bucket.get("key") == b"data"


def test_the_region_of_a_signature_may_be_empty(gateway, bucket):
    assert bucket.request("PUT", "key", body=b"data", region="").status == 200
    wrong = wire.Request(gateway.url, "GET", f"/{bucket.name}/key", region="").sign(gateway.access_key, "wrong")
    assert gateway.send(wrong).error == (403, "SignatureDoesNotMatch")


def test_a_default_value_is_accepted_where_another_is_not(gateway, bucket):
    name, text = bucket.name + "-2", policy(statement("Deny", "DeleteBucket", bucket.name, "*"))
    with refused(501, "NotImplemented"):
        gateway.s3.create_bucket(Bucket=name, BucketNamespace="account-regional")
    gateway.s3.create_bucket(Bucket=name, BucketNamespace="global")
    with refused(501, "NotImplemented"):
        bucket.put_bucket_policy(Policy=text, ConfirmRemoveSelfBucketAccess=True)
    bucket.put_bucket_policy(Policy=text, ConfirmRemoveSelfBucketAccess=False)
    assert bucket.get_bucket_policy()["Policy"] == text


def test_a_feature_that_is_not_built_can_be_turned_off(bucket):
    bucket.put_bucket_notification_configuration(NotificationConfiguration={}, SkipDestinationValidation=True)
    bucket.put_bucket_logging(BucketLoggingStatus={})
    bucket.put_bucket_request_payment(RequestPaymentConfiguration={"Payer": "BucketOwner"})
    bucket.delete_bucket_website()
    bucket.delete_bucket_replication()
    assert "Status" not in bucket.get_bucket_accelerate_configuration()
    bucket.put_bucket_accelerate_configuration(AccelerateConfiguration={"Status": "Suspended"})
    assert bucket.get_bucket_accelerate_configuration()["Status"] == "Suspended"
    assert bucket.gateway.request("DELETE", "/never-made", query={"website": ""}).error == (404, "NoSuchBucket")


@pytest.mark.parametrize("name", CLASSES)
def test_a_storage_class_is_a_label_that_reads_back(bucket, name):
    bucket.put("a", b"data", StorageClass=name, Metadata={"a": "1" * 100})
    bucket.copy_object(Key="b", CopySource=f"{bucket.name}/a")
    bucket.copy_object(Key="c", CopySource=f"{bucket.name}/b", StorageClass=name)
    upload = Upload(bucket, "d", StorageClass=name)
    assert bucket.list_multipart_uploads()["Uploads"][0]["StorageClass"] == name
    upload.complete([upload.put(1, b"data")])
    bucket.put("e", b"")
    classes = [name, "STANDARD", name, name, "STANDARD"]
    assert [bucket.head(key).get("StorageClass", "STANDARD") for key in "abcde"] == classes
    assert [entry["StorageClass"] for entry in bucket.list_objects_v2()["Contents"]] == classes
    assert [entry["StorageClass"] for entry in bucket.list_object_versions()["Versions"]] == classes
    assert bucket.get_object_attributes(Key="c", ObjectAttributes=["StorageClass"])["StorageClass"] == name
    assert (bucket.get("c"), bucket.head("c")["Metadata"]) == (b"data", {"a": "1" * 100})


def test_a_storage_class_on_the_direct_path_and_one_that_does_not_exist(bucket, work):
    data = random_bytes(MIB)
    reservation = DirectClient(bucket).reserve("key", len(data))
    message = reservation.write(data) | {"headers": {"x-amz-storage-class": "STANDARD_IA", "x-amz-unknown": "1"}}
    assert reservation.client.call("commit", **message).status == 200
    assert bucket.head("key")["StorageClass"] == "STANDARD_IA"
    assert Command(bucket.gateway, work).run("cat", "--path", "direct", bucket.uri("key"))[0] == data
    with refused(400, "InvalidStorageClass"):
        bucket.put("key", b"new", StorageClass="standard")


@pytest.mark.parametrize(
    "rule",
    [
        AES256 | {"BucketKeyEnabled": True},
        AES256 | {"BucketKeyEnabled": False, "BlockedEncryptionTypes": {"EncryptionType": ["NONE"]}},
        AES256 | {"BucketKeyEnabled": True, "BlockedEncryptionTypes": {"EncryptionType": ["SSE-C"]}},
        {"BucketKeyEnabled": False, "BlockedEncryptionTypes": {"EncryptionType": ["NONE"]}},
    ],
    ids=["bucket key", "none blocked", "SSE-C blocked", "no default"],
)
def test_an_encryption_rule_reads_back(bucket, rule):
    bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [rule]})
    assert bucket.get_bucket_encryption()["ServerSideEncryptionConfiguration"] == {"Rules": [rule]}
    assert ("ServerSideEncryption" in bucket.put("key", b"")) == (rule.items() >= AES256.items())


def test_a_bucket_that_blocks_customer_keys_takes_no_new_such_object(tls_gateway, work):
    bucket, key = Bucket(tls_gateway), {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": bytes(range(32))}
    bucket.put("old", b"data", **key)
    rule = {"BlockedEncryptionTypes": {"EncryptionType": ["SSE-C"]}}
    for one in (AES256, rule):
        bucket.put_bucket_encryption(ServerSideEncryptionConfiguration={"Rules": [one]})
    assert bucket.put("plain", b"data")["ServerSideEncryption"] == "AES256"
    for write in (
        lambda: bucket.put("new", b"data", **key),
        lambda: Upload(bucket, "new", **key),
        lambda: bucket.copy_object(Key="new", CopySource=f"{bucket.name}/plain", **key),
    ):
        with refused(403, "AccessDenied"):
            write()
    (work / "key").write_text(b64(bytes(range(32))))
    (work / "large").write_bytes(random_bytes(2 * MIB))
    assert "SSE-C" in Command(tls_gateway, work).fails("cp", "--sse-c-key-file", "key", "large", bucket.uri("new"))
    assert (bucket.keys(), bucket.get("old", **key)) == (["old", "plain"], b"data")


def test_versioning_lifecycle_and_region_read_back(gateway, bucket):
    versioning = {"Status": "Enabled", "MFADelete": "Disabled"}
    bucket.put_bucket_versioning(VersioningConfiguration=versioning)
    assert bucket.get_bucket_versioning().items() >= versioning.items()

    tagged = {"And": {"Tags": [{"Key": "a", "Value": "b"}]}}
    rules = [{"ID": "one", "Status": "Enabled", "Filter": tagged, "Expiration": {"Days": 9}}]
    for size in ("varies_by_storage_class", "all_storage_classes_128K"):
        bucket.put_bucket_lifecycle_configuration(
            LifecycleConfiguration={"Rules": rules}, TransitionDefaultMinimumObjectSize=size
        )
        found = bucket.get_bucket_lifecycle_configuration()
        assert (found["Rules"], found["TransitionDefaultMinimumObjectSize"]) == (rules, size)

    gateway.s3.create_bucket(Bucket=bucket.name + "-eu", CreateBucketConfiguration={"LocationConstraint": "EU"})
    assert gateway.s3.get_bucket_location(Bucket=bucket.name + "-eu")["LocationConstraint"] == "EU"
    assert gateway.s3.head_bucket(Bucket=bucket.name + "-eu")["BucketRegion"] == "eu-west-1"


def test_an_md5_is_a_checksum_too(bucket):
    value = b64(digest("MD5", b"data"))
    assert bucket.request("PUT", "key", body=b"data", headers={"x-amz-checksum-md5": value}).status == 200
    assert bucket.head("key", ChecksumMode="ENABLED")["ChecksumMD5"] == value
    assert bucket.request("PUT", "key", body=b"other", headers={"x-amz-checksum-md5": value}).error == (
        400,
        "BadDigest",
    )
