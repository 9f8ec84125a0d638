"""GPU memory, with the real driver. test/python has the faults that only a mock of it can produce."""

import asyncio
import mmap
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import crowfly
import pytest
import torch
from crowfly import aio
from crowfly.fsspec import CrowflyFileSystem
from device import DEVICE, as_array, bytes_of, fill_late, zeros

from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S

DATA = random_bytes(41 * MIB + 123)

either_form = pytest.mark.parametrize("form", [lambda tensor: tensor, as_array], ids=["tensor", "array"])


@pytest.fixture(scope="module")
def stored(gateway):
    bucket = Bucket(gateway)
    bucket.put("weights", DATA)
    return {"Bucket": bucket.name, "Key": "weights"}


def written(s3, bucket, source):
    with s3.open_writer(Bucket=bucket.name, Key="copy") as writer:
        writer.write(source)
    return bucket.get("copy")


@either_form
@pytest.mark.parametrize("path", ["direct", "gateway"])
def test_an_object_larger_than_the_stages_goes_to_the_device_and_back(connect, gateway, bucket, stored, path, form):
    s3, tensor = connect(gateway, path), zeros(len(DATA))
    assert s3.get_into(**stored, Buffer=form(tensor)) == len(DATA)
    assert_same(bytes_of(tensor), DATA)
    with s3.open_writer(Bucket=bucket.name, Key="copy") as writer:
        writer.write(b"head")
        assert writer.write(form(tensor)) == len(DATA)
        tensor.zero_()
        writer.write(b"tail")
    assert_same(bucket.get("copy"), b"head" + DATA + b"tail")


@either_form
def test_a_range_fills_the_start_of_a_view_and_nothing_around_it(s3, stored, form):
    tensor = zeros(900)
    assert s3.get_into(**stored, Buffer=form(tensor[3:803]), Offset=4 * MIB - 7, Length=700) == 700
    assert bytes_of(tensor) == bytes(3) + DATA[4 * MIB - 7 :][:700] + bytes(197)


def test_readinto_continues_from_the_position_and_stops_at_the_end(s3, stored):
    tensor = zeros(1000)
    with s3.open_reader(**stored) as reader:
        reader.read(5)
        assert (reader.readinto(tensor), reader.tell(), bytes_of(tensor)) == (1000, 1005, DATA[5:1005])
        reader.seek(-10, 2)
        assert (reader.readinto(tensor), bytes_of(tensor[:10])) == (10, DATA[-10:])
        assert reader.readinto(tensor) == 0


def test_small_ranges_go_to_every_device_and_to_the_host_in_one_call(s3, stored):
    devices = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    tensors = {number * 70_001: zeros(KIB + number).to(devices[number % len(devices)]) for number in range(300)}
    on_host, pinned = bytearray(100), torch.zeros(100, dtype=torch.uint8, pin_memory=True)
    with s3.open_reader(**stored) as reader:
        reader.read_ranges_into([*tensors.items(), (3, on_host), (7, pinned), (0, zeros(0))])
    assert [offset for offset, tensor in tensors.items() if bytes_of(tensor) != DATA[offset:][: len(tensor)]] == []
    assert (on_host, bytes_of(pinned)) == (DATA[3:103], DATA[7:107])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.complex64], ids=str)
def test_a_parameter_of_any_dtype_is_read_and_written(s3, stored, bucket, dtype):
    tensor = zeros(2, 2048).view(dtype).requires_grad_()
    assert s3.get_into(**stored, Buffer=tensor, Length=4096) == 4096
    assert bytes_of(tensor) == written(s3, bucket, tensor) == DATA[:4096]


@pytest.mark.parametrize("view", [torch.t, torch.conj], ids=["transposed", "conjugated"])
def test_a_view_is_written_as_its_values_and_is_no_destination(s3, stored, bucket, view):
    values = torch.complex(torch.arange(6.0), torch.ones(6)).reshape(2, 3)
    tensor = view(values.to(DEVICE))
    assert written(s3, bucket, tensor) == bytes_of(view(values))
    with pytest.raises(ValueError, match="not contiguous"):
        s3.get_into(**stored, Buffer=tensor, Length=8)


@pytest.mark.parametrize("kind", ["default", "current", "named by the array"])
def test_work_that_the_callers_stream_holds_comes_first(s3, stored, bucket, kind):
    stream = torch.cuda.default_stream() if kind == "default" else torch.cuda.Stream()
    tensor = zeros(100)
    buffer = as_array(tensor, version=3, stream=stream.cuda_stream) if kind == "named by the array" else tensor
    s3.get_into(**stored, Buffer=buffer, Length=100)  # Pinning the first stage may itself wait for the device.
    with torch.cuda.stream(stream):
        fill_late(tensor, "k")
        assert written(s3, bucket, buffer) == b"k" * 100
        fill_late(tensor, "x")
        s3.get_into(**stored, Buffer=buffer, Length=100)
    torch.cuda.synchronize()
    assert bytes_of(tensor) == DATA[:100]


def test_calls_that_run_on_other_threads_wait_for_the_callers_stream(s3, gateway, stored, bucket):
    tensor = zeros(4096)
    keys = {"aws_access_key_id": gateway.access_key, "aws_secret_access_key": gateway.secret_key}

    async def run():
        async with aio.client("s3", endpoint_url=gateway.url, **keys) as s3, s3.open_reader(**stored) as reader:
            for read in (
                lambda: s3.get_into(**stored, Buffer=tensor, Length=4096),
                lambda: reader.readinto(tensor),
                lambda: reader.read_ranges_into([(0, tensor)]),
            ):
                fill_late(tensor, "x")
                await read()
                assert bytes_of(tensor) == DATA[:4096]
            async with s3.open_writer(Bucket=bucket.name, Key="awaited") as writer:
                fill_late(tensor, "a")
                await writer.write(tensor)

    with torch.cuda.stream(torch.cuda.Stream()):
        asyncio.run(run())
        fill_late(tensor, "p")
        CrowflyFileSystem(client=s3).pipe({f"{bucket.name}/piped": tensor, f"{bucket.name}/other": b""})
    assert (bucket.get("awaited"), bucket.get("piped")) == (b"a" * 4096, b"p" * 4096)


def test_transfers_leave_another_threads_graph_capture_whole(s3, stored, bucket):
    tensor, counter, graph = zeros(len(DATA)), zeros(1), torch.cuda.CUDAGraph()

    def read_and_write():
        s3.get_into(**stored, Buffer=tensor)
        return written(s3, bucket, tensor)

    with ThreadPoolExecutor(1) as thread, torch.cuda.graph(graph):
        counter += 1
        assert_same(thread.submit(read_and_write).result(), DATA)
        counter += 2
    graph.replay()
    assert counter.item() == 3


def test_a_call_on_the_stream_that_is_being_captured_is_refused_and_leaves_the_graph_whole(s3, stored):
    tensor, counter, graph = zeros(16), zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
        with pytest.raises(RuntimeError, match="being captured"):
            s3.get_into(**stored, Buffer=tensor, Length=16)
    graph.replay()
    assert counter.item() == 1


def test_damaged_bytes_never_reach_the_device(connect, start_gateway):
    gateway = start_gateway("--embedded-size", "128MiB")
    bucket, data = Bucket(gateway), DATA[: 9 * MIB]
    bucket.put("weights", data)
    with open(gateway.device_file, "r+b") as file, mmap.mmap(file.fileno(), 0) as device:
        place = device.find(data[5 * MIB :][:64])
        device[place : place + 64] = b"!" * 64
    tensor = zeros(len(data))
    with pytest.raises(crowfly.CorruptError):
        connect(gateway).get_into(Bucket=bucket.name, Key="weights", Buffer=tensor)
    assert bytes_of(tensor[5 * MIB :][:64]) == bytes(64)


def test_an_address_that_the_driver_does_not_know_is_refused_and_harms_nothing(s3, stored):
    tensor = zeros(16)
    with pytest.raises(ValueError, match="knows no memory"):
        s3.get_into(**stored, Buffer=as_array(tensor, data=(8, False)), Length=4)
    s3.get_into(**stored, Buffer=tensor, Length=16)
    assert bytes_of(tensor) == DATA[:16]


def test_more_threads_than_stages_all_finish(s3, stored):
    tensors = [zeros(4 * MIB + 1) for _ in range(24)]

    def read(number):
        s3.get_into(**stored, Buffer=tensors[number], Offset=number * MIB, Length=4 * MIB + 1)

    with ThreadPoolExecutor(len(tensors)) as threads:
        list(threads.map(read, range(len(tensors))))
    for number, tensor in enumerate(tensors):
        assert_same(bytes_of(tensor), DATA[number * MIB :][: 4 * MIB + 1])


def test_a_forked_child_is_told_to_spawn_and_can_still_read_to_the_host(s3, stored):
    tensor = zeros(10)
    array = as_array(tensor)
    s3.get_into(**stored, Buffer=array, Length=10)

    def child():
        with pytest.raises(RuntimeError, match="spawn"):
            s3.get_into(**stored, Buffer=array, Length=10)
        assert s3.get_ranges(**stored, Ranges=[(0, 10)]) == [DATA[:10]]

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(PATIENCE_S)
    assert process.exitcode == 0
    s3.get_into(**stored, Buffer=array, Offset=10, Length=10)
    assert bytes_of(tensor) == DATA[10:20]
