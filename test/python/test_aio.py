"""crowfly.aio."""

import asyncio
import io
import pickle
import signal
import threading
from contextlib import aclosing, contextmanager
from pathlib import Path

import boto3
import crowfly.aio
import pytest
from botocore.exceptions import WaiterError
from comparing import Pair, arguments_for, comparable, crossing

from harness.objects import MIB, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until

DATA = random_bytes(3 * MIB)


def run(bucket, main, **options):
    """Calls main(s3, names) with a new client."""

    async def with_client():
        async with crowfly.aio.client("s3", **arguments_for(bucket.gateway), **options) as s3:
            return await main(s3, {"Bucket": bucket.name, "Key": "k"})

    return asyncio.run(with_client())


async def until(condition, what):
    await asyncio.to_thread(wait_until, condition, what)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_calls_give_what_the_blocking_client_gives(either_gateway, work):
    pair = Pair(either_gateway)

    async def main(s3, names):
        await s3.put_object(**names, Body=DATA, Metadata={"a": "b"})
        assert comparable(await s3.head_object(**names)) == comparable(pair.boto.head_object(**names))
        response = await s3.get_object(**names, Range="bytes=1-")
        async with response.pop("Body") as body:
            buffer = bytearray(2)
            assert (await body.read(1), await body.readinto(buffer), body.tell()) == (DATA[1:2], 2, 3)
            assert buffer + b"".join([chunk async for chunk in body]) == DATA[2:]
        assert comparable(response) == comparable(pair.ours.get_object(**names, Range="bytes=1-"), ["Body"])
        with pytest.raises(s3.exceptions.NoSuchKey):
            await s3.get_object(**names | {"Key": "absent"})

        assert (await s3.get_into(**names, Buffer=buffer, Offset=5, Length=2), buffer) == (2, DATA[5:7])
        assert await s3.get_ranges(**names, Ranges=[(9, 1), (0, 2)]) == [DATA[9:10], DATA[:2]]
        increments, target = [], io.BytesIO()
        await s3.download_file(**names, Filename=work / "file", Callback=increments.append)
        await s3.upload_file(work / "file", **names)
        await s3.upload_fileobj(io.BytesIO(DATA[1:]), **names)
        await s3.download_fileobj(**names, Fileobj=target)
        assert (sum(increments), comparable(target.getvalue())) == (len(DATA), comparable(DATA[1:]))
        assert s3.stats()["direct_write_bytes"] == 3 * len(DATA) - 1
        assert not hasattr(s3, "no_such_call")

    with crossing(either_gateway, 0):
        run(pair.bucket, main)


def test_lines_are_split_as_boto3_splits_them(bucket):
    bucket.put("k", b"one\r\ntwo\n\nthree\rlast")

    async def main(s3, names):
        for size in (1, 4, 100):
            body = (await s3.get_object(**names))["Body"]
            assert [line async for line in body.iter_lines(size)] == list(
                bucket.get_object(Key="k")["Body"].iter_lines()
            )

    run(bucket, main)


def test_iterators_paginators_and_waiters(bucket):
    keys = [f"{number}" for number in range(5)]
    for key in keys:
        bucket.put(key, key * 3)

    async def main(s3, names):
        assert [body async for body in s3.get_many(Bucket=bucket.name, Keys=keys)] == [k.encode() * 3 for k in keys]
        async with aclosing(s3.get_many(Bucket=bucket.name, Keys=["0", "absent"])) as bodies:
            assert await anext(bodies) == b"000"
            with pytest.raises(s3.exceptions.NoSuchKey):
                await anext(bodies)

        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket.name, PaginationConfig={"PageSize": 2})
        assert [page["KeyCount"] async for page in pages] == [2, 2, 1]
        assert [key async for key in pages.search("Contents[].Key")] == keys
        assert len((await pages.build_full_result())["Contents"]) == 5

        waiter, attempts = s3.get_waiter("object_exists"), []
        s3.meta.events.register("after-call.s3.HeadObject", lambda **_: attempts.append(1))
        with pytest.raises(WaiterError, match="Max attempts"):
            await waiter.wait(**names, WaiterConfig={"Delay": 0, "MaxAttempts": 3})
        assert len(attempts) == 3
        waiting = asyncio.create_task(waiter.wait(**names, WaiterConfig={"Delay": 0.01, "MaxAttempts": 10**6}))
        await s3.put_object(**names)  # It gets the one thread between two attempts.
        await waiting

    run(bucket, main, max_threads=1)


def test_readers_and_writers(bucket):
    async def main(s3, names):
        async with s3.open_writer(**names, ContentType="a/b") as writer:
            assert await asyncio.gather(writer.write(b"line\n"), writer.write(DATA)) == [5, len(DATA)]
            assert (writer.tell(), bucket.keys()) == (5 + len(DATA), [])
        async with s3.open_reader(**names) as reader:
            assert (reader.size, reader.etag) == (5 + len(DATA), (await writer.commit())["ETag"])
            assert await asyncio.gather(reader.readline(), reader.read(2)) == [b"line\n", DATA[:2]]
            buffer = bytearray(4)
            assert (await reader.seek(-3, io.SEEK_END), await reader.readinto(buffer)) == (reader.size - 3, 3)
            await reader.read_ranges_into([(0, memoryview(buffer)[3:])])
            assert (buffer, reader.tell()) == (DATA[-3:] + b"l", reader.size)
        assert reader.closed

        with pytest.raises(ZeroDivisionError):
            async with s3.open_writer(**names | {"Key": "failed"}) as writer:
                await writer.write(DATA)
                raise ZeroDivisionError
        writer = await s3.open_writer(**names | {"Key": "aborted"})
        await writer.abort()
        await writer.close()

    with crossing(bucket.gateway, 0):
        run(bucket, main)
    assert bucket.keys() == ["k"]


@pytest.mark.parametrize("failure", [ZeroDivisionError, asyncio.CancelledError])
@pytest.mark.parametrize("wrap", [lambda closing: closing, asyncio.shield], ids=["awaited", "in another task"])
def test_a_writer_closed_during_an_exception_leaves_the_old_object(bucket, caplog, failure, wrap):
    async def main(s3, names):
        await s3.put_object(**names, Body=b"old")
        writer = await s3.open_writer(**names)
        with pytest.raises(failure):
            try:
                await writer.write(b"half")
                raise failure
            finally:
                await wrap(writer.close())
        assert writer.closed
        return await (await s3.get_object(**names))["Body"].read()

    assert run(bucket, main) == b"old"
    assert "was not stored" in caplog.text


def test_a_writer_commits_inside_a_handler_that_opened_it_or_holds_its_whole_block(bucket):
    async def main(s3, names):
        earlier = await s3.open_writer(**names | {"Key": "earlier"})
        try:
            raise ZeroDivisionError
        except ZeroDivisionError:
            writer = await s3.open_writer(**names)
            await writer.write(b"saved")
            await writer.close()
            async with earlier:
                await earlier.write(b"saved")

    run(bucket, main)
    assert bucket.keys() == ["earlier", "k"]


def test_the_client_is_made_on_a_thread_and_pickles(bucket):
    class Watched(boto3.Session):
        def client(self, *positional, **arguments):
            self.thread = threading.current_thread()
            return super().client(*positional, **arguments)

    session = Watched()
    s3 = crowfly.aio.client("s3", session=session, **arguments_for(bucket.gateway))
    asyncio.run(s3.put_object(Bucket=bucket.name, Key="k", Body=b"data"))
    assert session.thread is not threading.current_thread()
    copy = pickle.loads(pickle.dumps(s3))
    assert asyncio.run(copy.get_ranges(Bucket=bucket.name, Key="k", Ranges=[(1, 2)])) == [b"at"]
    with pytest.raises(ValueError, match="sqs"):
        crowfly.aio.client("sqs")


class Gate(io.BytesIO):
    """A body whose reads wait until the loop lets them."""

    def __init__(self, data):
        super().__init__(data)
        self.reached, self.open = threading.Event(), threading.Event()

    def read(self, size=-1):
        self.reached.set()
        assert self.open.wait(PATIENCE_S)
        return super().read(size)


def test_threads_are_bounded_and_a_call_that_waits_for_one_can_be_cancelled(bucket):
    gates = [Gate(DATA) for _ in range(6)]

    async def main(s3, names):
        puts = [asyncio.create_task(s3.put_object(**names | {"Key": str(n)}, Body=g)) for n, g in enumerate(gates)]
        await until(lambda: gates[0].reached.is_set() and gates[1].reached.is_set(), "two have started")
        await cancel(puts.pop())
        assert [gate.reached.is_set() for gate in gates] == [True] * 2 + [False] * 4
        for gate in gates:
            gate.open.set()
        await asyncio.gather(*puts)

    before = set(threading.enumerate())
    run(bucket, main, max_threads=2)
    assert bucket.keys() == ["0", "1", "2", "3", "4"]
    started = set(threading.enumerate()) - before
    wait_until(lambda: not any(t.is_alive() for t in started if "crowfly-aio" in t.name), "its threads have ended")


@pytest.mark.parametrize(
    ("call", "path"), [("put_object", "auto"), ("upload_fileobj", "auto"), ("upload_fileobj", "gateway")]
)
def test_a_cancelled_upload_returns_once_it_has_let_go_of_its_body_and_stores_nothing(bucket, call, path):
    gate = Gate(DATA * 3)

    async def main(s3, names):
        task = asyncio.create_task(getattr(s3, call)(**names, **{"Body" if call == "put_object" else "Fileobj": gate}))
        await until(gate.reached.is_set, "it reads")
        for _ in range(3):
            task.cancel()
            await s3.list_buckets()
            assert not task.done()
        gate.open.set()
        await cancel(task)

    run(bucket, main, path=path)
    assert (bucket.keys(), bucket.list_multipart_uploads().get("Uploads")) == ([], None)


@pytest.fixture
def stalling(start_cluster):
    """A bucket with an object, and a way to make its device stop answering."""
    bucket, [target] = start_cluster(block_sizes=[4096])
    bucket.put("k", DATA)

    @contextmanager
    def stalled():
        suspend(target.process)
        wait_until(lambda: is_stopped(target.process.pid), "the target has stopped")
        try:
            yield
        finally:
            target.signal(signal.SIGCONT)

    return bucket, stalled


def is_stopped(pid):
    return all(
        stat.read_text().rpartition(")")[2].split()[0] == "T" for stat in Path(f"/proc/{pid}/task").glob("*/stat")
    )


async def started(s3, awaitable):
    """A task whose call has had time to reach the device, while the loop went on."""
    task = asyncio.ensure_future(awaitable)
    for _ in range(3):
        await s3.list_buckets()
    assert not task.done()
    return task


def test_a_cancelled_read_ends_though_its_device_is_silent_and_leaves_the_buffer_alone(stalling):
    bucket, stalled = stalling

    async def main(s3, names):
        buffer = bytearray(len(DATA))
        await s3.get_into(**names, Buffer=buffer)
        reader, body = await s3.open_reader(**names), (await s3.get_object(**names))["Body"]
        await reader.seek(5)
        with stalled():
            await cancel(await started(s3, s3.get_into(**names, Buffer=buffer)))
            await cancel(await started(s3, reader.readinto(buffer)))
            await cancel(await started(s3, reader.read(10)))
            await cancel(await started(s3, body.read()))
            await cancel(await started(s3, anext(s3.get_many(Bucket=bucket.name, Keys=["k", "k"]))))
            buffer[:] = bytes(len(DATA))
        assert (reader.tell(), comparable(await reader.read())) == (5, comparable(DATA[5:]))
        assert not any(buffer)
        assert s3.stats()["fallbacks"] == {}, "a read went on until its device timed out"
        with pytest.raises(ValueError, match="cancelled"):
            await body.read()

    run(bucket, main)


def test_a_cancelled_writer_does_not_commit(stalling):
    bucket, stalled = stalling

    async def main(s3, names):
        async def write(key, written, then):
            async with s3.open_writer(**names | {"Key": key}) as writer:
                await writer.write(DATA)
                written.set()
                await then.wait()

        written = asyncio.Event()
        task = asyncio.create_task(write("between writes", written, asyncio.Event()))
        await written.wait()
        await cancel(task)

        for key, last in [("in a write", lambda w: w.write(DATA * 2)), ("in its commit", lambda w: w.commit())]:
            with pytest.raises(ValueError, match="cancelled"):
                async with s3.open_writer(**names | {"Key": key}) as writer:
                    await writer.write(DATA)
                    with stalled():
                        await cancel(await started(s3, last(writer)))

    run(bucket, main)
    assert bucket.keys() == ["k"]
