"""Cache buckets."""

from harness.objects import Bucket
from harness.tenants import admin


def new_cache(gateway, size, owner=None):
    bucket = Bucket(owner or gateway)
    admin(gateway, "set-cache", bucket=bucket.name, size_bytes=size)
    return bucket


def described(bucket):
    return admin(bucket.gateway, "set-cache", bucket=bucket.name)
