"""STS, and the temporary keys that it gives."""

import base64
import json
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import browser
from harness.command import Command, files_in
from harness.direct import DirectClient
from harness.objects import MIB, Bucket, random_bytes, refused
from harness.process import wait_until
from harness.tenants import admin, as_key, assume, call, new_key, policy, principal, seen_by, set_policy, statement

DENIED = 403, "AccessDenied"
ENDED = 403, "InvalidAccessKeyId"


@pytest.fixture
def owned(gateway):
    bucket = Bucket(new_key(gateway, direct="write"))
    for key in ("job/a", "other/a"):
        bucket.put(key, key.encode())
    return bucket


def job(bucket, actions=("GetObject", "PutObject")):
    return statement("Allow", list(actions), f"{bucket.name}/job/*")


def sts_by_hand(server, method="POST", **parameters):
    form = urlencode(parameters)
    request = AWSRequest(method, f"{server.url}/" + f"?{form}" * (method == "GET"), data=form * (method == "POST"))
    SigV4Auth(Credentials(server.access_key, server.secret_key), "sts", "us-east-1").add_auth(request)
    return browser.visit(server, method, request.url, request.data.encode(), dict(request.headers))


def test_a_key_and_its_temporary_key_say_who_they_are(either_gateway):
    key = new_key(either_gateway)
    who = key.new_client("sts").get_caller_identity()
    assert (who["Arn"], who["UserId"]) == (f"arn:aws:iam::{who['Account']}:user/{key.access_key}", key.access_key)
    assert int(who["Account"]) > 1
    temporary = assume(key).new_client("sts").get_caller_identity()
    assert temporary["Arn"] == f"arn:aws:sts::{who['Account']}:assumed-role/job/run-7"
    assert temporary["UserId"] == f"{key.access_key}:run-7"


@pytest.mark.parametrize(
    ("asked", "seconds"), [({}, 3600), ({"DurationSeconds": 900}, 900), ({"DurationSeconds": 43200}, 43200)]
)
def test_it_lasts_as_long_as_was_asked(gateway, asked, seconds):
    earliest = datetime.now(UTC) + timedelta(seconds=seconds - 1)
    assert earliest <= assume(gateway, **asked).expires_at <= datetime.now(UTC) + timedelta(seconds=seconds)


def test_without_a_policy_it_has_its_parents_rights_to_data(gateway, owned):
    assert (
        seen_by(assume(owned.gateway), owned).keys() == seen_by(assume(gateway), owned).keys() == ["job/a", "other/a"]
    )
    assert seen_by(assume(new_key(gateway)), owned).request("GET", "job/a").error == DENIED


@pytest.mark.parametrize("parent", ["root", "admin", "user", "guest"])
def test_a_session_policy_narrows_whatever_the_bucket_allows(gateway, owned, parent):
    keys = {"root": gateway, "user": owned.gateway, "guest": new_key(gateway)}
    key = keys.get(parent) or new_key(gateway, owned.gateway.tenant, admin=True)
    owned.delete_public_access_block()
    set_policy(owned, statement("Allow", "*", who="*"))
    seen = seen_by(assume(key, job(owned, ["GetObject"])), owned)
    assert seen.get("job/a") == b"job/a"
    for method, name, query in [
        ("GET", "other/a", {}),
        ("PUT", "job/a", {}),
        ("GET", "", {}),
        ("DELETE", "", {"policy": ""}),
    ]:
        assert seen.request(method, name, query=query).error == DENIED, (method, name)


def test_a_session_policy_adds_nothing_and_the_parents_rights_are_those_of_now(gateway, owned):
    parent = new_key(gateway, owned.gateway.tenant, policy=policy(job(owned)))
    seen = seen_by(assume(parent, statement("Allow", "*")), owned)
    assert (seen.request("GET", "job/a").status, seen.request("GET", "other/a").status) == (200, 403)
    admin(gateway, "set-key", access_key=parent.access_key, policy=policy(statement("Allow", "GetObject", "*/other/*")))
    assert (seen.request("GET", "job/a").status, seen.request("GET", "other/a").status) == (403, 200)
    set_policy(owned, statement("Deny", "*", who={"AWS": f"arn:aws:iam::{parent.tenant}:user/{parent.access_key}"}))
    assert seen.request("GET", "other/a").error == DENIED


def test_a_policy_that_tells_it_from_its_parent_gives_it_no_more(gateway, owned):
    guest = new_key(gateway)
    set_policy(
        owned,
        statement("Deny", "GetObject", who="*", Condition={"Null": {"aws:TokenIssueTime": "true"}}),
        statement(
            "Allow",
            "ListBucket",
            who=principal(guest),
            Condition={"StringEquals": {"aws:PrincipalType": "AssumedRole"}},
        ),
    )
    assert seen_by(assume(owned.gateway), owned).request("GET", "job/a").error == DENIED
    assert seen_by(assume(guest), owned).request("GET").error == DENIED


@pytest.mark.parametrize(
    ("denial", "may_assume"),
    [
        ({"Action": "sts:AssumeRole", "Resource": "*"}, False),
        ({"Action": "sts:*", "Resource": "arn:aws:iam::000000000001:role/job"}, False),
        ({"NotAction": "s3:*", "NotResource": "arn:aws:s3:::bucket"}, False),
        ({"Action": "sts:*", "Resource": "*", "Condition": {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}}, True),
        ({"Action": "*", "Resource": "arn:*:s3:::bucket/*"}, True),
        ({"Action": "iam:*", "Resource": "*", "Condition": {"Null": {"iam:PolicyARN": "true"}}}, True),
    ],
    ids=range(6),
)
def test_a_keys_policy_can_deny_assuming(gateway, denial, may_assume):
    key = new_key(gateway, policy=policy(statement("Allow", "*"), {"Effect": "Deny"} | denial))
    assert sts_by_hand(key, Action="AssumeRole").status == (200 if may_assume else 403)
    assert key.request("GET", "/").status == sts_by_hand(key, Action="GetCallerIdentity").status == 200


def test_it_stays_ended_when_its_expired_parent_is_prolonged(gateway, owned):
    seen = seen_by(assume(owned.gateway), owned)
    for ms, status in ((3_600_000, 200), (0, 403), (3_600_000, 403)):
        admin(gateway, "set-key", access_key=owned.gateway.access_key, expires_in_ms=ms)
        assert seen.request("GET").status == status
    assert seen_by(assume(owned.gateway), owned).request("GET").status == owned.request("GET").status == 200


def test_it_has_no_admin_rights_and_cannot_assume_again(gateway, owned):
    for parent in (gateway, new_key(gateway, owned.gateway.tenant, admin=True)):
        temporary = assume(parent)
        assert "temporary" in call(temporary, "create-key").text("Message")
        with refused(*DENIED):
            assume(temporary)
        set_policy(owned, statement("Deny", "*", who="*"))
        assert seen_by(temporary, owned).request("DELETE", query={"policy": ""}).error == DENIED
        seen_by(parent, owned).delete_bucket_policy()


@pytest.mark.parametrize(
    ("route", "change"),
    [
        ("delete-key", {}),
        ("rotate-key", {}),
        ("rotate-key", {"grace_ms": 3_600_000}),
        ("set-key", {"expires_in_ms": 0}),
    ],
    ids=["deleted", "rotated", "rotated with grace", "expired"],
)
def test_it_ends_with_its_parent_even_in_the_middle_of_an_upload(gateway, owned, route, change):
    seen = seen_by(assume(owned.gateway), owned)
    request = seen.signed("PUT", "late", body=bytes(100_000), headers={"expect": "100-continue"})
    with gateway.connect() as connection:
        connection.send(request.head())
        assert connection.read_reply().status == 100
        admin(gateway, route, access_key=owned.gateway.access_key, **change)
        connection.send(request.body)
        assert connection.read_reply().error == ENDED
    assert seen.request("GET", "job/a").error == ENDED
    with refused(403, "InvalidClientTokenId"):
        seen.gateway.new_client("sts").get_caller_identity()


def test_it_expires_no_later_than_the_secret_that_made_it(gateway, owned, work):
    admin(gateway, "rotate-key", access_key=owned.gateway.access_key, grace_ms=3000)
    seen = seen_by(assume(owned.gateway), owned)
    assert seen.gateway.expires_at < datetime.now(UTC) + timedelta(seconds=3)
    (device,) = DirectClient(seen).devices.values()
    wait_until(lambda: time.sleep(0.1) or seen.request("GET", "job/a").error == (400, "ExpiredToken"), "it expires")
    with refused(403, "ExpiredToken"):
        seen.gateway.new_client("sts").get_caller_identity()
    assert f":until-{int(seen.gateway.expires_at.timestamp())}000:" in device["host_nqn"]


def test_it_outlasts_a_restart_but_not_a_new_root_secret(start_gateway):
    gateway = start_gateway()
    bucket, temporary = Bucket(gateway), assume(gateway)
    gateway.restart()
    assert seen_by(temporary, bucket).request("GET").status == 200
    gateway.variables = {"CROWFLY_ROOT_ACCESS_KEY": gateway.access_key, "CROWFLY_ROOT_SECRET_KEY": "another " * 5}
    gateway.restart()
    assert seen_by(temporary, bucket).request("GET").error == ENDED


def test_a_token_goes_only_with_its_own_key_and_cluster(gateway, tls_gateway, owned):
    narrow, wide = assume(owned.gateway, job(owned)), assume(owned.gateway)
    raw = base64.b64decode(narrow.session_token)
    altered = [base64.b64encode(raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :]).decode() for at in range(len(raw))]
    assert seen_by(wide, owned).request("GET", "job/a").status == 200
    for token in (wide.session_token, assume(tls_gateway).session_token, narrow.session_token[:-4], "?", *altered):
        reply = seen_by(narrow, owned).request("GET", "job/a", headers={"x-amz-security-token": token})
        assert reply.error == (400, "InvalidToken")
    assert owned.request("GET", headers={"x-amz-security-token": wide.session_token}).error == (400, "InvalidToken")
    assert seen_by(wide, owned).request("GET", headers={"x-amz-security-token": None}).error == ENDED
    wide.secret_key = owned.gateway.secret_key
    assert seen_by(wide, owned).request("GET").error == (403, "SignatureDoesNotMatch")


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_it_presigns_urls_and_forms(gateway, owned, version):
    s3 = assume(owned.gateway, job(owned)).new_s3(signature_version=version)
    for key, statuses in (("job/a", (200, 204)), ("other/a", (403, 403))):
        url = s3.generate_presigned_url("get_object", {"Bucket": owned.name, "Key": key})
        post = s3.generate_presigned_post(owned.name, key)
        got = browser.visit(gateway, "GET", url)
        assert (
            got.status,
            browser.submit(gateway, post["url"], browser.form(post["fields"], b"new")).status,
        ) == statuses


def test_it_takes_the_direct_path_within_its_policy(gateway, owned, work):
    data = random_bytes(2 * MIB)
    (work / "file").write_bytes(data)
    lists = statement("Allow", "ListBucket", owned.name)
    crowfly = Command(assume(owned.gateway, job(owned), lists), work)
    before = gateway.payload_bytes()
    crowfly("cp", "--path", "direct", "file", owned.uri("job/b"))
    crowfly("cp", "--path", "direct", "-r", owned.uri("job/"), "back")
    assert (files_in(work / "back"), gateway.payload_bytes()) == ({"a": b"job/a", "b": data}, before)
    assert "AccessDenied" in crowfly.fails("cp", "--path", "direct", "file", owned.uri("other/b"))
    assert "AccessDenied" in crowfly.fails("cat", owned.uri("other/a"))
    crowfly.fails("cp", "-r", owned.uri(), "all")
    assert "other/a" not in files_in(work / "all")


def test_it_gets_no_more_of_the_devices_than_it_can_use(gateway, owned):
    def host_names(*statements):
        return {
            device["host_nqn"].split(":")[2]
            for device in DirectClient(seen_by(assume(gateway, *statements), owned)).devices.values()
        }

    assert (host_names(), host_names(job(owned)), host_names(job(owned, ["GetObject"]))) == (
        {"write"},
        {"write"},
        {"read"},
    )
    assert assume(gateway, job(owned, ["DeleteObject"])).request("GET", "/_crowfly/v1/devices").error == DENIED
    assert host_names(statement("Allow", "*"), statement("Deny", "Put*")) == {"read"}
    assert host_names(job(owned), statement("Deny", "PutObject", f"{owned.name}/*")) == {"read"}
    assert host_names(job(owned), statement("Deny", "PutObject", f"{owned.name}/job/a*")) == {"write"}
    assert assume(new_key(gateway)).request("GET", "/_crowfly/v1/devices").error == DENIED


def test_a_direct_write_goes_on_under_the_next_temporary_key_if_that_may_write_it(owned):
    first, second, reader = (
        DirectClient(seen_by(assume(owned.gateway, one), owned))
        for one in (job(owned), job(owned), statement("Allow", ["GetObject", "PutObject"], "*/other/*"))
    )
    message = first.reserve("job/b", 4).write(b"data")
    assert reader.call("commit", **message).error == DENIED
    assert second.call("commit", **message).status == 200
    assert owned.get("job/b") == b"data"


def test_a_bucket_can_shut_out_the_temporary_keys_issued_so_far(owned):
    earlier = seen_by(assume(owned.gateway), owned)
    now = datetime.now(UTC) + timedelta(milliseconds=1)
    set_policy(
        owned,
        statement(
            "Deny",
            "GetObject",
            who=principal(owned.gateway),
            Condition={"DateLessThan": {"aws:TokenIssueTime": now.isoformat()}},
        ),
    )
    later = seen_by(assume(owned.gateway), owned)
    assert [one.request("GET", "job/a").status for one in (earlier, later, owned)] == [403, 200, 200]


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        ({"DurationSeconds": 43201}, 400, "ValidationError"),
        ({"RoleSessionName": "a b"}, 400, "ValidationError"),
        ({"Policy": "{"}, 400, "MalformedPolicyDocument"),
        ({"Policy": policy(statement("Deny", "GetObjects"))}, 400, "MalformedPolicyDocument"),
        ({"Policy": policy(statement("Allow", "*")) + " " * 4096}, 400, "ValidationError"),
        ({"PolicyArns": [{"arn": "arn:aws:iam::aws:policy/ReadOnlyAccess"}]}, 501, "NotImplemented"),
        ({"SerialNumber": "123456789", "TokenCode": "123456"}, 501, "NotImplemented"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_what_cannot_be_given_is_refused_as_sts_would(gateway, arguments, status, code):
    with refused(status, code):
        assume(gateway, **arguments)


def test_every_error_of_sts_can_be_parsed(gateway):
    with refused(400, "InvalidAction"):
        gateway.new_client("sts").get_session_token()
    with refused(400, "InvalidAction"):
        gateway.new_client("iam").get_user()
    stranger = {"access_key": "nobody", "secret_key": "x", "tenant": ""}
    with refused(403, "InvalidClientTokenId"):
        assume(as_key(gateway, stranger))
    with refused(403, "SignatureDoesNotMatch"):
        assume(as_key(gateway, stranger | {"access_key": gateway.access_key}))
    unsigned = browser.visit(gateway, "POST", gateway.url, b"Action=AssumeRole")
    assert unsigned.error == (403, "MissingAuthenticationToken")
    assert browser.visit(gateway, "POST", gateway.url, b"a" * 40_000).error == (400, "ValidationError")


def test_requests_that_boto3_would_not_send(gateway):
    assert sts_by_hand(gateway, "GET", Action="GetCallerIdentity").text("UserId") == gateway.access_key
    assert sts_by_hand(gateway, Action="AssumeRole", RoleArn="").text("Arn").endswith(":assumed-role/role/session")
    assert sts_by_hand(gateway, Action="AssumeRole", DurationSeconds=899).error == (400, "ValidationError")
    assert sts_by_hand(gateway, Action="AssumeRole", Policy="").error == (400, "MalformedPolicyDocument")
    assert sts_by_hand(gateway, Action="AssumeRole", policy="{}").error == (400, "ValidationError")
    assert gateway.request("POST", "/", body=b"Action=AssumeRole").status == 400  # It is signed for S3.
    url = assume(gateway).new_client("sts").generate_presigned_url("get_caller_identity", HttpMethod="GET")
    assert browser.visit(gateway, "GET", url).text("UserId") == f"{gateway.access_key}:run-7"


def test_the_audit_log_ties_it_to_its_parent_and_has_no_secret(gateway, owned):
    temporary = assume(owned.gateway, job(owned))
    assert seen_by(temporary, owned).request("GET", "other/a").error == DENIED

    def entries():
        return [line for line in admin(gateway, "audit", last=5)["entries"] if temporary.access_key in line]

    wait_until(lambda: len(entries()) == 2, "both are logged")
    made, denied = map(json.loads, entries())
    assert (made["operation"], made["access_key"]) == ("AssumeRole", owned.gateway.access_key)
    assert (denied["access_key"], denied["temporary_key"], denied["session"]) == (
        made["access_key"],
        temporary.access_key,
        "run-7",
    )
    assert not any(secret in line for line in entries() for secret in (temporary.secret_key, temporary.session_token))
