import json

from harness.command import Command
from harness.tree import EMPTY_FOLDERS, FILES, LARGE, assert_folder_holds, empty_folders_in, write_files


def test_restic_backs_up_prunes_checks_and_restores(restic, bucket, tree, work, tmp_path):
    restic.environment["RESTIC_REPOSITORY"] = f"s3:{bucket.gateway.url}/{bucket.name}/a repository"
    restic.folder = tree
    restic("init")
    restic("backup", ".")
    changes = {LARGE: FILES[LARGE][: len(FILES[LARGE]) // 2], "new é": b"new"}
    write_files(tree, changes)
    summary = json.loads(restic("backup", "--json", ".").splitlines()[-1])
    assert (summary["files_new"], summary["files_changed"]) == (1, 1)

    def stored_bytes():
        return sum(entry["Size"] for entry in bucket.list_objects_v2()["Contents"])

    before = stored_bytes()
    restic("forget", "--keep-last", "1", "--prune")
    assert stored_bytes() < before
    assert "no errors were found" in restic("check", "--read-data")
    restic("restore", "latest", "--target", work)
    assert_folder_holds(work, FILES | changes)
    assert empty_folders_in(work) == EMPTY_FOLDERS

    Command(bucket.gateway, tmp_path)("cp", "--path", "direct", "-r", bucket.uri("a repository"), "copy")
    assert "no errors were found" in restic(
        "check", "--no-lock", "--read-data", RESTIC_REPOSITORY=str(tmp_path / "copy")
    )
