"""Clients that race through several gateways, and whether what they saw could have come from one copy of each key."""

import itertools
import math
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from harness.command import Command
from harness.objects import KIB, MIB, random_bytes
from harness.process import PATIENCE_S, wait_until

SHARED_KEYS = ["a", "b", "c"]
ABSENT = "absent"


class Operation(NamedTuple):
    kind: str  # "write" or "read".
    value: str  # No two writes have the same.
    began: float
    ended: float  # Infinite for a write that may or may not have been made.


def anomaly(operations):
    """None if the history is linearizable, by Gibbons and Korach's test for distinct writes."""
    writes = {one.value: one for one in operations if one.kind == "write"}
    writes[ABSENT] = Operation("write", ABSENT, -math.inf, -math.inf)
    uses = {value: [write] for value, write in writes.items()}
    for read in (one for one in operations if one.kind == "read"):
        if read.value not in writes or read.ended < writes[read.value].began:
            return f"{read} is of no write before it"
        uses[read.value].append(read)
    # A value holds from the first end of an operation on it to the last beginning; or else for a moment between those.
    zones = [(min(one.ended for one in all_), max(one.began for one in all_), value) for value, all_ in uses.items()]
    for (start, end, value), (first_end, last_start, other) in itertools.permutations(zones, 2):
        if start < end and start < last_start and first_end < end:
            return f"{other} was the key's value while {value} must have been"
    return None


def body_of(value):
    size = random.Random(value).choice([0, 5 * KIB, 5 * KIB, 70 * KIB, MIB + 9])
    return f"{value}\n".encode() + random_bytes(size, value)


class Race:
    """Each request goes to any gateway, once. It may fail; what it was told must be true."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.buckets = fleet.buckets()
        self.histories = defaultdict(list)
        self.winners = defaultdict(list)
        self.acknowledged = Counter()
        self.ending = threading.Event()
        self.workers = []

    def send(self, bucket, method, key, **details):
        """Gives the status, which is 0 without a whole answer, and the body."""
        try:
            reply = bucket.request(method, key, **details)
        except OSError:
            return 0, b""
        assert reply.status in (200, 204, 404, 412, 500, 503), reply
        return (
            0 if reply.body and reply.is_cut_short or method == "GET" and not reply.body else reply.status,
            reply.body,
        )

    def command(self, bucket, *arguments, feed=b""):
        crowfly = Command(bucket.gateway, self.fleet.work, AWS_MAX_ATTEMPTS="1")
        with crowfly.start(*arguments, "--path", "direct", "--keep-alive", "2") as child:
            output, errors = child.communicate(feed, PATIENCE_S)
        return 200 if child.returncode == 0 else 404 if b"NoSuchKey" in errors else 0, output

    def write(self, bucket, path, key, value):
        data, began = body_of(value), time.monotonic()
        if path == "direct":
            status, _ = self.command(bucket, "cp", "-", bucket.uri(key), "--size", str(len(data)), feed=data)
        else:
            status, _ = self.send(bucket, "PUT", key, body=data)
        # The gateway's 503 promises that nothing was done, so a read of that value is an anomaly.
        if status != 503:
            self.histories[key].append(
                Operation("write", value, began, time.monotonic() if status == 200 else math.inf)
            )
        self.acknowledged[path, bucket.gateway] += status == 200

    def read(self, bucket, path, key):
        began = time.monotonic()
        status, data = (
            self.command(bucket, "cat", bucket.uri(key)) if path == "direct" else self.send(bucket, "GET", key)
        )
        if status in (200, 404):
            value = data.split(b"\n")[0].decode() if status == 200 else ABSENT
            self.histories[key].append(Operation("read", value, began, time.monotonic()))
            assert status == 404 or data == body_of(value)
        return status

    def work(self, name, path):
        chance = random.Random(name)
        for number in itertools.takewhile(lambda _: not self.ending.wait(0.02), itertools.count()):
            bucket, value, turn = chance.choice(self.buckets), f"{name}-{number}", chance.random()
            if turn < 0.5:
                self.read(bucket, path, chance.choice(SHARED_KEYS))
            else:
                self.write(bucket, path, chance.choice(SHARED_KEYS) if turn < 0.95 else f"kept/{value}", value)

    def claim(self, bucket, key):
        value = f"{key} by {bucket.gateway.port}"
        if self.send(bucket, "PUT", key, body=value.encode(), headers={"if-none-match": "*"})[0] == 200:
            self.winners[key].append(value.encode())

    def contend(self):
        with ThreadPoolExecutor() as threads:
            for number in itertools.takewhile(lambda _: not self.ending.wait(0.05), itertools.count()):
                list(threads.map(self.claim, self.buckets, itertools.repeat(f"claimed/{number}")))

    def wait_for_writes(self, gateways):
        """On both paths, through each of these."""
        wanted = {way: self.acknowledged[way] + 2 for way in itertools.product(["direct", "gateway"], gateways)}

        def has_all():
            return all(self.acknowledged[way] >= count for way, count in wanted.items())

        wait_until(lambda: has_all() or any(worker.done() for worker in self.workers), "each takes writes")

    def assert_linearizable(self):
        for number, key in enumerate(list(self.histories)):
            assert self.read(self.buckets[number % len(self.buckets)], "gateway", key) in (200, 404)
            assert anomaly(self.histories[key]) is None, key
        assert self.winners
        for key, values in self.winners.items():
            assert values == [self.buckets[0].get(key)]


@contextmanager
def racing(fleet):
    """Every gateway must be running at the end."""
    race = Race(fleet)
    with ThreadPoolExecutor(8) as threads:
        paths = ["direct"] * 2 + ["gateway"] * 4
        race.workers = [threads.submit(race.work, f"w{number}", path) for number, path in enumerate(paths)]
        race.workers.append(threads.submit(race.contend))
        try:
            race.wait_for_writes(fleet.gateways)
            yield race
            race.wait_for_writes(fleet.gateways)
        finally:
            race.ending.set()
    for worker in race.workers:
        worker.result()
    fleet.assert_sound()
    race.assert_linearizable()
