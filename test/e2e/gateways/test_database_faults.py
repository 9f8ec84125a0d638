"""A database that restarts, hangs, fails over or loses messages."""

import hashlib
import itertools
import os
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from harness.command import Command
from harness.database_relay import COMMITTED
from harness.direct import DirectClient
from harness.fleet import ROOT_KEY
from harness.histories import racing
from harness.objects import MIB, assert_same, random_bytes, refused
from harness.process import PATIENCE_S, StartRefused, suspend, wait_until
from harness.recovery import leave_behind


def with_standby(start_postgres, start_fleet, count, *flags):
    primary = start_postgres()
    database = primary.new_database()
    standby = start_postgres(primary=primary)
    url = primary.url(database).replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
    return primary, standby, start_fleet(count, *flags, url=url)


def make_synchronous(primary):
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("SELECT pg_reload_conf()")
    wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [["sync"]], "it is synchronous")


@contextmanager
def hung(server):
    backends = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'crowfly'")
    pids = [server.process.pid, *(int(pid) for (pid,) in backends)]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_a_crash_and_then_promotion_of_a_synchronous_standby_under_load(start_postgres, start_fleet):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 3, "--lease", "2s")
    make_synchronous(primary)
    with racing(fleet) as race:
        for how in (signal.SIGINT, signal.SIGQUIT):
            primary.stop(how)
            primary.start()
            race.wait_for_writes(fleet.gateways)
        primary.stop(signal.SIGQUIT)
        standby.sql("SELECT pg_promote()")


def test_while_the_database_is_away_requests_get_503_and_direct_reads_go_on(start_postgres, start_fleet, work):
    server = start_postgres()
    fleet = start_fleet(1, url=server.url(server.new_database()))
    bucket, gateway, data = fleet.bucket, fleet.gateways[0], random_bytes(100 * MIB)
    bucket.put("key", data)
    with Command(gateway, work).start("cat", bucket.uri("key"), "--path", "direct") as reader:
        first = os.read(reader.stdout.fileno(), 1)
        server.stop()
        for method, key in (("GET", "key"), ("PUT", "key"), ("DELETE", "key"), ("GET", "")):
            reply = bucket.request(method, key)
            assert reply.error == (503, "ServiceUnavailable") and str(server.port).encode() not in reply.body
        assert (gateway.probe("health")[0], gateway.probe("ready")[0]) == (200, 503)
        rest, _ = reader.communicate(timeout=PATIENCE_S)
    assert_same(first + rest, data)
    server.start()
    assert bucket.head("key")["ContentLength"] == len(data)
    assert gateway.log().count("database is away: ") == 1

    with hung(server), refused(503, "ServiceUnavailable"):
        bucket.get("key")
    fleet.assert_sound()


# It is first sent with the changes, and so with the request to commit.
ETAG_OF_DATA = hashlib.md5(b"data").hexdigest().encode()


@pytest.mark.parametrize("message", [COMMITTED, ETAG_OF_DATA], ids=["after the commit", "before it"])
def test_a_write_whose_answer_is_lost_is_made_once(relay, start_fleet, postgres, message):
    fleet = start_fleet(1, url=relay.url(postgres.new_database()))
    bucket = fleet.bucket
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    relay.watch(b"watched", lose=message)
    # Not by boto3, whose Expect header would have a reader's connection name the key first.
    reply = bucket.request("PUT", "watched", body=b"data", headers={"if-none-match": "*"})
    assert reply.status == 200 and relay.has_cut.is_set()
    version = reply.headers["x-amz-version-id"]
    assert [one["VersionId"] for one in bucket.list_object_versions()["Versions"]] == [version]
    fleet.assert_sound()


def test_space_is_not_reused_after_a_commit_whose_outcome_cannot_be_learnt(relay, start_fleet, postgres):
    fleet = start_fleet(1, url=relay.url(postgres.new_database()))
    bucket, data = fleet.bucket, random_bytes(5000)
    relay.watch(b"watched", lose=COMMITTED, then_go_down=True)
    reply = bucket.request("PUT", "watched", body=data)
    assert reply.error == (500, "InternalError") and "may or may not" in reply.text("Message")
    relay.is_down = False
    for number in range(20):
        bucket.put(str(number), random_bytes(5000, number))
    assert bucket.get("watched") == data
    fleet.assert_sound()


def test_an_arena_is_given_up_after_a_refill_whose_outcome_cannot_be_learnt(relay, start_fleet, postgres):
    fleet = start_fleet(1, url=relay.url(postgres.new_database()), jbofs="a")
    fleet.bucket.put("first", random_bytes(20_000))
    # This keeps what the refill gives back apart from what it takes.
    DirectClient(fleet.bucket, fleet.targets).put("neighbour", random_bytes(MIB))
    relay.watch(b"free", lose=COMMITTED, then_go_down=True)
    assert fleet.bucket.request("PUT", "larger", body=random_bytes(63 << 10)).status == 500
    relay.is_down = False
    fleet.bucket.put("last", b"data")
    fleet.assert_sound()


def let_it_fall_behind(primary, standby):
    (written,) = primary.sql("SELECT pg_current_wal_lsn()")[0]
    wait_until(lambda: standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == [["t"]], "it has caught up")
    standby.stop()


@pytest.mark.parametrize("do_gateways_survive", [True, False], ids=["gateways stay up", "gateways die too"])
def test_a_failover_that_loses_commits_is_made_good_from_the_journal(start_postgres, start_fleet, do_gateways_survive):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 2, "--lease", "1s")
    fleet.bucket.put("deleted", b"early")
    let_it_fall_behind(primary, standby)
    stored = {f"late {number}": random_bytes(20_000, number) for number in range(20)}
    for bucket, (key, data) in zip(itertools.cycle(fleet.buckets()), stored.items()):
        bucket.put(key, data)
    fleet.bucket.delete_object(Key="deleted")
    primary.stop(signal.SIGQUIT)
    for gateway in [] if do_gateways_survive else fleet.gateways:
        gateway.kill()
    standby.start().sql("SELECT pg_promote()")
    for gateway in [] if do_gateways_survive else fleet.gateways:
        gateway.start()

    for number, bucket in enumerate(fleet.buckets()):
        assert bucket.request("GET", "deleted").status in (404, 503)
        key, data = f"new {number}", stored.setdefault(f"new {number}", random_bytes(MIB, number))
        wait_until(lambda b=bucket, key=key, data=data: b.request("PUT", key, body=data).status == 200, "it writes")
    assert {key: fleet.bucket.get(key) for key in fleet.bucket.keys()} == stored
    fleet.assert_sound()


def test_a_failover_to_a_standby_that_is_behind_under_load(start_postgres, start_fleet):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 3, "--lease", "2s")
    with racing(fleet) as race:
        let_it_fall_behind(primary, standby)
        race.wait_for_writes(fleet.gateways)
        primary.stop(signal.SIGQUIT)
        standby.start().sql("SELECT pg_promote()")


def test_a_standby_that_is_older_than_the_journal_stops_every_gateway(start_postgres, start_fleet):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 2, "--lease", "1s")
    let_it_fall_behind(primary, standby)
    fleet.bucket.put("late", b"late")
    leave_behind(fleet.gateways[0])
    primary.stop(signal.SIGQUIT)
    standby.start().sql("SELECT pg_promote()")
    for gateway in fleet.gateways:
        assert gateway.wait() == 1 and "the catalog is stale" in gateway.log().splitlines()[-1]

    fleet.gateways = [fleet.new_gateway("--restore", "pool", url=standby.url(standby.new_database())).start()]
    assert fleet.buckets()[0].get("late") == b"late"
    fleet.assert_sound()


def test_every_connection_leaves_a_primary_that_hangs(start_postgres, start_fleet):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 1)
    make_synchronous(primary)
    fleet.bucket.put("key", b"data")
    with hung(primary):
        standby.sql("SELECT pg_promote()")
        began = time.monotonic()
        wait_until(lambda: fleet.bucket.request("GET").status == 200, "it lists")
        assert time.monotonic() - began < 50, "a reader waited out its own patience, of a minute"
        wait_until(lambda: fleet.bucket.request("PUT", "later", body=b"data").status == 200, "it writes")
        fleet.assert_sound()
        primary.process.send_signal(signal.SIGQUIT)


def test_without_its_synchronous_standby_reads_go_on_and_no_write_is_acknowledged(start_postgres, start_fleet):
    primary, standby, fleet = with_standby(start_postgres, start_fleet, 1, "--lease", "1s")
    bucket, data = fleet.bucket, random_bytes(30 * MIB)
    bucket.put("key", data)
    make_synchronous(primary)
    standby.stop()
    body = bucket.get_object(Key="key")["Body"]
    time.sleep(2)
    assert_same(body.read(), data)
    assert bucket.request("DELETE", "absent").status in (500, 503)
    assert "cannot write to the database" in fleet.crowfly("admin", "status")
    assert fleet.gateways[0].probe("ready")[0] == 200
    standby.start()
    wait_until(lambda: bucket.request("DELETE", "absent").status == 204, "it is back")


def test_a_write_that_changes_nothing_still_commits(start_fleet, postgres):
    """So it waits for the standby to have whatever it found."""
    fleet = start_fleet(1, jbofs="a")
    counted = "SELECT commits FROM sharing", fleet.url.rsplit("/", 1)[1]
    before = int(postgres.sql(*counted)[0][0])
    for _ in range(100):
        fleet.bucket.delete_object(Key="absent")
    assert int(postgres.sql(*counted)[0][0]) >= before + 100


def test_a_gateway_with_the_wrong_key_cannot_displace_one_that_has_only_seemed_silent(start_fleet, postgres):
    fleet = start_fleet(1, jbofs="a")
    (serving,) = fleet.gateways
    suspend(serving.process)
    postgres.sql("UPDATE gateways SET seen_at = seen_at - 3600000", fleet.url.rsplit("/", 1)[1])
    threading.Timer(2, serving.signal, [signal.SIGCONT]).start()
    with pytest.raises(StartRefused, match="another root key"):
        fleet.new_gateway(variables=ROOT_KEY | {"CROWFLY_ROOT_SECRET_KEY": "mistyped secret"}).start()
    fleet.bucket.put("key", b"data")
