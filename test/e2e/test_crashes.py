import itertools
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.direct import DirectClient
from harness.objects import KIB, MIB, Bucket, assert_same, etag_of, random_bytes
from harness.process import wait_until


class Writer:
    """Changes keys of its own at random, and knows what each may hold: its last ETag, or either of two."""

    def __init__(self, direct, seed):
        self.direct = direct
        self.bucket = direct.bucket
        self.chance = random.Random(seed)
        self.possible = {f"{seed}/{number}": {None} for number in range(6)}

    def change(self, key, outcome, act):
        self.possible[key].add(outcome)
        reply = act()
        assert reply.status in (200, 204), reply
        self.possible[key] = {outcome}

    def put_as_a_part(self, key, data):
        query = {"uploadId": self.bucket.request("POST", key, query={"uploads": ""}).text("UploadId")}
        etag = self.bucket.request("PUT", key, query=query | {"partNumber": 1}, body=data).headers["etag"]
        part = f"<Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part>"
        body = f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>"
        return self.bucket.request("POST", key, query=query, body=body.encode())

    def step(self):
        key, source = self.chance.sample(list(self.possible), 2)
        data = self.chance.randbytes(self.chance.choice([0, 100, 4 * KIB, 70 * KIB, 70 * KIB, 2 * MIB + 1]))
        (copied,) = self.possible[source]
        match self.chance.choice(["put", "put", "part", "direct", "copy", "delete"]):
            case "delete":
                self.change(key, None, lambda: self.bucket.request("DELETE", key))
            case "copy" if copied:
                headers = {"x-amz-copy-source": f"{self.bucket.name}/{source}"}
                self.change(key, copied, lambda: self.bucket.request("PUT", key, headers=headers))
            case "part":
                self.change(key, etag_of(data), lambda: self.put_as_a_part(key, data))
            case "direct":
                message = self.direct.reserve(key, len(data)).write(data)
                self.change(key, etag_of(data), lambda: self.direct.call("commit", **message))
            case _:
                self.change(key, etag_of(data), lambda: self.bucket.request("PUT", key, body=data))

    def run_until_cut_off(self, steps, killing):
        try:
            while True:
                self.step()
                steps.release()
        except Exception:
            if not killing.is_set():
                steps.release(1000)
                raise

    def check(self):
        for key, possible in self.possible.items():
            reply = self.bucket.request("GET", key)
            assert reply.status in (200, 404), reply
            found = etag_of(reply.body) if reply.status == 200 else None
            assert found in possible, key
            self.possible[key] = {found}
        return [key for key, possible in self.possible.items() if possible != {None}]


@pytest.mark.parametrize("devices", ["embedded", "targets"])
@pytest.mark.parametrize("seed", [1, 2])
def test_what_was_acknowledged_survives_kill_9(start_gateway, start_cluster, devices, seed):
    flags = ["--lease", "2s"]
    bucket, targets = (
        start_cluster(*flags, size="4GiB") if devices == "targets" else (Bucket(start_gateway(*flags)), [])
    )
    gateway, chance = bucket.gateway, random.Random(seed)
    writers = [Writer(DirectClient(bucket, targets), seed * 10 + number) for number in range(4)]
    for _ in range(6):
        steps, killing = threading.Semaphore(0), threading.Event()
        with ThreadPoolExecutor(len(writers)) as pool:
            running = [pool.submit(writer.run_until_cut_off, steps, killing) for writer in writers]
            for _ in range(chance.randint(1, 80)):
                steps.acquire()
            killing.set()
            gateway.kill()
        for writer in running:
            writer.result()
        gateway.start()
        assert bucket.keys() == sorted(itertools.chain(*(writer.check() for writer in writers)))

    for upload in bucket.list_multipart_uploads().get("Uploads", []):
        bucket.abort_multipart_upload(Key=upload["Key"], UploadId=upload["UploadId"])
    wait_until(lambda: gateway.space("retired") == 0, "the replaced blocks are free")
    bucket.put("over the freed blocks", random_bytes(24 * MIB))
    for writer in writers:
        writer.check()
    bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in bucket.keys()]})
    assert gateway.space("live") == 0
    gateway.assert_extents_partition_devices()


def test_a_crash_gives_back_the_space_of_an_upload_to_the_embedded_device(start_gateway):
    gateway = start_gateway("--lease", "1s")
    bucket, free = Bucket(gateway), gateway.space("free", "journal")
    with gateway.connect() as connection:
        connection.send(bytes(bucket.signed("PUT", "key", body=random_bytes(16 * MIB)))[:-1])
        wait_until(lambda: gateway.space("reserved") > 0, "the upload has blocks")
        gateway.kill()
    gateway.start()
    wait_until(lambda: gateway.space("free", "journal") == free, "its blocks are free")
    assert bucket.keys() == []


def refuses_connections(gateway):
    try:
        gateway.connect().close()
    except ConnectionError:
        return True
    return False


def begin_upload(connection, bucket, data):
    request = bucket.signed("PUT", "key", body=data, headers={"expect": "100-continue"})
    assert connection.exchange(request.head()).status == 100
    connection.send(data[:-1000])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_in_progress_finish(start_gateway, stop):
    gateway = start_gateway("--drain-timeout", "600s", "--idle-timeout", "600s")
    bucket, data = Bucket(gateway), random_bytes(24 * MIB)
    bucket.put("old", data)
    with gateway.connect() as uploading, gateway.connect() as downloading, gateway.connect() as idle:
        assert idle.exchange(bucket.signed("HEAD")).status == 200
        downloading.send(bucket.signed("GET", "old"))
        assert downloading.read_head().status == 200
        begin_upload(uploading, bucket, data)

        gateway.signal(stop)
        wait_until(lambda: refuses_connections(gateway), "it stops accepting")
        assert idle.is_closed_by_peer()
        assert uploading.exchange(data[-1000:]).status == 200
        assert_same(downloading.read_bytes(len(data)), data)
    assert gateway.wait() == 0
    gateway.start()
    assert_same(bucket.get("key"), data)


def test_a_stalled_upload_delays_the_exit_only_for_the_drain_timeout(start_gateway):
    gateway = start_gateway("--drain-timeout", "1s", "--stall-timeout", "600s")
    bucket = Bucket(gateway)
    with gateway.connect() as stalled:
        begin_upload(stalled, bucket, random_bytes(3 * MIB))
        gateway.stop()
    gateway.start()
    assert bucket.keys() == []
    gateway.assert_extents_partition_devices()


def test_a_slow_reader_finishes_an_object_that_was_deleted_under_it(start_gateway):
    gateway = start_gateway("--lease", "2s")
    bucket, data = Bucket(gateway), random_bytes(48 * MIB)
    bucket.put("key", data)
    held = gateway.space("live")
    with gateway.connect() as connection:
        connection.send(bucket.signed("GET", "key"))
        assert connection.read_head().status == 200
        bucket.delete_object(Key="key")
        bucket.put("later", b"freed a lease after the object was deleted")
        bucket.delete_object(Key="later")
        received = bytearray()

        def read_a_little():
            received.extend(connection.read_bytes(128 * KIB))
            return gateway.space("retired") <= held

        wait_until(read_a_little, "a lease has passed")
        bucket.put("over any freed blocks", bytes(48 * MIB))
        assert_same(received + connection.read_bytes(len(data) - len(received)), data)
