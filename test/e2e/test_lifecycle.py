"""Rules on the wire, and that the gateway carries them out. When each falls due is tested in gateway/catalog."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from harness.objects import MIB, Bucket, Upload, random_bytes, refused
from harness.process import wait_until
from harness.versions import versioned_bucket, versions_in

PAST = datetime(2020, 1, 1, tzinfo=UTC)
TAG = {"Key": "k", "Value": "v"}
ONE_DAY = {"Expiration": {"Days": 1}}
ABORT = {"AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 2}}


def set_rules(bucket, *rules):
    rules = [{"ID": f"rule {number}", "Status": "Enabled"} | rule for number, rule in enumerate(rules)]
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": rules})
    return rules


def midnight_after(time, days):
    return (time + timedelta(days=days + 1)).astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def test_rules_come_back_as_they_were_given(bucket):
    both = {"Prefix": "é <&> ", "Tags": [TAG, TAG | {"Key": "2"}], "ObjectSizeGreaterThan": 0, "ObjectSizeLessThan": 9}
    rules = set_rules(
        bucket,
        {"Prefix": "", "Status": "Disabled"} | ONE_DAY | ABORT,
        {"Filter": {}, "Expiration": {"ExpiredObjectDeleteMarker": False}},
        {"Filter": {"Prefix": ""}, "Expiration": {"Date": PAST}},
        {"Filter": {"Tag": TAG}, "NoncurrentVersionExpiration": {"NoncurrentDays": 3, "NewerNoncurrentVersions": 4}},
        {"ID": "é" * 255, "Filter": {"And": both}} | ONE_DAY,
    )
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == rules
    bucket.delete_bucket_lifecycle()
    with refused(404, "NoSuchLifecycleConfiguration"):
        bucket.get_bucket_lifecycle_configuration()


EXPIRE = "<Expiration><Days>1</Days></Expiration>"
BAD = [
    (EXPIRE, "MalformedXML"),
    (f"<Filter><prefix>tmp/</prefix></Filter>{EXPIRE}", "MalformedXML"),
    (f"<Filter>tmp/</Filter>{EXPIRE}", "MalformedXML"),
    (f"<Filter><And><Suffix>.tmp</Suffix></And></Filter>{EXPIRE}", "MalformedXML"),
    (f"<Filter><And/></Filter>{EXPIRE}", "MalformedXML"),
    (f"<Filter/><Prefix>tmp/</Prefix>{EXPIRE}", "MalformedXML"),
    (f"<Filter><Prefix/><ObjectSizeLessThan>1</ObjectSizeLessThan></Filter>{EXPIRE}", "MalformedXML"),
    ("<Filter/>", "InvalidRequest"),
    ("<Filter/><Expiration><Days>0</Days></Expiration>", "InvalidArgument"),
    ("<Filter/><Expiration><Days>4294967297</Days></Expiration>", "InvalidArgument"),
    ("<Filter/><Expiration><Days>1.5</Days></Expiration>", "MalformedXML"),
    ("<Filter/><Expiration><Date>2030-01-01T12:00:00Z</Date></Expiration>", "InvalidArgument"),
    ("<Filter/><Expiration><Days>1</Days><Date>2030-01-01T00:00:00Z</Date></Expiration>", "MalformedXML"),
    ("<Filter/><Expiration><Date>0001-01-01T00:00:00Z</Date></Expiration>", "MalformedXML"),
    ("<Filter/><NoncurrentVersionExpiration/>", "MalformedXML"),
    (
        "<Filter><Tag><Key>k</Key><Value/></Tag></Filter><AbortIncompleteMultipartUpload>"
        "<DaysAfterInitiation>1</DaysAfterInitiation></AbortIncompleteMultipartUpload>",
        "InvalidRequest",
    ),
    (f"<Filter/>{EXPIRE}<Transition><Days>1</Days><StorageClass>GLACIER</StorageClass></Transition>", "NotImplemented"),
]


@pytest.mark.parametrize(("inner", "code"), BAD)
def test_a_rule_that_is_not_understood_changes_nothing(bucket, inner, code):
    before = set_rules(bucket, {"Filter": {}} | ABORT)
    body = f"<LifecycleConfiguration><Rule><Status>Enabled</Status>{inner}</Rule></LifecycleConfiguration>"
    assert bucket.request("PUT", query={"lifecycle": ""}, body=body.encode()).error[1] == code
    assert bucket.get_bucket_lifecycle_configuration()["Rules"] == before


def test_a_bucket_has_up_to_a_thousand_rules(bucket):
    rules = set_rules(bucket, *({"Filter": {"Prefix": f"{number}/"}} | ONE_DAY for number in range(1000)))
    with refused(400, "MalformedXML"):
        set_rules(bucket, *rules, {"Filter": {}} | ONE_DAY)
    assert bucket.put("999/key", b"")["Expiration"].endswith('rule-id="rule%20999"')


def test_replies_say_what_will_expire_when(bucket):
    set_rules(
        bucket,
        {"Filter": {"Prefix": "tmp/"}, "Expiration": {"Days": 7}} | ABORT,
        {"ID": 'a"\r\nb', "Filter": {"Tag": TAG}} | ONE_DAY,
    )
    assert "Expiration" not in bucket.put("kept", b"") | bucket.head("kept")
    for tags, days, rule in (("", 7, "rule%200"), ("k=v", 1, "a%22%0D%0Ab")):
        reply = bucket.put("tmp/key", b"", Tagging=tags)
        head = bucket.head("tmp/key")
        date = format_datetime(midnight_after(head["LastModified"], days), usegmt=True)
        assert reply["Expiration"] == head["Expiration"] == f'expiry-date="{date}", rule-id="{rule}"'
    parts = bucket.list_parts(**Upload(bucket, "tmp/upload").names)
    [upload] = bucket.list_multipart_uploads()["Uploads"]
    assert (parts["AbortDate"], parts["AbortRuleId"]) == (midnight_after(upload["Initiated"], 2), "rule%200")


def test_a_date_beyond_the_calendar_is_given_as_one_that_clients_can_read(bucket):
    set_rules(bucket, {"Filter": {}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 2**31 - 1}})
    assert bucket.create_multipart_upload(Key="key")["AbortDate"].year == 9999


def test_a_date_that_has_passed_expires_objects_while_the_gateway_serves(bucket):
    for key in ("a", "tmp/1", "tmp/2", "z"):
        bucket.put(key, b"data")
    set_rules(bucket, {"Filter": {"Prefix": "tmp/"}, "Expiration": {"Date": PAST}})
    wait_until(lambda: bucket.keys() == ["a", "z"], "the rule to run")


def let_days_pass(gateway, days):
    gateway.stop()
    for table, column in (("objects", "modified_at"), ("history", "modified_at"), ("uploads", "initiated_at")):
        gateway.ask_catalog(f"UPDATE {table} SET {column} = {column} - {days * 86_400_000}")
    gateway.start()


def test_a_bucket_empties_itself_and_its_space_comes_back(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket, without_rules = versioned_bucket(gateway), Bucket(gateway)
    without_rules.put("key", b"")
    set_rules(bucket, {"Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}} | ONE_DAY | ABORT)
    newest = [bucket.put("key", random_bytes(MIB, seed))["VersionId"] for seed in range(2)][-1]
    Upload(bucket, "abandoned").put(1, random_bytes(MIB))

    let_days_pass(gateway, 4)
    wait_until(lambda: "Uploads" not in bucket.list_multipart_uploads(), "the upload to be aborted")
    assert [entry[2:] for entry in versions_in(bucket)] == [(True, True), (False, False)]
    assert bucket.get("key", VersionId=newest) == random_bytes(MIB, 1)

    let_days_pass(gateway, 4)
    wait_until(lambda: versions_in(bucket) == [], "the last version and its marker to go")
    wait_until(lambda: gateway.space("live") + gateway.space("retired") == 0, "the space to come back")
    assert without_rules.keys() == ["key"]
