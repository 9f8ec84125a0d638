"""Variables, and the actions and condition keys that policies written for AWS bring along."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest

from harness import wire
from harness.browser import visit
from harness.objects import Bucket, Upload, refused
from harness.tenants import admin, anonymous, assume, call, new_key, policy, seen_by, set_policy, statement

DENIED = 403, "AccessDenied"
MALFORMED = 400, "MalformedPolicy"


def deny(bucket, actions, condition):
    set_policy(bucket, statement("Deny", actions, who="*", Condition=condition))


def test_each_key_gets_a_home_of_its_own_from_one_policy(gateway):
    bucket = Bucket(new_key(gateway))
    homes = policy(
        statement("Allow", ["GetObject", "PutObject"], bucket.name + "/home/${aws:username}/*"),
        statement(
            "Allow", "ListBucket", bucket.name, Condition={"StringLike": {"s3:prefix": "home/${aws:username}/*"}}
        ),
    )
    ann, bob = (new_key(gateway, bucket.gateway.tenant, policy=homes) for _ in range(2))
    for server in (ann, assume(ann)):
        seen = seen_by(server, bucket)
        seen.put(f"home/{ann.access_key}/a", b"data")
        assert seen.list_objects_v2(Prefix=f"home/{ann.access_key}/")["KeyCount"] == 1
        for other in (bob.access_key, "${aws:username}"):
            assert seen.request("PUT", f"home/{other}/a").error == DENIED
            assert seen.request("GET", query={"prefix": f"home/{other}/"}).error == DENIED


def test_a_variable_that_a_request_lacks_matches_nothing(gateway, bucket):
    bucket.put("/a", b"data")
    bucket.delete_public_access_block()
    set_policy(bucket, statement("Allow", "GetObject", bucket.name + "/${aws:username}/*", "*"))
    assert seen_by(anonymous(gateway), bucket).request("GET", "/a").error == DENIED


def test_actions_that_only_aws_has_are_accepted_and_match_nothing(gateway, bucket):
    bucket.put("key", b"data")
    set_policy(
        bucket,
        statement("Deny", ["RestoreObject", "Replicate*", "PutObject"], who="*"),
        statement("Deny", "PutBucketWebsite", who="*"),
    )
    assert (bucket.get("key"), bucket.request("PUT", "key").error) == (b"data", DENIED)
    with refused(*MALFORMED):
        set_policy(bucket, statement("Deny", "RestoreObjects", who="*"))
    of_kms = {"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "arn:aws:kms:us-east-1:111122223333:key/1"}
    of_kms["Condition"] = {"StringEquals": {"kms:ViaService": "s3.us-east-1.amazonaws.com"}}
    access_point = statement("Allow", "*") | {"Resource": "arn:aws:s3:us-east-1:111122223333:accesspoint/a/object/*"}
    misspelt = policy({"Effect": "Deny", "Action": "s4:*", "Resource": "*"})
    assert call(gateway, "create-key", policy=misspelt).error == MALFORMED
    key = new_key(gateway, "root", policy=policy(of_kms, access_point, statement("Allow", "RestoreObject")))
    assert seen_by(key, bucket).request("GET", "key").error == DENIED
    admin(gateway, "set-key", access_key=key.access_key, policy=policy(of_kms, statement("Allow", "GetObject")))
    assert seen_by(key, bucket).get("key") == b"data"


def test_the_age_of_a_signature(gateway, bucket):
    bucket.put("key", b"data")
    deny(bucket, "GetObject", {"NumericGreaterThan": {"s3:signatureAge": 300_000}})
    for minutes, status in ((-9, 200), (4, 200), (6, 403)):
        assert bucket.request("GET", "key", time=datetime.now(UTC) - timedelta(minutes=minutes)).status == status
    for version, status in (("s3v4", 200), ("s3", 403)):  # The second does not say how old it is.
        s3 = gateway.new_s3(signature_version=version)
        url = s3.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "key"})
        assert visit(gateway, "GET", url).status == status
        assert s3.get_object(Bucket=bucket.name, Key="key")["Body"].read() == b"data"


def test_the_version_of_tls(tls_gateway):
    bucket = Bucket(tls_gateway)
    deny(bucket, "*", {"NumericLessThan": {"s3:TlsVersion": 1.3}, "Bool": {"aws:PrincipalIsAWSService": "false"}})
    for version, status in ((ssl.TLSVersion.TLSv1_2, 403), (ssl.TLSVersion.TLSv1_3, 200)):
        tls = ssl.create_default_context(cafile=tls_gateway.certificate)
        tls.maximum_version = version
        with wire.Connection(tls_gateway.host, tls_gateway.port, tls) as connection:
            assert connection.exchange(bucket.signed("GET")).status == status


def test_a_bucket_can_insist_on_signed_bodies(bucket):
    deny(bucket, "PutObject", {"StringEquals": {"s3:x-amz-content-sha256": wire.UNSIGNED}})
    assert bucket.request("PUT", "key", headers={"x-amz-content-sha256": wire.UNSIGNED}).error == DENIED
    assert bucket.request("PUT", "key").status == 200


def test_a_bucket_can_insist_on_conditional_writes_and_still_take_parts(bucket):
    deny(bucket, "PutObject", {"Null": {"s3:if-none-match": "true"}, "Bool": {"s3:ObjectCreationOperation": "true"}})
    assert bucket.request("PUT", "key").error == DENIED
    upload = Upload(bucket, "key")
    parts = [upload.put(1, b"data")]
    with refused(*DENIED):
        upload.complete(parts)
    upload.complete(parts, IfNoneMatch="*")
    assert bucket.get("key") == b"data"


@pytest.mark.parametrize(
    "condition",
    [
        {"NumericGreaterThan": {"s3:object-lock-remaining-retention-days": 10}},
        {"DateGreaterThan": {"s3:object-lock-retain-until-date": f"{datetime.now(UTC) + timedelta(days=11):%F}"}},
        {"StringEquals": {"s3:object-lock-mode": "COMPLIANCE"}},
    ],
    ids=["days", "date", "mode"],
)
def test_a_bucket_can_limit_retention(bucket, condition):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bucket.put_object_lock_configuration(ObjectLockConfiguration={"ObjectLockEnabled": "Enabled"})
    deny(bucket, "PutObjectRetention", condition)
    soon, late = (datetime.now(UTC) + timedelta(days=days) for days in (5, 20))
    bucket.put("key", b"data", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=soon)
    with refused(*DENIED):
        bucket.put("key", b"data", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=late)
    with refused(*DENIED):
        bucket.put_object_retention(Key="key", Retention={"Mode": "COMPLIANCE", "RetainUntilDate": late})
    bucket.put_object_retention(
        Key="key", Retention={"Mode": "GOVERNANCE", "RetainUntilDate": soon + timedelta(days=1)}
    )
    deny(bucket, "PutObjectLegalHold", {"StringEquals": {"s3:object-lock-legal-hold": "OFF"}})
    bucket.put_object_legal_hold(Key="key", LegalHold={"Status": "ON"})
    with refused(*DENIED):
        bucket.put_object_legal_hold(Key="key", LegalHold={"Status": "OFF"})
