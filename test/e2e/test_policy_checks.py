"""Statements that could never match. test/gateway/access/policy_check_test.cpp has each kind."""

import pytest

from harness.command import Command
from harness.objects import Bucket, refused
from harness.tenants import admin, call, new_key, new_tenant, policy, seen_by, set_policy, statement

MALFORMED = 400, "MalformedPolicy"


def denial(who, actions="GetObject", resources="*", **more):
    return statement("Deny", actions, resources, {"AWS": who}, **more)


def test_a_principal_must_exist_by_whichever_name(gateway, bucket):
    key, other = new_key(gateway, new_tenant(gateway, new_tenant(gateway))), new_key(gateway)
    [tenant] = admin(gateway, "tenants", tenant=key.tenant)["entries"]
    accounts = [key.tenant, tenant["account"], tenant["canonical_id"]]
    good = [
        *accounts[1:],
        *[f"arn:aws:iam::{account}:{who}" for account in accounts for who in ("root", f"user/{key.access_key}")],
        f"arn:aws:iam::root:user/{gateway.access_key}",
    ]
    set_policy(bucket, denial(good))
    for who, cause in [
        ("arn:aws:iam::taem:root", "no tenant taem"),
        *[(number, f"no tenant {number}") for number in ("999999999999", "000000000000", "1", "9" * 64)],
        (f"arn:aws:iam::{key.tenant}:user/{key.access_key[:-1]}", f"no access key {key.access_key[:-1]};"),
        (f"arn:aws:iam::{key.tenant}:user/{other.access_key}", f"no access key {other.access_key}"),
    ]:
        all_but = statement("Deny", "GetObject", NotPrincipal={"AWS": who})
        for bad in (denial([*good, who]), all_but):
            with refused(*MALFORMED) as caught:
                set_policy(bucket, bad)
            assert cause in str(caught.value)
    assert bucket.get_bucket_policy()["Policy"] == policy(denial(good))


@pytest.mark.parametrize(
    ("resource", "condition", "cause"),
    [
        ("{}/* ", {}, "white space"),
        ("{}/s3://a/*", {}, "URL"),
        ("s3://{}/*", {}, "s3://"),
        ("{}", {}, "s3:GetObject does not apply"),
        ("{}/*", {"StringLike": {"s3:prefix": "a/*"}}, "s3:prefix"),
        ("{}/*", {"StringEquals": {"aws:username": "alice"}}, "no access key alice"),
        ("{}/*", {"StringEquals": {"aws:PrincipalAccount": "999999999999"}}, "no tenant 999999999999"),
    ],
)
def test_a_deny_that_cannot_match_is_refused_for_a_bucket_and_for_a_key(
    gateway, bucket, work, resource, condition, cause
):
    bad = statement("Deny", "GetObject", resource.format(bucket.name), Condition=condition)
    with refused(*MALFORMED) as caught:
        set_policy(bucket, bad | {"Principal": "*"})
    assert cause in str(caught.value)
    key = new_key(gateway)
    (work / "policy.json").write_text(policy(statement("Allow", "*"), bad))
    for words in (["create", "--tenant", key.tenant], ["set", key.access_key]):
        assert cause in Command(gateway, work).fails("admin", "key", *words, "--policy", "policy.json")
    assert call(gateway, "rotate-key", access_key=key.access_key, policy=policy(bad)).error == MALFORMED


def test_stored_policies_that_would_now_be_refused_mean_what_they_did(start_gateway):
    gateway = start_gateway()
    bucket, guest = Bucket(gateway), new_key(gateway, policy=policy(statement("Allow", "*")))
    bucket.put("key", b"data")
    set_policy(bucket, denial("*"))
    gateway.stop()
    slip = statement("Deny", "GetObject", bucket.name)
    grant = statement("Allow", "GetObject", who={"AWS": f"arn:aws:iam::{guest.tenant}:root"})
    of_bucket = policy(grant, denial("arn:aws:iam::taem:root"), slip | {"Principal": "*"})
    gateway.ask_catalog(f"UPDATE bucket_settings SET value = x'{of_bucket.encode().hex()}' WHERE name = 'policy'")
    gateway.ask_catalog(f"UPDATE access_keys SET policy = '{policy(statement('Allow', 'GetObject'), slip)}'")
    gateway.start()
    assert bucket.get_bucket_policy()["Policy"] == of_bucket
    admin(gateway, "set-key", access_key=guest.access_key, note="its policy is not checked again")
    assert seen_by(guest, bucket).get("key") == b"data" and seen_by(guest, bucket).request("GET").status == 403


def test_a_deny_of_an_objects_attributes_holds(bucket):
    bucket.put("key", b"data")
    for action, version in (("GetObjectAttributes", {}), ("GetObjectVersionAttributes", {"VersionId": "null"})):
        set_policy(bucket, denial("*", action))
        with refused(403, "AccessDenied"):
            bucket.get_object_attributes(Key="key", ObjectAttributes=["ETag"], **version)
        assert bucket.get("key", **version) == b"data"


@pytest.mark.parametrize("effect", ["Allow", "Deny"])
def test_a_grant_does_not_pass_to_a_later_tenant_of_the_same_name(gateway, bucket, effect):
    name = new_tenant(gateway)
    who = {"Principal" if effect == "Allow" else "NotPrincipal": {"AWS": f"arn:aws:iam::{name}:root"}}
    set_policy(bucket, statement(effect, "GetObject", f"{bucket.name}/*", **who))
    admin(gateway, "delete-tenant", name=name)
    reply = call(gateway, "create-tenant", name=name)
    assert reply.status == 409 and bucket.name.encode() in reply.body
    bucket.delete_bucket_policy()
    admin(gateway, "create-tenant", name=name)
