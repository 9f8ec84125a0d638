from datetime import UTC, datetime, timedelta

import pytest

from harness.direct import DirectClient
from harness.objects import Upload, refused
from harness.process import wait_until
from harness.versions import locked_bucket, set_versioning, versions_in

SOON, LATER = datetime(2100, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, 0, 0, 0, 250_000, UTC)
LOCK = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": SOON, "ObjectLockLegalHoldStatus": "ON"}
LOCK_HEADERS = {
    "x-amz-object-lock-mode": "COMPLIANCE",
    "x-amz-object-lock-retain-until-date": "2100-01-01T01:00:00.000+01:00",
    "x-amz-object-lock-legal-hold": "ON",
}


@pytest.fixture
def locked(gateway):
    return locked_bucket(gateway)


def configuration(**retention):
    return {"ObjectLockEnabled": "Enabled"} | ({"Rule": {"DefaultRetention": retention}} if retention else {})


def copy(bucket, lock):
    bucket.put("source", b"data")
    bucket.copy_object(Key="key", CopySource=f"{bucket.name}/source", **lock)


WRITERS = {
    "put": lambda bucket, lock: bucket.put("key", b"data", **lock),
    "parts": lambda bucket, lock: bucket.put_parts("key", [b"data"], **lock),
    "copy": copy,
    "direct": lambda bucket, lock: DirectClient(bucket).put("key", b"data", **(LOCK_HEADERS if lock else {})),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_way_of_writing_takes_a_lock(locked, write):
    write(locked, LOCK)
    head = locked.head("key")
    assert {name: head[name] for name in LOCK} == LOCK
    locked.put("key", b"newer")
    locked.delete_object(Key="key")
    with refused(403, "AccessDenied"):
        locked.delete_object(Key="key", VersionId=head["VersionId"], BypassGovernanceRetention=True)
    assert locked.get("key", VersionId=head["VersionId"]) == b"data"


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_way_of_writing_gets_the_default_retention(locked, write):
    locked.put_object_lock_configuration(ObjectLockConfiguration=configuration(Mode="GOVERNANCE", Days=3))
    write(locked, {})
    head = locked.head("key")
    period = head["ObjectLockRetainUntilDate"].replace(microsecond=0) - head["LastModified"]
    assert (head["ObjectLockMode"], period) == ("GOVERNANCE", timedelta(days=3))


def test_a_copy_does_not_take_its_sources_lock(locked):
    locked.put("source", b"data", **LOCK)
    locked.copy_object(Key="key", CopySource=f"{locked.name}/source")
    assert not LOCK.keys() & locked.head("key").keys()


def test_a_bucket_without_object_lock_refuses_locks(bucket):
    bucket.put("old", b"data")
    direct = DirectClient(bucket)
    reply = direct.call("commit", **direct.reserve("key", 4).write(b"data"), headers=LOCK_HEADERS)
    assert reply.error == (400, "InvalidRequest")
    for attempt in (
        lambda: bucket.put("key", b"data", **LOCK),
        lambda: Upload(bucket, "key", **LOCK),
        lambda: bucket.copy_object(Key="key", CopySource=f"{bucket.name}/old", **LOCK),
        lambda: bucket.put_object_legal_hold(Key="old", LegalHold={"Status": "ON"}),
        lambda: bucket.get_object_retention(Key="old"),
    ):
        with refused(400, "InvalidRequest"):
            attempt()
    with refused(404, "ObjectLockConfigurationNotFoundError"):
        bucket.get_object_lock_configuration()
    with refused(409, "BucketAlreadyOwnedByYou"):
        bucket.create_bucket(ObjectLockEnabledForBucket=True)
    assert bucket.keys() == ["old"]


def test_object_lock_needs_versioning_for_good(bucket):
    wanted = configuration(Mode="COMPLIANCE", Years=2)
    with refused(409, "InvalidBucketState"):
        bucket.put_object_lock_configuration(ObjectLockConfiguration=wanted)
    set_versioning(bucket, "Enabled").put_object_lock_configuration(ObjectLockConfiguration=wanted)
    assert bucket.get_object_lock_configuration()["ObjectLockConfiguration"] == wanted
    bucket.put("key", b"")
    head = bucket.head("key")
    assert (head["ObjectLockRetainUntilDate"] - head["LastModified"]).days in (730, 731)
    bucket.put_object_lock_configuration(ObjectLockConfiguration=configuration())
    assert bucket.get_object_lock_configuration()["ObjectLockConfiguration"] == configuration()
    with refused(409, "InvalidBucketState"):
        set_versioning(bucket, "Suspended")


@pytest.mark.parametrize("bypass", [False, True])
@pytest.mark.parametrize("mode", ["GOVERNANCE", "COMPLIANCE"])
def test_a_retention_only_grows_unless_governance_is_bypassed(locked, mode, bypass):
    other_mode = "GOVERNANCE" if mode == "COMPLIANCE" else "COMPLIANCE"
    longer = {"Mode": mode, "RetainUntilDate": LATER}
    for weaker in (longer | {"RetainUntilDate": SOON}, longer | {"Mode": other_mode}, {}, "delete"):
        version = locked.put("key", b"data", ObjectLockMode=mode, ObjectLockRetainUntilDate=SOON)["VersionId"]
        locked.put("key", b"newer")
        named = {"Key": "key", "VersionId": version}
        locked.put_object_retention(**named, Retention=longer)
        call, more = ("delete_object", {}) if weaker == "delete" else ("put_object_retention", {"Retention": weaker})
        if bypass and mode == "GOVERNANCE":
            getattr(locked, call)(**named, **more, BypassGovernanceRetention=True)
            assert locked.request("HEAD", "key", query={"versionId": version}).headers.get(
                "x-amz-object-lock-mode"
            ) == more.get("Retention", {}).get("Mode")
        else:
            with refused(403, "AccessDenied"):
                getattr(locked, call)(**named, **more, BypassGovernanceRetention=bypass)
            assert locked.get_object_retention(**named)["Retention"] == longer


def test_a_legal_hold_outlasts_the_retention(locked):
    until = datetime.now(UTC) + timedelta(seconds=3)
    version = locked.put("key", b"data", **LOCK | {"ObjectLockRetainUntilDate": until})["VersionId"]
    wait_until(lambda: datetime.now(UTC) > until, "the retention's end")
    named = {"Key": "key", "VersionId": version}
    reply = locked.delete_objects(Delete={"Objects": [named]}, BypassGovernanceRetention=True)
    assert [error["Code"] for error in reply["Errors"]] == ["AccessDenied"]
    locked.put_object_legal_hold(**named, LegalHold={"Status": "OFF"})
    assert locked.get_object_legal_hold(**named)["LegalHold"] == {"Status": "OFF"}
    locked.delete_object(**named)
    assert versions_in(locked) == []


@pytest.mark.parametrize(
    "change",
    [
        {"x-amz-object-lock-mode": None},
        {"x-amz-object-lock-mode": "compliance"},
        {"x-amz-object-lock-retain-until-date": None},
        {"x-amz-object-lock-retain-until-date": "2001-01-01T00:00:00Z"},
        {"x-amz-object-lock-retain-until-date": "2100-02-30T00:00:00Z"},
        {"x-amz-object-lock-legal-hold": "yes"},
    ],
    ids=str,
)
def test_a_bad_lock_stores_nothing(locked, change):
    headers = {name: value for name, value in (LOCK_HEADERS | change).items() if value}
    assert locked.request("PUT", "key", headers=headers).error == (400, "InvalidArgument")
    assert versions_in(locked) == []


def test_a_locked_put_needs_a_digest(locked):
    assert locked.request("PUT", "key", headers=LOCK_HEADERS, body=b"data").error == (400, "InvalidRequest")


@pytest.mark.parametrize(
    ("retention", "code"),
    [
        ({"Mode": "GOVERNANCE"}, "MalformedXML"),
        ({"Mode": "GOVERNANCE", "Days": 1, "Years": 1}, "MalformedXML"),
        ({"Days": 1}, "MalformedXML"),
        ({"Mode": "GOVERNANCE", "Days": 0}, "InvalidRetentionPeriod"),
        ({"Mode": "GOVERNANCE", "Years": 101}, "InvalidRetentionPeriod"),
    ],
    ids=str,
)
def test_a_bad_default_retention_is_refused(locked, retention, code):
    with refused(400, code):
        locked.put_object_lock_configuration(ObjectLockConfiguration=configuration(**retention))
    assert locked.get_object_lock_configuration()["ObjectLockConfiguration"] == configuration()
