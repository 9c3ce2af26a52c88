"""SQL in filters, computed columns and changes. DuckDB says what it means."""

import pickle
import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import colfmt

WORDS = ["", "Seoul", " pad ", "naïve ß", "列,式", "12", "a longer string than a view holds"]
TIMES = [datetime(1969, 12, 31, 23, 59), datetime(2024, 1, 31, 12), datetime(2026, 3, 28, 1, 30)]
COLUMNS = {
    "i": (pa.int32(), [-7, 0, 1, 3, 250]),
    "x": (pa.float64(), [float("inf"), -0.0, 0.35, 2.5, -1e17]),
    "m": (pa.decimal128(9, 2), [Decimal("1.25"), Decimal("-2.50"), Decimal("0.05")]),
    "s": (pa.string(), WORDS),
    "k": (pa.dictionary(pa.int32(), pa.string()), WORDS),
    "d": (pa.date32(), [moment.date() for moment in TIMES]),
    "t": (pa.timestamp("us"), TIMES),
    "z": (pa.timestamp("us", "Europe/Berlin"), TIMES),
    "l": (pa.list_(pa.int64()), [[], [1, None, 3], [0]]),
    "p": (pa.map_(pa.string(), pa.int64()), [[], [("Seoul", 1), ("12", None)]]),
}
EXPRESSIONS = """
i * m - 1; i // 2 + i % 3; x / (i + 8); round(x, 1); ceil(m); TRY_CAST(x AS INTEGER); x::VARCHAR
m::TINYINT; TRY_CAST(s AS DECIMAL(4, 1)); least(i, m); coalesce(nullif(k, ''), s); i > x; i IN l
CASE WHEN i <> 0 THEN 100 // i END; upper(k) || lower(s); substring(s, i, 2); right(s, i); trim(k)
split_part(s, ',', -1); regexp_extract(s, '\\w+'); s < k; lpad(s, i % 9, '.'); s[2:-2]; strpos(s, k)
t + INTERVAL 1 MONTH; z + INTERVAL '1 day 2 hours'; z - t; d - i; date_trunc('week', z); z::DATE
hour(z) + dayofweek(t); date_diff('month', d, t); strftime(z, '%d %b %H:%M'); z > t; z::VARCHAR
l[i]; l[2:]; list_has_any(l, [i, 3]); list_max(l); p[s]; map_keys(p); (i, k) IN ((0, '12'), (1, ''))
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    rng, path = random.Random(0), tmp_path_factory.mktemp("sql") / "t.parquet"
    columns = {
        name: pa.array(rng.choices([*values, None], k=300), kind)
        for name, (kind, values) in COLUMNS.items()
    }
    table = pa.table({"id": range(300), **columns})
    pq.write_table(table, path, row_group_size=100)
    with duckdb.connect() as oracle:
        oracle.sql("SET TimeZone = 'Europe/Berlin'")
        oracle.register("t", table)
        yield colfmt.dataset(path), oracle


@pytest.mark.parametrize(
    "sql", [sql.strip() for sql in EXPRESSIONS.strip().replace("\n", ";").split(";")]
)
def test_an_expression_gives_what_duckdb_does(mixed, sql):
    dataset, oracle = mixed
    expected = pa.table(oracle.sql(f"SELECT {sql} AS v FROM t"))["v"].to_pylist()
    assert pa.table(dataset.scan({"v": sql}))["v"].to_pylist() == expected
    kept = pa.table(dataset.scan(["id"], f"({sql}) IS NOT NULL"))["id"].to_pylist()
    assert kept == [row for row, value in enumerate(expected) if value is not None]


@pytest.mark.parametrize(
    "value",
    [
        "x' OR '' = '$other",
        b"\0'",
        -(2**63),
        0.1,
        Decimal("-1.10"),
        True,
        date(2024, 2, 29),
        time(1, 2, 3, 4),
        datetime(2024, 1, 1, 0, 0, 0, 5),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=9))),
        ["a", None],
        None,
    ],
    ids=repr,
)
def test_a_parameter_comes_out_as_it_went_in(shards, value):
    batch = colfmt.dataset(shards).take([0], {"v": "$value"}, params={"value": value})
    assert pa.table(batch)["v"].to_pylist() == [value]


def test_parameters_may_be_arrays_and_scalars_of_other_libraries(mixed):
    dataset, _ = mixed
    for ids in [np.array([1, 5]), pa.array([1, 5]), {np.int8(1), 5}, range(1, 6, 4)]:
        assert dataset.scan(filter="id IN $ids", params={"ids": ids}).count() == 2
    expected = dataset.scan(filter="t = '2024-01-31 12:00'").count()
    for moment in [np.datetime64(TIMES[1], "ns"), pa.scalar(TIMES[1], pa.timestamp("s"))]:
        assert dataset.scan(filter="t = $t", params={"t": moment}).count() == expected > 0
    assert dataset.scan(filter="$id::VARCHAR LIKE '0%1'", params={"id": UUID(int=1)}).count() == 300
    with pytest.raises(ValueError, match=r"\$ids has no value"):
        dataset.scan(filter="id IN $ids")
    with pytest.raises(ValueError, match='character 13: no function "lowr"'):
        dataset.scan(filter="id = $id OR lowr(s) = ''", params={"id": 123456789})
    with pytest.raises(TypeError, match=r"\$id.*dict"):
        dataset.scan(filter="id = $id", params={"id": {}})


def test_computed_columns_keep_their_time_when_split_and_pickled(shards):
    scan = colfmt.dataset(shards).scan({"at": "now()", "next": "id + 1", "s": "meta.source"})
    whole = pa.table(scan)
    assert len(whole["at"].unique()) == 1
    shares = [pa.table(pickle.loads(pickle.dumps(share))) for share in scan.split(3)]
    assert pa.concat_tables(shares) == whole


def test_computed_columns_can_partition_and_feed_a_loader(shards, tmp_path):
    dataset = colfmt.dataset(shards)
    colfmt.write(dataset.scan({"*": "*", "part": "id % 2"}), tmp_path / "out", partition_by="part")
    assert (
        colfmt.dataset(tmp_path / "out").scan(filter="part + 1 = 2 AND id % 2 = 1").count() == 1500
    )
    for factor in [2, 3]:
        columns = {"id": "id", "v": "id * $factor", "row": "_rownum"}
        options = {"params": {"factor": factor}, "scratch": tmp_path, "format": "numpy"}
        batch = next(iter(dataset.loader(50, columns, **options)))
        assert (batch["v"] == batch["id"] * factor).all()
        assert (batch["row"] == batch["id"]).all()


def test_row_numbers_lead_to_take(rows, tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", rows)
    table.append(rows)
    table.delete("id % 3 = 0")
    dataset = table.dataset()
    found = pa.table(dataset.scan(["_rownum", "id"], "id % 500 = 1"))
    hits = pa.table(dataset.search("vector", [0, 0, 0, 1], columns=["id", "_rownum"]))
    for numbered in [found, hits]:
        assert pa.table(dataset.take(numbered["_rownum"], ["id"]))["id"] == numbered["id"]
    last = pa.table(dataset.scan(filter="_rownum = 3999"))
    assert (last.column_names, last["id"].to_pylist()) == (rows.column_names, [2999])
    with pytest.raises(ValueError, match="_rownum"):
        table.delete("_rownum = 0")


def test_a_change_computes_from_the_old_row_or_changes_nothing(tmp_path):
    schema = pa.schema([pa.field("a", pa.int8(), nullable=False), ("b", pa.int8())])
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table([[1, 100], [2, None]], schema))
    table.update("a = b, b = a + $step", "a < $limit", params={"step": 10, "limit": 50})
    version = table.add_columns({"sum": "a + b", "note": "$note"}, params={"note": "it's"})
    for assignments, naming in [("a = a * 2", "100"), ("a = b", "null")]:
        with pytest.raises(ValueError, match=naming):
            table.update(assignments, "true")
    assert table.dataset().version == version
    expected = {"a": [100, 2], "b": [None, 11], "sum": [None, 13], "note": ["it's"] * 2}
    assert pa.table(table.dataset()).to_pydict() == expected


@pytest.mark.parametrize("kind", [pa.time64("ns"), pa.timestamp("ns"), pa.duration("ns")], ids=str)
def test_nanoseconds_are_kept(tmp_path, kind):
    ticks = pa.array([1000, 1001, 8 * 10**13 + 1]).cast(kind)
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"id": [0, 1, 2], "v": ticks}))
    dataset, one = table.dataset(), ticks[1:2]
    scans = [dataset.scan(["id"], pc.field("v") == ticks[1])]
    for values in [one, list(one), pa.ListArray.from_arrays([0, 1], one)[0], pl.Series(one)]:
        scans.append(dataset.scan(["id"], "v IN $v", params={"v": values}))
    assert [pa.table(scan)["id"].to_pylist() for scan in scans] == [[1]] * 5
    if pa.types.is_duration(kind):
        table.update("v = v * 1001 / 1001", "true")
        assert pa.table(table.dataset())["v"].combine_chunks() == ticks


@pytest.mark.parametrize(
    ("value", "sql"),
    [
        (-timedelta(hours=1), "INTERVAL '-1 hour'"),
        (pd.Timedelta(hours=-25, nanoseconds=-1), "INTERVAL '-1 day -1 hour -1 nanosecond'"),
        (np.timedelta64(200_000, "D"), "INTERVAL 200000 DAY"),
        (np.datetime64("2024-03"), "DATE '2024-03-01'"),
        (np.longdouble(1.5), "1.5"),
        (pd.NA, "NULL"),
        (pd.Series([1, None], dtype="Int64"), "[1, NULL]"),
        (pd.Series(["a", None], dtype="str"), "['a', NULL]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_parameter_means_what_its_library_says(shards, value, sql):
    batch = colfmt.dataset(shards).take([0], {"a": "$v", "b": sql}, params={"v": value})
    [row] = pa.table(batch).to_pylist()
    assert row["a"] == row["b"]


def test_a_null_in_a_list_parameter_makes_not_in_unknown(shards):
    for sql in ["id NOT IN $x", "id NOT IN ($x)", "NOT id = ANY($x)"]:
        assert colfmt.dataset(shards).scan(filter=sql, params={"x": [1, None]}).count() == 0


def test_a_search_computes_columns(shards):
    hits = colfmt.dataset(shards).search("vector", [0, 0, 0, 1], columns={"a": "id", "b": "id + 1"})
    assert [hit["b"] - hit["a"] for hit in hits.to_pylist()] == [1] * 10


def test_an_interval_is_refused_as_a_new_column_with_a_way_out(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", {"t": [datetime(2024, 1, 1)]})
    with pytest.raises(NotImplementedError, match="epoch"):
        table.add_columns({"span": "t - t"})
