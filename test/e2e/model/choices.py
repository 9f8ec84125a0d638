"""Chooses operations at random. It looks at the model, so that most of them hit something.

No choice depends on the text of what a server makes up, so a seed gives the same operations each time.
"""

import random

from harness.objects import MIB, random_bytes

KEYS = ["a", "a/", "a/b", "a/b/c", "a//b", "a-b", "a0", "a b+c%41", "é/<&>?#", "Z", "\U0001f600", "\uff21"]
BUCKETS = ["never-versioned", "changing", "versioned", "locked"]
BODIES = [random_bytes(size) for size in (0, 1, 10, 10, 4097, 70_000)] + [random_bytes(10, 1)]
LARGE_BODIES = [random_bytes(5 * MIB), random_bytes(5 * MIB + 4097)]
DATES = [4_000_000_000 + step * 1000 for step in range(3)]
MODES = ["GOVERNANCE", "GOVERNANCE", "COMPLIANCE"]
OTHER_ETAG = f'"{"0" * 32}"'

# How often each is chosen, and the ways by which it can go.
BOTH = ["plain", "sdk"]
OPERATIONS = {
    "put": (16, BOTH),
    "get": (18, [*BOTH, "layouts"]),
    "head": (3, BOTH),
    "open": (2, ["sdk"]),
    "reread": (3, ["sdk"]),
    "copy": (7, BOTH),
    "append": (6, BOTH),
    "rename": (2, ["plain"]),
    "rename_many": (3, ["sdk"]),
    "delete": (17, BOTH),
    "delete_many": (3, BOTH),
    "create_upload": (2, BOTH),
    "put_part": (4, BOTH),
    "copy_part": (3, ["plain"]),
    "complete": (3, BOTH),
    "abort": (0.5, BOTH),
    "get_tags": (2, BOTH),
    "put_tags": (2, BOTH),
    "delete_tags": (1, ["plain"]),
    "get_retention": (1, ["plain"]),
    "put_retention": (4, BOTH),
    "get_hold": (1, ["plain"]),
    "put_hold": (2, BOTH),
    "list_v1": (2, ["plain"]),
    "list_v2": (2, BOTH),
    "list_versions": (3, BOTH),
    "set_versioning": (1.5, ["plain"]),
    "set_default_retention": (0.5, ["plain"]),
}


class Choices:
    """Each operation is a method that gives its arguments, or None if there is nothing for it to act on."""

    def __init__(self, seed, model):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.model = model
        self.way = None
        self.steps = 0

    def next(self):
        self.steps += 1
        while True:
            [operation] = self.random.choices(list(OPERATIONS), [weight for weight, _ in OPERATIONS.values()])
            self.way = self.pick(OPERATIONS[operation][1])
            if given := getattr(self, operation)():
                return self.way, operation, given

    def _chance(self, share):
        return self.random.random() < share

    def _maybe(self, share, **given):
        return given if self._chance(share) else {}

    def _name(self, bucket=None):
        return {"bucket": bucket or self.pick(BUCKETS), "key": self.pick(KEYS[:3] if self._chance(0.4) else KEYS)}

    def _versioned(self, name, share=0.5):
        """Mostly with a version that the key has; else with one that is gone, or another key's."""
        bucket = self.model.buckets[name["bucket"]]
        if not self._chance(share):
            return name
        live = [version.id for version in bucket.versions(name["key"])]
        others = ["null", *(version for _, version in bucket.ids[-20:])]
        return name | {"version": self.pick(live if live and self._chance(0.85) else others)}

    def _found(self, name):
        return self.model.buckets[name["bucket"]].find(name["key"], name.get("version", ""))

    def _etag(self, name):
        found = self._found(name)
        return found.etag if found and found.etag and self._chance(0.6) else OTHER_ETAG

    def _read_conditions(self, name):
        return self._maybe(0.12, if_match=self._etag(name)) | self._maybe(0.12, if_none_match=self._etag(name))

    def _write_conditions(self, name):
        return self._maybe(0.25, **self.pick([{"if_match": self._etag(name)}, {"if_none_match": "*"}]))

    def _attributes(self):
        metadata = self.pick([{}, {"who": "me"}, {"who": "you", "x-y": "a=b; c"}])
        return {"content_type": self.pick(["text/plain", "application/x-thing"]), "metadata": metadata}

    def _tags(self):
        return self.pick([{}, {"k": "v"}, {"a b": "c+d=é", "empty": ""}])

    def _retention(self):
        return {"mode": self.pick(MODES), "until": self.pick(DATES)}

    def _tags_and_lock(self, name):
        share = 0.25 if name["bucket"] == "locked" else 0.02
        lock = self._maybe(share, **self._retention()) | self._maybe(share, hold=True)
        return self._maybe(0.3, tags=self._tags()) | lock

    def _bypass(self, name):
        return self._maybe(0.5 if name["bucket"] == "locked" else 0, bypass=True)

    def _source(self, name=None):
        name = self._versioned(name or self._name(), 0.4)
        return {f"source_{field}": value for field, value in (name | self._read_conditions(name)).items()}

    def put(self):
        name = self._name()
        data = self.pick(LARGE_BODIES if self._chance(0.02) else BODIES)
        return name | {"data": data} | self._attributes() | self._tags_and_lock(name) | self._write_conditions(name)

    def head(self):
        name = self._versioned(self._name())
        return name | self._read_conditions(name)

    def _of_several_parts(self):
        names = [
            {"bucket": name, "key": key, "version": version.id}
            for name, bucket in self.model.buckets.items()
            for key, stack in bucket.in_order()
            for version in stack
            if len(version.part_sizes) > 1
        ]
        return names and self.pick(names)

    def get(self):
        given = self._chance(0.04) and self._of_several_parts() or self.head()
        found = self._found(given)
        size = len(found.data) if found else 0
        offset = self.pick([1, size // 2 + 1, size + 1, max(1, size - 1), max(1, size)])
        spans = [{}, {}, {"offset": offset}, {"offset": offset - 1, "length": self.pick([1, 7, 70_000])}]
        if self.way != "sdk" and size:
            spans += [{"suffix": self.pick([1, 9, size + 5])}, {"part": self.pick([1, 1, 2])}]
            if len(found.part_sizes) > 1 and all(found.part_sizes):
                spans = [{"part": self.pick([1, 2, 2, 3])}, {"offset": found.part_sizes[0] - 3, "length": 7}]
            elif not all(found.part_sizes):
                spans.pop()
        return given | self.pick(spans)

    def open(self):
        return self.head() | {"handle": self.random.randrange(8)}

    def reread(self):
        return self.model.handles and {"handle": self.pick(list(self.model.handles))}

    def copy(self):
        name = self._name()
        source = self._source(name if self._chance(0.25) else None)
        given = name | source | self._write_conditions(name)
        if self._chance(0.4):
            return given | self._attributes() | self._tags_and_lock(name)
        if (source["source_bucket"], source["source_key"]) != (name["bucket"], name["key"]):
            return given | self._tags_and_lock(name)
        # AWS does not say whether naming the current version, or giving only tags or a lock, counts as a change.
        current, version = self._found(name), source.get("source_version")
        return None if version and (not current or version == current.id) else given

    def append(self):
        name = self._name()
        found = self._found(name)
        size = len(found.data) if found else 0
        given = name | {"data": self.pick(BODIES), "write_offset": self.pick([size] * 6 + [0, size + 1])}
        lock = {field: value for field, value in self._tags_and_lock(name).items() if field != "tags"}
        is_new = not found or found.marker
        return given | lock | self._write_conditions(name) | (self._attributes() if is_new else {})

    def _renames(self, count):
        """Mostly of keys that are there, and often onto one another."""
        bucket = self.pick(BUCKETS)
        live = [key for key in KEYS if self.model.buckets[bucket].current(key)]
        sources = self.random.sample(live if len(live) >= count and self._chance(0.85) else KEYS, count)
        keys = self.random.sample(sources if self._chance(0.25) else KEYS, count)
        renames = []
        for source, key in zip(sources, keys, strict=True):
            conditions = self._read_conditions({"bucket": bucket, "key": source})
            entry = {"source_key": source, "key": key} | {f"source_{name}": etag for name, etag in conditions.items()}
            renames.append(entry | self._write_conditions({"bucket": bucket, "key": key}))
        return {"bucket": bucket}, renames

    def rename(self):
        bucket, [entry] = self._renames(1)
        return bucket | entry

    def rename_many(self):
        bucket, renames = self._renames(self.pick([1, 2, 3]))
        return bucket | {"renames": renames}

    def _deletion(self, name):
        name = self._versioned(name, 0.65 if self.model.buckets[name["bucket"]].versioning else 0.1)
        return name if "version" in name else name | self._maybe(0.3, if_match=self.pick(["*", self._etag(name)]))

    def delete(self):
        name = self._name()
        return self._deletion(name) | self._bypass(name)

    def delete_many(self):
        name = {"bucket": self.pick(BUCKETS)}
        chosen = [self._deletion(name | {"key": key}) for key in self.random.sample(KEYS, self.pick([1, 2, 4]))]
        objects = [{field: value for field, value in entry.items() if field != "bucket"} for entry in chosen]
        return name | {"objects": objects} | self._bypass(name)

    def create_upload(self):
        name = self._name()
        is_busy = sum(not upload.ended for upload in self.model.uploads.values()) >= 3
        return None if is_busy else name | self._attributes() | self._tags_and_lock(name)

    def _upload(self, *endings):
        """One that is open, or now and then one that has ended in one of these ways."""
        wanted = endings if self._chance(0.1) else [""]
        if not (uploads := [item for item in self.model.uploads.items() if item[1].ended in wanted]):
            return None
        name, upload = self.pick(uploads)
        return {"bucket": upload.bucket, "key": upload.key, "upload": name}

    def put_part(self):
        upload, number = self._upload("aborted", "completed"), self.pick([1, 1, 2, 7])
        data = self.pick(LARGE_BODIES if number == 1 and self._chance(0.7) else BODIES)
        return upload and upload | {"number": number, "data": data}

    def copy_part(self):
        upload, source = self._upload("aborted", "completed"), self._source()
        found = self._found({field.removeprefix("source_"): value for field, value in source.items()})
        size = len(found.data) if found else 0
        span = self.pick([(0, size), (size // 2, size - 1), (0, size // 2)]) if size else (0, 0)
        return upload and upload | source | {"number": self.pick([1, 2, 2, 7])} | self._maybe(0.5, span=span)

    def complete(self):
        if not (upload := self._upload("aborted")):
            return None
        stored = self.model.uploads[upload["upload"]].parts
        parts = [[number, stored[number][1]] for number in sorted(stored) if self._chance(0.8)]
        if not parts or self._chance(0.1):
            parts.append([self.pick([8, 9]), OTHER_ETAG])
        if self._chance(0.1):
            parts.reverse()
        return upload | {"parts": parts} | self._write_conditions(upload)

    def abort(self):
        return self._upload()

    def get_tags(self):
        return self._versioned(self._name())

    delete_tags = get_tags

    def put_tags(self):
        return self.get_tags() | {"tags": self._tags()}

    def get_retention(self):
        return self._versioned(self._name("locked" if self._chance(0.9) else None), 0.7)

    get_hold = get_retention

    def put_retention(self):
        name = self.get_retention()
        return name | self._maybe(0.8, **self._retention()) | self._bypass(name)

    def put_hold(self):
        return self.get_retention() | {"hold": self._chance(0.4)}

    def list_v1(self):
        given = {"bucket": self.pick(BUCKETS), "page": self.pick([1, 2, 3, 7, 1000])}
        given |= self._maybe(0.5, prefix=self.pick(["a", "a/", "a/b", "é", "a b+", "none"]))
        given |= self._maybe(0.6, delimiter=self.pick(["/", "/", "b", "//", "+"]))
        return given | self._maybe(0.3, after=self.pick([*KEYS, "a/a", "0"]))

    list_v2 = list_v1

    def list_versions(self):
        given = self.list_v1()
        if stack := self.model.buckets[given["bucket"]].keys.get(given.get("after")):
            given |= self._maybe(0.6, after_version=self.pick(stack).id)
        return given

    def set_versioning(self):
        # One bucket first gathers objects that are older than its versioning.
        bucket = self.pick(["changing", "changing", "changing", "locked"] if self.steps > 200 else ["locked"])
        return {"bucket": bucket, "status": self.pick(["Enabled", "Suspended"])}

    def set_default_retention(self):
        return {"bucket": "locked"} | self._maybe(0.35, mode=self.pick(MODES))
