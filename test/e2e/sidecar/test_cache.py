"""The node's cache, as the SDK uses it through the sidecar's socket."""

import base64
import hmac
import json
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.command import Command
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import PATIENCE_S, StartRefused, program, suspend, wait_until
from harness.tenants import admin, as_key, assume, new_key

DATA = random_bytes(20 * MIB + 4097)


@pytest.fixture
def stored(start_gateway):
    """A bucket with "big", on a gateway that no other test's sidecar serves."""
    bucket = Bucket(start_gateway())
    bucket.put("big", DATA)
    return bucket


def cat(bucket, work, key="big", **variables):
    return Command(bucket.gateway, work, **variables).run("cat", bucket.uri(key), "--path", "direct")


def served(sidecar):
    return sidecar.metric("crowfly_sidecar_served_bytes_total", to="sdk")


def about(found, size):
    """Blocks are padded, and long shards have tables."""
    return size <= found <= size + 256 * KIB


def test_the_sdk_finds_the_sidecar_and_many_readers_cost_one_read(stored, start_sidecar, work):
    sidecar = start_sidecar(stored.gateway)
    with ThreadPoolExecutor() as pool:
        for output, errors in pool.map(lambda _: cat(stored, work), range(6)):
            assert_same(output, DATA)
            assert errors == ""
    assert about(sidecar.read_bytes("device"), len(DATA))
    assert about(served(sidecar) / 6, len(DATA))
    assert "through the sidecar" in Command(stored.gateway, work)("cp", stored.uri("big"), "copy")

    before = served(sidecar)
    assert_same(cat(stored, work, CROWFLY_SIDECAR_SOCKET="off")[0], DATA)
    assert served(sidecar) == before


def test_a_replaced_object_is_never_read_from_the_cache(stored, start_sidecar, work):
    start_sidecar(stored.gateway)
    for seed in range(3):
        stored.put("key", data := random_bytes(300 * KIB, seed))
        assert_same(cat(stored, work, "key")[0], data)


def test_a_lost_device_is_rebuilt_from_shards_that_come_through_the_cache(start_pool, start_sidecar):
    pool = start_pool("abc", "--redundancy", "ec:2+1", lease="30s").fill(sizes=[1, 70 * KIB, 5 * MIB + 1])
    sidecar = start_sidecar(pool.gateway)
    pool.targets[1].kill()
    pool.assert_all_read(["direct"])
    pool.targets[1].start()
    assert served(sidecar) >= sum(map(len, pool.stored.values()))


def test_spoilt_memory_costs_a_read_and_no_report_of_damage(stored, start_sidecar, work):
    sidecar = start_sidecar(stored.gateway)
    cat(stored, work)
    sidecar.spoil_cache()
    assert_same(cat(stored, work)[0], DATA)
    assert sidecar.metric("crowfly_sidecar_discarded_reads_total") > 0
    assert stored.gateway.metric("crowfly_gateway_requests_total", operation="ReportDamage") == 0


def test_a_damaged_device_is_still_an_error_and_is_not_remembered(stored, start_sidecar, work):
    start_sidecar(stored.gateway)
    with stored.gateway.device_file.open("r+b") as device:
        layout = json.loads(
            stored.request("HEAD", "big", headers={"x-crowfly-layout": "1"}).headers["x-crowfly-layout"]
        )
        place = layout["pieces"][0]["segments"][0]["shards"][0]["first_block"] * 4096
        os.pwrite(device.fileno(), b"damage", place)
        assert "checksum" in Command(stored.gateway, work).fails("cat", stored.uri("big"), "--path", "direct")
        assert stored.gateway.metric("crowfly_gateway_requests_total", operation="ReportDamage") > 0
        os.pwrite(device.fileno(), DATA[:6], place)
    assert_same(cat(stored, work)[0], DATA)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_read_outlives_its_sidecar(stored, start_sidecar, work, fault):
    stored.put("huge", data := DATA * 5)
    sidecar = start_sidecar(stored.gateway)
    with Command(stored.gateway, work).start("cat", stored.uri("huge"), "--path", "direct") as child:
        first = child.stdout.read(MIB)
        assert 0 < served(sidecar) < len(data)
        sidecar.kill() if fault == signal.SIGKILL else suspend(sidecar.process)
        assert_same(first + child.stdout.read(), data)
        assert child.wait() == 0


def open_pool_keys(reply, secret_key):
    """As docs/reference/protocol.md says."""
    sealed = base64.b64decode(reply.json()["sealed"])
    salt, tag, ciphertext = sealed[:16], sealed[16:32], sealed[32:]
    key = hmac.digest(secret_key.encode(), b"pool keys" + salt, "sha256")
    return json.loads(AESGCM(key).decrypt(bytes(12), ciphertext + tag, None))["pools"][0]


@pytest.mark.parametrize("kind", ["root", "temporary", "old secret"])
def test_the_pools_keys_travel_encrypted_under_the_secret_that_asked(stored, start_sidecar, work, kind):
    gateway = caller = stored.gateway
    if kind != "root":
        caller = as_key(gateway, admin(gateway, "create-key", tenant="root", direct="read"))
    if kind == "temporary":
        caller = assume(caller)
    if kind == "old secret":
        admin(gateway, "rotate-key", access_key=caller.access_key, grace_ms=3_600_000)
    replies = [caller.request("GET", "/_crowfly/v1/pool-keys") for _ in range(2)]
    assert replies[0].body != replies[1].body
    for reply in replies:
        keys = open_pool_keys(reply, caller.secret_key)
        on_the_wire = str(reply.headers).encode() + reply.body + base64.b64decode(reply.json()["sealed"])
        assert keys["current"] in keys["accepted"]
        assert not any(key.encode() in on_the_wire or bytes.fromhex(key) in on_the_wire for key in keys["accepted"])

    sidecar = start_sidecar(caller)
    assert_same(Command(caller, work).run("cat", stored.uri("big"), "--path", "direct")[0], DATA)
    assert served(sidecar) >= len(DATA)


def test_connections_follow_the_pools_keys_as_they_change(start_gateway, start_sidecar, work):
    bucket = Bucket(start_gateway("--lease", "1s"))
    bucket.put("big", DATA)
    sidecar = start_sidecar(bucket.gateway)

    def keys():
        return open_pool_keys(bucket.gateway.request("GET", "/_crowfly/v1/pool-keys"), bucket.gateway.secret_key)

    with Command(bucket.gateway, work).start("cat", *[bucket.uri("big")] * 3, "--path", "direct") as child:
        assert_same(child.stdout.read(len(DATA)), DATA)
        old = keys()["current"]
        wait_until(lambda: old not in keys()["accepted"], "the key is no longer accepted")
        before = served(sidecar)
        assert_same(child.stdout.read(), DATA * 2)
    assert served(sidecar) > before


def test_the_drive_keeps_only_stored_bytes_and_is_warm_after_a_crash(start_gateway, start_sidecar, work, tmp_path):
    bucket = Bucket(start_gateway(tls=True))
    bucket.put("big", DATA, ServerSideEncryption="AES256")
    sidecar = start_sidecar(bucket.gateway, "--cache-dir", tmp_path / "cache", "--cache-dir-size", "128MiB")
    cat(bucket, work)
    wait_until(lambda: sidecar.metric("crowfly_sidecar_disk_written_bytes_total") >= len(DATA), "it is on the drive")
    sidecar.kill()
    [file] = (tmp_path / "cache").iterdir()
    assert file.stat().st_mode & 0o77 == 0 and file.stat().st_size <= 128 * MIB
    assert DATA[:64] not in file.read_bytes()

    sidecar.start()
    assert_same(cat(bucket, work)[0], DATA)
    assert sidecar.read_bytes("disk") >= len(DATA) and sidecar.read_bytes("device") < 256 * KIB


def test_a_key_of_another_pool_reads_without_the_sidecar(start_pool, start_sidecar, work):
    pool = start_pool("ab", "--redundancy", "none", lease="30s")
    admin(pool.gateway, "create-pool", name="other", jbofs=["b"])
    admin(pool.gateway, "create-tenant", name="apart", pool="other")
    bucket = Bucket(new_key(pool.gateway, "apart", direct="read"))
    bucket.put("big", DATA)
    sidecar = start_sidecar(new_key(pool.gateway, direct="read"))
    output, errors = cat(bucket, work)
    assert_same(output, DATA)
    assert "without the sidecar" in errors
    assert served(sidecar) == 0 and sidecar.metric("crowfly_sidecar_refused_connections_total") > 0
    assert new_key(pool.gateway, direct="none").request("GET", "/_crowfly/v1/pool-keys").status == 403


def test_a_socket_at_a_path_survives_a_kill_and_is_not_taken_from_a_live_sidecar(stored, start_sidecar, work):
    sidecar = start_sidecar(stored.gateway, "--socket", work / "s")
    with pytest.raises(StartRefused, match="--socket .* in use"):
        start_sidecar(stored.gateway, "--socket", work / "s")
    sidecar.kill()
    assert "nothing listens" in cat(stored, work, CROWFLY_SIDECAR_SOCKET="s")[1]
    sidecar.start()
    assert (work / "s").stat().st_mode & 0o77 == 0
    assert_same(cat(stored, work, CROWFLY_SIDECAR_SOCKET="s")[0], DATA)
    assert served(sidecar) >= len(DATA)
    sidecar.stop()
    assert not (work / "s").exists()


def cat_as_nobody(key, uri, **variables):
    with tempfile.TemporaryDirectory() as folder:  # The build's may be closed to others.
        os.chmod(folder, 0o755)
        os.chmod(command := shutil.copy(program("crowfly"), folder), 0o755)
        settings = [
            f"{name}={value}" for name, value in (key.client_environment() | {"HOME": folder} | variables).items()
        ]
        become = ["sudo", "-n"] * (os.geteuid() != 0) + ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        words = [*become, "env", "-i", *settings, command, "cat", uri, "--path", "direct"]
        return subprocess.run(words, cwd=folder, capture_output=True, timeout=PATIENCE_S, check=False)


@pytest.mark.needs_root
def test_another_user_has_the_cache_only_if_allowed_and_under_its_own_key(stored, start_sidecar):
    key = new_key(stored.gateway, direct="read")
    own = Bucket(key)
    own.put("big", DATA)
    closed = start_sidecar(stored.gateway)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        at_path = start_sidecar(stored.gateway, "--socket", path := f"{folder}/s")
        os.chmod(path, 0o666)  # So that the sidecar refuses, and not the file system.
        for variables in ({}, {"CROWFLY_SIDECAR_SOCKET": path}):
            assert_same(cat_as_nobody(key, own.uri("big"), **variables).stdout, DATA)
        assert served(closed) == served(at_path) == 0
        assert at_path.metric("crowfly_sidecar_refused_connections_total") > 0

    shared = start_sidecar(stored.gateway, "--socket-allow-other")
    assert_same(cat_as_nobody(key, own.uri("big")).stdout, DATA)
    assert served(shared) >= len(DATA)
    assert_same(cat_as_nobody(stored.gateway, stored.uri("big")).stdout, DATA)
    denied = cat_as_nobody(key, stored.uri("big"))
    assert denied.stdout == b"" and b"Denied" in denied.stderr


def test_it_follows_an_embedded_device_to_its_new_port(start_gateway, start_sidecar, work):
    bucket = Bucket(start_gateway("--lease", "2m"))  # So that its regular call to the gateway comes too late.
    bucket.put("big", b"data")
    sidecar = start_sidecar(bucket.gateway)
    bucket.gateway.restart()
    wait_until(lambda: cat(bucket, work)[0] == b"data" and served(sidecar) > 0, "the SDK uses it", timeout_s=30)


def test_it_starts_before_the_gateway(stored, start_sidecar, work):
    stored.gateway.stop()
    sidecar = start_sidecar(stored.gateway)
    stored.gateway.start()
    wait_until(lambda: cat(stored, work)[0] == DATA and served(sidecar) > 0, "the SDK uses it")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--cache-memory", "16"], "with a unit"),
        (["--cache-memory", "999TiB"], "less memory"),
        (["--cache-dir-size", "1GiB"], "needs --cache-dir"),
        (["--cache-dir", "/dev/null/cache"], "cannot make the cache's folder"),
        (["--cache-dir", "cache", "--cache-dir-size", "999TiB"], "is smaller than"),
        (["--peer", "127.0.0.1"], "needs --peer-listen"),
        (["--socket", "x" * 200], "at most 107 bytes"),
        (["--profile", "absent"], "absent"),
    ],
)
def test_a_bad_setting_is_named(gateway, start_sidecar, flags, complaint):
    with pytest.raises(StartRefused, match=complaint):
        start_sidecar(gateway, *flags)
