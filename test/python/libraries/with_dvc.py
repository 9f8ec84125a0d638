import os
import shutil
import subprocess
import sys
from pathlib import Path

import crowfly
import dvc.api
from dvc.repo import Repo
from sample import BUCKET, DATA

crowfly.install()

os.environ["DVC_SITE_CACHE_DIR"] = os.path.abspath("site")
os.mkdir("project")
os.chdir("project")
with Repo.init(no_scm=True) as new, new.config.edit() as config:
    config["core"] |= {"remote": "lab", "analytics": False, "check_update": False}
    config["remote"]["lab"] = {"url": f"s3://{BUCKET}/dvc", "endpointurl": os.environ.pop("AWS_ENDPOINT_URL")}
Path("data.bin").write_bytes(DATA)
with Repo() as repo:
    repo.add("data.bin")
    assert repo.push() == 1
os.remove("data.bin")
shutil.rmtree(".dvc/cache")
assert dvc.api.read("data.bin", mode="rb") == DATA

command = """python -c 'import crowfly, dvc.cli; crowfly.install(); exit(dvc.cli.main())' pull"""
subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": os.path.dirname(sys.executable)})
assert Path("data.bin").read_bytes() == DATA
