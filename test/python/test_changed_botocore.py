"""The drop-in client with a release of botocore whose private members are not those that it knows."""

import re
import shutil
from pathlib import Path

import botocore
import pytest
from comparing import crossing

from harness.objects import MIB, assert_same, random_bytes

DATA = random_bytes(2 * MIB)
# In the copy of botocore, each is replaced wherever it is a whole word.
CHANGES = {
    "a renamed method": ("_emit_api_params", "_emit_parameters", "has no _emit_api_params"),
    "a renamed attribute": ("_request_signer", "_signer_of_requests", "has no _request_signer"),
    "a renamed function": ("handle_checksum_body", "wrap_body", "handle_checksum_body"),
    "other parameters": ("caught_exception", "failure", "_needs_retry has other parameters"),
    "another kind of value": ("children", "branches", "KeyError('children')"),
}
PROGRAM = """
    import io, logging, os, pickle, sys
    sys.path.insert(0, os.path.dirname(__file__))
    import boto3, pytest
    import crowfly

    logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(name)s %(message)s")
    name = {"Bucket": sys.argv[1], "Key": "given"}
    s3, other = crowfly.client("s3"), crowfly.client("s3", endpoint_url=[os.environ["AWS_ENDPOINT_URL"]] * 2)
    assert isinstance(s3, type(boto3.client("s3")).__base__)

    data = s3.get_object(**name)["Body"].read()
    other.put_object(**name | {"Key": "put"}, Body=data)
    s3.upload_fileobj(io.BytesIO(data), **name | {"Key": "uploaded"})
    with s3.open_writer(**name | {"Key": "written"}, Expires="2099-01-01") as writer:
        writer.write(s3.open_reader(**name).read())
    assert list(s3.stats()["fallbacks"]) == ["botocore"]
    if os.fork() == 0:
        os._exit(s3.get_ranges(**name, Ranges=[(0, 3)]) != [data[:3]])
    assert os.wait()[1] == 0

    with pytest.raises(crowfly.NoDirectPathError, match="botocore"):
        crowfly.client("s3", path="direct")
    with pytest.raises(pickle.PicklingError, match="this release of botocore"):
        pickle.dumps(s3)
"""


def install_changed_botocore(folder, old, new):
    original = Path(botocore.__file__).parent
    copy = shutil.copytree(original, folder / "botocore", ignore=shutil.ignore_patterns("data"))
    (copy / "data").symlink_to(original / "data")
    for file in copy.rglob("*.py"):
        text, count = re.subn(rf"\b{old}\b", new, file.read_text())
        if count:
            file.write_text(text)


@pytest.mark.parametrize("change", CHANGES)
def test_the_drop_in_is_plain_boto3_and_warns_once(run_python, bucket, tmp_path, change):
    old, new, words = CHANGES[change]
    install_changed_botocore(tmp_path, old, new)
    bucket.put("given", DATA)
    with crossing(bucket.gateway, 5 * len(DATA) + 3):
        [warning] = run_python(bucket.gateway, PROGRAM, bucket.name).splitlines()
    assert warning.startswith("WARNING crowfly using plain boto3") and words in warning
    for key in ("put", "uploaded", "written"):
        assert_same(bucket.get(key), DATA)
