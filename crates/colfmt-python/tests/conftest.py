import http.client
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

S3_SERVER = Path(__file__).parents[3] / "integration-tests" / "src" / "s3_server.py"


@pytest.fixture(scope="session")
def rows():
    ids = np.arange(3000)
    vectors = np.random.default_rng(0).normal(size=len(ids) * 4).astype(np.float32)
    return pa.table(
        {
            "id": ids,
            "text": [None if i % 7 == 0 else f"text number {i}" for i in ids],
            "meta": [{"source": f"s{i % 3}", "score": i / 2} for i in ids.tolist()],
            "vector": pa.FixedSizeListArray.from_arrays(vectors, 4),
        }
    )


@pytest.fixture
def shards(tmp_path, rows):
    """A folder in which pyarrow has written `rows` as three files."""
    folder = tmp_path / "shards"
    folder.mkdir()
    for number in range(3):
        options = {"row_group_size": 250, "use_compliant_nested_type": False}
        pq.write_table(rows.slice(number * 1000, 1000), folder / f"{number}.parquet", **options)
    return folder


@pytest.fixture
def python(tmp_path):
    """Starts code in another interpreter, with pipes on both ends."""
    started = []

    def start(code, *arguments):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def s3():
    """The storage options of a server that has the bucket `bucket`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, S3_SERVER], **pipes) as server:
        port = int(server.stdout.readline())
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("PUT", "/bucket")
        assert connection.getresponse().status == 200
        connection.close()
        yield {
            "endpoint": f"http://127.0.0.1:{port}",
            "region": "us-east-1",
            "access_key_id": "test",
            "secret_access_key": "test",
        }


@pytest.fixture
def scans(monkeypatch):
    """Every scan that is made."""
    made, scan = [], colfmt.Dataset.scan

    def recording(*arguments, **options):
        made.append(scan(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(colfmt.Dataset, "scan", recording)
    return made
