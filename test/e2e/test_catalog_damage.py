"""A damaged catalog stops writes and says what to do, and only a sound snapshot replaces the last."""

import random
import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from harness import catalogs
from harness.command import Command
from harness.objects import KIB, MIB, Bucket, random_bytes, refused
from harness.process import StartRefused, program, wait_until
from harness.recovery import lose, restore
from harness.sqlite_file import PAGE
from harness.tenants import set_policy, statement

REMEDY = "--restore pool"


def pages_of(gateway, condition):
    """One page of each kind in each table and index, of a stopped gateway."""
    query = f"SELECT name || ' ' || pagetype, max(pageno) FROM dbstat WHERE {condition} GROUP BY 1"
    return dict(gateway.ask_catalog(query))


def overwrite_page(gateway, number, content=bytes(PAGE)):
    with (gateway.data / "catalog.db").open("r+b") as file:
        file.seek((number - 1) * PAGE)
        file.write(content)


def wait_for_damage(gateway, since=0):
    wait_until(lambda: REMEDY in gateway.log()[since:], "the damage is noticed")


def move_catalog_away(gateway):
    for file in gateway.data.glob("catalog.db*"):
        file.rename(gateway.folder / file.name)


def follow_the_remedy(gateway):
    if gateway.process:
        gateway.stop()
    move_catalog_away(gateway)
    catalogs.lose(gateway.data)
    gateway.flags += ["--restore", "pool"]
    gateway.start()
    del gateway.flags[-2:]


def trouble(gateway):
    return gateway.status()["snapshot"].get("trouble", "")


def taken(gateway):
    return gateway.status()["snapshot"]["taken_ms"]


def preloading(library):
    return {"LD_PRELOAD": program(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.mark.sqlite_only
@pytest.mark.parametrize("first_to_meet_it", ["nobody", "snapshot", "backup", "check"])
def test_a_page_zeroed_while_it_serves_stops_writes_and_the_last_snapshot_restores(start_pool, first_to_meet_it):
    lease = "1s" if first_to_meet_it == "nobody" else "30s"
    pool = start_pool("ab", "--snapshot-every", "1h", lease=lease).fill(sizes=[100, MIB])
    gateway, crowfly = pool.gateway, pool.crowfly
    crowfly("admin", "backup", "backup")
    crowfly("admin", "snapshot")
    sound_backup = (pool.work / "backup").read_bytes()
    gateway.stop()
    [page] = pages_of(gateway, "name = 'uploads'").values()
    gateway.start()
    overwrite_page(gateway, page)

    if first_to_meet_it == "snapshot":
        assert REMEDY in crowfly.fails("admin", "snapshot")
    elif first_to_meet_it == "backup":
        assert REMEDY in crowfly.fails("admin", "backup", "backup")
    elif first_to_meet_it == "check":
        assert REMEDY in crowfly("admin", "check", status=1)
    wait_for_damage(gateway)
    status = crowfly("admin", "status")
    assert status.startswith("health      ATTENTION: the catalog is damaged") and REMEDY in status
    assert [gateway.metric(f"crowfly_{name}") for name in ("catalog_damaged", "health_ok", "gateway_ready")] == [
        1,
        0,
        0,
    ]
    for method in ("PUT", "DELETE"):
        reply = pool.bucket.request(method, "gateway-100", body=b"")
        assert reply.status == 503 and REMEDY in reply.body.decode()
    assert REMEDY in crowfly("admin", "check", status=1)
    assert (pool.work / "backup").read_bytes() == sound_backup
    pool.assert_all_read()

    follow_the_remedy(gateway)
    pool.assert_sound()
    if first_to_meet_it == "nobody":
        crowfly("admin", "resume", "--writers-are-gone")
        wait_until(lambda: pool.bucket.request("PUT", "new", body=b"new").status == 200, "it takes writes")


@pytest.mark.sqlite_only
def test_any_page_that_was_damaged_before_a_start_is_noticed(start_gateway, tmp_path):
    gateway = start_gateway("--embedded-size", "16MiB")
    bucket = Bucket(gateway)
    # Rows that end in a page of their own, and pages that are free again.
    set_policy(bucket, *[statement("Deny", "GetObject", f"{bucket.name}/{n}/*", "*") for n in range(60)])
    for number in range(12):
        bucket.put(f"{number:02}", b"data", Metadata={"long": "x" * 1500}, Tagging="a=b")
    bucket.delete_objects(Delete={"Objects": [{"Key": f"{number:02}"} for number in range(6)]})
    gateway.stop()
    pages = pages_of(gateway, "true") | {"header": 1}
    pages["free list"] = int.from_bytes((gateway.data / "catalog.db").read_bytes()[32:36])
    assert pages["free list"] and {"objects overflow", "bucket_settings overflow"} <= set(pages)
    sound = shutil.copytree(gateway.data, tmp_path / "sound")

    cases = [(page, bytes(PAGE)) for page in pages.values()]
    cases += [(pages[name], random_bytes(PAGE)) for name in ("header", "objects leaf", "objects overflow", "free list")]
    changes, original = random.Random(1), (sound / "catalog.db").read_bytes()
    # In the header, the count of reserved bytes and the format; and anywhere in a page of each kind.
    offsets = [20, 63] + [
        (page - 1) * PAGE + changes.randrange(PAGE - 8) for page in changes.sample(sorted(pages.values()), 8)
    ]
    for page, offset in (divmod(offset, PAGE) for offset in offsets):
        content = bytearray(original[page * PAGE : (page + 1) * PAGE])
        content[offset] ^= 12
        cases.append((page + 1, content))
    for page, content in cases:
        shutil.rmtree(gateway.data)
        shutil.copytree(sound, gateway.data)
        overwrite_page(gateway, page, content)
        since = len(gateway.log())
        try:
            gateway.start()
        except StartRefused as refusal:
            assert REMEDY in refusal.message
        else:
            wait_for_damage(gateway, since)
            gateway.kill()


def replace_bytes(file, old, new):
    """In place, as a disk would."""
    content = file.read_bytes()
    assert old in content
    with file.open("r+b") as opened:
        opened.write(content.replace(old, new))


@pytest.mark.sqlite_only
@pytest.mark.parametrize("file", ["catalog.db", "catalog.db-wal"])
def test_a_changed_byte_in_a_deny_opens_nothing_and_reaches_no_snapshot(start_gateway, work, file):
    gateway = start_gateway("--snapshot-every", "1h", "--lease", "30s")
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    bucket.put("secret/key", b"data")
    set_policy(bucket, statement("Deny", "GetObject", f"{bucket.name}/secret/*", "*"))
    crowfly("admin", "snapshot")
    if file == "catalog.db":
        gateway.restart()
    replace_bytes(gateway.data / file, b"/secret/*", b"/sekret/*")
    assert REMEDY in crowfly.fails("admin", "snapshot")
    with suppress(StartRefused):  # As it is for a damaged log.
        gateway.restart()
        assert bucket.request("GET", "secret/key").status == 500

    follow_the_remedy(gateway)
    assert bucket.request("GET", "secret/key").status == 403


FRAME = 24 + PAGE


@pytest.fixture
def killed_after_writes(start_gateway):
    bucket = Bucket(start_gateway())
    for number in range(8):
        bucket.put(str(number), b"data")
    bucket.gateway.kill()
    return bucket


def change_log(gateway, offset):
    log = gateway.data / "catalog.db-wal"
    content = bytearray(log.read_bytes())
    content[offset] ^= 1
    log.write_bytes(content)


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "offset", [17, 32 + 3, 32 + 9, 32 + 17, -20 * FRAME + 1000], ids=["header", "page number", "salt", "sum", "page"]
)
def test_a_start_does_not_drop_the_commits_after_damage_in_the_log(killed_after_writes, offset):
    gateway = killed_after_writes.gateway
    change_log(gateway, offset)
    before = (gateway.data / "catalog.db-wal").read_bytes()
    with pytest.raises(StartRefused, match=f"its log has commits after.*{REMEDY}"):
        gateway.start()
    assert (gateway.data / "catalog.db-wal").read_bytes() == before
    move_catalog_away(gateway)
    gateway.flags += ["--restore", gateway.folder / "catalog.db"]
    with pytest.raises(StartRefused, match="the copy is damaged: its log"):
        gateway.start()


@pytest.mark.sqlite_only
def test_an_emptied_catalog_keeps_its_log(killed_after_writes):
    gateway = killed_after_writes.gateway
    (gateway.data / "catalog.db").write_bytes(b"")
    with pytest.raises(StartRefused, match=REMEDY):
        gateway.start()
    assert (gateway.data / "catalog.db-wal").stat().st_size > 0


@pytest.mark.sqlite_only
def test_a_log_that_has_lost_the_last_snapshot_is_refused(start_gateway, work):
    gateway = start_gateway("--lease", "30s")
    bucket, log = Bucket(gateway), gateway.data / "catalog.db-wal"
    early, epoch = log.read_bytes(), label_epoch(gateway)
    bucket.put("key", b"data")
    Command(gateway, work)("admin", "snapshot")
    wait_until(lambda: label_epoch(gateway) > epoch, "the epoch follows")
    gateway.kill()
    log.write_bytes(early)
    (gateway.data / "catalog.db-shm").unlink()  # So that only the epoch can tell.
    with pytest.raises(StartRefused, match="the catalog is stale"):
        gateway.start()
    follow_the_remedy(gateway)
    assert bucket.keys() == ["key"]


def label_epoch(gateway):
    with gateway.device_file.open("rb") as device:
        return int.from_bytes(device.read(40)[32:], "little")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("way", ["backup", "vacuum"])
def test_a_copy_by_a_plain_sqlite_restores(killed_after_writes, work, way):
    gateway, copy = killed_after_writes.gateway, work / "copy?.db"
    with closing(sqlite3.connect(gateway.data / "catalog.db")) as catalog:
        if way == "vacuum":
            catalog.execute("VACUUM INTO ?", [str(copy)])
        else:
            with closing(sqlite3.connect(copy)) as other:
                catalog.backup(other)
    move_catalog_away(gateway)
    gateway.flags += ["--restore", copy]
    assert "no problems" in Command(gateway.start(), work)("admin", "check", "--data")
    assert len(killed_after_writes.keys()) == 8


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "damage",
    [
        lambda log: log[:-9] + bytes([log[-9] ^ 1]) + log[-8:],
        lambda log: log[:-FRAME],
        lambda log: bytes(len(log)),
        lambda _: b"",
    ],
    ids=["changed byte", "cut short", "zeroed", "emptied"],
)
def test_a_start_does_not_drop_an_acknowledged_last_commit(killed_after_writes, damage):
    gateway = killed_after_writes.gateway
    log = gateway.data / "catalog.db-wal"
    whole = log.read_bytes()
    log.write_bytes(damage(whole))
    for _ in range(2):
        with pytest.raises(StartRefused, match=f"its log has lost commits.*{REMEDY}"):
            gateway.start()
    log.write_bytes(whole)
    gateway.start()
    assert killed_after_writes.keys() == list("01234567")


@pytest.mark.sqlite_only
def test_a_torn_last_commit_is_no_damage(start_gateway):
    gateway = start_gateway()
    bucket, index = Bucket(gateway), gateway.data / "catalog.db-shm"
    bucket.put("first", b"data")
    before = index.read_bytes()
    bucket.put("torn", b"data")
    gateway.kill()
    index.write_bytes(before)  # A commit is entered there only once it is synced.
    change_log(gateway, -FRAME - 1000)
    gateway.start()
    assert bucket.keys()[0] == "first"


@pytest.mark.sqlite_only
def test_a_plain_sqlite_recovers_the_log_and_leaves_a_sound_catalog(killed_after_writes, work):
    gateway = killed_after_writes.gateway
    assert gateway.ask_catalog("SELECT count(*) FROM objects") == [(8,)]
    assert not (gateway.data / "catalog.db-wal").exists()
    assert "no problems" in Command(gateway.start(), work)("admin", "check", "--data")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE extents SET state = 'free', owner = x'' WHERE state = 'live'",
        "DELETE FROM objects WHERE size = 100",
        "DELETE FROM pieces WHERE length = 100",
    ],
    ids=["live blocks are free", "objects have gone", "pieces have gone"],
)
def test_a_catalog_that_breaks_its_own_rules_reclaims_nothing_and_replaces_no_snapshot(start_pool, damage):
    pool = start_pool("ab", "--snapshot-every", "1h").fill(sizes=[100, MIB])
    gateway = pool.gateway
    pool.crowfly("admin", "snapshot")
    pool.bucket.delete_object(Key=f"direct-{MIB}")
    before = taken(gateway)
    gateway.stop()
    gateway.ask_catalog(damage)
    gateway.start()
    assert REMEDY in pool.crowfly.fails("admin", "snapshot")
    gateway.restart()
    with refused(503, "ServiceUnavailable"):
        pool.bucket.put("new", b"a restart is no repair")
    assert taken(gateway) == before and gateway.space("retired") >= 2 * MIB

    follow_the_remedy(gateway)
    del pool.stored[f"direct-{MIB}"]
    assert pool.bucket.keys() == sorted(pool.stored)
    pool.assert_sound()


@pytest.mark.sqlite_only
def test_records_that_a_damaged_catalog_made_can_be_left_out_of_a_restore(start_pool):
    pool = start_pool("ab", lease="10m").fill(sizes=[100])
    gateway = pool.gateway
    gateway.s3.create_bucket(Bucket="made-twice")
    gateway.stop()
    gateway.ask_catalog("DELETE FROM buckets WHERE name = 'made-twice'")  # Which no check can see.
    gateway.start()
    pool.put("before", 100)
    gateway.s3.create_bucket(Bucket="made-twice")
    pool.bucket.put("after", b"")
    lose(gateway)
    with pytest.raises(StartRefused, match=r"the copy is damaged.*--accept-loss"):
        restore(gateway)
    restore(gateway, flags=["--accept-loss"])
    assert pool.bucket.keys() == sorted(pool.stored)
    pool.assert_sound()


def test_a_wrong_count_of_usage_is_named_but_stops_nothing(start_gateway, work):
    gateway = start_gateway()
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    gateway.stop()
    gateway.ask_catalog("UPDATE tenants SET bytes = bytes + 5")
    gateway.start()
    assert "off by 5 bytes" in crowfly("admin", "check", status=1)
    bucket.put("key", b"data")
    crowfly("admin", "snapshot")


@pytest.mark.sqlite_only
def test_a_snapshot_that_does_not_read_back_leaves_the_last_in_place(start_gateway, work):
    gateway = start_gateway("--snapshot-every", "0", "--lease", "1s", variables=preloading("lost-writes.so"))
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    bucket.put("key", b"data")
    crowfly("admin", "snapshot")
    before = taken(gateway)
    bucket.put("later", b"data")
    marker = gateway.data / "device.img.loses"
    marker.touch()
    assert "read back" in crowfly.fails("admin", "snapshot")
    assert taken(gateway) == before and "read back" in trouble(gateway)
    marker.unlink()
    follow_the_remedy(gateway)
    assert bucket.keys() == ["key"]


def wipe_between_labels(file):
    with file.open("r+b") as device:
        device.seek(MIB)
        device.write(bytes(file.stat().st_size - 2 * MIB))


@pytest.mark.parametrize("every", ["1h", "0"])
def test_a_snapshot_that_has_become_unreadable_is_noticed_and_replaced(start_gateway, work, every):
    gateway = start_gateway("--snapshot-every", every, "--lease", "1s", "--embedded-size", "16MiB")
    bucket, crowfly = Bucket(gateway), Command(gateway, work)
    bucket.put("empty", b"")
    crowfly("admin", "snapshot")
    before = taken(gateway)
    wipe_between_labels(gateway.device_file)
    if every == "0" and not gateway.status()["journal"]["on"]:
        wait_until(lambda: "is damaged" in trouble(gateway), "it is noticed")
        assert "crowfly admin snapshot" in trouble(gateway)
        crowfly("admin", "snapshot")
    wait_until(lambda: taken(gateway) > before and gateway.status()["snapshot"]["current"], "there is another")
    assert not trouble(gateway)
    follow_the_remedy(gateway)
    assert bucket.keys() == ["empty"]


def test_a_snapshot_that_has_lost_a_device_is_taken_again_if_the_rest_can_protect_it(start_pool):
    pool = start_pool("abc", "--snapshot-every", "1h", "--redundancy", "none", "--device-timeout", "1s")
    gateway = pool.gateway
    pool.crowfly("admin", "snapshot")
    before = taken(gateway)
    holders = [number for number in pool.targets if pool.device(number)["live_bytes"] > 0]
    pool.kill(holders[0])
    wait_until(lambda: taken(gateway) > before and gateway.status()["snapshot"]["current"], "there is another")
    assert not trouble(gateway)

    pool.kill(holders[1])
    wait_until(lambda: "some of the last snapshot is down" in trouble(gateway), "it is shown")
    pool.revive(holders[1])
    wait_until(lambda: not trouble(gateway), "it is whole again")


@pytest.mark.sqlite_only
def test_a_stop_after_a_failed_checkpoint_keeps_the_log(start_gateway):
    gateway = start_gateway(variables=preloading("failing-sync.so"))
    bucket, file = Bucket(gateway), gateway.data / "catalog.db"
    gateway.restart()
    on_the_disk = file.read_bytes()
    marker = gateway.data / "catalog.db.fails"
    marker.touch()
    stored = []
    while (
        bucket.request("PUT", key := f"{len(stored):05}", headers={"x-amz-meta-a": "x" * 2 * (KIB - 1)}).status == 200
    ):
        stored.append(key)
    assert gateway.status()["catalog_failed_sync"]
    marker.unlink()
    gateway.signal(signal.SIGTERM)
    gateway.wait()

    file.write_bytes(on_the_disk)  # The failed sync dropped what the checkpoint wrote.
    gateway.start()
    assert bucket.keys() == stored
    gateway.assert_extents_partition_devices()
