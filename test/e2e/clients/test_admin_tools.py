"""MinIO's mc, and OpenTofu with Terraform's AWS provider."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness.browser import visit
from harness.clients import ADMIN_TOOLS, Mc, Tofu, copying_nothing
from harness.objects import Bucket, refused
from harness.tenants import assume, statement
from harness.tree import FILES, assert_bucket_holds, assert_folder_holds

pytestmark = pytest.mark.current_cli


@pytest.fixture
def mc(client):
    return client(Mc, ADMIN_TOOLS / "bin/mc")


def test_mc_mirrors_with_attributes_and_between_buckets(mc, bucket, tree, work):
    other = Bucket(bucket.gateway)
    (tree / "a+b").chmod(0o751)
    os.utime(tree / "a+b", (10**9, 10**9))
    mc("mirror", "-a", tree, f"s3/{bucket.name}")
    with copying_nothing(bucket.gateway):
        mc("mirror", "-a", tree, f"s3/{bucket.name}")
    mc("mirror", "-a", f"s3/{bucket.name}", f"s3/{other.name}")
    assert_bucket_holds(other, "", FILES)
    mc("mirror", "-a", f"s3/{other.name}", work)
    assert_folder_holds(work, FILES)
    found = (work / "a+b").stat()
    assert (found.st_mode & 0o777, found.st_mtime) == (0o751, 10**9)
    assert mc("diff", f"s3/{bucket.name}", f"s3/{other.name}") == ""


def test_mc_manages_a_bucket(mc, bucket, work):
    place = f"s3/{bucket.name}"
    (work / "file").write_bytes(b"data")
    mc("version", "enable", place)
    mc("encrypt", "set", "sse-s3", place)
    mc("ilm", "rule", "add", "--expire-days", "7", "--prefix", "scratch/", place)
    mc("cp", "--storage-class", "REDUCED_REDUNDANCY", "--tags", "a=b", "--checksum", "SHA256", work / "file", place)
    mc("mv", f"{place}/file", f"{place}/moved")
    mc("undo", f"{place}/file")
    shown = json.loads(mc("stat", "--json", f"{place}/file"))
    assert shown["metadata"]["X-Amz-Storage-Class"] == "REDUCED_REDUNDANCY"
    assert json.loads(mc("tag", "list", "--json", f"{place}/file"))["tagset"] == {"a": "b"}
    assert json.loads(mc("du", "--json", place))["size"] == 8
    assert "scratch/" in mc("ilm", "rule", "ls", place) and "Enabled" in mc("stat", place)
    url = json.loads(mc("share", "download", "--json", f"{place}/moved"))["share"]
    assert visit(bucket.gateway, "GET", url).body == b"data"
    mc("rb", "--force", place)
    with refused(404):
        bucket.head_bucket()


def test_mc_works_under_a_temporary_key(mc, bucket):
    bucket.put("key", b"data")
    mc.gateway = assume(bucket.gateway, statement("Allow", ["GetObject", "ListBucket", "GetBucketLocation"]))
    mc.configure()
    assert mc("cat", f"s3/{bucket.name}/key") == "data"
    mc("rm", f"s3/{bucket.name}/key", succeeds=False)


def test_opentofu_applies_finds_no_drift_and_destroys(gateway, work):
    """The gateway is also its proxy, which stands in for a wildcard DNS name: S3 Control's host is ACCOUNT.HOST."""
    state = Bucket(gateway)
    name = f"{state.name}-made"
    shutil.copy(Path(__file__).parent / "programs/buckets.tf", work)
    tofu = Tofu(ADMIN_TOOLS / "bin/tofu", gateway, work, (gateway.host, gateway.port))
    tofu.environment |= {"TF_VAR_endpoint": gateway.url, "TF_VAR_name": name, "TF_VAR_team": "vision"}
    tofu("init", f"-plugin-dir={ADMIN_TOOLS / 'plugins'}", f"-backend-config=bucket={state.name}")
    tofu("apply", "-auto-approve")
    assert gateway.s3.get_object(Bucket=name, Key="team")["Body"].read() == b"vision"
    assert gateway.s3.get_bucket_tagging(Bucket=name)["TagSet"] == [{"Key": "team", "Value": "vision"}]
    assert ":assumed-role/terraform/" in json.loads(state.get("state"))["outputs"]["caller"]["value"]
    tofu("plan", "-detailed-exitcode")
    tofu("destroy", "-auto-approve")
    assert state.keys() == ["state"]
    with refused(404):
        gateway.s3.head_bucket(Bucket=name)
