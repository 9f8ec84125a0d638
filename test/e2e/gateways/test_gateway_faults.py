"""Gateways that die, or are paused, while others serve."""

import math
import signal

import pytest

from harness.command import Command
from harness.fencing import ProbeRelay
from harness.histories import Operation, anomaly, racing
from harness.objects import MIB, assert_same, random_bytes
from harness.process import suspend, wait_until
from harness.tenants import seen_by


def members(gateway):
    reply = gateway.request("GET", "/_crowfly/v1/status")
    return len(reply.json()["gateways"]) if reply.status == 200 else 0


@pytest.mark.parametrize(
    ("history", "is_linearizable"),
    [
        ([("write", "1", 0, 9), ("read", "absent", 1, 2), ("read", "1", 3, 4)], True),
        ([("write", "1", 0, 1), ("write", "2", 2, math.inf), ("read", "1", 3, 4), ("read", "2", 5, 6)], True),
        ([("write", "1", 0, 1), ("read", "absent", 2, 3)], False),
        ([("write", "1", 0, 1), ("write", "2", 2, 3), ("read", "1", 4, 5)], False),
        (
            [("write", "1", 0, 9), ("write", "2", 0, 9), ("read", "1", 1, 2), ("read", "2", 3, 4), ("read", "1", 5, 6)],
            False,
        ),
        ([("read", "1", 0, 1), ("write", "1", 2, 3)], False),
    ],
)
def test_the_judge_of_histories(history, is_linearizable):
    assert (anomaly([Operation(*one) for one in history]) is None) == is_linearizable


def test_one_is_killed_and_another_paused_under_load(start_fleet):
    fleet = start_fleet(3, "--lease", "2s", "--snapshot-every", "1s")
    with racing(fleet) as race:
        dead = fleet.leader()
        dead.kill()
        race.wait_for_writes(fleet.running())
        wait_until(lambda: members(fleet.running()[0]) == 2, "it is expelled")
        dead.start()

        paused = fleet.leader()
        suspend(paused.process)
        wait_until(lambda: members(dead) == 2, "it is expelled")
        paused.signal(signal.SIGCONT)
    wait_until(lambda: "has joined again" in paused.log(), "it is back")


def test_a_gateway_that_is_paused_in_a_transaction_holds_up_the_others_only_for_seconds(start_fleet, postgres):
    fleet = start_fleet(2, "--lease", "1s")
    paused, other = fleet.buckets()
    database = fleet.url.rsplit("/", 1)[1]
    holder = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{database}' AND wait_event = 'PgSleep'"
    # Removing a delete marker sends that change, and waits for a query, before it commits.
    paused.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    paused.put("slow", b"slow")
    marker = paused.delete_object(Key="slow")["VersionId"]
    postgres.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';"
        "CREATE TRIGGER delay AFTER DELETE ON history FOR EACH ROW EXECUTE FUNCTION dawdle()",
        database,
    )
    with paused.gateway.connect() as connection:
        connection.send(paused.signed("DELETE", "slow", query={"versionId": marker}))
        wait_until(lambda: postgres.sql(holder), "it has the lock")
        suspend(paused.gateway.process)
        other.put("key", b"data")
        assert other.keys() == ["key"]
        wait_until(lambda: "has fallen silent" in other.gateway.log(), "the other says why it waited")
        paused.gateway.signal(signal.SIGCONT)
        status = connection.read_head().status
    assert (status, other.keys()) in [(204, ["key", "slow"]), (503, ["key"])]
    fleet.assert_sound()


def test_a_paused_gateways_upload_is_fenced_until_it_lets_go(start_fleet):
    fleet = start_fleet(2, "--lease", "1s")
    paused, other = fleet.gateways
    request = bytes(fleet.bucket.signed("PUT", "late", body=random_bytes(12 * MIB)))
    with paused.connect() as connection:
        connection.send(request[: 6 * MIB])
        wait_until(lambda: paused.payload_bytes() >= 5 * MIB, "it is under way")
        suspend(paused.process)
        wait_until(lambda: other.space("quarantined") >= 12 * MIB, "it is expelled")
        paused.signal(signal.SIGCONT)
        wait_until(lambda: members(paused) == 2, "it is back")

        # Its controllers live, and will yet write there. Neither gateway's fence may take them for gone.
        stored = {f"{n}": random_bytes(2 * MIB, n) for n in range(12)}
        for number, (key, data) in enumerate(stored.items()):
            fleet.buckets()[number % 2].put(key, data)
        wait_until(lambda: "still has" in Command(other, fleet.work)("admin", "quarantine"), "it is probed")
        assert other.space("quarantined") >= 12 * MIB
        connection.send(request[6 * MIB :])
        assert connection.read_head().status == 503

    fleet.assert_sound()
    assert sorted(stored) == fleet.bucket.keys()
    for key, data in stored.items():
        assert_same(fleet.bucket.get(key), data)


def test_upkeep_goes_on_when_the_leader_dies(start_fleet):
    fleet = start_fleet(2, "--lease", "1s", "--redundancy", "copies:2", "--repair-after", "0", "--snapshot-every", "1s")
    stored = {f"kept/{n}": random_bytes(MIB, n) for n in range(6)}
    for key, data in (stored | {"tmp/1": b"data"}).items():
        fleet.bucket.put(key, data)
    fleet.leader().kill()
    (heir,) = fleet.running()
    bucket = seen_by(heir, fleet.bucket)
    fleet.assert_sound()

    rule = {"Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Date": "2020-01-01T00:00:00Z"}}
    bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
    wait_until(lambda: bucket.keys() == sorted(stored), "the rule has run")
    fleet.targets[0].kill()
    wait_until(lambda: heir.status()["devices"][0]["live_bytes"] == 0, "the device is rebuilt")
    wait_until(lambda: heir.space("retired") == 0, "its space is reclaimed")
    fleet.targets[1].kill()
    for key, data in stored.items():
        assert_same(bucket.get(key), data)


def test_every_gateway_takes_part_in_a_rebuild(start_fleet, postgres):
    fleet = start_fleet(3, "--lease", "1s", "--redundancy", "copies:2", "--repair-after", "1h")
    stored = {f"{number}": random_bytes(10_000, number) for number in range(150)}
    for key, data in stored.items():
        fleet.bucket.put(key, data)
    fleet.targets[0].kill()

    def reports_of_the_loss(after):
        query = f"SELECT seen_at FROM gateways WHERE state = 2 AND lost_devices = 1 AND seen_at > {after}"
        times = [int(row[0]) for row in postgres.sql(query, fleet.url.rsplit("/", 1)[1])]
        return len(times) == 3 and max(times)

    # Only the gateways that have lost the fewest devices share the work, so the last to report this loss would do it
    # all meanwhile. Each learns who shares from its heartbeats. The drain then ends the wait of --repair-after.
    reported_at = wait_until(lambda: reports_of_the_loss(after=0), "each has reported the loss")
    wait_until(lambda: reports_of_the_loss(after=reported_at), "each has heard that the others have")
    fleet.crowfly("admin", "drain", "1")
    wait_until(lambda: fleet.gateways[0].status()["devices"][0]["live_bytes"] == 0, "the device is rebuilt")
    wait_until(lambda: all(one.status()["repair"]["rewritten_bytes"] for one in fleet.gateways), "each counts a share")
    fleet.targets[1].kill()
    assert {key: fleet.bucket.get(key) for key in stored} == stored


def test_two_that_both_take_themselves_for_the_leader_do_no_harm(start_fleet, postgres):
    fleet = start_fleet(
        3, "--lease", "1s", "--redundancy", "copies:2", "--snapshot-every", "200ms", "--scrub-every", "500ms"
    )
    # Each heartbeat makes its gateway the oldest.
    postgres.sql(
        "CREATE FUNCTION usurp() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN new.joined_at = -(SELECT commits FROM sharing) - 1; RETURN new; END';"
        "CREATE TRIGGER usurp BEFORE UPDATE ON gateways FOR EACH ROW EXECUTE FUNCTION usurp()",
        fleet.url.rsplit("/", 1)[1],
    )
    rule = {"Status": "Enabled", "Filter": {"Prefix": "tmp/"}, "Expiration": {"Date": "2020-01-01T00:00:00Z"}}
    for number in range(30):
        fleet.bucket.put(f"tmp/{number}", b"data")
        fleet.bucket.put(f"stays/{number}", random_bytes(MIB, number))
    with racing(fleet):
        fleet.bucket.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
        fleet.crowfly("admin", "drain", "1")
        wait_until(lambda: fleet.gateways[0].status()["devices"][0]["live_bytes"] == 0, "it is drained")
        wait_until(lambda: not any(key.startswith("tmp/") for key in fleet.bucket.keys()), "the rule has run")

    def has_worked(gateway):
        repair = gateway.status()["repair"]
        return repair["rewritten_bytes"] + repair["verified_bytes"] > 0

    wait_until(lambda: sum(map(has_worked, fleet.gateways)) > 1, "more than one has worked")


def test_a_draining_device_is_not_taken_for_down_while_a_slow_catalog_closes_its_arena(start_fleet, postgres):
    fleet = start_fleet(1, "--lease", "5s", "--redundancy", "none")
    gateway = fleet.gateways[0]
    for number in range(30):
        fleet.bucket.put(str(number), b"data")
    postgres.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';"
        "CREATE TRIGGER delay AFTER DELETE ON arenas FOR EACH ROW EXECUTE FUNCTION dawdle()",
        fleet.url.rsplit("/", 1)[1],
    )
    fleet.crowfly("admin", "drain", "3")
    wait_until(lambda: postgres.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "it is closing")
    assert gateway.metric("crowfly_device_up") == 3
    wait_until(lambda: gateway.status()["devices"][2]["live_bytes"] == 0, "it is drained")
    assert "cannot be read" not in gateway.log()


def test_a_gateway_that_is_cut_off_from_a_jbof_gives_up_the_lead(start_fleet, start_target):
    target = start_target()
    fleet = start_fleet(0, "--lease", "1s", jbofs="")
    with ProbeRelay(target, lambda *_: None) as path:
        cut_off = fleet.new_gateway("--target", path.url).start()
        fleet.gateways = [cut_off, fleet.new_gateway("--target", target.url).start()]
        assert fleet.leader() is cut_off
    target.kill()
    target.start()
    wait_until(lambda: fleet.leader() is not cut_off, "the other leads")


def test_other_terms_can_be_had_once_the_dead_have_been_waited_out(start_fleet):
    fleet = start_fleet(1, "--lease", "1s", jbofs="a")
    fleet.gateways[0].kill()
    assert members(fleet.new_gateway("--lease", "2s").start()) == 1
