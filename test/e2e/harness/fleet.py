"""Several gateways on one PostgreSQL database."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.command import Command
from harness.gateway import Gateway
from harness.objects import Bucket
from harness.process import wait_until
from harness.target import target_flags
from harness.tenants import seen_by

ROOT_KEY = {"CROWFLY_ROOT_ACCESS_KEY": "fleet", "CROWFLY_ROOT_SECRET_KEY": "the fleet's secret"}


class Fleet:
    def __init__(self, own, work, url, targets, flags):
        self.own, self.work, self.url, self.targets = own, work, url, targets
        self.flags = [*target_flags(targets), "--master-key-file", work.parent / "master-key", "--threads", "2", *flags]
        self.gateways = []

    def new_gateway(self, *flags, url=None, variables=ROOT_KEY):
        """It is not yet started. Of two values for a flag, the later counts."""
        return self.own(Gateway, "--catalog", url or self.url, *self.flags, *flags, variables=variables)

    def start(self, count):
        """All at once."""
        self.gateways = [self.new_gateway() for _ in range(count)]
        with ThreadPoolExecutor() as threads:
            list(threads.map(Gateway.start, self.gateways))
        self.bucket = Bucket(self.gateways[0])
        return self

    def buckets(self):
        """The one bucket, through each gateway."""
        return [seen_by(gateway, self.bucket) for gateway in self.gateways]

    def running(self):
        return [gateway for gateway in self.gateways if gateway.process]

    def crowfly(self, *arguments, **options):
        return Command(self.running()[0], self.work)(*arguments, **options)

    def leader(self):
        def leads(gateway):
            return any(member["leads"] and member["answered"] for member in gateway.status()["gateways"])

        return wait_until(lambda: next(filter(leads, self.running()), None), "one leads")

    def wait_until_ready(self):
        wait_until(lambda: all(gateway.probe("ready")[0] == 200 for gateway in self.running()), "all are ready")

    def assert_sound(self):
        """Also that all dead space comes back."""
        self.wait_until_ready()
        gateway = self.running()[0]
        wait_until(lambda: len(gateway.status()["gateways"]) == len(self.running()), "the dead are expelled")
        wait_until(lambda: time.sleep(0.1) or gateway.space("quarantined") == 0, "the quarantine is released")
        assert "no problems" in self.crowfly("admin", "check", "--data")
