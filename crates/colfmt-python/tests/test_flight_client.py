"""Datasets that are tables of `colfmt serve`."""

import copy
import hashlib
import multiprocessing
import os
import pickle
import re
import subprocess
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_server import serving

import colfmt

OWNER, READER = "hush-owner", "hush-reader"
GRANTS = """
[[grant]]
token_sha256 = "{}"
tables = ["*"]
history = true

[[grant]]
token_sha256 = "{}"
tables = ["posts", "growing"]
columns = ["id"]
rows = "id % 2 = 0"
""".format(*(hashlib.sha256(token.encode()).hexdigest() for token in [OWNER, READER]))
SCANS = [
    {},
    {"columns": ["meta.source", "_rownum"], "filter": "id % 7 = $n", "params": {"n": 3}},
    {"columns": [3, 0, 0], "limit": 5},
    {"columns": {"next": "id + 1", "*": "*", "o'clock": "upper(text)"}, "filter": "id < 9"},
    {"columns": [], "filter": "text LIKE '%7'"},
    {"filter": "id < 0"},
    {"limit": 0},
    {"strings": "view", "dictionaries": ["meta.source"], "batch_size": 700},
]


def run(*arguments, token=""):
    command = [os.environ["COLFMT"], *map(str, arguments)]
    environment = os.environ | {"COLFMT_TOKEN": token}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def lake(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("lake")
    colfmt.Table.create(folder / "posts.lance", rows)
    colfmt.Table.create(folder / "growing.lance", rows.slice(0, 10))
    pq.write_table(rows, folder / "old posts.parquet", row_group_size=500)
    labelled = pd.DataFrame({"id": range(9)}, pd.RangeIndex(10, 19, name="label"))
    labelled.to_parquet(folder / "labelled.parquet")
    return folder


@pytest.fixture(scope="module")
def url(lake, tmp_path_factory):
    grants = tmp_path_factory.mktemp("grants") / "grants.toml"
    grants.write_text(GRANTS)
    with serving(lake, "--grants", grants) as url:
        yield url


@pytest.fixture
def posts(url):
    return colfmt.dataset(f"{url}/posts", token=OWNER)


@pytest.mark.parametrize("file", ["posts.lance", "old posts.parquet"])
@pytest.mark.parametrize("options", SCANS, ids=str)
def test_a_scan_gives_what_it_gives_on_the_files(url, lake, file, options):
    name = Path(file).stem.replace(" ", "%20")
    remote = colfmt.dataset(f"{url}/{name}", token=OWNER).scan(**options)
    local = colfmt.dataset(lake / file).scan(**options)
    assert pa.schema(remote.schema) == pa.schema(local.schema)
    assert remote.to_pylist() == local.to_pylist()
    assert remote.count() == local.count()
    assert remote.take([2999, 3, 17, 3]).to_pylist() == local.take([2999, 3, 17, 3]).to_pylist()
    assert [row for share in remote.split(3) for row in share.to_pylist()] == local.to_pylist()
    assert all(len(batch) <= options.get("batch_size", 3000) for batch in remote)


def test_rows_come_by_number_however_many(posts, rows):
    assert pa.table(posts.take([7, 3, 7])).to_pylist() == rows.take([7, 3, 7]).to_pylist()
    assert len(posts.take([])) == 0
    many = [number * 7 % 3000 for number in range(70_000)]
    assert pa.table(posts.take(many, ["id"]))["id"].to_pylist() == many
    assert len(pa.table(posts.scan(["id"], limit=40_000).take(many))) == 40_000
    with pytest.raises(IndexError, match="row 3000"):
        posts.take([3000])


def test_a_pandas_index_keeps_its_labels(url):
    scan = colfmt.dataset(f"{url}/labelled", token=OWNER).scan(filter="id > 6")
    assert list(scan.to_pandas().index) == [17, 18]


def test_searches_give_what_they_give_on_the_files(posts, lake):
    near = [0.5, -1, 0.25, 2]
    searches = [
        lambda it: it.search("vector", near, 3, "id > 5", "cosine", columns=["id", "_rownum"]),
        lambda it: it.search("vector", [near, near[::-1]], 2, columns={"twice": "id * 2"}),
        lambda it: it.search_text("text", "number 12", match="all", tokenizer={"stem": False}),
        lambda it: it.search_text("text", "glacier"),
        lambda it: it.search_hybrid(("vector", near), ("text", "12"), 4, weight=0.3),
    ]
    for search in searches:
        assert pa.table(search(posts)) == pa.table(search(colfmt.dataset(lake / "posts.lance")))
    with pytest.raises(ValueError, match="NaN"):
        posts.search("vector", [float("nan")] * 4)


def test_polars_and_duckdb_fetch_only_what_they_need(posts, scans):
    frame = posts.to_polars().filter(pl.col("id") > 2997).select("id").collect()
    database = duckdb.connect()
    database.register("posts", posts.to_pyarrow_dataset())
    found = database.sql("SELECT id FROM posts WHERE id > 2997").fetchall()
    assert frame.rows() == found == [(2998,), (2999,)]
    fetched = [scan.metrics() for scan in scans if scan.metrics().bytes]
    assert [list(metrics.column_bytes) for metrics in fetched] == [["id"], ["id"]]
    assert all(metrics.bytes < 100 for metrics in fetched)


def test_a_grant_is_all_that_the_dataset_has(url):
    evens = colfmt.dataset(f"{url}/posts", token=READER)
    assert (evens.schema.names, evens.num_rows) == (["id"], 1500)
    assert evens.take([2, 1]).to_pylist() == [{"id": 4}, {"id": 2}]
    assert [share.count() for share in evens.scan().split(2)] == [750, 750]
    with pytest.raises(FileNotFoundError):
        colfmt.dataset(f"{url}/labelled", token=READER)
    with pytest.raises(PermissionError, match="pass token="):
        colfmt.dataset(f"{url}/posts")
    with pytest.raises(PermissionError):
        colfmt.dataset(f"{url}/posts", token="guess")


def test_a_dataset_stays_at_its_version(url, lake, rows):
    with_history, without = (colfmt.dataset(f"{url}/growing", token=it) for it in [OWNER, READER])
    colfmt.table(lake / "growing.lance").delete("id < 4")
    assert (with_history.version, len(pa.table(with_history))) == (1, 10)
    assert with_history.take([0], ["id"]).to_pylist() == [{"id": 0}]
    assert colfmt.dataset(f"{url}/growing", token=OWNER).num_rows == 6
    assert colfmt.dataset(f"{url}/growing", 1, token=OWNER).num_rows == 10
    for read in [lambda: without.take([0]), without.scan().to_pylist]:
        with pytest.raises(colfmt.ConflictError):
            read()


@pytest.mark.parametrize("token", [OWNER, READER])
def test_a_table_that_was_made_again_is_not_the_same_version(tmp_path, token):
    (tmp_path / "grants.toml").write_text(GRANTS)
    place = tmp_path / "lake" / "growing.lance"
    colfmt.Table.create(place, {"id": [0, 2]})
    with serving(place.parent, "--grants", tmp_path / "grants.toml") as url:
        before = colfmt.dataset(f"{url}/growing", token=token)
        place.rename(tmp_path / "old")
        colfmt.Table.create(place, {"id": [4, 6]})
        for read in [lambda: before.take([0]), before.scan().to_pylist]:
            with pytest.raises(colfmt.ConflictError):
                read()


def test_what_it_cannot_do_is_an_error_that_says_so(posts, url, lake):
    for refused in [posts.loader, posts.inspect, posts.verify, lambda: posts.blobs("text", [0])]:
        with pytest.raises(NotImplementedError, match="on a server"):
            refused()
    with pytest.raises(NotImplementedError, match="with others"):
        colfmt.dataset([lake / "posts.lance", f"{url}/posts"], token=OWNER)
    with pytest.raises(ValueError, match="leave out types="):
        colfmt.dataset(f"{url}/posts", token=OWNER, types={"id": "string"})
    with pytest.raises(ValueError, match="leave out token="):
        colfmt.dataset(lake / "posts.lance", token=OWNER)
    with pytest.raises(ValueError, match=r"use grpc\+tls"):
        colfmt.dataset(f"{url}/posts", tls_ca="ca.pem")


def test_only_a_pickle_for_a_worker_holds_the_token(posts):
    for source in [posts, posts.scan(["id"], "id > 5").split(2)[1]]:
        saved = pickle.dumps(source)
        assert OWNER.encode() not in saved
        assert OWNER not in repr(source)
        with pytest.raises(PermissionError, match="without its token"):
            pickle.loads(saved)
        assert pa.table(copy.copy(source)) == pa.table(source)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_connects_anew_and_leaves_its_parent_alone(posts):
    started = iter(posts.scan(batch_size=100))
    next(started)

    def child():
        started.close()
        assert posts.scan(filter="id < 5").count() == 5

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert sum(map(len, started)) == 2900


def test_the_command_takes_its_token_from_a_file_or_the_environment(url, tmp_path, rows):
    file = tmp_path / "token.txt"
    file.write_bytes(f"\ufeff{READER}\r\n".encode())
    cat = ["cat", f"{url}/posts", "-c", "id", "-w", "id > 2997", "-f", "csv"]
    assert run(*cat, token=OWNER).stdout == "id\n2998\n2999\n"
    assert run(*cat, "--token-file", file, token=OWNER).stdout == "id\n2998\n"
    assert "pass --token-file" in run(*cat).stderr
    for mistake in [["--token-file", OWNER], ["--token", OWNER], [f"--token={OWNER}"]]:
        failed = run(*cat, *mistake)
        assert failed.returncode != 0
        assert OWNER not in failed.stderr
    assert run("schema", f"{url}/posts", token=READER).stdout.split()[0] == "id"
    search = ["search", f"{url}/posts", "--column", "text", "--text", "12", "-c", "id", "-f", "csv"]
    assert run(*search, token=OWNER).stdout.splitlines()[1].startswith("12,")
    assert run("convert", f"{url}/posts", tmp_path / "copy.parquet", token=OWNER).returncode == 0
    assert pq.read_table(tmp_path / "copy.parquet").to_pylist() == rows.to_pylist()


def test_tls_trusts_only_the_authority_that_is_named(lake, tmp_path):
    for name in ["own", "other"]:
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = f"openssl req -x509 {key} {names} -addext basicConstraints=CA:FALSE -out {name}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    with serving(lake, "--tls-cert", tmp_path / "own", "--tls-key", tmp_path / "own.key") as url:
        assert len(pa.table(colfmt.dataset(f"{url}/posts", tls_ca=tmp_path / "own"))) == 3000
        assert run("schema", f"{url}/posts", "--tls-ca", tmp_path / "own").returncode == 0
        with pytest.raises(OSError, match="certificate"):
            colfmt.dataset(f"{url}/posts", tls_ca=tmp_path / "other")


def test_the_example_of_the_manual_runs(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "flight-client.md").read_text()
    [code] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    posts = pa.table({"id": range(8), "text": ["a glacier"] * 8, "lang": ["en", "de"] * 4})
    pq.write_table(posts, tmp_path / "posts.parquet")
    names = {"token": None}
    with serving(tmp_path) as url:
        exec(code.replace("grpc://localhost:8815", url), names)
    assert names["posts"].num_rows == 8
