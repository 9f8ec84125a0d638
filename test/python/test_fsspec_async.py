"""The file system's coroutines."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec.asyn
import pytest
from comparing import crossing
from crowfly.fsspec import CrowflyFileSystem
from file_systems import fs, options, top  # noqa: F401
from fsspec.implementations.reference import ReferenceFileSystem

from harness.objects import MIB, assert_same, random_bytes
from harness.process import PATIENCE_S

# ruff: noqa: F811

DATA = random_bytes(2 * MIB)


def test_the_coroutines_move_list_and_remove_files(options, bucket, top, work):
    async def main():
        fs = CrowflyFileSystem(**options, asynchronous=True)
        session = await fs.set_session()
        await asyncio.gather(*(fs._pipe_file(f"{top}/a/{number}", DATA[number:]) for number in range(3)))
        assert await fs._cat_file(f"{top}/a/1", start=-2) == DATA[-2:]
        found, missing = await fs._cat_ranges([f"{top}/a/2", f"{top}/a/9"], [0, 0], [4, 4], batch_size=2)
        assert (found, type(missing)) == (DATA[2:6], FileNotFoundError)
        await fs._get(f"{top}/a/", str(work), recursive=True)
        await fs._put(f"{work}/", f"{top}/b/", recursive=True)
        await fs._pipe({f"{top}/a/0": b"replaced", f"{top}/c": b"replaced"})
        assert await fs._cat(f"{top}/c") == b"replaced"
        await fs._copy(f"{top}/b/0", f"{top}/c")
        await fs._rm(f"{top}/a", recursive=True)
        assert [files async for _, _, files in fs._walk(top)] == [["c"], ["0", "1", "2"]]
        assert (await fs._exists(f"{top}/a"), await fs._sizes([f"{top}/b/2"])) == (False, [len(DATA) - 2])
        await session.close()

    with crossing(bucket.gateway, 0):
        asyncio.run(main())
    assert_same(bucket.get("c"), DATA)


def test_a_name_is_removed_as_a_pattern_only_when_the_coroutine_is_told_to(fs, bucket, top):
    for key in ("run1/a", "run2", "x[1]/a"):
        bucket.put(key, b"")
    for name, recursive in [("run[1]", True), ("run*", True), ("run?", False)]:
        with pytest.raises(FileNotFoundError):
            asyncio.run(fs._rm(f"{top}/{name}", recursive=recursive))
    asyncio.run(fs._rm(f"{top}/x[1]", recursive=True))
    assert bucket.keys() == ["run1/a", "run2"]
    asyncio.run(fs._rm(f"{top}/run[1]", recursive=True, glob=True))
    assert bucket.keys() == ["run2"]


def test_no_coroutine_of_fsspecs_is_left_to_other_rules():
    ours = {name for kind in CrowflyFileSystem.__mro__ if kind.__module__.startswith("crowfly") for name in vars(kind)}
    theirs = {name for name, _ in inspect.getmembers(fsspec.asyn.AsyncFileSystem, inspect.iscoroutinefunction)}
    assert {name for name in theirs if name[1:] in ours} <= ours
    assert all(inspect.iscoroutinefunction(getattr(CrowflyFileSystem, name)) for name in theirs)


def test_a_call_does_not_hold_up_the_event_loop(fs, bucket, top):
    bucket.put("file", b"data")
    loop_ran = threading.Event()
    waited = []
    fs = CrowflyFileSystem(**fs.storage_options, skip_instance_cache=True)
    fs.client.meta.events.register("before-call.s3", lambda **_: waited.append(loop_ran.wait(PATIENCE_S)))

    async def main():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await fs._info(f"{top}/file")

    assert (asyncio.run(main())["size"], waited) == (4, [True])


def test_a_file_is_stored_only_if_its_writing_ends_well(fs, bucket, top):
    async def fail_in_a_block():
        async with await fs.open_async(f"{top}/file", "wb") as file:
            await file.write(b"part")
            raise KeyError

    async def fail_before_finally():
        file = await fs.open_async(f"{top}/file", "wb")
        try:
            await file.write(b"part")
            raise KeyError
        finally:
            await file.close()

    async def main():
        async with await fs.open_async(f"{top}/file", "wb") as file:
            await file.write(DATA)
        for failing in (fail_in_a_block, fail_before_finally):
            with pytest.raises(KeyError):
                await failing()
        async with await fs.open_async(f"{top}/file") as file:
            return file.seek(5), await file.read(), file.size

    assert asyncio.run(main()) == (5, DATA[5:], len(DATA))


def test_fsspecs_wrappers_drive_it_from_blocking_code(options, fs, bucket, top, tmp_path):
    bucket.put("file", DATA)
    references = ReferenceFileSystem({"piece": [f"crowfly://{top}/file", 3, 4]}, fs=fs)
    assert (references.cat_file("piece"), references.cat(["piece"])) == (DATA[3:7], {"piece": DATA[3:7]})
    assert fsspec.filesystem("dir", path=top, fs=fs).cat_file("file", 0, 3) == DATA[:3]
    cache = {"simplecache": {"cache_storage": str(tmp_path)}}
    with fsspec.open(f"simplecache::crowfly://{top}/file", crowfly=options, **cache) as file:
        assert_same(file.read(), DATA)


def test_a_transaction_does_not_take_another_threads_files(options, fs, bucket, top):
    with ThreadPoolExecutor(1) as thread, pytest.raises(KeyError), fs.transaction:
        thread.submit(lambda: CrowflyFileSystem(**options).pipe(f"{top}/other", b"kept")).result()
        raise KeyError
    assert bucket.keys() == ["other"]
