"""S3 in memory, from AWS's documentation. It departs from that only where docs/reference/s3.md does."""

import time
from collections import Counter

from harness.objects import MIB, etag_of, multipart_etag_of
from model import listings
from model.answers import (
    ACCESS_DENIED,
    INVALID_REQUEST,
    IS_MARKER,
    NO_KEY,
    NO_LOCK,
    NO_UPLOAD,
    NOT_MODIFIED,
    PRECONDITION,
    Near,
    OneOf,
    Refusal,
    Shaped,
    refuse,
)
from model.state import Bucket, Upload, Version

DAY_S = 24 * 60 * 60


def matches(condition, etag):
    return condition in ("*", etag)


def write_fault(bucket, key, if_match="", if_none_match="", **_):
    current = bucket.current(key)
    if if_match and not current:
        return NO_KEY
    return (if_match and not matches(if_match, current.etag) or if_none_match and current) and PRECONDITION


def lock_fault(bucket, mode="", hold=False, **_):
    return (mode or hold) and not bucket.has_lock and INVALID_REQUEST


def kept_of(source):
    return {"content_type": source.content_type, "metadata": source.metadata, "tags": source.tags}


def span_of(found, offset=None, length=None, suffix=None, part=None, **_):
    """The start and end of the bytes that a read asks for."""
    size = len(found.data)
    if part:
        sizes = found.part_sizes or (size,)
        refuse(part > len(sizes) and (400, "InvalidPart"))
        return sum(sizes[: part - 1]), sum(sizes[:part])
    if suffix:
        return max(0, size - suffix), size
    if offset is None:
        return 0, size
    refuse(offset >= size and (416, "InvalidRange"))
    return offset, min(size, offset + (length or size))


class S3:
    """Each operation is a method that returns the right answer or raises Refusal.

    Before each, `told` is set to the server's answer, from which the model takes only what a server makes up: ids,
    and the ETags of direct writes. `events` counts the rare things that have happened.
    """

    def __init__(self):
        self.buckets, self.uploads, self.handles = {}, {}, {}
        self.told, self.is_direct = {}, False
        self.newest = {}  # After a rename, the id of each key's latest version in its bucket.
        self.events = Counter()

    def note(self, event, happened=True):
        self.events[event] += bool(happened)

    def create_bucket(self, bucket, lock=False):
        self.buckets[bucket] = Bucket("Enabled" if lock else "", lock)
        return {}

    def set_versioning(self, bucket, status):
        refuse(self.buckets[bucket].has_lock and status == "Suspended" and (409, "InvalidBucketState"))
        self.buckets[bucket].versioning = status
        return {}

    def set_default_retention(self, bucket, mode=""):
        self.buckets[bucket].default_mode = mode
        return {}

    def _push(self, bucket, key, version):
        """Returns the version id that the reply must name."""
        stack = bucket.versions(key)
        if bucket.versioning == "Enabled":
            named = Shaped(r"\S+", but_not=["null", *(known for of, known in bucket.ids if of == key)])
            version.id = self.told.get("version")
            bucket.ids.append((key, version.id))
        else:
            named = OneOf("", "null") if bucket.versioning else ""
            if old := bucket.find(key, "null"):
                self.note("a null version was replaced from beneath a newer one", old is not stack[0])
                stack.remove(old)
        stack.insert(0, version)
        return named

    def _store(self, bucket, key, version, content_type="", metadata=(), tags=(), mode="", until=0, hold=None, **_):
        version.content_type, version.metadata, version.tags = content_type, dict(metadata), dict(tags)
        version.mode, version.until, version.hold = mode, until, hold or None
        if bucket.default_mode and not mode:
            version.mode, version.until = bucket.default_mode, Near(time.time() + DAY_S)
            self.note("a default retention was applied")
        self.note("two versions had one ETag", any(old.etag == version.etag for old in bucket.versions(key)[1:]))
        return self._push(bucket, key, version)

    def _etag(self, plain, direct_shape):
        """The right answer, and what to keep."""
        return (plain, plain) if plain else (Shaped(direct_shape), self.told.get("etag"))

    def put(self, bucket, key, data, **given):
        bucket = self.buckets[bucket]
        refuse(write_fault(bucket, key, **given), lock_fault(bucket, **given))
        answer, etag = self._etag(None if self.is_direct else etag_of(data), r'"[0-9a-f]{32}-1"')
        return {"etag": answer, "version": self._store(bucket, key, Version(data=data, etag=etag), **given)}

    def _readable(self, bucket, key, version="", if_match="", if_none_match="", **_):
        found = self.buckets[bucket].resolve(key, version)
        refuse(if_match and not matches(if_match, found.etag) and PRECONDITION)
        refuse(if_none_match and matches(if_none_match, found.etag) and NOT_MODIFIED)
        self.note("an old version was read", found is not self.buckets[bucket].find(key, ""))
        return found

    def _describe(self, bucket, found, version="", **_):
        unversioned = OneOf("", "null") if version else ""
        return {
            "size": len(found.data),
            "etag": found.etag,
            "version": found.id if self.buckets[bucket].versioning else unversioned,
            "content_type": found.content_type,
            "metadata": dict(found.metadata),
            "tag_count": len(found.tags),
            "mode": found.mode,
            "until": found.until,
            "hold": bool(found.hold),
        }

    def head(self, bucket, key, **given):
        return self._describe(bucket, self._readable(bucket, key, **given), **given)

    def get(self, bucket, key, **given):
        found = self._readable(bucket, key, **given)
        start, end = span_of(found, **given)
        answer = self._describe(bucket, found, **given) | {"data": found.data[start:end]}
        if given.get("part") and found.part_sizes:
            answer["parts"] = len(found.part_sizes)
            self.note("a later part was read", given["part"] > 1)
        return answer

    def open(self, bucket, key, handle, **given):
        found = self._readable(bucket, key, **given)
        self.handles[handle] = bucket, key, found, self._describe(bucket, found, **given)
        return self.handles[handle][-1]

    def reread(self, handle):
        """Not of S3: a Reader of the SDK is a snapshot."""
        bucket, key, found, described = self.handles[handle]
        self.note("a handle outlived its version", found not in self.buckets[bucket].versions(key))
        self.note("a handle's version became an old one", found in self.buckets[bucket].versions(key)[1:])
        return described | {"data": found.data}

    def _source(self, source_bucket, source_key, source_version="", source_if_match="", source_if_none_match="", **_):
        """The version, and how a reply names it."""
        bucket = self.buckets[source_bucket]
        found = bucket.resolve(source_key, source_version, marker_by_id=[INVALID_REQUEST])
        refuse(source_if_match and not matches(source_if_match, found.etag) and PRECONDITION)
        refuse(source_if_none_match and matches(source_if_none_match, found.etag) and PRECONDITION)
        return found, OneOf("", "null") if found.id == "null" else found.id

    def _source_unless(self, faults, given):
        try:
            source = self._source(**given)
        except Refusal as refusal:
            refuse(*refusal.faults, *faults)
        refuse(*faults)
        return source

    def copy(self, bucket, key, **given):
        onto_itself = (bucket, key) == (given["source_bucket"], given["source_key"])
        changes_nothing = onto_itself and "metadata" not in given and "source_version" not in given
        bucket = self.buckets[bucket]
        faults = [write_fault(bucket, key, **given), lock_fault(bucket, **given), changes_nothing and INVALID_REQUEST]
        source, source_id = self._source_unless(faults, given)
        self.note("an old version was restored by a copy", onto_itself and source is not bucket.find(key, ""))
        # The gateway's copy keeps its source's ETag and parts.
        copy = Version(data=source.data, etag=source.etag, part_sizes=source.part_sizes)
        version = self._store(bucket, key, copy, **(kept_of(source) | given))
        return {"etag": source.etag, "version": version, "source_version": source_id}

    def append(self, bucket, key, data, write_offset, **given):
        current = self.buckets[bucket].current(key)
        if not current:
            refuse(write_offset and NO_KEY, lock_fault(self.buckets[bucket], **given))
            self.note("an append made an object", not given.get("if_match"))
            return self.put(bucket, key, data, **given)
        bucket = self.buckets[bucket]
        is_misplaced = write_offset != len(current.data) and (400, "InvalidWriteOffset")
        refuse(write_fault(bucket, key, **given), lock_fault(bucket, **given), is_misplaced)
        self.note("an object that came in parts was appended to", current.part_sizes)
        longer = Version(data=current.data + data, etag=self.told.get("etag"))
        version = self._store(bucket, key, longer, **(kept_of(current) | given))
        return {"etag": Shaped(r'"[0-9a-f]{32}-1"', but_not=[current.etag]), "version": version}

    def rename(self, bucket, key, **given):
        [answer] = self._rename_all(bucket, [given | {"key": key}], [self.told])
        return {"etag": answer["etag"], "version": answer["version"]}

    def rename_many(self, bucket, renames):
        return {"renamed": self._rename_all(bucket, renames, self.told.get("renamed", [{}] * len(renames)))}

    def _rename_all(self, name, renames, told):
        bucket, sources, faults = self.buckets[name], [], []
        for entry in renames:
            try:
                sources.append(self._source_unless([write_fault(bucket, **entry)], entry | {"source_bucket": name})[0])
            except Refusal as refusal:
                faults += refusal.faults
        self.note("a rename was refused for another's fault", faults and sources)
        refuse(*faults)
        answers, keys = [], {entry["key"] for entry in renames}
        for entry, source, self.told in zip(renames, sources, told, strict=True):
            version = source_version = source.id if bucket.versioning else ""
            self.note("a key was renamed onto itself", entry["key"] == entry["source_key"])
            if entry["key"] != entry["source_key"]:
                self.note("a rename's source was another's destination", entry["source_key"] in keys)
                moved = Version(data=source.data, etag=source.etag, part_sizes=source.part_sizes)
                version = self._store(bucket, entry["key"], moved, **kept_of(source))
            answers.append({"etag": source.etag, "version": version, "source_version": source_version})
        # No reply names the delete markers, so the walk has listed them.
        for source_key in (entry["source_key"] for entry in renames if entry["source_key"] not in keys):
            self.told = {"version": self.newest.get(source_key)}
            self.delete(name, source_key)
        return answers

    def delete(self, bucket, key, version="", if_match="", bypass=False):
        bucket = self.buckets[bucket]
        found = bucket.find(key, version)
        if if_match:
            refuse(not found and NO_KEY)
            refuse(found.marker and PRECONDITION, found.marker and if_match != "*" and NO_KEY)
            refuse(not matches(if_match, found.etag) and PRECONDITION)
        if not version and bucket.versioning:
            named = self._push(bucket, key, Version(marker=True))
            return {"version": named if bucket.versioning == "Enabled" else "null", "marker": True}
        if found:
            self.note("a legal hold kept a version", found.hold)
            self.note("compliance mode withstood a bypass", found.mode == "COMPLIANCE" and bypass)
            refuse((found.hold or found.mode == "COMPLIANCE" or found.mode and not bypass) and ACCESS_DENIED)
            self.note("governance mode was bypassed", found.mode)
            was_current = found is bucket.find(key, "")
            bucket.versions(key).remove(found)
            self.note("an old version became current again", was_current and bucket.current(key))
            self.note("a delete marker was deleted", found.marker)
        named = version if found and bucket.versioning else OneOf("", version)
        return {"version": named, "marker": bool(found and found.marker)}

    def delete_many(self, bucket, objects, bypass=False):
        outcomes, told = {}, self.told.get("outcomes", {})
        for entry in objects:
            self.told = told.get(entry["key"], {})
            try:
                outcomes[entry["key"]] = self.delete(bucket, bypass=bypass, **entry)
            except Refusal as refusal:
                outcomes[entry["key"]] = {"code": OneOf(*(code for _, code in refusal.faults))}
        self.note("a batch was partly refused", len({"code" in outcome for outcome in outcomes.values()}) == 2)
        return {"outcomes": outcomes}

    def create_upload(self, bucket, key, **given):
        refuse(lock_fault(self.buckets[bucket], **given))
        fresh = Shaped(r"\S+", but_not=self.uploads)
        self.uploads[self.told.get("upload")] = Upload(bucket, key, given)
        return {"upload": fresh}

    def _upload(self, upload):
        refuse(self.uploads[upload].ended and NO_UPLOAD)
        return self.uploads[upload]

    def put_part(self, upload, number, data, **_):
        answer, etag = self._etag(None if self.is_direct else etag_of(data), r'"[0-9a-f]{32}(-1)?"')
        self._upload(upload).parts[number] = data, etag
        return {"etag": answer}

    def copy_part(self, upload, number, span=None, **given):
        source, source_id = self._source_unless([self.uploads[upload].ended and NO_UPLOAD], given)
        first, last = span or (0, len(source.data) - 1)
        if last >= len(source.data):
            raise Refusal((416, "InvalidRange"))
        self.uploads[upload].parts[number] = source.data[first : last + 1], self.told.get("etag")
        return {"etag": Shaped(r'"[0-9a-f]{32}(-\d+)?"'), "source_version": source_id}

    def complete(self, bucket, key, upload, parts, **given):
        bucket, upload = self.buckets[bucket], self._upload(upload)
        numbers = [number for number, _ in parts]
        chosen = [upload.parts[number] for number in numbers if number in upload.parts]
        is_sound = [etag for _, etag in chosen] == [etag for _, etag in parts]
        refuse(
            numbers != sorted(set(numbers)) and (400, "InvalidPartOrder"),
            not is_sound and (400, "InvalidPart"),
            any(len(upload.parts[n][0]) < 5 * MIB for n in numbers[:-1] if n in upload.parts)
            and (400, "EntityTooSmall"),
            write_fault(bucket, key, **given),
        )
        pieces = [data for data, _ in chosen]
        all_md5 = all(etag == etag_of(data) for data, etag in chosen)
        answer, etag = self._etag(all_md5 and multipart_etag_of(pieces), rf'"[0-9a-f]{{32}}-{len(parts)}"')
        self.note("an upload of several parts was completed", len(parts) > 1)
        whole = Version(data=b"".join(pieces), etag=etag, part_sizes=tuple(map(len, pieces)))
        upload.ended, upload.parts = "completed", {}
        return {"etag": answer, "version": self._store(bucket, key, whole, **upload.settings)}

    def abort(self, upload, **_):
        upload = self._upload(upload)
        upload.ended, upload.parts = "aborted", {}
        return {}

    def _version(self, bucket, key, version):
        return self.buckets[bucket].resolve(key, version, marker_by_key=[NO_KEY, IS_MARKER])

    def get_tags(self, bucket, key, version=""):
        return {"tags": self._version(bucket, key, version).tags}

    def put_tags(self, bucket, key, tags, version=""):
        self._version(bucket, key, version).tags = tags
        return {}

    def delete_tags(self, bucket, key, version=""):
        return self.put_tags(bucket, key, {}, version)

    def _lockable(self, bucket, key, version):
        no_lock = not self.buckets[bucket].has_lock and INVALID_REQUEST
        try:
            found = self._version(bucket, key, version)
        except Refusal as refusal:
            refuse(*refusal.faults, no_lock)
        refuse(no_lock)
        return found

    def get_retention(self, bucket, key, version=""):
        found = self._lockable(bucket, key, version)
        refuse(not found.mode and NO_LOCK)
        return {"mode": found.mode, "until": found.until}

    def put_retention(self, bucket, key, version="", mode="", until=0, bypass=False):
        """No retention runs out during a test."""
        found = self._lockable(bucket, key, version)
        if found.mode and (mode != found.mode or until < found.until):
            refuse((found.mode == "COMPLIANCE" or not bypass) and ACCESS_DENIED)
            self.note("a retention was weakened with a bypass")
        self.note("a retention was extended", mode == found.mode and until > found.until)
        found.mode, found.until = mode, until
        return {}

    def get_hold(self, bucket, key, version=""):
        found = self._lockable(bucket, key, version)
        refuse(found.hold is None and NO_LOCK)
        return {"hold": found.hold}

    def put_hold(self, bucket, key, hold, version=""):
        self._lockable(bucket, key, version).hold = hold
        return {}

    def _pages(self, pages):
        self.note("a page of nothing but common prefixes had a next", any(not page["entries"] for page in pages[:-1]))
        return {"pages": pages}

    def list_v1(self, bucket, page, prefix="", delimiter="", after=""):
        return self._pages(listings.objects(self.buckets[bucket], prefix, delimiter, after, page))

    list_v2 = list_v1

    def list_versions(self, bucket, page, prefix="", delimiter="", after="", after_version=""):
        pages = listings.versions(self.buckets[bucket], prefix, delimiter, after, after_version, page)
        self.note("a page began amid a key's versions", any(p["entries"] and not p["entries"][0][4] for p in pages))
        return self._pages(pages)
