"""with_s3fs.py BUCKET TREE FOLDER: puts the tree, moves it to moved/, gets it, and uses an object as a file."""

import os
import sys

import s3fs

bucket, tree, folder = sys.argv[1:]
MIB = 1 << 20
fs = s3fs.S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"], use_listings_cache=False)

fs.put(tree, f"{bucket}/tree", recursive=True, chunksize=5 * MIB)
assert fs.isdir(f"{bucket}/tree/café") and fs.isfile(f"{bucket}/tree/empty") and not fs.exists(f"{bucket}/tree/caf")
assert fs.glob(f"{bucket}/tree/**/*.txt") == [f"{bucket}/tree/café/crème brûlée.txt"]
# Its mv also copies folders, which are no objects, and so fails on any server.
fs.copy(f"{bucket}/tree", f"{bucket}/moved", recursive=True)
fs.rm(f"{bucket}/tree", recursive=True)
fs.get(f"{bucket}/moved/", folder, recursive=True)

path, data = f"{bucket}/a log+1", bytes(range(251)) * 50_000
with fs.open(path, "wb", block_size=5 * MIB) as file:
    for start in range(0, len(data), MIB):
        file.write(data[start : start + MIB])
with fs.open(path, "ab") as file:  # Copies what is there as the first part.
    file.write(b"appended")
with fs.open(path, "rb", block_size=1 << 16) as file:
    file.seek(-12, os.SEEK_END)
    assert file.read() == data[-4:] + b"appended"
    file.seek(5 * MIB - 3)
    assert file.read(6) == data[5 * MIB - 3 : 5 * MIB + 3]
try:
    fs.pipe_file(path, b"too late", mode="create")
except FileExistsError:
    assert fs.cat_file(path) == data + b"appended"
else:
    sys.exit("an exclusive write replaced an object")
fs.rm(path)
