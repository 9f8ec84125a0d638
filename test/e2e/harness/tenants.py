"""Tenants, keys and policies."""

import copy
import json
import uuid

from harness import wire


def call(server, route, **message):
    return server.request("POST", f"/_crowfly/v1/{route}", body=json.dumps(message).encode())


def admin(server, route, **message):
    reply = call(server, route, **message)
    assert reply.status in (200, 204), reply
    return reply.json() if reply.body else None


def new_tenant(gateway, parent=None, **settings):
    name = f"{parent}/" * bool(parent) + f"t-{uuid.uuid4().hex[:10]}"
    return admin(gateway, "create-tenant", name=name, **settings)["name"]


def as_key(gateway, key):
    """The same gateway, as that key sees it. Only the first may be stopped."""
    seen = copy.copy(gateway)
    seen.__dict__.pop("s3", None)
    seen.access_key, seen.secret_key, seen.tenant = key["access_key"], key["secret_key"], key["tenant"]
    seen.session_token = key.get("session_token")
    return seen


def assume(server, *statements, **arguments):
    """The same gateway, as a new temporary key sees it. The statements are its session policy."""
    arguments = {"RoleArn": "arn:aws:iam::000000000001:role/job", "RoleSessionName": "run-7"} | arguments
    arguments |= {"Policy": policy(*statements)} if statements else {}
    given = server.new_client("sts").assume_role(**arguments)["Credentials"]
    key = {"access_key": given["AccessKeyId"], "secret_key": given["SecretAccessKey"]}
    seen = as_key(server, key | {"session_token": given["SessionToken"], "tenant": getattr(server, "tenant", "root")})
    seen.expires_at = given["Expiration"]
    return seen


def new_key(gateway, tenant=None, **settings):
    """Of a new tenant, unless one is named."""
    return as_key(gateway, admin(gateway, "create-key", tenant=tenant or new_tenant(gateway), **settings))


def anonymous(gateway):
    seen = copy.copy(gateway)
    seen.signed = lambda method, path, **details: wire.Request(gateway.url, method, path, **details)
    return seen


def seen_by(server, bucket):
    seen = object.__new__(type(bucket))
    seen.gateway, seen.name = server, bucket.name
    return seen


def usage(gateway, tenant):
    entry = admin(gateway, "tenants", tenant=tenant)["entries"][0]
    return entry["bytes"], entry["objects"]


def principal(server):
    return {"AWS": f"arn:aws:iam::{server.tenant}:root"}


def statement(effect, actions, resources="*", who=None, **more):
    """`actions` and `resources` are without their prefixes."""
    names = [actions] if isinstance(actions, str) else actions
    arns = [resources] if isinstance(resources, str) else resources
    found = {"Effect": effect, "Action": [f"s3:{name}" for name in names]}
    return found | {"Resource": [f"arn:aws:s3:::{arn}" for arn in arns]} | ({"Principal": who} if who else {}) | more


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def set_policy(bucket, *statements):
    bucket.put_bucket_policy(Policy=policy(*statements))
