"""No key gets hold of one that outlasts it."""

import pytest

from harness.command import Command
from harness.process import wait_until
from harness.tenants import admin, as_key, call, new_key, new_tenant, policy, statement

HOUR_MS = 3_600_000
NEVER = 2**63 - 1
READS = policy(statement("Allow", "GetObject"))


@pytest.fixture
def temporary(gateway):
    return new_key(gateway, admin=True, direct="write", expires_in_ms=HOUR_MS)


def keys_of(gateway, tenant):
    return {key["access_key"]: key for key in admin(gateway, "keys", tenant=tenant)["entries"]}


def test_an_admin_cannot_prolong_itself_and_the_keys_that_it_makes_end_with_it(gateway, temporary, work):
    crowfly = Command(temporary, work)
    for expires in ("never", "2h"):
        assert "ends at" in crowfly.fails("admin", "key", "set", temporary.access_key, "--expires", expires)
    end = keys_of(gateway, temporary.tenant)[temporary.access_key]["expires_ms"]
    for tenant in (temporary.tenant, new_tenant(temporary, temporary.tenant)):
        assert crowfly.json("admin", "key", "create", "--tenant", tenant, "--admin")[0]["expires_ms"] == end

    made = new_key(temporary, temporary.tenant, admin=True)
    admin(made, "set-key", access_key=made.access_key, expires_in_ms=500)
    wait_until(lambda: made.request("GET", "/").status == 403, "it expires")
    assert admin(temporary, "set-key", access_key=made.access_key, expires_in_ms=HOUR_MS // 2)["expires_ms"] < end
    assert admin(temporary, "rotate-key", access_key=temporary.access_key)["expires_ms"] == end


def test_an_admin_cannot_make_rotate_or_empower_a_key_that_outlasts_it(gateway, temporary):
    tenant = temporary.tenant
    lasting, limited = new_key(gateway, tenant), new_key(gateway, tenant, policy=READS)
    later, sooner = (new_key(gateway, tenant, expires_in_ms=ms) for ms in (2 * HOUR_MS, HOUR_MS // 2))
    before = keys_of(gateway, tenant)
    for route, key, change in [
        *[
            (route, key, {"expires_in_ms": ms})
            for route, key in [("create-key", None), ("set-key", sooner), ("rotate-key", sooner)]
            for ms in (NEVER, 2 * HOUR_MS)
        ],
        ("rotate-key", temporary, {"expires_in_ms": NEVER}),
        ("rotate-key", lasting, {}),
        ("rotate-key", later, {"grace_ms": 1}),
        ("set-key", later, {"expires_in_ms": 3 * HOUR_MS}),
        ("set-key", lasting, {"admin": True}),
        ("set-key", lasting, {"direct": "read"}),
        ("set-key", limited, {"policy": ""}),
        ("set-key", limited, {"policy": policy(statement("Allow", "*"))}),
    ]:
        reply = call(temporary, route, **({"access_key": key.access_key} if key else {}), **change)
        assert reply.error == (403, "AccessDenied") and "ends at" in reply.text("Message"), (route, change)
    assert keys_of(gateway, tenant) == before and lasting.request("GET", "/").status == 200


def test_an_admin_can_still_limit_shorten_and_delete_a_key_that_outlasts_it(gateway, temporary):
    lasting = new_key(gateway, temporary.tenant, admin=True, direct="write").access_key
    for change in ({"note": "a"}, {"admin": False}, {"direct": "read"}, {"policy": READS}, {"expires_in_ms": 10**9}):
        admin(temporary, "set-key", access_key=lasting, **change)
    admin(temporary, "rotate-key", access_key=lasting, expires_in_ms=HOUR_MS // 2)
    admin(temporary, "delete-key", access_key=new_key(gateway, temporary.tenant).access_key)


def test_a_secret_in_its_grace_gets_no_secret_that_outlasts_the_grace(gateway):
    old = new_key(gateway, admin=True)
    new = as_key(gateway, admin(gateway, "rotate-key", access_key=old.access_key, grace_ms=HOUR_MS))
    for route, message in [("create-key", {}), ("rotate-key", {"access_key": old.access_key, "grace_ms": HOUR_MS})]:
        reply = call(old, route, **message)
        assert reply.error == (403, "AccessDenied") and "the new secret" in reply.text("Message")
    admin(old, "create-key", expires_in_ms=HOUR_MS // 2)
    assert admin(new, "create-key").get("expires_ms", NEVER) == NEVER
