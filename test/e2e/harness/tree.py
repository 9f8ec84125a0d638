"""A folder of the files that clients and servers most often get wrong."""

import os

from harness.command import files_in
from harness.objects import MIB, etag_of, random_bytes

LARGE = "models/large +100%.bin"
FILES = {
    "empty": b"",
    "a b": b"a space",
    "a+b": b"a plus",
    "a%20b": b"not a space",
    "100%": b"a percent sign",
    "k=v&w;x,y#z": b"what a URL gives meaning to",
    "café/crème brûlée.txt": b"accents",
    "deep/er/still/日本": random_bytes(70_000),
    "deep/empty too": b"",
    "deep-sorts-before-its-slash": b"order",
    "models/medium.bin": random_bytes(MIB + 1),
    LARGE: random_bytes(17 * MIB + 5),
}
EMPTY_FOLDERS = ["deep/nothing here", "hollow"]


def write_files(folder, files):
    """They are dated long ago: a sync may take a file for changed if it is from the same second as its object."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        os.utime(folder / name, (1e9, 1e9))


def make_tree(folder):
    write_files(folder, FILES)
    for name in EMPTY_FOLDERS:
        (folder / name).mkdir()
    return folder


def empty_folders_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*/") if not any(path.iterdir()))


def digests(files):
    return {name: (len(data), etag_of(data)) for name, data in files.items()}


def assert_folder_holds(folder, files):
    assert digests(files_in(folder)) == digests(files)


def assert_bucket_holds(bucket, prefix, files):
    keys = [key for key in bucket.keys() if key.startswith(prefix)]
    assert digests({key.removeprefix(prefix): bucket.get(key) for key in keys}) == digests(files)
