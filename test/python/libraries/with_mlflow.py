import os
from pathlib import Path

import crowfly
import mlflow
from sample import BUCKET, DATA

crowfly.install()

os.environ |= {"MLFLOW_S3_ENDPOINT_URL": os.environ.pop("AWS_ENDPOINT_URL"), "MLFLOW_ALLOW_FILE_STORE": "true"}
mlflow.set_tracking_uri(Path("runs").absolute().as_uri())
Path("weights.bin").write_bytes(DATA)
with mlflow.start_run(experiment_id=mlflow.create_experiment("lab", f"s3://{BUCKET}/lab")) as run:
    mlflow.log_artifact("weights.bin", "model")
folder = mlflow.artifacts.download_artifacts(run_id=run.info.run_id, artifact_path="model", dst_path="got")
assert Path(folder, "weights.bin").read_bytes() == DATA
