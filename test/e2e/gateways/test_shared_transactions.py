"""Writes that share a transaction ask ahead and send together, and must still act as if each came alone."""

import os
import subprocess

import pytest

from harness.direct import BLOCK, DirectClient
from harness.process import BIN

KINDS = {
    "put",
    "copied",
    "deleted",
    "reserved",
    "extended",
    "committed",
    "batch",
    "completed",
    "refused",
    "part",
    "event",
}


@pytest.mark.parametrize("seed", range(3))
def test_bursts_of_writes_come_out_as_on_sqlite(postgres, tmp_path, seed):
    def lines(catalog):
        command = [BIN / "crowfly-catalog-bursts", catalog, str(seed), "500"]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    local, shared = lines(tmp_path / "catalog.db"), lines(postgres.url(postgres.new_database()))
    assert [line for line in local + shared if line.startswith("problem")] == []
    assert not KINDS - {line.split()[0] for line in local}
    for number, (one, other) in enumerate(zip(local, shared, strict=True)):
        assert one == other, local[max(0, number - 20) : number]


def test_a_write_that_fails_fails_no_other(postgres):
    environment = os.environ | {"CROWFLY_TEST_DATABASE": postgres.url(postgres.new_database())}
    run = subprocess.run([BIN / "catalog-test", "[both]"], env=environment, capture_output=True, text=True, check=False)
    assert "All tests passed" in run.stdout, run.stdout + run.stderr


def test_round_trips_grow_with_neither_devices_nor_objects(relay, start_fleet, postgres):
    flags = ["--redundancy", "none", "--lease", "1h", "--snapshot-every", "0"]
    fleet = start_fleet(1, *flags, url=relay.url(postgres.new_database()), jbofs="abcdef")
    bucket, client = fleet.bucket, DirectClient(fleet.bucket, fleet.targets)

    def trips(work):
        """The fewest of some tries, since the gateway has chores too."""
        counts = []
        for _ in range(5):
            relay.round_trips = 0
            work()
            counts.append(relay.round_trips)
        return min(counts)

    relay.watch(b"watched")
    data = bytes(6 << 20)
    assert len(client.reserve("watched", len(data)).shards()) == 6
    assert 7 <= trips(lambda: client.put("watched", data)) <= 11

    keys = [f"watched/{number}" for number in range(200)]

    def write_batch():
        reservation = client.reserve_batch(len(keys) * BLOCK)
        objects = reservation.write_batch([(key, b"data") for key in keys])
        assert client.call("commit-batch", blob=reservation.blob, objects=objects).status == 200

    def write_twice_and_delete():
        write_batch()
        write_batch()
        assert len(bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys]})["Deleted"]) == len(keys)

    assert 14 <= trips(write_twice_and_delete) <= 40

    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    upload = {"Key": "watched", "UploadId": bucket.create_multipart_upload(Key="watched")["UploadId"]}
    parts = [
        {"PartNumber": number, "ETag": bucket.upload_part(**upload, PartNumber=number, Body=data)["ETag"]}
        for number in range(1, 21)
    ]
    version = bucket.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})["VersionId"]
    bucket.put("watched", b"newer")
    relay.round_trips = 0
    bucket.delete_objects(Delete={"Objects": [{"Key": "watched", "VersionId": version}] * 1000})
    assert 4 <= relay.round_trips < len(parts)
