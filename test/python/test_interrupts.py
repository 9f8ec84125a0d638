"""What happens while a call waits: other threads, signals, and the end of the process."""

import signal
import sys
import threading

import pytest

from harness.objects import MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, suspend, wait_until
from harness.target import target_flags

DATA = random_bytes(6 * MIB)

# The test stops a server when this has used it, and signals when another thread has seen the call under way.
STALLED = """
    import io, os, signal, sys, threading, time
    import crowfly

    s3, name = crowfly.client("s3"), {{"Bucket": sys.argv[1], "Key": "key"}}
    buffer = bytearray(6 << 20)
    s3.get_into(**name, Buffer=buffer)
    s3.put_object(Bucket=name["Bucket"], Key="warm", Body=buffer)
    reader, writer = s3.open_reader(**name), s3.open_writer(Bucket=name["Bucket"], Key="new")
    writer.write(buffer)
    {setup}

    def call():
        {call}

    def say_when_stalled(thread):
        last, repeats = None, 0
        while repeats < 10:
            frame = sys._current_frames()[thread.ident]
            place = frame.f_code, frame.f_lasti
            last, repeats = place, repeats + 1 if place == last and "crowfly" in frame.f_code.co_filename else 0
            time.sleep(0.02)
        print("stalled", flush=True)

    print("ready", flush=True)
    input()
    {run}
"""
ON_MAIN_THREAD = """threading.Thread(target=say_when_stalled, args=[threading.current_thread()], daemon=True).start()
    try:
        call()
        print("returned", flush=True)
    except KeyboardInterrupt:
        buffer[:] = bytes(len(buffer))
        print("interrupted", flush=True)
    input()
    print("touched" if any(buffer) else "untouched", s3.get_ranges(**name, Ranges=[(0, 4)])[0].hex())"""
CALLS = {
    "get_into": "s3.get_into(**name, Buffer=buffer)",
    "get_object": 's3.get_object(**name)["Body"].read()',
    "get_many": 'list(s3.get_many(Bucket=name["Bucket"], Keys=["key"] * 9))',
    "download": "s3.download_fileobj(*name.values(), io.BytesIO())",
    "readinto": "reader.readinto(buffer)",
    "lines": "list(reader)",
    "put_object": "s3.put_object(**name, Body=buffer)",
    "write": "[writer.write(buffer) for _ in range(20)]",
}


@pytest.fixture
def cluster(start_target, start_gateway):
    target = start_target(size="512MiB")
    bucket = Bucket(start_gateway(*target_flags([target]), "--drain-timeout", "1s"))
    bucket.put("key", DATA)
    return bucket, target


def tell(process):
    process.stdin.write("\n")
    process.stdin.flush()


def hear(process, expected):
    line = process.stdout.readline()
    assert line == f"{expected}\n", line or process.stderr.read()


def stall(start_python, bucket, servers, call, run=ON_MAIN_THREAD, setup=""):
    """Getting here shows that the waiting call has released the GIL."""
    process = start_python(bucket.gateway, STALLED.format(call=call, run=run, setup=setup), bucket.name)
    hear(process, "ready")
    for server in servers:
        suspend(server.process)
    tell(process)
    hear(process, "stalled")
    return process


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_ends_a_call_to_silent_servers_and_frees_its_buffer(start_python, cluster, call):
    bucket, target = cluster
    process = stall(start_python, bucket, [target, bucket.gateway], CALLS[call])
    process.send_signal(signal.SIGINT)
    hear(process, "interrupted")
    for server in (target, bucket.gateway):
        server.signal(signal.SIGCONT)
    assert_same(bucket.get("key"), DATA)
    tell(process)
    hear(process, f"untouched {DATA[:4].hex()}")
    assert (process.wait(PATIENCE_S), bucket.keys()) == (0, ["key", "warm"])


def test_a_handler_that_does_not_raise_runs_at_once_and_the_call_goes_on(start_python, cluster):
    bucket, target = cluster
    setup = "signal.signal(signal.SIGTERM, lambda *_: print(s3.open_reader(**name).size, flush=True))"
    process = stall(start_python, bucket, [target], CALLS["get_into"], setup=setup)
    process.terminate()
    hear(process, len(DATA))
    target.signal(signal.SIGCONT)
    hear(process, "returned")


@pytest.mark.parametrize("call", ["get_into", "write"])
def test_the_process_ends_though_a_daemon_thread_waits_for_silent_servers(start_python, cluster, call):
    bucket, target = cluster
    run = "(thread := threading.Thread(target=call, daemon=True)).start(); say_when_stalled(thread)"
    process = stall(start_python, bucket, [target, bucket.gateway], CALLS[call], run=run)
    # Well inside the device timeout, and the server's.
    assert process.wait(25) == 0, process.stderr.read()


def test_the_process_ends_cleanly_amid_io_and_leaves_no_space_behind(start_python, cluster):
    bucket, _ = cluster
    source = """
        import itertools, sys, threading
        import crowfly

        s3, name = crowfly.client("s3"), {"Bucket": sys.argv[1], "Key": "key"}
        bodies, reader = s3.get_many(Bucket=name["Bucket"], Keys=itertools.repeat("key")), s3.open_reader(**name)
        next(bodies), [reader.read(100_000) for _ in range(30)]
        busy = threading.Barrier(4)

        def read():
            buffer, writer = bytearray(6 << 20), s3.open_writer(**name)
            writer.write(buffer)
            busy.wait()
            while True:
                s3.get_into(**name, Buffer=buffer)

        for _ in range(3):
            threading.Thread(target=read, daemon=True).start()
        busy.wait()
    """
    for _ in range(3):
        process = start_python(bucket.gateway, source, bucket.name)
        assert (process.communicate(timeout=PATIENCE_S)[1], process.returncode) == ("", 0)
    assert_same(bucket.get("key"), DATA)
    bucket.gateway.restart()
    assert (bucket.gateway.space("reserved"), bucket.gateway.ever_quarantined()) == (0, 0)


def test_a_buffer_cannot_be_resized_or_freed_during_a_read(connect, cluster):
    bucket, target = cluster
    s3, buffer = connect(bucket.gateway), bytearray(len(DATA))
    reader = s3.open_reader(Bucket=bucket.name, Key="key")
    reader.read(1)
    suspend(target.process)
    view = memoryview(buffer)
    thread = threading.Thread(target=reader.read_ranges_into, args=[[(0, view)]])
    thread.start()
    wait_until(lambda: innermost_call(thread) == "call", "the read is under way")
    view.release()
    with pytest.raises(BufferError):
        buffer.clear()
    target.signal(signal.SIGCONT)
    thread.join()
    assert_same(buffer, DATA)
    buffer.clear()


def innermost_call(thread):
    return sys._current_frames()[thread.ident].f_code.co_name
