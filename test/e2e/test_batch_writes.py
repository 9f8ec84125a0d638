"""Many small objects under one reservation, by the layout protocol."""

import pytest

from harness.direct import BLOCK, DirectClient
from harness.objects import MIB


@pytest.fixture
def direct(bucket):
    return DirectClient(bucket)


def keys(bucket):
    return [entry["Key"] for entry in bucket.list_objects_v2().get("Contents", [])]


def test_a_retry_gets_the_same_versions(direct, bucket):
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bodies = [("a", b"first"), ("b", b"second"), ("a", b"third")]
    reservation = direct.reserve_batch(3 * BLOCK, MIB)
    assert [(run["offset"], run["bytes"]) for run in reservation.segments] == [(0, 3 * BLOCK), (3 * BLOCK, MIB)]
    commit = {"blob": reservation.blob, "objects": reservation.write_batch(bodies)}
    stored = direct.call("commit-batch", **commit).json()["objects"]
    bucket.put("b", b"later")
    assert direct.call("commit-batch", **commit).json()["objects"] == stored
    for (key, body), entry in zip(bodies, stored, strict=True):
        found = bucket.get_object(Key=key, VersionId=entry["version_id"], ChecksumMode="ENABLED")
        assert (found["Body"].read(), found["ETag"]) == (body, entry["etag"])
    assert len({entry["etag"] for entry in stored}) == 3
    assert len(bucket.list_object_versions()["Versions"]) == 4


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda objects: objects[1].update(segments=objects[0]["segments"]), (400, "InvalidLayout")),
        (lambda objects: objects[1]["segments"][0]["shards"][0].update(first_block=100_000), (400, "InvalidLayout")),
        (lambda objects: objects[1].update(key=""), (400, "InvalidArgument")),
        (lambda objects: objects[1].update(key="a", headers={"if-none-match": "*"}), (412, "PreconditionFailed")),
        (lambda objects: objects.extend(objects[:1] * 999), (400, "InvalidArgument")),
        (list.clear, (400, "InvalidArgument")),
    ],
    ids=["shared blocks", "others' blocks", "no key", "condition", "too many", "none"],
)
def test_a_refused_batch_stores_nothing_and_stays_reserved(direct, bucket, change, error):
    reservation, bodies = direct.reserve_batch(2 * BLOCK), [("a", b"1"), ("b", b"2")]
    objects = reservation.write_batch(bodies)
    change(objects)
    assert direct.call("commit-batch", blob=reservation.blob, objects=objects).error == error
    assert keys(bucket) == []
    assert direct.call("commit-batch", blob=reservation.blob, objects=reservation.write_batch(bodies)).status == 200
    assert keys(bucket) == ["a", "b"]


@pytest.mark.parametrize("runs", [[0], [MIB + 1], [1] * 1001], ids=["empty", "long", "many"])
def test_runs_have_limits(direct, bucket, runs):
    assert direct.call("reserve-batch", bucket=bucket.name, runs=runs).error == (400, "InvalidArgument")


def test_each_kind_of_reservation_has_its_own_commit(direct, bucket):
    batch, single = direct.reserve_batch(BLOCK), direct.reserve("key", 1)
    assert direct.call("commit", **batch.write(b"x")).error == (400, "InvalidRequest")
    objects = single.write_batch([("other", b"x")])
    assert direct.call("commit-batch", blob=single.blob, objects=objects).error == (400, "InvalidRequest")
    objects = batch.write_batch([("key", b"x")])
    batch.release()
    single.release()
    assert direct.call("commit-batch", blob=batch.blob, objects=objects).error == (410, "ReservationEnded")
    assert keys(bucket) == []
