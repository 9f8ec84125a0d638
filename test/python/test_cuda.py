"""GPU memory, against a mock of the driver and the real gateway."""

import asyncio
import mmap
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import crowfly
import pytest
from crowfly import aio
from crowfly._boto3.plain_reads import PlainHandle
from crowfly._boto3.plain_writes import PlainUpload
from crowfly._core.cuda.buffer import device_buffer
from crowfly._core.handles import Name
from crowfly._core.reader import read_into
from crowfly._core.writer import Writer
from mock_cuda import PROGRAMS_OWN_CONTEXT, SECOND_DEVICE, Array, gpu  # noqa: F401

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes

# ruff: noqa: F811

DATA = random_bytes(41 * MIB + 123)


@pytest.fixture(scope="module")
def stored(gateway):
    bucket = Bucket(gateway)
    bucket.put("weights", DATA)
    yield {"Bucket": bucket.name, "Key": "weights"}
    bucket.delete_object(Key="weights")


def assert_at_rest(gpu, context=-1):
    assert (gpu["queued"], gpu.context(), gpu.capture_mode()) == (0, context, 0)
    assert (gpu["streams"], gpu["events"], gpu["ruined_captures"]) == (0, 0, 0)


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_an_object_larger_than_the_stages_goes_to_the_device_and_back(gpu, connect, gateway, bucket, stored, path):
    s3, array = connect(gateway, path=path), Array(len(DATA))
    assert s3.get_into(**stored, Buffer=array) == len(DATA)
    assert_same(array.memory, DATA)
    with s3.open_writer(Bucket=bucket.name, Key="copy") as writer:
        writer.write(b"head")
        assert writer.write(array) == len(DATA)
        array.memory[:] = bytes(len(DATA))
        writer.write(b"tail")
    assert_same(bucket.get("copy"), b"head" + DATA + b"tail")
    assert_at_rest(gpu)


def test_a_range_fills_the_start_of_the_buffer_and_no_more(gpu, s3, stored):
    array = Array(b"x" * 800, shape=(10, 10), typestr="<f8")
    assert s3.get_into(**stored, Buffer=array, Offset=4 * MIB - 7, Length=700) == 700
    assert array.memory == DATA[4 * MIB - 7 :][:700] + b"x" * 100


def test_a_read_goes_on_while_another_thread_captures_a_graph(gpu, s3, stored):
    array = Array(100)
    gpu["capturing_elsewhere"] = 1
    s3.get_into(**stored, Buffer=array, Length=100)
    assert array.memory == DATA[:100]
    assert_at_rest(gpu)


def test_readinto_continues_from_the_position_and_stops_at_the_end(gpu, s3, stored):
    array = Array(1000)
    with s3.open_reader(**stored) as reader:
        reader.read(5)
        assert (reader.readinto(array), reader.tell(), array.memory) == (1000, 1005, DATA[5:1005])
        reader.seek(-10, 2)
        assert (reader.readinto(array), array.memory[:10]) == (10, DATA[-10:])
        assert reader.readinto(array) == 0
        assert reader.readinto(Array(0)) == 0


def test_small_ranges_on_several_devices_share_a_stage(gpu, s3, stored):
    kinds = [{}, {"context": SECOND_DEVICE, "hides_context": True}, {"context": PROGRAMS_OWN_CONTEXT}]
    arrays = {number * 70_001: Array(KIB + number, **kinds[number % 3]) for number in range(300)}
    on_host = bytearray(100)
    gpu.set_context(SECOND_DEVICE)
    with s3.open_reader(**stored) as reader:
        reader.read_ranges_into([*arrays.items(), (3, on_host), (0, Array(0))])
    assert all(array.memory == DATA[offset : offset + len(array.memory)] for offset, array in arrays.items())
    assert on_host == DATA[3:103]
    assert gpu["synchronisations"] == 3, "one stage, in each context"
    assert_at_rest(gpu, SECOND_DEVICE)


@pytest.mark.parametrize("kind", ["unnamed", "legacy", "per-thread", "own"])
def test_work_that_the_callers_stream_holds_comes_first(gpu, s3, stored, bucket, kind):
    stream = {"unnamed": None, "legacy": 1, "per-thread": 2, "own": gpu.stream(SECOND_DEVICE)}[kind]
    array = Array(100, SECOND_DEVICE, stream=stream)
    gpu.launch_fill(stream, SECOND_DEVICE, array.address, 100, ord("k"))
    with s3.open_writer(Bucket=bucket.name, Key="result") as writer:
        writer.write(array)
    assert bucket.get("result") == b"k" * 100
    gpu.launch_fill(stream, SECOND_DEVICE, array.address, 100, 0)
    s3.get_into(**stored, Buffer=array, Length=100)
    assert (gpu["queued"], array.memory) == (0, DATA[:100])


@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_reads_that_were_started_may_be_awaited_in_any_order_or_cancelled(gpu, connect, gateway, stored, path):
    handle = connect(gateway, path=path)._store.open(Name(*stored.values()))
    arrays, on_host = [Array(17 * MIB) for _ in range(5)], bytearray(100)
    cancelled, *others = [handle.start([(at, device_buffer(array, True))]) for at, array in enumerate(arrays)]
    mixed = handle.start([(9, memoryview(on_host)), (7, device_buffer(small := Array(10), True))])
    cancelled.cancel()
    arrays[0].memory[:] = bytes(17 * MIB)
    for pending in (mixed, *reversed(others)):
        pending.wait()
    assert (on_host, small.memory) == (DATA[9:109], DATA[7:17])
    for at, array in enumerate(arrays):
        assert_same(array.memory, DATA[at : at + 17 * MIB] if at else bytes(17 * MIB))
    assert_at_rest(gpu)


def test_a_cancelled_task_stops_waiting_for_a_busy_stream(gpu, gateway, stored):
    array = Array(100)
    keys = {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}

    async def run():
        async with aio.client("s3", endpoint_url=gateway.url, **keys) as s3:
            task = asyncio.create_task(s3.get_into(**stored, Buffer=array, Length=100))
            while not gpu["unready_polls"] and not task.done():
                await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert (gpu["copies"], gpu["queued"]) == (0, 1)
            gpu["stalled"] = 0
            await s3.get_into(**stored, Buffer=array, Length=100)

    gpu["stalled"] = 1
    gpu.launch_fill(None, 0, array.address, 100, 0)
    asyncio.run(run())
    assert array.memory == DATA[:100]


def test_boto3s_handles_and_uploads_take_gpu_memory_too(gpu, connect, gateway, bucket, stored):
    s3, array = connect(gateway, path="gateway"), Array(20 * MIB + 1)
    handle = PlainHandle(s3._store, Name(*stored.values()))
    gpu["capturing_elsewhere"] = 1
    gpu.launch_fill(None, 0, array.address, 100, 0)
    read_into(handle, [(3, device_buffer(array, True))])
    gpu.launch_fill(None, 0, array.address, 100, ord("k"))
    with Writer(PlainUpload(s3._store, None, {"Bucket": bucket.name, "Key": "copy"}), "copy") as writer:
        writer.write(b"head")
        writer.write(array)
    assert_same(bucket.get("copy"), b"head" + b"k" * 100 + DATA[103 : 20 * MIB + 4])
    with pytest.raises(ValueError, match="knows no memory"):
        read_into(handle, [(0, device_buffer(Array(4, data=(8, False)), True))])
    gpu["fail_copy"] = gpu["copies"] + 1
    with pytest.raises(RuntimeError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        read_into(handle, [(0, device_buffer(array, True))])
    assert_at_rest(gpu)


def test_damaged_bytes_never_reach_the_device(gpu, connect, start_gateway):
    gateway = start_gateway("--embedded-size", "128MiB")
    bucket, data = Bucket(gateway), DATA[: 9 * MIB]
    bucket.put("weights", data)
    with open(gateway.device_file, "r+b") as file, mmap.mmap(file.fileno(), 0) as device:
        place = device.find(data[5 * MIB :][:64])
        device[place : place + 64] = b"!" * 64
    array = Array(len(data))
    with pytest.raises(crowfly.CorruptError):
        connect(gateway, path="direct").get_into(Bucket=bucket.name, Key="weights", Buffer=array)
    assert_same(array.memory, data[: 4 * MIB] + bytes(5 * MIB))
    assert_at_rest(gpu)


@pytest.mark.parametrize("number", [1, 3, 11])
def test_a_failed_copy_is_named_and_stores_nothing(gpu, s3, stored, bucket, number):
    array = Array(len(DATA))
    gpu["fail_copy"] = number
    with pytest.raises(RuntimeError, match="cuMemcpyHtoDAsync_v2 failed with CUDA_ERROR_ILLEGAL_ADDRESS"):
        s3.get_into(**stored, Buffer=array)
    gpu["copies"] = 0
    writer = s3.open_writer(Bucket=bucket.name, Key="copy")
    with pytest.raises(RuntimeError, match="cuMemcpyDtoHAsync_v2"):
        writer.write(array)
    with pytest.raises(ValueError):
        writer.commit()
    assert bucket.keys() == []
    assert_at_rest(gpu)


@pytest.mark.parametrize("presses", [1, 3])
@pytest.mark.parametrize("direction", ["read", "write"])
def test_ctrl_c_at_any_call_of_the_driver_leaves_nothing_running(gpu, s3, stored, bucket, direction, presses):
    array = Array(4 * MIB + 1)

    def transfer():
        if direction == "read":
            s3.get_into(**stored, Buffer=array, Length=len(array.memory))
        else:
            with s3.open_writer(Bucket=bucket.name, Key="copy") as writer:
                writer.write(array)

    transfer()
    gpu["calls"] = 0
    transfer()
    bucket.delete_object(Key="copy")
    for number in range(1, gpu["calls"] + 1):
        gpu["calls"], gpu["interrupt_from"], gpu["interrupt_until"] = 0, number, number + presses
        with pytest.raises(KeyboardInterrupt):
            transfer()
        assert_at_rest(gpu)
    assert number > 10 and bucket.keys() == []


def test_more_threads_than_stages_all_finish(gpu, s3, stored):
    def read(number):
        array = Array(4 * MIB + 1, number % 3)
        s3.get_into(**stored, Buffer=array, Offset=number * MIB, Length=len(array.memory))
        return array, gpu.context()

    with ThreadPoolExecutor(24) as threads:
        results = list(threads.map(read, range(24)))
    for number, (array, context) in enumerate(results):
        assert (array.memory == DATA[number * MIB :][: 4 * MIB + 1], context) == (True, -1)
    assert_at_rest(gpu)


def test_a_forked_child_is_told_to_spawn_and_can_still_read_to_the_host(gpu, s3, stored):
    array = Array(10)
    s3.get_into(**stored, Buffer=array, Length=10)

    def child():
        with pytest.raises(RuntimeError, match="spawn"):
            s3.get_into(**stored, Buffer=array, Length=10)
        assert s3.get_ranges(**stored, Ranges=[(0, 10)]) == [DATA[:10]]

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    s3.get_into(**stored, Buffer=array, Offset=10, Length=10)
    assert array.memory == DATA[10:20]


@pytest.mark.parametrize(
    ("interface", "error", "message"),
    [
        ({"data": (8, True)}, TypeError, "read-only"),
        ({"shape": (4, 4), "strides": (1, 4)}, ValueError, "not contiguous"),
        ({"shape": (8,), "strides": (2,)}, ValueError, "not contiguous"),
        ({"mask": "any"}, TypeError, "masked"),
        ({"typestr": "|O8"}, TypeError, "not a run of bytes"),
        ({"data": (8, False)}, ValueError, "knows no memory"),
    ],
)
def test_a_bad_destination_is_refused_before_any_copy(gpu, s3, stored, interface, error, message):
    with pytest.raises(error, match=message):
        s3.get_into(**stored, Buffer=Array(16, **interface), Length=4)
    assert gpu["copies"] == 0


@pytest.mark.parametrize(
    ("interface", "size"),
    [
        ({"shape": (), "typestr": "<c16"}, 16),
        ({"shape": (2, 1, 3), "typestr": "<f2", "strides": (6, 999, 2)}, 12),
        ({"shape": (2,), "typestr": "<M8[ns]"}, 16),
        ({"shape": (2,), "typestr": "<U2"}, 16),
        ({"shape": (0, 3), "strides": (1, 7), "data": (0, False)}, 0),
    ],
)
def test_an_arrays_size_is_in_bytes(gpu, s3, stored, interface, size):
    with s3.open_reader(**stored) as reader:
        assert reader.readinto(Array(16, **interface)) == size


def test_the_driver_is_needed_only_by_gpu_memory(gateway, stored, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    script = """
import sys, types, crowfly
s3, place = crowfly.client("s3"), {"Bucket": sys.argv[1], "Key": "weights", "Length": 4}
print(s3.get_into(**place, Buffer=bytearray(4)), "torch" in sys.modules)
interface = {"shape": (4,), "typestr": "|u1", "data": (8, False)}
s3.get_into(**place, Buffer=types.SimpleNamespace(__cuda_array_interface__=interface))
"""
    variables = gateway.client_environment() | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": ":".join(sys.path)}
    run = subprocess.run(
        [sys.executable, "-c", script, stored["Bucket"]], env=variables, capture_output=True, text=True
    )
    assert run.stdout == "4 False\n"
    assert "RuntimeError: GPU memory needs NVIDIA's CUDA driver" in run.stderr
