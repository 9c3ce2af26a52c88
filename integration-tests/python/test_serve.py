"""What `colfmt serve` answers to pyarrow's Flight client."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import lance.namespace
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from flight_server import OWNER, Server, refusal
from moto.server import ThreadedMotoServer
from pyarrow import flight
from table_commands import attempt

import colfmt

ROWS = pa.table({"id": range(100), "name": [f"name {i}" for i in range(100)]})
LARGE = pa.table({"id": np.arange(300_000)})


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "lake").mkdir()
    colfmt.Table.create(tmp_path / "lake" / "table.lance", ROWS)
    pq.write_table(ROWS, tmp_path / "lake" / "file.parquet")
    return tmp_path / "lake"


@pytest.fixture
def server(lake):
    with Server(lake.parent, owner=OWNER) as started:
        yield started


@pytest.fixture
def owner(server):
    return server.client("owner")


def test_every_kind_of_dataset_is_listed_and_read(lake, owner):
    write_deltalake(lake / "delta", ROWS)
    (lake / "folder").mkdir()
    for start in (0, 50):
        pq.write_table(ROWS.slice(start, 50), lake / "folder" / f"{start}.parquet")
    pyarrow.csv.write_csv(ROWS, lake / "text [é].csv")
    with pa.ipc.new_file(lake / "file.arrow", ROWS.schema) as writer:
        writer.write_table(ROWS)
    for other in ["notes.txt", "keys.json", ".hidden.parquet", "damaged.parquet"]:
        (lake / other).write_text('{"a": 1}')
    names = ["delta", "file.arrow", "file.parquet", "folder", "table", "text [é]"]
    assert owner.names() == names
    for info in owner.flight.list_flights(b"", owner.options):
        assert owner.fetch(info).to_pydict() == ROWS.to_pydict()
        assert owner.flight.get_schema(info.descriptor, owner.options).schema == info.schema
    message = refusal(owner.read, "damaged")
    assert "is damaged" in message and str(lake) not in message


def test_tables_in_folders_and_namespaces_are_served(lake, owner):
    write_deltalake(lake / "house" / "sales" / "orders", ROWS)
    pq.write_table(ROWS, lake / "house" / "notes.parquet")
    catalog = lance.namespace.DirectoryNamespace(root=str(lake))
    catalog.create_namespace(lance.namespace.CreateNamespaceRequest(id=["team"]))
    lance.write_dataset(ROWS, namespace_client=catalog, table_id=["team", "posts"])
    colfmt.Table.create(lake / "0123abcd_team$unregistered", ROWS)
    colfmt.Table.create(lake / "cost$usd.lance", ROWS)
    names = ["cost$usd", "file", "house/sales/orders", "table", "team$posts"]
    assert owner.names() == names
    for name in names:
        assert owner.read(name).to_pydict() == ROWS.to_pydict()
    for name in ["house/sales/orders", "team$posts"]:
        owner.append(name, ROWS)
        assert len(owner.read(name)) == 200
    for name in ["house/notes", "house/", "house/../file", "house/sales", "table/data"]:
        assert "no table" in refusal(owner.read, name), name
    parts = flight.FlightDescriptor.for_path("house", "sales", "orders")
    assert owner.flight.get_flight_info(parts, owner.options).total_records == 200

    catalog.deregister_table(lance.namespace.DeregisterTableRequest(id=["team", "posts"]))
    assert "no table" in refusal(owner.read, "team$posts")
    theirs = {"namespace_client": catalog, "table_id": ["team", "posts"]}
    lance.write_dataset(ROWS[:1], **theirs)
    owner.append("team$posts", ROWS)
    assert lance.dataset(**theirs).count_rows() == len(owner.read("team$posts")) == 101


def test_a_table_that_has_lost_its_log_does_not_fall_to_the_grant_for_all(lake, server):
    write_deltalake(lake / "hr" / "staff", ROWS)
    hashed = hashlib.sha256(b"secret-owner").hexdigest()
    with server.grants.open("a") as grants:
        grants.write(f"\n[[grant]]\ntoken_sha256 = '{hashed}'\ntables = ['hr/*']\ncolumns = ['id']")
    client = server.client("owner")
    assert client.read("hr/staff").column_names == ["id"]
    shutil.rmtree(lake / "hr" / "staff" / "_delta_log")
    assert client.names() == ["file", "table"]
    for name in ["hr", "hr/staff"]:
        assert "no table" in refusal(client.read, name)


def test_requests(owner):
    def ids(**request):
        return owner.read("table", **request)["id"].to_pylist()

    assert ids(filter="id IN ($ids) OR name = $n", params={"ids": [1, 2], "n": "' OR ''='"}) == [
        1,
        2,
    ]
    assert ids(filter="id > 4", limit=2) == [5, 6]
    assert ids(rows=[7, 3, 7]) == [7, 3, 7]
    assert ids(rows=[]) == []
    assert ids(rows=[1, 2] * 20_000, filter="id = 2", limit=17_000) == [2] * 17_000
    assert ids(row_ranges=[[98, 100], [0, 1]]) == [0, 98, 99]
    computed = owner.read("file", columns={"z": "id + $n", "a": "id"}, params={"n": 1}, limit=1)
    assert list(computed.to_pylist()[0].items()) == [("z", 1), ("a", 0)]
    assert owner.read("file", filter="id < 7", count=True).to_pylist() == [{"count": 7}]
    assert owner.stream("file", columns=[]).read_all().num_rows == 100
    assert 'did you mean "name"' in refusal(owner.read, "file", columns=["nme"])
    assert "row 100 is out of range: file has" in refusal(owner.read, "file", rows=[100])
    assert "unknown field `where`" in refusal(owner.read, "file", where="id = 1")
    assert "has no versions" in refusal(owner.read, "file", version=1)
    assert "no such version" in refusal(owner.read, "table", version=9)
    assert "no such version" in refusal(owner.read, "table", version="../../file")
    assert "a request is JSON" in refusal(lambda: owner.open(flight.Ticket(b"\xff")).read_all())
    assert "too large" in refusal(owner.read, "file", filter=" " * (5 << 20))


def test_searches_give_what_they_give_locally(lake, owner):
    points = pa.FixedSizeListArray.from_arrays(np.arange(200, dtype=np.float32), 2)
    pq.write_table(ROWS.append_column("point", points), lake / "points.parquet")
    local = colfmt.dataset(lake / "points.parquet")
    vector = {"column": "point", "query": [8, 9]}
    text = {"columns": ["name"], "query": "name 42"}
    found = owner.read("points", search={"vector": vector, "k": 3}, filter="id > 4")
    assert found == pa.table(local.search("point", [8, 9], k=3, filter="id > 4"))
    found = owner.read("points", search={"text": text})
    assert found == pa.table(local.search_text("name", "name 42"))
    both = owner.read("points", search={"vector": vector, "text": text}, columns=["id"])
    assert both.column_names == ["id", "_relevance_score"]
    batch = {"vector": vector | {"query": [[0, 1], [8, 9]]}, "k": 1}
    assert owner.read("points", search=batch)["id"].to_pylist() == [0, 4]
    assert "at most" in refusal(owner.read, "points", search={"text": text, "k": 10**9})


def test_the_endpoints_of_a_scan_stay_at_one_version(lake, owner):
    table = colfmt.Table.create(lake / "large.lance", LARGE)
    info = owner.info("large")
    assert len(info.endpoints) == 3
    assert json.loads(info.app_metadata)["version"] == 1
    assert not any(str(lake).encode() in endpoint.ticket.ticket for endpoint in info.endpoints)
    for deleted in range(6):
        table.delete(f"id = {deleted}")
        assert owner.info("large").total_records == len(LARGE) - deleted - 1
        assert owner.fetch(info) == LARGE
    assert owner.read("large", version=1, filter="id % 2 = 0") == LARGE.take(
        np.arange(0, 300_000, 2)
    )


def test_what_has_changed_is_opened_again(lake, owner):
    before = json.loads(owner.info("file").app_metadata)
    assert owner.read("file", **before) == ROWS
    pq.write_table(ROWS.slice(0, 5), lake / "file.parquet")
    assert len(owner.read("file")) == 5
    assert "has changed" in refusal(owner.read, "file", **before)
    (lake / "file.parquet").unlink()
    assert "no table" in refusal(owner.read, "file")

    assert len(owner.read("table")) == 100
    (lake / "table.lance").rename(lake / ".old")
    colfmt.Table.create(lake / "table.lance", ROWS.slice(0, 3))
    assert len(owner.read("table")) == 3

    for files in (1, 2):
        (lake / "folder" / "day=1").mkdir(parents=True, exist_ok=True)
        pq.write_table(ROWS, lake / "folder" / "day=1" / f"{files}.parquet")
        write_deltalake(lake / "delta", ROWS, mode="append")
        assert len(owner.read("folder")) == len(owner.read("delta")) == 100 * files


def test_a_file_is_overwritten_under_a_ticket(lake, owner):
    info = owner.info("file")
    pq.write_table(LARGE, lake / "file.parquet")
    assert "has changed" in refusal(owner.fetch, info)


def test_a_file_is_replaced_by_one_of_the_same_size_and_time(lake, owner):
    (lake / "folder").mkdir()
    for number in (1, 2):
        pq.write_table(pa.table({"id": [number]}), lake / ".new")
        os.utime(lake / ".new", (0, 0))
        (lake / ".new").replace(lake / "folder" / "part.parquet")
        assert owner.read("folder")["id"].to_pylist() == [number]


def test_an_object_is_replaced_within_a_second(tmp_path):
    store = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    store.start()
    endpoint = f"http://127.0.0.1:{store.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
    s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    env = {name.upper(): value for name, value in (keys | {"aws_endpoint": endpoint}).items()}
    try:
        s3.create_bucket(Bucket="lake")
        with Server(tmp_path, lake="s3://lake", env=env) as server:
            for number in range(5):
                pq.write_table(pa.table({"id": [number]}), tmp_path / "part")
                s3.upload_file(tmp_path / "part", "lake", "folder/part.parquet")
                assert server.client().read("folder")["id"].to_pylist() == [number]
    finally:
        store.stop()


def test_a_version_keeps_its_fingerprint_beside_other_writers(lake, owner):
    for start in range(5):
        write_deltalake(lake / "delta", ROWS.slice(start, 1), mode="append")
    before, rows = json.loads(owner.info("delta").app_metadata), owner.read("delta")
    DeltaTable(lake / "delta").create_checkpoint()
    assert owner.read("delta", **before) == rows
    write_deltalake(lake / "delta", ROWS, mode="overwrite")
    assert owner.read("delta", **before) == rows


def test_messages_fit_the_default_of_grpc(lake, server):
    wide = pa.table({"bytes": [bytes([i]) * 100_000 for i in range(100)]})
    pq.write_table(wide, lake / "wide.parquet")
    options = [("grpc.max_receive_message_length", 4 << 20)]
    assert server.client("owner", generic_options=options).read("wide") == wide


def test_appends_are_one_commit_each(lake, server, owner):
    with ThreadPoolExecutor(4) as pool:
        rows = pa.Table.from_batches(ROWS.to_batches(10))
        list(pool.map(lambda _: server.client("owner").append("table", rows), range(8)))
    stored = colfmt.dataset(lake / "table.lance")
    assert (stored.version, stored.num_rows) == (9, 900)

    write_deltalake(lake / "delta", ROWS)
    writer, results = owner.upload("delta", ROWS.schema)
    with writer:
        writer.write_table(ROWS)
        writer.done_writing()
        assert json.loads(results.read().to_pybytes()) == {"rows": 100}
    assert DeltaTable(lake / "delta").version() == 1
    assert pc.sum(owner.read("delta")["id"]).as_py() == 2 * 4950
    assert "only a Lance or a Delta" in refusal(owner.append, "file", ROWS)
    assert "no table" in refusal(owner.append, "new", ROWS)
    assert "extra" in refusal(owner.append, "table", ROWS.append_column("extra", ROWS["id"]))


def test_an_upload_that_fails_or_is_cancelled_adds_nothing(lake, server, owner):
    floats = pa.Table.from_batches([pa.record_batch({"id": [it]}) for it in (1.0, 1.5)])
    refusal(owner.append, "table", floats)
    # The deadline makes the client cancel its stream, and keep its connection.
    hurried = server.client("owner")
    hurried.options = flight.FlightCallOptions(headers=hurried.options.headers, timeout=1)
    writer, results = hurried.upload("table", ROWS.schema)
    writer.write_table(ROWS)
    refusal(lambda: (results.read(), writer.close()))
    server.process.terminate()
    assert server.process.wait() == 0
    assert colfmt.dataset(lake / "table.lance").version == 1


def test_nothing_leaves_the_folder_unless_it_is_allowed(tmp_path, lake, owner):
    outside = tmp_path / "lake-outside"
    outside.mkdir()
    pq.write_table(ROWS, outside / "rows.parquet")
    (lake / "symbolic.parquet").symlink_to(outside / "rows.parquet")
    (lake / "folder").symlink_to(outside)
    (lake / "nested").mkdir()
    (lake / "nested" / "0.parquet").symlink_to(outside / "rows.parquet")
    colfmt.Table.link(lake / "linked.lance", outside)
    write_deltalake(lake / "delta", ROWS)
    (log,) = (lake / "delta" / "_delta_log").glob("*.json")
    (data,) = (lake / "delta").glob("*.parquet")
    data.rename(tmp_path / data.name)
    log.write_text(log.read_text().replace(data.name, (tmp_path / data.name).as_uri()))
    colfmt.Table.create(lake / "moved.lance", ROWS)
    (lake / "moved.lance" / "data").rename(tmp_path / "data")
    (lake / "moved.lance" / "data").symlink_to(tmp_path / "data")

    escaping = ["symbolic", "folder", "nested", "linked", "delta", "moved"]
    for name in escaping:
        assert "may not use" in refusal(owner.read, name), name
    refusal(owner.append, "moved", ROWS)
    assert len(list((tmp_path / "data").iterdir())) == 1
    for name in ["../lake-outside", str(outside), "nested/0", "*", "", ".", "table.lance/data"]:
        assert "no table" in refusal(owner.read, name), name

    colfmt.Table.link(lake / "inside.lance", lake / "file.parquet")
    assert owner.read("inside") == ROWS
    (tmp_path / "other").mkdir()
    with Server(tmp_path / "other", "--allow", tmp_path, lake=lake) as allowing:
        for name in escaping:
            assert allowing.client().read(name).to_pydict() == ROWS.to_pydict(), name


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv"])
def test_a_link_that_keeps_changing_never_leads_outside(tmp_path, lake, owner, name):
    colfmt.write(ROWS, lake / f".{name}")
    colfmt.write(pa.table({"id": [-1], "name": ["outside"]}), tmp_path / name)
    is_done = threading.Event()

    def swap():
        while not is_done.is_set():
            for make, target in [(os.link, lake / f".{name}"), (os.symlink, tmp_path / name)]:
                make(target, lake / ".next")
                os.replace(lake / ".next", lake / name)

    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        try:
            for _ in range(300):
                with contextlib.suppress(flight.FlightError, pa.ArrowException):
                    assert owner.stream("a").read_all().to_pydict() == ROWS.to_pydict()
        finally:
            is_done.set()
        swapping.result()


def test_without_grants_anyone_reads_and_nobody_writes(lake):
    with Server(lake.parent) as server:
        assert server.client().read("table", version=1) == ROWS
        assert "needs a grant" in refusal(server.client("owner").append, "table", ROWS)


def test_tls(lake):
    certificate, key = lake.parent / "certificate.pem", lake.parent / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    with Server(lake.parent, "--tls-cert", certificate, "--tls-key", key, owner=OWNER) as server:
        assert server.url.startswith("grpc+tls://127.0.0.1:")
        assert server.client("owner", tls_root_certs=certificate.read_bytes()).read("file") == ROWS
        assert server.logged(method="DoGet")["peer"].startswith("127.0.0.1:")
        server.url = server.url.replace("+tls", "")
        refusal(server.client("owner").names)


def test_encrypted_files_need_the_operators_keys(lake, owner):
    keys = lake.parent / "keys.json"
    keys.write_text(json.dumps({"main": os.urandom(16).hex()}))
    files = [lake / "file.parquet", lake / "closed.parquet"]
    assert attempt("convert", *files, "--keys", keys, "--footer-key", "main").returncode == 0
    refusal(owner.read, "closed")
    (lake.parent / "other").mkdir()
    with Server(lake.parent / "other", "--keys", keys, lake=lake) as server:
        assert server.client().read("closed") == ROWS


def test_what_cannot_be_served_is_said_at_the_start(lake):
    (lake / "grants.toml").write_text("[[grant]]\ncolums = []")
    (lake / "keys.json").write_text(json.dumps({"main": "00" * 16}))
    for arguments, expected in [
        ([lake / "absent"], "no such folder"),
        ([lake / "table.lance"], "serve the folder above"),
        ([lake / "file.parquet"], "serve the folder above"),
        ([lake, "--grants", lake / "grants.toml"], "line 2: unknown field `colums`"),
        ([lake, "--tls-cert", lake / "keys.json", "--tls-key", lake / "keys.json"], "in PEM"),
        ([lake, "--keys", lake / "keys.json"], "move it out"),
    ]:
        result = attempt("serve", *arguments, "--listen", "127.0.0.1:0")
        assert result.returncode == 1 and expected in result.stderr.decode()


def test_a_new_token_comes_with_its_hash():
    first, second = attempt("serve", "token"), attempt("serve", "token")
    assert first.stdout != second.stdout
    hashed = hashlib.sha256(first.stdout.strip()).hexdigest()
    assert f'token_sha256 = "{hashed}"' in first.stderr.decode()
