"""What the catalog knows of devices and writers goes with it between the two databases."""

from harness.command import Command
from harness.direct import DirectClient
from harness.fleet import ROOT_KEY
from harness.gateway import Gateway
from harness.objects import MIB, Bucket
from harness.process import wait_until

WRITER = {"device": 1, "host_nqn": "nqn.2026-12.test:dead", "id": 9999, "head": "another head"}


def test_forgotten_devices_and_writers_heads_move_to_postgresql(start_fleet, own, work):
    fleet = start_fleet(0, "--lease", "1s")
    gateway = own(Gateway, *fleet.flags, variables=ROOT_KEY).start()
    crowfly = Command(gateway, work)
    crowfly("admin", "drain", "3")
    wait_until(lambda: gateway.status()["devices"][2]["reserved_bytes"] == 0, "all of it is free")
    crowfly("admin", "forget", "3")
    direct = DirectClient(Bucket(gateway))
    reservation = direct.reserve("key", MIB)
    reservation.extend(controllers=[WRITER | {"path": direct.devices[1]["paths"][0]}])
    reservation.release([1])

    crowfly("admin", "move-catalog", fleet.url)
    assert gateway.wait() == 0
    gateway.flags += ["--catalog", fleet.url]
    assert [device["id"] for device in gateway.start().status()["devices"]] == [1, 2]
    wait_until(lambda: "the writer's (another head)" in crowfly("admin", "quarantine"), "its writer's head is missed")
    fleet.targets[2].stop()
    assert [device["id"] for device in gateway.restart().status()["devices"]] == [1, 2]
