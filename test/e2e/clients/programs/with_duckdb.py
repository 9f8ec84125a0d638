"""with_duckdb.py BUCKET: writes partitioned Parquet through httpfs and queries it, with a region and with none."""

import os
import sys
from pathlib import Path

import duckdb
import duckdb_extension_httpfs

[extension] = Path(duckdb_extension_httpfs.__file__).parent.rglob("httpfs.duckdb_extension")
scheme, address = os.environ["AWS_ENDPOINT_URL"].split("://")
rows = "SELECT range AS id, 'p ' || range % 2 AS part, md5(range::TEXT) AS text FROM range(50000)"

database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.load_extension(str(extension))
database.execute("SET ca_cert_file = ?", [os.environ.get("AWS_CA_BUNDLE", "")])
database.execute("SET http_proxy = ''")  # It does not read no_proxy.
for number, region in enumerate(["us-east-1", ""]):
    database.execute(
        "CREATE OR REPLACE SECRET (TYPE s3, URL_STYLE 'path', ENDPOINT ?, USE_SSL ?, REGION ?, KEY_ID ?, SECRET ?)",
        [address, scheme == "https", region, os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]],
    )
    top = f"s3://{sys.argv[1]}/set {number}"
    database.execute(f"COPY ({rows}) TO '{top}' (FORMAT parquet, PARTITION_BY part)")
    stored = f"SELECT id, part, text FROM '{top}/*/*.parquet'"
    assert database.sql(f"SELECT count(*) FROM ({stored} INTERSECT {rows})").fetchall() == [(50000,)]
