"""How the model states an answer, where S3's documentation leaves more than one."""

import re


class Refusal(Exception):
    """Any of these pairs of status and code is right. S3 does not say which of several faults it names."""

    def __init__(self, *faults):
        super().__init__(*faults)
        self.faults = faults


def refuse(*faults):
    """Raises Refusal for those that are not None or False."""
    if found := [fault for fault in faults if fault]:
        raise Refusal(*found)


class OneOf:
    def __init__(self, *values):
        self.values = values

    def __eq__(self, other):
        return other in self.values

    def __repr__(self):
        return f"OneOf{self.values}"


class Shaped:
    """Text that the server makes up."""

    def __init__(self, pattern, but_not=()):
        self.pattern, self.but_not = pattern, frozenset(but_not)

    def __eq__(self, other):
        return isinstance(other, str) and bool(re.fullmatch(self.pattern, other)) and other not in self.but_not

    def __repr__(self):
        return f"Shaped({self.pattern!r})"


class Near(int):
    """A time in seconds that the server reckons from its own clock."""

    def __eq__(self, other):
        return abs(int(self) - other) < 300

    def __ne__(self, other):
        return not self == other


ACCESS_DENIED = 403, "AccessDenied"
INVALID_REQUEST = 400, "InvalidRequest"
IS_MARKER = 405, "MethodNotAllowed"
NO_KEY = 404, "NoSuchKey"
NO_LOCK = 404, "NoSuchObjectLockConfiguration"
NO_UPLOAD = 404, "NoSuchUpload"
NO_VERSION = 404, "NoSuchVersion"
NOT_MODIFIED = 304, "NotModified"
PRECONDITION = 412, "PreconditionFailed"
