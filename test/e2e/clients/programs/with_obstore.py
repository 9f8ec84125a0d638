"""with_obstore.py BUCKET: puts, reads, copies, lists and deletes, with conditions and in parts."""

import contextlib
import random
import sys

from obstore.exceptions import AlreadyExistsError, PreconditionError
from obstore.store import S3Store

# A token with no value is what many programs pass for a key that has none.
store = S3Store(sys.argv[1], session_token="")
data = random.Random(0).randbytes(6 << 20)

store.put("a b/large", data, chunk_size=5 << 20, attributes={"Content-Type": "a/b"}, tags={"kind": "test"})
assert store.get("a b/large").bytes() == data
assert store.get_ranges("a b/large", starts=[1, 5 << 20], lengths=[2, 3]) == [data[1:3], data[5 << 20 :][:3]]

first = {"e_tag": store.put("small", b"first", mode="create")["e_tag"]}
store.put("small", b"second", mode=first)
for mode, refusal in [("create", AlreadyExistsError), (first, PreconditionError)]:
    with contextlib.suppress(refusal):
        store.put("small", b"lost", mode=mode)
        sys.exit(f"a put with {mode} replaced an object")

store.rename("small", "a b/moved")
assert store.get("a b/moved").bytes() == b"second"
assert store.list_with_delimiter()["common_prefixes"] == ["a b"]
assert [each["path"] for each in store.list(offset="a b/large").collect()] == ["a b/moved"]
store.delete(["a b/large", "a b/moved"])
assert store.list().collect() == []
