"""Short forms for buckets with versions."""

import uuid
from xml.etree import ElementTree

from harness.objects import Bucket


def set_versioning(bucket, status):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": status})
    return bucket


def versioned_bucket(gateway):
    return set_versioning(Bucket(gateway), "Enabled")


def locked_bucket(gateway):
    name = f"b-{uuid.uuid4().hex[:12]}"
    gateway.s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
    return Bucket(gateway, name)


def versions_in(bucket, **query):
    """Each as (key, id, is it a delete marker, is it the latest), in the server's order, which boto3 would lose."""
    reply = bucket.request("GET", query={"versions": ""} | query)
    assert reply.status == 200, reply
    return versions_of(reply)


def versions_of(reply):
    return [
        (
            entry.findtext("{*}Key"),
            entry.findtext("{*}VersionId"),
            entry.tag.endswith("}DeleteMarker"),
            entry.findtext("{*}IsLatest") == "true",
        )
        for entry in ElementTree.fromstring(reply.body)
        if entry.tag.endswith(("}Version", "}DeleteMarker"))
    ]
