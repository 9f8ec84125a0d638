"""Every route of the gateway's own table, against every kind of principal."""

import json

import pytest

from harness import browser
from harness.direct import DirectClient
from harness.objects import Bucket, Upload, b64, digest
from harness.routes import route_table
from harness.tenants import (
    admin,
    anonymous,
    as_key,
    assume,
    call,
    new_key,
    new_tenant,
    policy,
    principal,
    seen_by,
    set_policy,
    statement,
)

# From AWS's table of required permissions. A route that is not here needs the action of its own name.
ACTIONS = {
    "CompleteMultipartUpload": "PutObject",
    "CopyObject": "PutObject",
    "CreateMultipartUpload": "PutObject",
    "DeleteBucketCors": "PutBucketCORS",
    "DeleteBucketEncryption": "PutEncryptionConfiguration",
    "DeleteBucketLifecycle": "PutLifecycleConfiguration",
    "DeleteBucketOwnershipControls": "PutBucketOwnershipControls",
    "DeleteBucketReplication": "PutReplicationConfiguration",
    "DeleteBucketTagging": "PutBucketTagging",
    "DeleteObjects": "DeleteObject",
    "DeletePublicAccessBlock": "PutBucketPublicAccessBlock",
    "GetBucketAccelerateConfiguration": "GetAccelerateConfiguration",
    "GetBucketEncryption": "GetEncryptionConfiguration",
    "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
    "GetBucketNotificationConfiguration": "GetBucketNotification",
    "GetBucketReplication": "GetReplicationConfiguration",
    "GetObjectAttributes": "GetObject",
    "GetObjectLockConfiguration": "GetBucketObjectLockConfiguration",
    "GetPublicAccessBlock": "GetBucketPublicAccessBlock",
    "HeadBucket": "ListBucket",
    "HeadObject": "GetObject",
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectAnnotations": "GetObject",
    "ListObjects": "ListBucket",
    "ListObjectsV2": "ListBucket",
    "ListObjectVersions": "ListBucketVersions",
    "ListParts": "ListMultipartUploadParts",
    "PostObject": "PutObject",
    "PutBucketAccelerateConfiguration": "PutAccelerateConfiguration",
    "PutBucketEncryption": "PutEncryptionConfiguration",
    "PutBucketLifecycleConfiguration": "PutLifecycleConfiguration",
    "PutBucketNotificationConfiguration": "PutBucketNotification",
    "PutObjectLockConfiguration": "PutBucketObjectLockConfiguration",
    "PutPublicAccessBlock": "PutBucketPublicAccessBlock",
    "UploadPart": "PutObject",
    "UploadPartCopy": "PutObject",
}
BODIES = {
    "DeleteObjects": b"<Delete><Object><Key>key</Key></Object></Delete>",
    "PutObjectLegalHold": b"<LegalHold><Status>OFF</Status></LegalHold>",
    "PutObjectRetention": b"<Retention/>",
    "PutObjectTagging": b"<Tagging><TagSet/></Tagging>",
}
NOT_BY_ONE_ACTION = {"Preflight", "RenameObject"}  # test_rename.py has the three that a rename needs.
OUTSIDE_BUCKETS = {"ListBuckets", "CreateBucket"}
ONLY_FOR_THE_OWNER = {"GetBucketPolicy", "PutBucketPolicy", "DeleteBucketPolicy"}

DIRECT_READS = {"GetBatch": "GetObject", "ListBatch": "ListBucket", "Renew": "GetObject", "Hold": "GetObject"}
DIRECT_WRITES = {"CheckPut", "Reserve", "Extend", "Commit", "ReserveBatch", "CommitBatch"}
OF_ANY_READER = {"ListDevices", "PoolKeys", "ReportDamage"}
OF_ANY_KEY = {"Release", "RenameObjects", "ListTenants"}
OF_ADMINS = {
    "CreateTenant",
    "SetTenant",
    "DeleteTenant",
    "ListUsage",
    "SetQuota",
    "SetCache",
    "ReadAuditLog",
    "ListKeys",
} | {f"{verb}Key" for verb in ("Create", "Set", "Rotate", "Delete")}


@pytest.fixture(scope="module")
def routes():
    return [route for route in route_table() if route.is_built and route.name != "STS"]


@pytest.fixture(scope="module")
def outsiders(gateway):
    """Each has all that a key can have."""
    parent = new_tenant(gateway)
    tenant = new_tenant(gateway, parent)
    most = {"admin": True, "direct": "write"}
    return tenant, {
        "anonymous": anonymous(gateway),
        "another tenant": new_key(gateway, **most),
        "a sibling": new_key(gateway, new_tenant(gateway, parent), **most),
        "the parent's user": new_key(gateway, parent, direct="write"),
        "an expired key": new_key(gateway, tenant, expires_in_ms=0, **most),
        "a wrong secret": as_key(gateway, admin(gateway, "create-key", tenant=tenant, **most) | {"secret_key": "x"}),
    }


def is_denied(reply):
    return reply.status == 403 or b"<Code>AccessDenied</Code>" in reply.body


def send(route, server, bucket, source, upload):
    if route.name == "PostObject":
        fields = {"key": "key"} | ({"x-amz-security-token": server.session_token} if server.session_token else {})
        conditions = [{name: value} for name, value in (fields | {"bucket": bucket.name}).items()]
        signed = browser.signed_policy(server, browser.policy_text(conditions))
        fields |= {} if "signed" in vars(server) else signed
        return browser.submit(server, f"{server.url}/{bucket.name}", browser.form(fields, b"new"))
    path = {"service": "/", "bucket": f"/{bucket.name}", "object": f"/{bucket.name}/key"}[route.scope]
    query = (
        {route.selector: {"uploadId": upload.id, "list-type": "2"}.get(route.selector, "")} if route.selector else {}
    )
    query |= {"partNumber": 1} if route.name.startswith("UploadPart") else {}
    body = BODIES.get(route.name, b"")
    headers = {"content-md5": b64(digest("MD5", body))} if body else {}
    headers |= {"x-amz-copy-source": f"{source.name}/key"} if "Copy" in route.name else {}
    return server.request(
        route.method, path + "-new" * (route.name == "CreateBucket"), query=query, headers=headers, body=body
    )


def test_each_s3_route_needs_its_own_action_and_no_other(gateway, routes, outsiders):
    tenant, others = outsiders
    owner, guest = new_key(gateway, tenant), new_key(gateway)
    source = Bucket(owner)
    source.put("key", b"data")
    source.delete_public_access_block()
    set_policy(source, statement("Allow", "GetObject", who="*"))
    reads_source = statement("Allow", "GetObject", f"{source.name}/*")
    walked = [route for route in routes if route.scope != "crowfly" and route.name not in NOT_BY_ONE_ACTION]
    assert len(walked) > 60 and ACTIONS.keys() <= {route.name for route in walked}

    for route in walked:
        action, bucket = ACTIONS.get(route.name, route.name), Bucket(owner)
        bucket.put("key", b"data")
        upload = Upload(bucket, "key")

        def denies(server, route=route, bucket=bucket, upload=upload):
            return is_denied(send(route, server, bucket, source, upload))

        for who, server in others.items():
            has_a_tenant = "another" in who or "sibling" in who or "parent" in who
            assert (has_a_tenant and route.name in OUTSIDE_BUCKETS) or denies(server), (route.name, who)
        all_else = {"Effect": "Allow", "NotAction": f"s3:{action}", "Resource": "*"}
        assert denies(new_key(gateway, tenant, policy=policy(all_else, reads_source))), route.name
        assert denies(assume(gateway, all_else, reads_source)), route.name
        if route.name not in OUTSIDE_BUCKETS:
            set_policy(bucket, statement("Deny", action, who="*"), statement("Allow", "*", who=principal(guest)))
            assert denies(owner) and denies(guest), route.name
            assert denies(gateway) == (route.name not in ONLY_FOR_THE_OWNER), route.name
            seen_by(gateway, bucket).put_bucket_policy(Policy=policy(statement("Allow", action, who=principal(guest))))
            assert denies(guest) == (route.name in ONLY_FOR_THE_OWNER), route.name
            bucket.put("key", b"data")
        only = new_key(gateway, tenant, policy=policy(statement("Allow", action), reads_source))
        assert not denies(only), route.name


def direct_message(name, server, bucket):
    if name == "CheckPut":
        return {"target": f"/{bucket.name}/key", "headers": server.signed("PUT", f"/{bucket.name}/key").headers}
    if name in ("Extend", "Commit", "CommitBatch"):
        route = "reserve-batch" if name == "CommitBatch" else "reserve"
        blob = admin(server, route, bucket=bucket.name, key="key", bytes=0, writes_parity=True, runs=[])["blob"]
        empty = {"segments": [], "checksum": {"algorithm": "CRC32C", "value": "AAAAAA=="}}
        return {"blob": blob, "objects": [empty | {"key": "key"}]} | empty
    return {
        "bucket": bucket.name,
        "key": "key",
        "keys": ["key"],
        "blobs": [],
        "bucket_id": 1,
        "since": 0,
        "bytes": 1,
        "writes_parity": True,
        "runs": [1],
    }


def test_each_direct_route_needs_the_permission_and_the_action(gateway, routes, outsiders):
    tenant, others = outsiders
    owner = new_key(gateway, tenant, direct="write")
    walked = [route for route in routes if route.name in DIRECT_READS.keys() | DIRECT_WRITES]
    assert len(walked) == len(DIRECT_READS) + len(DIRECT_WRITES)
    for route in walked:
        bucket, action = Bucket(owner), DIRECT_READS.get(route.name, "PutObject")
        bucket.put("key", b"data")
        level, lower = ("write", "read") if route.name in DIRECT_WRITES else ("read", "none")
        path = route.selector.removeprefix("v1/")
        key = new_key(gateway, tenant, direct=level, policy=policy(statement("Allow", action)))
        message = direct_message(route.name, key, bucket)
        for who, server in others.items():
            # Another key's reservation is unknown to them.
            assert call(server, path, **message).status in ((403, 410) if "blob" in message else (403,)), (
                route.name,
                who,
            )

        all_else = {"Effect": "Allow", "NotAction": [f"s3:{action}", "s3:GetObjectVersion"], "Resource": "*"}
        assert call(assume(key, all_else), path, **message).error == (403, "AccessDenied"), route.name
        for change in ({"direct": lower}, {"direct": level, "policy": policy(all_else)}):
            admin(gateway, "set-key", access_key=key.access_key, **change)
            assert call(key, path, **message).error == (403, "AccessDenied"), (route.name, change)
        admin(gateway, "set-key", access_key=key.access_key, policy=policy(statement("Allow", action)))
        assert call(key, path, **message).status == 200, route.name


def test_each_other_route_is_for_root_unless_it_is_listed(gateway, routes, outsiders):
    tenant, others = outsiders
    keys = {"user": new_key(gateway, tenant), "reader": new_key(gateway, tenant, direct="read")}
    keys["admin"] = new_key(gateway, tenant, admin=True)
    of_root = assume(gateway)
    for route in routes:
        if route.scope != "crowfly" or route.name in DIRECT_READS.keys() | DIRECT_WRITES:
            continue

        def lets_in(server, route=route):
            """A body that is no JSON is read only by an operation, and changes nothing."""
            body = b"?" * (route.method == "POST")
            return server.request(route.method, f"/_crowfly/{route.selector}", body=body).status != 403

        expected = {"user": route.name in OF_ANY_KEY}
        expected["reader"] = route.name in OF_ANY_KEY | OF_ANY_READER
        expected["admin"] = route.name in OF_ANY_KEY | OF_ADMINS
        assert {who: lets_in(key) for who, key in keys.items()} == expected, route.name
        assert not any(lets_in(others[who]) for who in ("anonymous", "an expired key", "a wrong secret")), route.name
        assert lets_in(gateway), route.name
        assert lets_in(of_root) == (route.name in OF_ANY_READER | {"Release", "RenameObjects"}), route.name


def test_only_a_key_with_direct_access_gets_a_layout(gateway):
    owner = new_key(gateway)
    bucket = Bucket(owner)
    bucket.put("key", b"data")
    bucket.delete_public_access_block()
    set_policy(bucket, statement("Allow", "GetObject", who="*"))
    for server in (owner, anonymous(gateway)):
        reply = seen_by(server, bucket).request("GET", "key", headers={"x-crowfly-layout": "1"})
        assert (reply.body, reply.headers["x-crowfly-declined"]) == (b"data", "the key has no direct access")
    direct = DirectClient(seen_by(new_key(gateway, owner.tenant, direct="read"), bucket))
    assert direct.read(direct.layout("key")) == b"data"


def test_a_request_that_outlasts_its_bucket_does_nothing_to_the_next_of_that_name(gateway):
    first, second = new_key(gateway), new_key(gateway)
    grant = policy(statement("Allow", "*", who=principal(first))).encode()
    for path, query, body in (("/key", None, b"planted"), ("", {"policy": ""}, grant)):
        bucket = Bucket(first)
        request = first.signed(
            "PUT", f"/{bucket.name}{path}", query=query, body=body, headers={"expect": "100-continue"}
        )
        with first.connect() as connection:
            connection.send(request.head())
            assert connection.read_reply().status == 100
            bucket.delete_bucket()
            theirs = Bucket(second, bucket.name)
            connection.send(body)
            assert connection.read_reply().error == (404, "NoSuchBucket")
        assert theirs.keys() == [] and bucket.request("GET").status == 403


@pytest.mark.parametrize("change", ["delete-key", "rotate-key", "policy"])
def test_an_upload_is_authorised_again_before_it_commits(gateway, change):
    owner = new_key(gateway)
    bucket, writer = Bucket(owner), new_key(gateway, owner.tenant)
    request = writer.signed("PUT", f"/{bucket.name}/key", body=bytes(100_000), headers={"expect": "100-continue"})
    with writer.connect() as connection:
        connection.send(request.head())
        assert connection.read_reply().status == 100
        if change == "policy":
            set_policy(bucket, statement("Deny", "PutObject", who="*"))
        else:
            admin(gateway, change, access_key=writer.access_key)
        connection.send(request.body)
        assert connection.read_reply().status == 403
    assert bucket.keys() == [] and json.loads(admin(gateway, "audit", last=1)["entries"][0])["event"] == "denial"


def test_an_upload_outlasts_a_rotation_with_grace(gateway):
    writer = new_key(gateway)
    request = writer.signed(
        "PUT", f"/{Bucket(writer).name}/key", body=bytes(100_000), headers={"expect": "100-continue"}
    )
    with writer.connect() as connection:
        connection.send(request.head())
        assert connection.read_reply().status == 100
        admin(gateway, "rotate-key", access_key=writer.access_key, grace_ms=3_600_000)
        connection.send(request.body)
        assert connection.read_reply().status == 200
