"""Any gateway serves any request."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.caches import new_cache
from harness.command import Command
from harness.direct import DirectClient
from harness.fleet import ROOT_KEY
from harness.gateway import Gateway
from harness.objects import KIB, MIB, Bucket, Upload, assert_same, random_bytes, refused
from harness.process import StartRefused, suspend, wait_until
from harness.relays import relays_to
from harness.tenants import admin, as_key, assume, new_tenant, seen_by, set_policy, statement


def database_of(fleet):
    return fleet.url.rsplit("/", 1)[1]


def test_gateways_that_start_together_make_one_cluster(start_fleet):
    fleet = start_fleet(3)
    lists = [gateway.request("GET", "/_crowfly/v1/devices").json() for gateway in fleet.gateways]
    assert lists[0] == lists[1] == lists[2] and len(lists[0]["devices"]) == 3
    leader = fleet.leader()
    shown = fleet.crowfly("admin", "status")
    assert shown.count("member  ") == 3 and shown.count(", leads") == 1
    assert f"catalog     postgresql://{fleet.url.split('@')[1]}\n" in shown

    leader.restart()
    assert leader.request("GET", "/_crowfly/v1/devices").json() == lists[0]
    assert fleet.leader() is not leader and len(leader.status()["gateways"]) == 3


def test_a_gateway_that_saw_blank_devices_joins_the_cluster_that_another_makes_on_them(start_fleet, start_target):
    fleet = start_fleet(0)
    slow = start_target(size="512MiB", jbof="d")
    with relays_to(slow, 1) as (relay,), ThreadPoolExecutor() as threads:
        suspend(slow.process)
        late = fleet.new_gateway("--target", f"{relay.url}/{slow.nqn}/1?jbof=d")
        started = threads.submit(late.start)
        wait_until(lambda: relay.received, "it looks at the targets")
        bucket = fleet.start(1).bucket
        slow.signal(signal.SIGCONT)
        started.result()
        bucket.put("key", b"shared")
        assert seen_by(late, bucket).get("key") == b"shared"
        late.stop()


def test_work_begun_on_one_goes_on_at_the_others(start_fleet):
    fleet = start_fleet(3, "--redundancy", "none")
    a, b, c = fleet.buckets()
    parts = [random_bytes(5 * MIB), random_bytes(KIB)]
    upload = Upload(a, "parts")
    listed = [upload.put(1, parts[0])]
    upload.bucket = b
    listed.append(upload.put(2, parts[1]))
    upload.bucket = c
    upload.complete(listed)
    assert_same(a.get("parts"), b"".join(parts))

    first, second, third = (DirectClient(bucket, fleet.targets) for bucket in (a, b, c))
    reservation = first.reserve("direct", 3 * MIB)
    reservation.client = second
    message = reservation.write(data := random_bytes(3 * MIB))
    assert third.call("commit", **message).json()["etag"] == first.call("commit", **message).json()["etag"]
    layout = first.layout("direct")
    assert second.renew(layout)["changed"] == []
    c.delete_object(Key="direct")
    assert second.renew(layout)["changed"] == [layout["row"]]
    assert second.hold("direct", layout).status == 200
    assert_same(first.read(layout), data)


def test_keys_policies_and_buckets_hold_everywhere_at_once(start_fleet):
    one, other = start_fleet(2).gateways
    key = admin(one, "create-key", tenant=new_tenant(one))
    here = Bucket(as_key(one, key))
    there = seen_by(as_key(other, key), here)
    here.put("key", b"data", ServerSideEncryption="AES256")
    for _ in range(3):
        assert there.get("key") == b"data"
        set_policy(here, statement("Deny", "GetObject", f"{here.name}/*", "*"))
        with refused(403, "AccessDenied"):
            there.get("key")
        here.delete_bucket_policy()

    here.delete_object(Key="key")
    with refused(404, "NoSuchKey"):
        there.get("key")
    here.delete_bucket()
    Bucket(here.gateway, here.name).put("key", b"anew")
    assert there.get("key") == b"anew"

    admin(one, "delete-key", access_key=key["access_key"])
    for call in (lambda: there.get("key"), lambda: there.get("absent"), there.keys):
        with refused(403, "InvalidAccessKeyId"):
            call()


def test_a_key_that_is_deleted_elsewhere_cannot_finish_its_upload(start_fleet):
    one, other = start_fleet(2).gateways
    key = admin(one, "create-key", tenant=new_tenant(one))
    bucket = Bucket(as_key(other, key))
    request = bytes(bucket.signed("PUT", "key", body=random_bytes(2 * MIB)))
    with other.connect() as connection:
        connection.send(request[:-1])
        wait_until(lambda: other.payload_bytes() >= MIB, "it is under way")
        admin(one, "delete-key", access_key=key["access_key"])
        connection.send(request[-1:])
        assert connection.read_head().status == 403


def test_a_quota_holds_against_writers_at_every_gateway(start_fleet):
    fleet = start_fleet(3)
    admin(fleet.gateways[0], "set-quota", bucket=fleet.bucket.name, quota_objects=20)
    buckets = fleet.buckets()
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(lambda n: buckets[n % 3].request("PUT", str(n), body=b"x"), range(60)))
    assert sorted(reply.error for reply in replies if reply.status != 200) == [(403, "QuotaExceeded")] * 40
    assert len(fleet.bucket.keys()) == 20
    fleet.assert_sound()


def test_a_device_added_at_one_is_used_by_all(start_fleet, start_target):
    fleet = start_fleet(2, "--redundancy", "none", jbofs="a")
    here, there = fleet.buckets()
    there.put("known", b"")
    fleet.crowfly("admin", "add", start_target().url)
    fleet.crowfly("admin", "drain", "1")
    there.put("theirs", b"theirs")
    assert (there.get("theirs"), here.get("theirs")) == (b"theirs", b"theirs")
    (shard,) = DirectClient(there).layout("theirs")["pieces"][0]["segments"][0]["shards"]
    assert shard["device"] == 2


def test_a_gateway_with_other_terms_is_refused_until_the_rest_have_stopped(start_fleet, tmp_path):
    fleet = start_fleet(1)
    fleet.bucket.put("key", b"data", ServerSideEncryption="AES256")
    (tmp_path / "file").write_bytes(bytes(8 * MIB))
    rotation = ["--old-master-key-file", tmp_path / "master-key", "--master-key-file", tmp_path / "new-key"]
    for words, gateway in {
        "theirs is --lease 30000ms": fleet.new_gateway("--lease", "5s"),
        "another root key": fleet.new_gateway(variables={}),
        "master key .* is missing": fleet.new_gateway("--master-key-file", tmp_path / "none"),
        "only while no other gateway serves": fleet.new_gateway(*rotation),
        "can have only one gateway": fleet.new_gateway("--target", (tmp_path / "file").as_uri()),
    }.items():
        with pytest.raises(StartRefused, match=words):
            gateway.start()
    assert len(fleet.gateways[0].status()["gateways"]) == 1

    fleet.gateways[0].stop()
    other_key = ROOT_KEY | {"CROWFLY_ROOT_SECRET_KEY": "another secret"}
    later = fleet.new_gateway("--lease", "5s", *rotation, variables=other_key).start()
    assert seen_by(later, fleet.bucket).get("key") == b"data"


def test_a_database_that_cannot_be_used_is_named_without_its_password(postgres, own):
    names = [postgres.new_database() for _ in range(2)]
    postgres.sql("CREATE SCHEMA crowfly; CREATE TABLE crowfly.other (n int)", names[0])
    own(Gateway, "--catalog", postgres.url(names[1])).start().stop()
    postgres.sql("UPDATE sharing SET format = 99", names[1])
    for url, words in {
        "mysql://me:hunter2@127.0.0.1/x": "URL is postgresql://",
        "postgresql://me:hunter2%zz@127.0.0.1/x": "percent-encoded",
        f"postgresql://{names[0]}:hunter2@127.0.0.1:{postgres.port}/x": "password authentication failed",
        postgres.url(names[0]): "not a Crowfly catalog",
        postgres.url(names[1]): "format 99, which needs a later release",
    }.items():
        with pytest.raises(StartRefused, match=words) as refusal:
            own(Gateway, "--catalog", url).start()
        assert url.split("@")[0].split(":")[2] not in refusal.value.message


def test_each_of_several_hosts_is_shown_with_its_port(postgres, own, work):
    name = postgres.new_database()
    hosts = f"127.0.0.1:{postgres.port},[::1]:1"
    gateway = own(Gateway, "--catalog", postgres.url(name).split("@")[0] + f"@{hosts}/{name}").start()
    assert f" postgresql://{hosts}/{name}\n" in Command(gateway, work)("admin", "status")


def test_a_get_is_one_round_trip(relay, start_fleet, postgres):
    fleet = start_fleet(1, url=relay.url(postgres.new_database()))
    bucket, data = fleet.bucket, random_bytes(5 * MIB)
    bucket.put_parts("watched", [data, b"end"])
    wait_until(lambda: bucket.get("watched") and fleet.leader(), "it has settled")
    relay.watch(b"watched")
    bucket.head("watched")
    relay.round_trips = 0
    assert_same(bucket.get("watched"), data + b"end")
    assert bucket.get("watched", Range="bytes=-2") == b"nd"
    assert bucket.get("watched", Range=f"bytes={5 * MIB - 1}-{5 * MIB}") == data[-1:] + b"e"
    assert bucket.request("GET", "watched", headers={"x-crowfly-layout": "1"}).headers["x-crowfly-layout"]
    assert bucket.request("GET", "watched/missing").error == (404, "NoSuchKey")
    assert relay.round_trips == 5


def test_a_commit_that_is_delayed_past_a_later_one_reaches_every_cache(start_fleet, postgres):
    fleet = start_fleet(3, "--redundancy", "none")
    slow, quick, watching = fleet.buckets()
    client = DirectClient(watching, fleet.targets)
    for key in ("slow", "quick"):
        watching.put(key, b"old")
    layouts = [client.layout(key) for key in ("slow", "quick")]
    postgres.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END';"
        "CREATE CONSTRAINT TRIGGER delay AFTER UPDATE ON objects DEFERRABLE INITIALLY DEFERRED FOR EACH ROW "
        "WHEN (new.key = 'slow') EXECUTE FUNCTION dawdle()",
        database_of(fleet),
    )

    cache, changed = dict(layouts[0]), []

    def renew():
        renewal = client.renew(cache)
        cache["feed"] = renewal["feed"]
        changed.extend(renewal["changed"])

    with ThreadPoolExecutor() as threads:
        writes = [threads.submit(slow.put, "slow", b"new")]
        wait_until(lambda: postgres.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "it commits")
        writes.append(threads.submit(quick.put, "quick", b"new"))
        while not all(write.done() for write in writes):
            renew()
            time.sleep(0.01)
    assert all(write.result() for write in writes)
    renew()
    assert changed == [layout["row"] for layout in layouts]


def test_the_sdk_goes_on_as_gateways_die(start_fleet, work):
    fleet = start_fleet(3, "--lease", "2s")
    crowfly = Command(fleet.gateways[0], work, CROWFLY_ENDPOINTS=",".join(one.url for one in fleet.gateways))
    data = random_bytes(24 * MIB)
    with crowfly.start("cp", "-", fleet.bucket.uri("key"), "--path", "direct") as writer:
        for number, gateway in enumerate(fleet.gateways):
            writer.stdin.write(data[number * 8 * MIB :][: 8 * MIB])
            writer.stdin.flush()
            gateway.kill()
            time.sleep(1.5)
            gateway.start()
        _, errors = writer.communicate()
    assert writer.returncode == 0, errors
    assert_same(crowfly.run("cat", fleet.bucket.uri("key"), "--path", "direct")[0], data)


def test_writes_to_one_key_that_share_a_commit_see_each_other(start_fleet):
    fleet = start_fleet(1, jbofs="a")

    def write(number):
        method, condition = [("PUT", {}), ("DELETE", {}), ("PUT", {"if-none-match": "*"})][number % 3]
        return fleet.bucket.request(method, f"{number // 12}", body=b"data" * (method == "PUT"), headers=condition)

    with ThreadPoolExecutor(24) as threads:
        assert {reply.status for reply in threads.map(write, range(600))} == {200, 204, 412}
    keys = fleet.bucket.keys()
    assert len(keys) == len(set(keys)) == fleet.gateways[0].status()["objects"]
    fleet.assert_sound()


def test_a_temporary_key_costs_no_write_and_works_and_ends_at_every_gateway(start_fleet, postgres):
    fleet = start_fleet(2, "--snapshot-every", "0", jbofs="a")
    first, second = fleet.gateways
    key = admin(first, "create-key", tenant="root")

    def last_change():
        return postgres.sql("SELECT max(number) FROM changes", database_of(fleet))

    before = last_change()
    made = [assume(as_key(first, key)) for _ in range(50)]
    assert int(last_change()[0][0]) - int(before[0][0]) < 10
    elsewhere = seen_by(as_key(second, vars(made[0])), fleet.bucket)
    elsewhere.put("key", b"data")
    admin(first, "rotate-key", access_key=key["access_key"])
    assert elsewhere.request("GET", "key").error == (403, "InvalidAccessKeyId")


def test_a_read_at_one_keeps_an_object_in_a_cache_that_another_fills(start_fleet, postgres):
    fleet = start_fleet(2, "--lease", "1s")
    writer, reader = fleet.gateways
    cache = new_cache(writer, 3)
    for key in "abc":
        cache.put(key, b"x")
    seen_by(reader, cache).get("a")
    query = "SELECT key FROM cache_entries ORDER BY used DESC LIMIT 1"
    wait_until(lambda: postgres.sql(query, database_of(fleet)) == [[r"\x61"]], "the read is stored")
    cache.put("d", b"x")
    assert cache.keys() == ["a", "c", "d"]
