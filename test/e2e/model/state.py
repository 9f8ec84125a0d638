"""What the model of S3 stores."""

from dataclasses import dataclass, field

from model.answers import IS_MARKER, NO_KEY, NO_VERSION, Refusal


@dataclass(eq=False)
class Version:
    marker: bool = False
    data: bytes = b""
    etag: str = ""
    part_sizes: tuple = ()  # Of a multipart object.
    content_type: str = ""
    metadata: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    mode: str = ""
    until: int = 0
    hold: bool | None = None  # None until it is first set.
    id: str = "null"


@dataclass
class Upload:
    bucket: str
    key: str
    settings: dict  # The arguments that began it.
    parts: dict = field(default_factory=dict)  # By number: the bytes and their ETag.
    ended: str = ""  # "completed" or "aborted".


@dataclass
class Bucket:
    versioning: str = ""  # "Enabled" or "Suspended", once it has been set.
    has_lock: bool = False
    default_mode: str = ""  # Of a retention for one day.
    keys: dict = field(default_factory=dict)  # Each key's versions, newest first.
    ids: list = field(default_factory=list)  # Every key and version id that there has been, oldest first.

    def versions(self, key):
        return self.keys.setdefault(key, [])

    def find(self, key, version):
        return next((entry for entry in self.versions(key) if version in ("", entry.id)), None)

    def current(self, key):
        """None for a delete marker too."""
        found = self.find(key, "")
        return None if not found or found.marker else found

    def resolve(self, key, version, marker_by_id=(IS_MARKER,), marker_by_key=(NO_KEY,)):
        found = self.find(key, version)
        if not found:
            if version == "null" and not self.versions(key):
                raise Refusal(NO_VERSION, NO_KEY)
            raise Refusal(NO_VERSION if version else NO_KEY)
        if found.marker:
            raise Refusal(*(marker_by_id if version else marker_by_key))
        return found

    def in_order(self):
        return sorted(self.keys.items(), key=lambda item: item[0].encode())
