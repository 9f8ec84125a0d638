"""Tenants and their keys, as `crowfly admin` manages them."""

import json

import pytest

from harness.command import Command
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, random_bytes, refused
from harness.process import wait_until
from harness.tenants import admin, as_key, call, new_key, new_tenant, policy, seen_by, statement


def test_a_team_is_set_up_while_the_gateway_serves_and_sees_only_its_own(start_gateway, work):
    gateway = start_gateway()
    root, roots = Command(gateway, work), Bucket(gateway)
    [tenant] = root.json("admin", "tenant", "create", "vision", "--quota", "10GiB", "--priority", "high")
    assert (tenant["quota_bytes"], tenant["priority"], tenant["account"]) == (10 << 30, 48, "000000000002")
    [key] = root.json("admin", "key", "create", "--tenant", "vision", "--direct", "read")
    gateway.restart()

    team = as_key(gateway, key)
    bucket, crowfly, data = Bucket(team), Command(team, work), random_bytes(3 * MIB)
    (work / "file").write_bytes(data)
    assert "direct access to write" in crowfly.fails("cp", "file", bucket.uri(), "--path", "direct")
    crowfly("cp", "file", bucket.uri())
    assert crowfly.run("cat", bucket.uri("file"), "--path", "direct")[0] == data
    assert DirectClient(bucket).layout("file")["priority"] == 48
    assert "0 problem(s)" in crowfly("admin", "doctor")
    listed = team.s3.list_buckets()
    assert ([one["Name"] for one in listed["Buckets"]], listed["Owner"]["DisplayName"]) == ([bucket.name], "vision")
    assert (
        bucket.list_objects(ExpectedBucketOwner=tenant["account"])["Contents"][0]["Owner"]["ID"]
        == tenant["canonical_id"]
    )
    assert team.request("PUT", f"/{roots.name}").error == (409, "BucketAlreadyExists")
    assert len(gateway.s3.list_buckets()["Buckets"]) == 2
    assert "3.0 MiB of 10.0 GiB" in crowfly("admin", "tenant", "list")

    assert bucket.name in root.fails("admin", "tenant", "delete", "vision")
    crowfly("rb", bucket.uri(), "--force")
    root("admin", "tenant", "delete", "vision")
    assert team.request("GET", "/").error == (403, "InvalidAccessKeyId")


def test_a_key_without_direct_access_falls_back_to_plain_s3(gateway, work):
    key = new_key(gateway)
    bucket, crowfly, data = Bucket(key), Command(key, work), random_bytes(2 * MIB)
    crowfly("cp", "-", bucket.uri("key"), feed=data)
    output, errors = crowfly.run("cat", bucket.uri("key"))
    assert output == data and "no_permission" in errors


def test_an_admin_manages_its_subtenants_and_keys_and_nothing_beyond(gateway):
    boss, other = new_key(gateway, admin=True, direct="read"), new_key(gateway)
    lookalike = admin(gateway, "create-tenant", name=boss.tenant + "2")["name"]
    sub = admin(boss, "create-tenant", name=f"{boss.tenant}/sub", quota_bytes=5, priority=64)["name"]
    deputy = new_key(boss, sub, admin=True, direct="read")
    writer = new_key(gateway, boss.tenant, direct="write")
    assert admin(boss, "set-quota", bucket=Bucket(deputy).name, quota_objects=3)["quota_objects"] == 3
    assert [one["name"] for one in admin(boss, "tenants")["entries"]] == [boss.tenant, sub]
    assert [one["name"] for one in admin(writer, "tenants")["entries"]] == [boss.tenant]
    assert {one["access_key"] for one in admin(boss, "keys")["entries"]} == {
        key.access_key for key in (boss, deputy, writer)
    }
    assert [one["tenant"] for one in admin(boss, "usage")["entries"]] == [sub]

    for who, route, message in [
        (boss, "create-tenant", {"name": "another"}),
        (boss, "create-tenant", {"name": f"{other.tenant}/sub"}),
        (boss, "create-tenant", {"name": f"{lookalike}/sub"}),
        (boss, "set-tenant", {"name": boss.tenant, "priority": 64}),
        (boss, "set-tenant", {"name": sub, "pool": "default"}),
        (boss, "delete-tenant", {"name": boss.tenant}),
        (boss, "create-key", {"tenant": "root"}),
        (boss, "create-key", {"tenant": lookalike}),
        (boss, "create-key", {"tenant": sub, "direct": "write"}),
        (boss, "set-key", {"access_key": boss.access_key, "direct": "write"}),
        (boss, "set-key", {"access_key": writer.access_key, "admin": True}),
        (boss, "rotate-key", {"access_key": writer.access_key}),
        (boss, "rotate-key", {"access_key": other.access_key}),
        (boss, "rotate-key", {"access_key": gateway.access_key}),
        (boss, "delete-key", {"access_key": other.access_key}),
        (boss, "set-quota", {"bucket": Bucket(other).name, "quota_bytes": 0}),
        *[(boss, route, {"tenant": other.tenant}) for route in ("tenants", "keys", "usage")],
        (deputy, "set-tenant", {"name": sub, "quota_bytes": 1 << 40}),
        (deputy, "create-key", {"tenant": boss.tenant}),
        (writer, "tenants", {"tenant": sub}),
    ]:
        assert call(who, route, **message).error == (403, "AccessDenied"), (route, message)
    assert call(deputy, "create-tenant", name=f"{sub}/deeper").error == (400, "InvalidRequest")
    assert {json.loads(line)["tenant"] for line in admin(boss, "audit", last=1000)["entries"]} == {boss.tenant, sub}


def test_a_key_rotates_with_or_without_grace_and_expires(gateway, crowfly):
    first = new_key(gateway)
    [rotated] = crowfly.json("admin", "key", "rotate", first.access_key, "--grace", "1h")
    second = as_key(gateway, rotated)
    assert second.access_key == first.access_key and [key.request("GET", "/").status for key in (first, second)] == [
        200,
        200,
    ]
    third = as_key(gateway, crowfly.json("admin", "key", "rotate", first.access_key)[0])
    assert [key.request("GET", "/").status for key in (first, second, third)] == [403, 403, 200]

    crowfly("admin", "key", "set", third.access_key, "--expires", "300ms")
    wait_until(lambda: b"expired" in third.request("GET", "/").body, "it expires")
    crowfly("admin", "key", "set", third.access_key, "--expires", "never")
    assert third.request("GET", "/").status == 200
    crowfly("admin", "key", "delete", third.access_key)
    assert third.request("GET", "/").error == (403, "InvalidAccessKeyId")


def test_a_change_leaves_all_that_it_does_not_name(gateway, crowfly):
    name, flags = new_tenant(gateway), ["--admin", "--direct", "read", "--expires", "1h", "--note", "kept"]
    [key] = crowfly.json("admin", "key", "create", "--tenant", name, *flags)
    for verb, *flags in (["rotate"], ["set", "--note", "kept"], ["set", "--direct", "read"]):
        [changed] = crowfly.json("admin", "key", verb, key["access_key"], *flags)
        assert changed | {"secret_key": ""} == key | {"secret_key": ""}
    assert not crowfly.json("admin", "key", "set", key["access_key"], "--no-admin")[0].get("admin")
    [tenant] = crowfly.json("admin", "tenant", "set", name, "--quota", "1MiB", "--max-objects", "5", "--priority", "7")
    for flags in (["--quota", "1MiB"], ["--max-objects", "5"], ["--priority", "7"]):
        assert crowfly.json("admin", "tenant", "set", name, *flags) == [tenant]


def test_an_admins_audit_has_its_own_changes_but_not_its_reads_or_a_deleted_namesakes(gateway, work):
    name = new_tenant(gateway)
    earlier = new_key(gateway, name, admin=True)
    subtenant = new_tenant(earlier, name)
    assert new_key(earlier, subtenant).request("GET", "/_crowfly/v1/status").status == 403
    for gone in (subtenant, name):
        admin(gateway, "delete-tenant", name=gone)
    admin(gateway, "create-tenant", name=name)
    later = new_key(gateway, name, admin=True)
    crowfly, url = Command(later, work), f"s3://{Bucket(later).name}"
    crowfly("admin", "quota", url)
    crowfly("admin", "quota", url, "--quota", "1GiB")
    assert [entry["operation"] for entry in crowfly.json("admin", "audit")] == ["SetQuota"]


def test_a_keys_policy_comes_from_a_file_as_editors_save_it(gateway, crowfly, work):
    bucket = Bucket(gateway)
    (work / "policy.json").write_bytes(b"\xef\xbb\xbf" + policy(statement("Allow", "ListBucket")).encode() + b"\r\n")
    key = as_key(gateway, crowfly.json("admin", "key", "create", "--tenant", "root", "--policy", "policy.json")[0])
    assert seen_by(key, bucket).keys() == [] and key.request("GET", "/_crowfly/v1/status").status == 403
    with refused(403, "AccessDenied"):
        seen_by(key, bucket).put("key", b"")
    assert "cannot have a policy" in crowfly.fails("admin", "key", "set", key.access_key, "--admin")
    crowfly("admin", "key", "set", key.access_key, "--no-policy")
    seen_by(key, bucket).put("key", b"")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tenant create Upper", "lower-case"),
        ("tenant create root", "already"),
        ("tenant create nobody/sub", "no tenant nobody"),
        ("tenant create a --priority 65", "1 to 64"),
        ("tenant create a --quota=-1", "negative"),
        ("tenant create a --quota 10XB", "--quota"),
        ("tenant create a --max-objects 1.5", "--max-objects"),
        ("tenant create a --pool nowhere", "no pool nowhere"),
        ("tenant delete root", "cannot be deleted"),
        ("key create --tenant nobody", "no tenant nobody"),
        ("key create --tenant root --expires 5", "--expires"),
        ("key create --tenant root --policy missing.json", "cannot read missing.json"),
        ("key create --tenant root --policy /dev/null", "empty"),
        ("key rotate NOSUCHKEY", "no such access key"),
        ("quota s3://no-such-bucket --quota 1MB", "NoSuchBucket"),
    ],
)
def test_a_bad_command_names_its_cause_and_changes_nothing(gateway, crowfly, arguments, cause):
    with crowfly.start("admin", *arguments.split()) as child:
        errors = child.communicate()[1].decode()
    assert child.returncode in (1, 2) and cause in errors
    assert call(gateway, "tenants", tenant="a").error == (404, "NoSuchEntity")


def test_lists_go_on_past_a_page(gateway, crowfly):
    tenant = new_tenant(gateway)
    with gateway.connect() as connection:
        request = gateway.signed("POST", "/_crowfly/v1/create-key", body=json.dumps({"tenant": tenant}).encode())
        made = {connection.exchange(request).json()["access_key"] for _ in range(1001)}
    listed = crowfly.json("admin", "key", "list", "--tenant", tenant)
    assert sorted(made) == [key["access_key"] for key in listed] and not any("secret_key" in key for key in listed)


def test_changes_and_denials_are_audited_and_no_secret_is_kept_in_the_clear(start_gateway, work):
    gateway = start_gateway("--log-level", "debug")
    crowfly, bucket = Command(gateway, work), Bucket(gateway)
    first = new_key(gateway)
    key = as_key(gateway, admin(gateway, "rotate-key", access_key=first.access_key, grace_ms=60_000))
    assert seen_by(key, bucket).request("GET", 'a\n{"forged"}').status == 403
    mixed_up = as_key(gateway, {"access_key": key.secret_key, "secret_key": key.access_key, "tenant": ""})
    assert mixed_up.request("GET", "/").status == 403
    assert call(gateway, "delete-key", access_key=key.secret_key).status == 404

    entries = crowfly.json("admin", "audit")
    assert [(one["event"], one["operation"], one["status"], one.get("access_key")) for one in entries] == [
        *[("admin", name, 200, gateway.access_key) for name in ("CreateTenant", "CreateKey", "RotateKey")],
        ("denial", "GetObject", 403, key.access_key),
        ("denial", "ListBuckets", 403, None),
        ("admin", "DeleteKey", 404, gateway.access_key),
    ]
    assert key.access_key in entries[1]["detail"] and entries[3]["source"] == "127.0.0.1"
    assert entries[3]["detail"] == f's3:GetObject on arn:aws:s3:::{bucket.name}/a\n{{"forged"}}'
    assert (
        len(crowfly("admin", "audit").splitlines()) == len((gateway.data / "audit.log").read_text().splitlines()) == 6
    )
    kept = [
        gateway.log().encode(),
        *(file.read_bytes() for file in gateway.data.iterdir() if file.name.startswith(("catalog.", "audit"))),
    ]
    for secret in (first.secret_key, key.secret_key):
        assert not any(form in text for text in kept for form in (secret.encode(), bytes.fromhex(secret)))
