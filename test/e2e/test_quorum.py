"""Two copies of a catalog never both answer, whichever devices each can reach."""

import shutil
import signal
import types
from contextlib import ExitStack

import pytest

from harness.gateway import Gateway
from harness.objects import Bucket
from harness.pool import devices_of
from harness.process import StartRefused, suspend, wait_until
from harness.recovery import keep_a_copy, lose, put_back, restore
from harness.relays import Relay
from harness.target import target_flags

NO_QUORUM = r"too few devices answer.*--sole-catalog"


@pytest.fixture
def start_partitioned(start_gateway, start_target, own):
    """Gives a bucket whose gateway has lost the first `cut` of JBOFs a, b and c, and a second gateway that lacks c."""
    with ExitStack() as stack:

        def start(redundancy, cut):
            flags = "--lease", "1s", "--redundancy", redundancy
            targets = [start_target(size="128MiB", jbof=jbof) for jbof in "abc"]
            relays = [Relay(types.SimpleNamespace(url=one.url, host="127.0.0.1", port=one.port)) for one in targets]
            for relay in relays:
                stack.callback(relay.close)
            relayed = [
                types.SimpleNamespace(url=one.url.replace(f"127.0.0.1:{one.port}", relay.host), jbof=one.jbof)
                for one, relay in zip(targets, relays, strict=True)
            ]
            first = start_gateway(*target_flags(relayed), *flags)
            bucket = Bucket(first)
            bucket.put("key", b"old")
            variables = {"CROWFLY_ROOT_SECRET_KEY": first.secret_key}
            second = own(Gateway, *target_flags([*targets[:2], relayed[2]]), *flags, variables=variables)
            wait_until(lambda: first.status()["health"] == "ok", "it has settled")
            for relay in relays[:cut]:
                relay.spoil("refuses")
            relays[2].refuse_new_connections()
            return bucket, second

        yield start


@pytest.mark.parametrize("kind", ["copy", "restore"])
def test_a_gateway_that_wakes_up_displaced_answers_no_read(start_pool, own, work, kind):
    pool = start_pool("abc", lease="10m")
    first = pool.gateway
    pool.bucket.put("key", b"old")
    keep_a_copy(first, work / "copy")
    with ExitStack() as stack:
        connections = [stack.enter_context(first.connect()) for _ in range(8)]
        suspend(first.process)
        second = own(Gateway, *first.flags, variables={"CROWFLY_ROOT_SECRET_KEY": first.secret_key})
        if kind == "copy":
            put_back(second, work / "copy")
            second.start()
        else:
            restore(second)
        second.s3.put_object(Bucket=pool.bucket.name, Key="key", Body=b"new")
        for connection in connections:
            connection.send(bytes(first.signed("HEAD", f"/{pool.bucket.name}/key")))
        first.signal(signal.SIGCONT)
        answers = [connection.socket.recv(12) for connection in connections]
    assert b"HTTP/1.1 503" in answers and b"HTTP/1.1 200" not in answers
    assert first.wait() == 1


@pytest.mark.parametrize("cut", [2, 3], ids=["one JBOF left", "none left"])
def test_a_gateway_that_is_cut_off_has_stopped_answering_when_its_successor_begins(start_partitioned, cut):
    bucket, second = start_partitioned("copies:2", cut)
    restore(second)
    second.s3.put_object(Bucket=bucket.name, Key="key", Body=b"new")
    assert [bucket.request("HEAD", "key").status, bucket.request("GET", "").status] == [503, 503]
    assert bucket.gateway.request("POST", "/_crowfly/v1/keys", body=b"{}").status == 503
    assert bucket.gateway.probe("ready")[0] == 503


def test_no_successor_begins_unasked_while_a_gateway_may_be_reading_from_the_last_jbof(start_partitioned):
    bucket, second = start_partitioned("copies:3", 2)
    with pytest.raises(StartRefused, match=NO_QUORUM):
        restore(second)
    assert bucket.get("key") == b"old"
    bucket.gateway.kill()
    lose(second)
    restore(second, flags=["--sole-catalog"])
    assert second.s3.get_object(Bucket=bucket.name, Key="key")["Body"].read() == b"old"


def test_beyond_the_redundancy_the_flag_lets_what_is_left_be_read(start_pool):
    pool = start_pool("abc", "--redundancy", "copies:2")
    for number in range(12):
        pool.bucket.put(f"{number}", pool.stored.setdefault(f"{number}", b"bytes"))
    left = [key for key in pool.stored if 3 in devices_of(pool.segments(key)[0])]
    for number in (1, 2):
        pool.targets[number].kill()
    wait_until(lambda: pool.bucket.request("HEAD", left[0]).status == 503, "it refuses")
    assert b"--sole-catalog" in pool.bucket.request("GET", left[0]).body
    assert "even reads are refused" in pool.health()
    pool.gateway.flags.append("--sole-catalog")
    pool.gateway.restart()
    assert {pool.bucket.get(key) for key in left} == {b"bytes"}


def test_a_blank_drive_in_one_of_two_jbofs_is_named_with_its_remedy(start_pool):
    pool = start_pool("ab").fill(sizes=[100])
    pool.gateway.stop()
    pool.targets[1].stop()
    pool.targets[1].file.unlink()
    pool.targets[1].start()
    with pytest.raises(StartRefused, match=r"device 1; no target has its label.*--abandon-device"):
        pool.gateway.start()
    pool.gateway.flags += ["--abandon-device", "1"]
    pool.gateway.start()
    pool.assert_all_read()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_gateway_that_has_seen_one_of_two_jbofs_go_starts_again_without_it(start_pool, end):
    pool = start_pool("ab").fill(sizes=[100])
    pool.targets[1].kill()
    if end == "kill":
        pool.bucket.delete_object(Key="direct-100")
        del pool.stored["direct-100"]
        pool.crowfly("admin", "snapshot")  # By its end, the logs on device 1 are closed.
    getattr(pool.gateway, end)()
    pool.gateway.start()
    pool.gateway.restart()
    pool.assert_all_read()


@pytest.mark.parametrize("is_running", [False, True], ids=["of a stopped gateway", "of a running one"])
def test_an_old_copy_does_not_start_on_the_jbof_that_missed_the_later_changes(start_pool, work, is_running):
    pool = start_pool("ab").fill(sizes=[100])
    real = pool.gateway
    if not is_running:
        real.stop()
    keep_a_copy(real, work / "copy")
    if not is_running:
        pool.targets[1].kill()
        with pytest.raises(StartRefused, match=NO_QUORUM):
            real.start()
        real.flags.append("--sole-catalog")
        real.start().flags.pop()
    else:
        pool.kill(1)
    pool.bucket.delete_object(Key="direct-100")
    put_back(real, work / "copy")
    pool.targets[2].kill()
    pool.targets[1].start()
    with pytest.raises(StartRefused, match=NO_QUORUM):
        real.start()
    pool.targets[2].start()
    real.start()
    assert pool.bucket.keys() == ["gateway-100"]


@pytest.mark.sqlite_only
def test_two_copies_that_were_each_said_to_be_the_only_one_are_not_chosen_between_silently(start_pool, own, work):
    pool = start_pool("ab", "--sole-catalog").fill(sizes=[100])
    real = pool.gateway
    real.stop()
    copy = own(Gateway, *real.flags, data=shutil.copytree(real.data, work / "copy"))
    pool.targets[1].kill()
    real.start()
    pool.bucket.delete_object(Key="direct-100")
    real.stop()
    pool.targets[2].kill()
    pool.targets[1].start()
    copy.start()
    pool.targets[2].start()
    assert copy.wait() == 1
    for gateway in (copy, real):
        with pytest.raises(StartRefused, match=r"two copies of the catalog have been in use.*--accept-loss"):
            gateway.start()
    real.flags.append("--accept-loss")
    real.start()
    assert pool.bucket.keys() == ["gateway-100"]
    real.flags.pop()
    pool.crowfly("admin", "resume", "--writers-are-gone")
    real.restart()
    pool.await_health()
