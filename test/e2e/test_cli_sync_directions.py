"""crowfly sync to a folder and to another server, with filters and --delete. The clients suite has MinIO."""

import fcntl
import hashlib
import json
import os
import stat

import pytest

from harness.command import Command, files_in
from harness.objects import MIB, Bucket, etag_of, random_bytes
from harness.other_server import other_server
from harness.tenants import new_key, policy, statement

OBJECTS = {"empty": b"", "a b/é+%.txt": b"text", "a b/c/large": random_bytes(9 * MIB + 1)}
MANAGED = {"ServerSideEncryption": "AES256"}


class Folder:
    def __init__(self, path):
        self.path, self.url = path, str(path)
        path.mkdir()

    def put(self, name, data):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def keys(self):
        return sorted(files_in(self.path))


@pytest.fixture(params=["up", "down", "across"])
def ends(request, gateway, work):
    def bucket():
        made = Bucket(gateway)
        made.url = made.uri()
        return made

    source = Folder(work / "in") if request.param == "up" else bucket()
    return source, Folder(work / "out") if request.param == "down" else bucket()


def fill(place, *names):
    for name in names:
        place.put(name, name.encode())


def summary(crowfly, *arguments, **options):
    last = crowfly.json("sync", *arguments, **options)[-1]
    return last["copied"], last["up_to_date"], last["deleted"], last["failed"]


def test_a_bucket_goes_to_a_folder_by_the_direct_path_and_only_once(crowfly, bucket, work):
    for name, data in OBJECTS.items():
        bucket.put(f"p/{name}", data)
    bucket.put("p/", b"")
    bucket.put("p/vacant/", b"")
    assert summary(crowfly, bucket.uri("p"), "new/out", "--dry-run") == (5, 0, 0, 0)
    assert list(work.iterdir()) == []
    before = bucket.gateway.payload_bytes()
    crowfly("sync", bucket.uri("p"), "new/out")
    out = work / "new/out"
    assert (files_in(out), (out / "vacant").is_dir(), bucket.gateway.payload_bytes()) == (OBJECTS, True, before)
    assert (out / "empty").stat().st_mtime == bucket.head("p/empty")["LastModified"].timestamp()

    reads = bucket.gateway.metric("crowfly_gateway_requests_total", operation="GetObject")
    assert reads > 0 and summary(crowfly, bucket.uri("p"), str(out)) == (0, 5, 0, 0)
    assert bucket.gateway.metric("crowfly_gateway_requests_total", operation="GetObject") == reads

    (out / "a b/é+%.txt").chmod(0o440)
    bucket.put("p/a b/é+%.txt", b"next")
    assert summary(crowfly, bucket.uri("p"), "new/out", "--checksum") == (1, 4, 0, 0)
    assert (out / "a b/é+%.txt").read_bytes() == b"next"
    assert stat.S_IMODE((out / "a b/é+%.txt").stat().st_mode) == 0o440


def test_only_files_that_sync_wrote_and_nobody_edited_are_replaced(crowfly, bucket, work):
    out = Folder(work / "out")
    out.put("foreign", b"mine")
    out.put("alike", b"new")
    for name in ("edited", "edited in secret", "touched"):
        bucket.put(name, b"old")
    crowfly("sync", bucket.uri(), "out")
    out.put("edited", b"own")
    times = (out.path / "edited in secret").stat()
    out.put("edited in secret", b"own")
    os.utime(out.path / "edited in secret", ns=(times.st_atime_ns, times.st_mtime_ns))
    os.utime(out.path / "touched", (1, 1))
    for name in out.keys():
        bucket.put(name, b"new")

    errors = [json.loads(line) for line in crowfly.fails("sync", bucket.uri(), "out", "--json").splitlines()]
    assert [error["code"] for error in errors] == ["DestinationChanged"] * 3
    kept = {"edited": b"own", "edited in secret": b"own", "foreign": b"mine"}
    assert files_in(out.path) == kept | {"alike": b"new", "touched": b"new"}
    assert summary(crowfly, bucket.uri(), "out", "--overwrite") == (3, 2, 0, 0)
    assert set(files_in(out.path).values()) == {b"new"}


@pytest.mark.parametrize("is_new", [True, False])
def test_a_file_that_is_written_during_its_download_is_kept(crowfly, work, is_new):
    with other_server(crowfly, {"key": b"first"}) as server:
        if not is_new:
            crowfly("sync", "s3://old", "out", *server.as_source)
        server.objects["key"] = b"second"
        server.before = lambda method, key: (method, key) == ("GET", "key") and (work / "out/key").write_bytes(b"own")
        assert "it was kept" in crowfly.fails("sync", "s3://old", "out", *server.as_source)
    assert files_in(work) == {"out/key": b"own"}


def test_no_key_or_link_leads_out_of_the_folder(crowfly, bucket, work):
    outside, inside = Folder(work / "outside"), Folder(work / "inside")
    fill(outside, "kept")
    (inside.path / "folder-link").symlink_to(outside.path)
    (inside.path / "file-link").symlink_to(outside.path / "kept")
    fill(bucket, "fine")
    assert summary(crowfly, bucket.uri(), "inside", "--delete") == (1, 0, 0, 0)

    refused = ["../outside/a", "../made/", f"{outside.path}/c", "a//b", "folder-link/d", "folder-link/e/", "file-link"]
    refused += ["fine/below", "n" * 300, ".crowfly-0123456789abcdef.part"]
    for name in refused:
        assert bucket.request("PUT", name, body=b"" if name.endswith("/") else b"new").status == 200
    assert summary(crowfly, bucket.uri(), "inside", "--overwrite", status=1) == (0, 1, 0, len(refused))
    assert files_in(work) == {"outside/kept": b"kept", "inside/file-link": b"kept", "inside/fine": b"fine"}
    assert sorted(os.listdir(work)) == ["inside", "outside"] and os.listdir(outside.path) == ["kept"]


def test_a_killed_download_leaves_the_old_file_and_the_next_run_tidies_up(crowfly, work):
    with other_server(crowfly, {"d/key": b"old"}) as server:
        command = ["sync", "s3://old", "out", *server.as_source]
        crowfly(*command)
        server.objects["d/key"] = b"new"
        with crowfly.start(*command) as child:
            server.before = lambda method, key: (method, key) == ("GET", "d/key") and child.kill()
            child.wait()
        server.before = lambda method, key: None
        assert len(files_in(work)) == 2 and files_in(work)["out/d/key"] == b"old"
        with (work / "out/d/.crowfly-0123456789abcdef.part").open("wb") as in_use:
            fcntl.flock(in_use, fcntl.LOCK_EX)
            crowfly(*command, "--delete")
    assert files_in(work) == {"out/d/key": b"new", "out/d/.crowfly-0123456789abcdef.part": b""}


def test_files_of_encrypted_objects_are_said_to_be_in_the_clear(crowfly, bucket):
    bucket.put("secret", b"data", **MANAGED)
    assert "1 object was encrypted" in crowfly.run("sync", bucket.uri(), "out")[1]


NAMES = ["a.log", "a.txt", "d/b.log", "d/e/c.txt", "tmp/f.txt", "é.txt"]


@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        (["--exclude", "*.log"], ["a.txt", "d/e/c.txt", "tmp/f.txt", "é.txt"]),
        (["--exclude", "*", "--include", "*.txt", "--exclude", "tmp/*"], ["a.txt", "d/e/c.txt", "é.txt"]),
        (["--include", "*.txt", "--exclude", "*"], []),
        (["--exclude", "d/*", "--include", "d/e/*", "--exclude", "?.*"], ["d/e/c.txt", "tmp/f.txt"]),
        (["--exclude", "[!d]*"], ["d/b.log", "d/e/c.txt"]),
    ],
)
def test_the_last_filter_that_matches_decides(crowfly, ends, flags, taken):
    source, destination = ends
    fill(source, *NAMES)
    crowfly("sync", *flags, source.url, destination.url)
    assert destination.keys() == taken


def test_cp_and_rm_take_filters_and_dry_runs(crowfly, bucket, work):
    fill(Folder(work / "in"), *NAMES)
    os.mkfifo(work / "in/pipe.log")
    assert len(crowfly.json("cp", "-r", "in", bucket.uri("p"), "--exclude", "*.log", "--dry-run")) == 4
    assert bucket.keys() == []
    crowfly("cp", "-r", "in", bucket.uri("p"), "--exclude", "*.log")
    remove = ["rm", "-r", bucket.uri("p"), "--exclude", "*", "--include", "*/*"]
    assert [line["action"] for line in crowfly.json(*remove, "--dry-run")] == ["would delete"] * 2
    assert len(bucket.keys()) == 4
    crowfly(*remove)
    assert bucket.keys() == ["p/a.txt", "p/é.txt"]


@pytest.mark.parametrize(
    "flags", [["--include", "*.tmp"], ["--exclude", "logs/"], ["--exclude", "./a"], ["--exclude", "/a"]], ids=" ".join
)
def test_filters_that_would_protect_nothing_are_refused(crowfly, bucket, flags):
    fill(bucket, "a", "logs/b")
    assert flags[0] in crowfly.fails("rm", "-r", bucket.uri(), *flags, status=2)
    assert flags[0] in crowfly.fails("sync", ".", bucket.uri(), "--delete", *flags, status=2)
    assert bucket.keys() == ["a", "logs/b"]


def test_delete_keeps_to_the_filters_and_the_share(crowfly, ends):
    source, destination = ends
    extra = [f"gone/{n}" for n in range(20)]
    fill(source, "stays")
    fill(destination, "spared.log", *extra)
    command = ["sync", source.url, destination.url, "--delete", "--exclude", "*.log"]
    planned = [line["url"] for line in crowfly.json(*command, "--dry-run") if line["action"] == "would delete"]
    assert (len(planned), len(destination.keys())) == (20, 21)

    crowfly(*command, "--split", "1/2")
    others = [name for name in extra if int(hashlib.md5(name.encode()).hexdigest()[:8], 16) % 2 == 1]
    assert [name for name in destination.keys() if name in extra] == sorted(others)
    crowfly(*command, "--split", "2/2")
    assert destination.keys() == ["spared.log", "stays"]


def test_an_empty_source_deletes_nothing(crowfly, ends):
    source, destination = ends
    fill(destination, "only copy")
    assert "nothing was deleted" in crowfly.fails("sync", source.url, destination.url, "--delete")
    crowfly.fails("sync", source.url + "/mistyped", destination.url, "--delete")
    assert destination.keys() == ["only copy"]


def test_nothing_is_deleted_after_an_error(crowfly, bucket, work):
    fill(bucket, "mount/a.jpg", "old.jpg")
    fill(Folder(work / "in"), "new.jpg")
    (work / "in/mount").symlink_to("/not/mounted")
    only_pictures = ["--exclude", "*", "--include", "*.jpg"]
    assert "nothing was deleted" in crowfly.fails("sync", "in", bucket.uri(), "--delete", *only_pictures)
    with other_server(crowfly, {"new.jpg": b"new.jpg"}) as server:
        server.cuts_listing = True
        assert "AccessDenied" in crowfly.fails("sync", "s3://old", bucket.uri(), "--delete", *server.as_source)
    assert bucket.keys() == ["mount/a.jpg", "new.jpg", "old.jpg"]
    crowfly("sync", "in", bucket.uri(), "--delete", *only_pictures, "--exclude", "mount/*")
    assert bucket.keys() == ["mount/a.jpg", "new.jpg"]


def test_nothing_is_deleted_beneath_a_folder_that_an_exclude_names(crowfly, ends):
    source, destination = ends
    fill(source, "a.jpg")
    spared = [".git/HEAD", ".git/deep/b.jpg", "d/.git/c.jpg"]
    fill(destination, *spared, "d/old.jpg", "d/old.txt")
    command = ["sync", source.url, destination.url, "--delete"]
    named = ["--exclude", ".git", "--exclude", "*/.git"]
    crowfly(*command, *named, "--exclude", "*", "--include", "*.jpg")
    assert destination.keys() == sorted([*spared, "a.jpg", "d/old.txt"])
    crowfly(*command, *named)
    assert destination.keys() == sorted([*spared, "a.jpg"])
    crowfly(*command, *named, "--include", "d/.git")
    assert destination.keys() == [*spared[:2], "a.jpg"]


def test_rm_spares_a_folder_that_an_exclude_names(crowfly, bucket):
    fill(bucket, "kept/a", "other")
    command = ["rm", "-r", bucket.uri(), "--exclude", "kept"]
    assert [line["url"] for line in crowfly.json(*command, "--dry-run")] == [bucket.uri("other")]
    crowfly(*command)
    assert bucket.keys() == ["kept/a"]


@pytest.mark.parametrize("pattern", ["vol", "vol/*", "v?l", "vol*"])
def test_the_backup_of_an_excluded_link_that_leads_nowhere_is_kept(crowfly, bucket, work, pattern):
    fill(bucket, "old", "vol", "vol/x")
    fill(Folder(work / "in"), "a")
    (work / "in/vol").symlink_to("/not/mounted")
    crowfly("sync", "in", bucket.uri(), "--delete", "--exclude", pattern)
    assert bucket.keys() == ["a", "vol", "vol/x"]


def test_a_copy_to_the_folder_above_replaces_no_original(crowfly, bucket):
    fill(bucket, "p/q/x", "p/q/q/x", "p/q/q/q/y")
    command = ["cp", "-r", "-j1", bucket.uri("p/q"), bucket.uri("p")]
    assert f"would replace {bucket.uri('p/q/x')}" in crowfly.fails(*command, status=2)
    assert len(bucket.keys()) == 3
    crowfly(*command, "--exclude", "q/x")
    copies = {key: bucket.get(key).decode() for key in bucket.keys() if bucket.get(key) != key.encode()}
    assert copies == {"p/x": "p/q/x", "p/q/q/y": "p/q/q/q/y"}


@pytest.mark.parametrize(("count", "path"), [(7, "gateway"), (8, "direct")])
def test_small_files_take_the_direct_path_once_they_make_a_batch(crowfly, bucket, work, count, path):
    fill(Folder(work / "in"), *map(str, range(count)))
    assert [copy["path"] for copy in crowfly.json("cp", "-r", "in", bucket.uri())] == [path] * count


def test_what_is_written_during_the_run_is_not_deleted(crowfly, bucket):
    fill(bucket, "rewritten", "returned")
    with other_server(crowfly, {"key": b"data"}) as server:

        def write(method, key):
            if key == "rewritten":
                bucket.put(key, b"newer")
            if key == "key":
                server.objects["returned"] = b"returned"

        server.before = write
        assert "was not deleted" in crowfly.fails("sync", "s3://old", bucket.uri(), "--delete", *server.as_source)
    assert bucket.keys() == ["key", "returned", "rewritten"]


def test_delete_lets_files_and_folders_change_places(crowfly, bucket, work):
    fill(Folder(work / "out"), "was a file", "was a folder/deep/x", "marked/x")
    fill(bucket, "was a file/x", "was a folder")
    bucket.put("marked/", b"")
    assert summary(crowfly, bucket.uri(), "out", "--delete", "--dry-run") == (2, 1, 3, 0)
    assert summary(crowfly, bucket.uri(), "out", "--delete") == (2, 1, 3, 0)
    assert sorted(files_in(work / "out")) == ["was a file/x", "was a folder"] and (work / "out/marked").is_dir()


def test_another_server_gets_plain_s3_and_only_its_own_keys(crowfly, bucket):
    bucket.put("key", b"first", Metadata={"a": "b"})
    with other_server(crowfly, {"foreign": b"theirs"}) as server:
        command = [bucket.uri(), "s3://old", *server.as_destination]
        assert (summary(crowfly, *command), summary(crowfly, *command)) == ((1, 0, 0, 0), (0, 1, 0, 0))
        bucket.put("key", b"later", Metadata={"a": "b"})
        bucket.put("foreign", b"ours")
        assert summary(crowfly, *command, status=1) == (1, 0, 0, 1)
        assert server.objects == {"foreign": b"theirs", "key": b"later"}
        for path, headers in server.requests:
            assert path.startswith("/old") and "Credential=theirs/" in headers["Authorization"]
            assert not any(name.lower().startswith("x-crowfly") for name in headers)
        crowfly("sync", "s3://old", bucket.uri("back"), *server.as_source)
    assert bucket.head("back/key")["Metadata"] == {"a": "b"}


def test_a_copy_that_another_server_does_not_keep_as_asked_is_withdrawn(crowfly, bucket):
    bucket.put("secret", b"data", **MANAGED)
    bucket.put("tagged", b"data", Tagging="a=b")
    bucket.put("damaged", b"data")
    with other_server(crowfly, {}) as server:
        server.sent = lambda key, data: b"date" if key == "damaged" else data
        command = ["sync", bucket.uri(), "s3://old", *server.as_destination]
        errors = crowfly.fails(*command)
        assert all(cause in errors for cause in ("--allow-unencrypted", "--no-tags", "did not read back right"))
        assert server.objects == {}
        crowfly(*command, "--allow-unencrypted", "--no-tags", "--exclude", "damaged")
        assert server.objects == {"secret": b"data", "tagged": b"data"}


def test_two_clusters_may_have_a_bucket_of_one_name(crowfly, bucket, start_gateway):
    other = start_gateway()
    other.s3.create_bucket(Bucket=bucket.name)
    bucket.put("key", b"data", Metadata={"a": "b"}, Tagging="x=1", **MANAGED)
    crowfly.environment |= {
        "CROWFLY_DESTINATION_ACCESS_KEY_ID": other.access_key,
        "CROWFLY_DESTINATION_SECRET_ACCESS_KEY": other.secret_key,
    }
    command = [bucket.uri(), bucket.uri(), "--destination-endpoint-url", other.url]
    assert summary(crowfly, *command) == (1, 0, 0, 0)
    crowfly("mv", "-r", *command)
    copy = other.s3.head_object(Bucket=bucket.name, Key="key")
    assert (copy["Metadata"], copy["ServerSideEncryption"], bucket.keys()) == ({"a": "b"}, "AES256", [])
    assert "Uploads" not in other.s3.list_multipart_uploads(Bucket=bucket.name)


def test_a_move_is_refused_if_it_cannot_tell_two_servers_apart(gateway, work):
    owner = new_key(gateway)
    bucket = Bucket(owner)
    bucket.put("key", b"only copy")
    rights = statement("Allow", ["ListBucket", "GetObject", "GetObjectTagging", "DeleteObject"], "*")
    reader = new_key(gateway, owner.tenant, policy=policy(rights))
    keys = {"CROWFLY_SOURCE_ACCESS_KEY_ID": reader.access_key, "CROWFLY_SOURCE_SECRET_ACCESS_KEY": reader.secret_key}
    source = ["--source-endpoint-url", f"http://localhost:{gateway.port}"]
    assert "would overlap" in Command(owner, work, **keys).fails("mv", "-r", bucket.uri(), bucket.uri(), *source)
    assert bucket.get("key") == b"only copy"


@pytest.mark.parametrize(
    ("count", "headers", "suffix"),
    [
        (1, {"Server": "MinIO"}, ""),
        (1, {"x-amz-server-side-encryption": "aws:kms"}, ""),
        (1, {}, "-1"),
        (4, {}, ""),
    ],
    ids=["MinIO", "SSE-KMS", "behind a proxy", "a server with no MD5s"],
)
def test_an_etag_that_only_looks_like_an_md5_gives_way_to_a_second_reading(crowfly, bucket, count, headers, suffix):
    with other_server(crowfly, {str(n): b"data %d" % n for n in range(count)}) as server:
        server.headers, server.etag_of = headers, lambda data: etag_of(data + b"salt")[:-1] + suffix + '"'
        _, notes = crowfly.run("sync", "s3://old", bucket.uri(), *server.as_source)
        assert ("ETag of 1 object " if count == 1 else f"ETags of {count} objects") in notes
        assert {key: bucket.get(key) for key in bucket.keys()} == server.objects

        server.sent = lambda key, data: os.urandom(len(data))
        assert "two readings of it differ" in crowfly.fails("sync", "s3://old", bucket.uri("next"), *server.as_source)
    assert len(bucket.keys()) == count


def test_a_lone_mismatch_from_an_unknown_server_is_for_the_user_to_judge(crowfly, bucket):
    with other_server(crowfly, {"key": b"data"}) as server:
        server.etag_of = lambda data: etag_of(b"other")
        assert "--ignore-etags" in crowfly.fails("sync", "s3://old", bucket.uri(), *server.as_source)
        crowfly("sync", "s3://old", bucket.uri(), *server.as_source, "--ignore-etags")
    assert bucket.get("key") == b"data"
