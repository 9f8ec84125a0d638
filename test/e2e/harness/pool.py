"""A gateway on several targets, for tests of redundancy and repair."""

from harness.command import Command
from harness.direct import DirectClient
from harness.objects import KIB, MIB, Bucket, assert_same, random_bytes
from harness.process import wait_until
from harness.target import target_flags

# Copies, with and without a table; a stripe that is not full; and several, with a short end.
SIZES = [1, 70 * KIB, MIB, 2 * MIB + 5, 9 * MIB + 4097]
PATHS = ["direct", "gateway"]


def devices_of(segment):
    return [shard["device"] for shard in segment["shards"] + segment.get("parity", [])]


class Pool:
    """It remembers what it stored in its bucket. `targets` is by device number."""

    def __init__(self, gateway, targets, work, start_target=None):
        self.gateway, self.work, self.start_target = gateway, work, start_target
        self.bucket = Bucket(gateway)
        self.direct = DirectClient(self.bucket, targets)
        by_file = {target.file: target for target in targets}
        self.targets = {number: by_file[file] for number, file in self.direct.files.items() if targets}
        self.crowfly = Command(gateway, work)
        self.stored = {}

    def put(self, key, size, path="gateway"):
        data = random_bytes(size, seed=key)
        (self.work / "upload").write_bytes(data)
        self.crowfly("cp", "upload", self.bucket.uri(key), "--path", path)
        self.stored[key] = data

    def fill(self, prefix="", sizes=SIZES):
        for path in PATHS:
            for size in sizes:
                self.put(f"{prefix}{path}-{size}", size, path)
        return self

    def assert_all_read(self, paths=PATHS):
        for path in paths:
            output, _ = self.crowfly.run("cat", *map(self.bucket.uri, self.stored), "--path", path)
            assert_same(output, b"".join(self.stored.values()))

    def segments(self, *keys):
        """Of these keys, or of all."""
        layouts = [self.direct.layout(key) for key in keys or self.stored]
        return [segment for layout in layouts for piece in layout["pieces"] for segment in piece["segments"]]

    def devices_in_use(self):
        return {device for segment in self.segments() for device in devices_of(segment)}

    def device(self, number):
        return next(device for device in self.gateway.status()["devices"] if device["id"] == number)

    def repair(self):
        return self.gateway.status()["repair"]

    def health(self):
        return self.gateway.status()["health"]

    def await_health(self):
        wait_until(lambda: self.health() == "ok", "its health is ok")

    def kill(self, *numbers):
        for number in numbers:
            self.targets[number].kill()
        wait_until(lambda: all(not self.device(n)["reachable"] for n in numbers), "they are missed")

    def revive(self, *numbers):
        for number in numbers:
            self.targets[number].start()
        wait_until(lambda: all(self.device(number)["reachable"] for number in numbers), "they are back")

    def add(self, jbof, *flags, size="128MiB"):
        target = self.start_target(size=size, jbof=jbof)
        [added] = self.crowfly.json("admin", "add", target_flags([target])[1], *flags)
        self.targets[added["device"]] = target

    def replace(self, number, **details):
        self.add(self.targets[number].jbof, "--replace", str(number), **details)

    def restart_with(self, targets, *flags):
        self.gateway.stop()
        self.gateway.flags = [*target_flags(targets), "--lease", "1s", *flags]
        self.gateway.start()

    def scrub(self):
        self.crowfly("admin", "scrub")
        wait_until(lambda: not self.repair()["scrubbing"], "the scrub ends")

    def assert_sound(self):
        self.assert_all_read()
        assert "no problems" in self.crowfly("admin", "check")
