"""Other clients at work while a test causes a fault."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.objects import KIB, MIB, Bucket, assert_same
from harness.pool import PATHS
from harness.process import PATIENCE_S, wait_until

KEPT_OBJECTS = 4


@contextmanager
def mixed_load(pool):
    """Writes, reads and deletes on both paths. A fault may fail a write, but what was acknowledged must always read."""
    bucket, ending = Bucket(pool.gateway), threading.Event()
    acknowledged = dict.fromkeys(PATHS, 0)

    def work(path):
        chance, stored = random.Random(path), {}
        for number in itertools.takewhile(lambda _: not ending.is_set(), itertools.count()):
            key, data = f"{path}/{number}", chance.randbytes(chance.choice([1, 70 * KIB, 2 * MIB + 9]))
            with pool.crowfly.start("cp", "-", bucket.uri(key), "--path", path, "--size", str(len(data))) as writer:
                writer.communicate(data, PATIENCE_S)
            if writer.returncode == 0:
                stored[key] = data
                acknowledged[path] += 1
            if len(stored) > KEPT_OBJECTS:
                key = chance.choice(list(stored))
                bucket.delete_object(Key=key)
                del stored[key]
            output, _ = pool.crowfly.run("cat", *map(bucket.uri, stored), "--path", chance.choice(PATHS))
            assert_same(output, b"".join(stored.values()))

    def wait_for_writes():
        wanted = {path: count + 2 for path, count in acknowledged.items()}
        wait_until(
            lambda: any(worker.done() for worker in workers) or all(acknowledged[p] >= wanted[p] for p in PATHS),
            "both paths take writes",
        )

    with ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, path) for path in PATHS]
        try:
            wait_for_writes()
            yield
            wait_for_writes()
        finally:
            ending.set()
    for worker in workers:
        worker.result()
