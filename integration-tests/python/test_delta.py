"""Delta Lake tables, read and written beside delta-rs."""

import datetime as dt
import json
import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import CommitProperties, DeltaTable, QueryBuilder, Transaction, write_deltalake

import colfmt

UTC = dt.UTC


def rows(first, count):
    ids = range(first, first + count)
    return pa.table({"id": ids, "lang": [["en", "zh/TW %", None][i % 3] for i in ids]})


def by_id(table):
    return sorted(pa.table(table).to_pylist(), key=lambda row: row["id"])


def ours(path, where=None, **options):
    return by_id(colfmt.dataset(path, **options).scan(filter=where))


def theirs(path, where="true", version=None):
    query = QueryBuilder().register("t", DeltaTable(path, version=version))
    return by_id(query.execute(f"SELECT * FROM t WHERE {where}"))


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def actions(path, version, kind):
    lines = (path / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def test_every_version_is_as_delta_rs_reads_it(tmp_path):
    write_deltalake(tmp_path, rows(0, 60), partition_by=["lang"])
    write_deltalake(tmp_path, rows(60, 30), mode="append")
    DeltaTable(tmp_path).delete("id % 7 = 0")
    DeltaTable(tmp_path).create_checkpoint()
    wider = rows(90, 5).append_column("score", [[0.5] * 5])
    write_deltalake(tmp_path, wider, mode="append", schema_mode="merge")
    DeltaTable(tmp_path).optimize.compact()
    DeltaTable(tmp_path).compact_logs(3, 4)
    for version in range(5):
        assert ours(tmp_path, version=version) == theirs(tmp_path, version=version)
    latest = ours(tmp_path)
    (tmp_path / "_delta_log" / f"{3:020}.json").unlink()
    assert ours(tmp_path) == latest
    with pytest.raises(FileNotFoundError, match="the latest is 4"):
        colfmt.dataset(tmp_path, version=5)


def test_a_pickle_keeps_its_version_and_its_row_numbers_past_a_checkpoint(tmp_path):
    for first in range(0, 50, 10):
        write_deltalake(tmp_path, rows(first, 10), mode="append")
    dataset = colfmt.dataset(tmp_path)
    saved = pickle.dumps(dataset.scan().split(3))
    DeltaTable(tmp_path).create_checkpoint()
    DeltaTable(tmp_path).delete("id < 25")
    read = [row for share in pickle.loads(saved) for row in pa.table(share).to_pylist()]
    assert read == rows(0, 50).to_pylist()
    assert pa.table(dataset.take([49, 0]))["id"].to_pylist() == [49, 0]


def typed():
    moment = dt.datetime(2026, 3, 1, 8, 0, 0, 123456)
    return pa.table(
        {
            "id": [1, 2],
            "flag": [True, None],
            "small": pa.array([-3, None], pa.int8()),
            "ratio": pa.array([0.1, None], pa.float32()),
            "price": pa.array([Decimal("12345678901234567890.123"), None], pa.decimal128(30, 3)),
            "day": [moment.date(), None],
            "local": [moment, None],
            "instant": [moment.replace(tzinfo=UTC), None],
            "text": ["é=/ %41+" * 10, None],
        }
    )


@pytest.mark.parametrize("key", typed().column_names[1:])
def test_partition_values_keep_their_types_both_ways(tmp_path, key):
    table = typed()
    if key == "text":
        table = table.set_column(8, "text", [["é=/ %41+", None]])
    write_deltalake(tmp_path / "theirs", table, partition_by=[key])
    colfmt.write(table, tmp_path / "ours", format="delta", partition_by=[key])
    assert ours(tmp_path / "theirs") == table.to_pylist()
    assert theirs(tmp_path / "ours") == table.to_pylist()
    colfmt.write(table, tmp_path / "theirs", mode="overwrite-partitions")
    assert theirs(tmp_path / "theirs") == table.to_pylist()


@pytest.mark.parametrize("write", [write_deltalake, lambda t, rows: colfmt.write(rows, t)])
def test_statistics_lose_no_row(tmp_path, write):
    path = tmp_path / "t.delta"
    write(path, typed())
    first = typed().slice(0, 1).to_pylist()
    for name, value in first[0].items():
        scan = colfmt.dataset(path).scan(filter=f"{name} = $v", params={"v": value})
        assert by_id(scan) == first, name
    for where in ["local >= '2026-03-01 08:00:00.123456'", "text > 'é'", "ratio > 0.05"]:
        assert theirs(path, where) == first
    [file] = path.glob("*.parquet")
    file.unlink()
    for where in ["id > 2", "day < '2026-03-01'", "text < 'a'", "price < 5", "ratio < 0"]:
        assert ours(path, where) == []
    assert ours(path, "instant > '2026-03-01 08:00:01Z' OR id IS NULL") == []
    with pytest.raises(OSError, match="VACUUM"):
        ours(path)


def test_statistics_that_a_checkpoint_holds_as_structs_rule_files_out(tmp_path):
    as_structs = {
        "delta.checkpoint.writeStatsAsJson": "false",
        "delta.checkpoint.writeStatsAsStruct": "true",
    }
    write_deltalake(tmp_path, rows(0, 5), configuration=as_structs)
    [first] = tmp_path.glob("*.parquet")
    write_deltalake(tmp_path, rows(5, 5), mode="append")
    DeltaTable(tmp_path).create_checkpoint()
    [checkpoint] = tmp_path.glob("_delta_log/*.parquet")
    assert not any(add and add.get("stats") for add in pq.read_table(checkpoint)["add"].to_pylist())
    first.unlink()
    assert ours(tmp_path, "id > 4") == rows(5, 5).to_pylist()


def test_a_nan_is_not_hidden_by_statistics(tmp_path):
    colfmt.write({"id": [1, 2], "x": [1.0, float("nan")]}, tmp_path, format="delta")
    [add] = actions(tmp_path, 0, "add")
    assert json.loads(add["stats"])["maxValues"] == {"id": 2}


def test_types_that_delta_lacks_become_those_that_hold_them(tmp_path):
    table = pa.table(
        {
            "id": pa.array([255], pa.uint8()),
            "big": pa.array([2**64 - 1], pa.uint64()),
            "kind": pa.array(["a"]).dictionary_encode(),
            "long": pa.array(["b"], pa.large_string()),
            "view": pa.array(["c"], pa.string_view()),
            "at": pa.array([1000], pa.timestamp("ns", "Asia/Seoul")),
            "vector": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
            "tags": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.uint16())),
            "user": [{"names": ["d"], "age": 3}],
        }
    )
    colfmt.write(table, tmp_path, format="delta")
    assert ours(tmp_path) == theirs(tmp_path) == table.to_pylist()
    assert pl.read_delta(str(tmp_path))["long"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([1], pa.timestamp("ns")), "exactly"),
        (pa.array([1], pa.duration("s")), "no type for Duration"),
        (pa.nulls(1), "only nulls"),
    ],
)
def test_a_value_that_would_change_is_refused_and_leaves_nothing(tmp_path, column, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        colfmt.write(pa.table({"x": column}), tmp_path / "t", format="delta")
    assert list(tmp_path.iterdir()) == []


def test_modes_commit_versions(tmp_path):
    colfmt.write(rows(0, 6), tmp_path, format="delta", partition_by=["lang"])
    colfmt.write(rows(6, 3).select(["lang", "id"]), tmp_path, mode="append")
    colfmt.write(rows(30, 1), tmp_path, mode="overwrite-partitions")
    colfmt.write(rows(40, 2), tmp_path, mode="overwrite")
    found = [[row["id"] for row in theirs(tmp_path, version=number)] for number in range(4)]
    assert found == [[*range(6)], [*range(9)], [1, 2, 4, 5, 7, 8, 30], [40, 41]]


def test_the_command_makes_a_table_and_appends_text_to_it(tmp_path):
    (tmp_path / "a.csv").write_text("id,zip\n1,x\n")
    (tmp_path / "b.csv").write_text("id,zip\n2,01067\n")
    for arguments in [["a.csv", "t", "--format", "delta"], ["b.csv", "t", "--mode", "append"]]:
        subprocess.run([os.environ["COLFMT"], "convert", *arguments], cwd=tmp_path, check=True)
    assert theirs(tmp_path / "t") == [{"id": 1, "zip": "x"}, {"id": 2, "zip": "01067"}]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ({"id": [1], "lang": ["x"]}, {"format": "delta"}, "already"),
        ({"id": [1], "lang": ["x"], "more": [1]}, {"mode": "append"}, 'no column "more"'),
        ({"id": ["1"], "lang": ["x"]}, {"mode": "overwrite"}, "the table has Int64"),
        ({"id": [1.5], "lang": ["x"]}, {"mode": "append"}, "1.5"),
        ({"id": [1, None], "lang": ["x", "y"]}, {"mode": "append"}, "no null"),
        ({"lang": ["x"]}, {"mode": "append"}, "no null"),
        ({"id": [1], "lang": [""]}, {"mode": "append"}, "empty text"),
        ({"id": [1], "lang": ["x"]}, {"mode": "append", "partition_by": ["id"]}, "partitioned"),
        (rows(0, 1), {"mode": "overwrite", "format": "parquet", "partition_by": ["lang"]}, "Delta"),
    ],
)
def test_a_write_that_does_not_fit_changes_nothing(tmp_path, new, options, message):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("lang", pa.string())])
    write_deltalake(tmp_path, rows(0, 3).cast(schema), partition_by=["lang"])
    before = contents(tmp_path)
    with pytest.raises((ValueError, FileExistsError), match=message):
        colfmt.write(new, tmp_path, **options)
    assert contents(tmp_path) == before


def test_nested_fields_are_written_by_their_physical_names_and_may_be_required(tmp_path):
    user = pa.struct([pa.field("age", pa.int64(), nullable=False), ("tags", pa.list_(pa.string()))])
    table = pa.table({"id": [1, 2], "user": pa.array([{"age": 3, "tags": ["a"]}, None], user)})
    write_deltalake(tmp_path, table[:1], configuration={"delta.columnMapping.mode": "name"})
    colfmt.write(table, tmp_path, mode="overwrite")
    assert ours(tmp_path) == theirs(tmp_path) == table.to_pylist()
    assert ours(tmp_path, "user.age = 3") == theirs(tmp_path, "user['age'] = 3") == by_id(table[:1])
    with pytest.raises(ValueError, match="null"):
        colfmt.write([{"id": 3, "user": {"age": None, "tags": ["b"]}}], tmp_path, mode="append")


def test_a_new_table_does_not_take_over_other_data(tmp_path):
    pq.write_table(rows(0, 3), tmp_path / "mine.parquet")
    with pytest.raises(ValueError, match=r"mine\.parquet"):
        colfmt.write(rows(0, 3), tmp_path, format="delta", mode="overwrite")
    assert [file.name for file in tmp_path.iterdir()] == ["mine.parquet"]


def test_rules_that_colfmt_cannot_keep_refuse_the_write_by_name(tmp_path):
    write_deltalake(tmp_path, rows(0, 3), configuration={"delta.appendOnly": "true"})
    colfmt.write(rows(3, 3), tmp_path, mode="append")
    with pytest.raises(ValueError, match="appendOnly"):
        colfmt.write(rows(3, 3), tmp_path, mode="overwrite")
    DeltaTable(tmp_path).alter.add_constraint({"positive": "id >= 0"})
    with pytest.raises(NotImplementedError, match='CHECK constraint "positive"'):
        colfmt.write(rows(6, 3), tmp_path, mode="append")
    assert ours(tmp_path) == rows(0, 6).to_pylist()


def test_a_checkpoint_keeps_all_that_the_log_before_it_said(tmp_path):
    stream = CommitProperties(app_transactions=[Transaction("stream", 7)])
    every_third = {"delta.checkpointInterval": "3"}
    options = {"configuration": every_third, "commit_properties": stream}
    write_deltalake(tmp_path, rows(0, 3), partition_by=["lang"], **options)
    colfmt.write(rows(3, 1), tmp_path, mode="overwrite-partitions")
    for first in [10, 20, 30]:
        colfmt.write(rows(first, 3), tmp_path, mode="append")
    expected = theirs(tmp_path)
    for version in range(3):
        (tmp_path / "_delta_log" / f"{version:020}.json").unlink()
    assert ours(tmp_path) == theirs(tmp_path) == expected
    assert DeltaTable(tmp_path).transaction_version("stream") == 7
    checkpoint = pq.read_table(tmp_path / "_delta_log" / f"{3:020}.checkpoint.parquet")
    assert len(checkpoint["remove"].drop_null()) == 1


def test_appends_beside_delta_rs_all_count(tmp_path):
    write_deltalake(tmp_path, rows(0, 1))

    def append(number):
        if number % 4 == 0:
            write_deltalake(tmp_path, rows(number, 1), mode="append")
        else:
            colfmt.write(rows(number, 1), tmp_path, mode="append")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(1, 16)))
    assert ours(tmp_path) == theirs(tmp_path) == rows(0, 16).to_pylist()


@pytest.mark.parametrize(
    ("meanwhile", "ids"),
    [
        (lambda path: write_deltalake(path, rows(7, 1), mode="append"), [1, 2, 4, 5, 7, 30]),
        (lambda path: DeltaTable(path).optimize.compact(), [1, 2, 4, 5, 30]),
        (lambda path: write_deltalake(path, rows(6, 1), mode="append"), None),
        (lambda path: DeltaTable(path).delete("lang = 'en'"), None),
    ],
)
def test_replacing_a_partition_conflicts_only_with_changes_to_its_rows(tmp_path, meanwhile, ids):
    for first in [0, 3]:
        write_deltalake(tmp_path, rows(first, 3), partition_by=["lang"], mode="append")

    def batches():
        yield from rows(30, 1).to_batches()
        meanwhile(tmp_path)

    new = pa.RecordBatchReader.from_batches(rows(0, 1).schema, batches())
    if ids:
        colfmt.write(new, tmp_path, mode="overwrite-partitions")
        assert [row["id"] for row in theirs(tmp_path)] == ids
    else:
        with pytest.raises(colfmt.ConflictError):
            colfmt.write(new, tmp_path, mode="overwrite-partitions")
        assert list(tmp_path.rglob("*.delta.parquet")) == []
