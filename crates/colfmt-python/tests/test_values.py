"""Python's own values: as data to write, and as results."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

ROWS = [{"id": 1, "lang": "en"}, {"id": 2, "lang": None}]


@pytest.fixture
def written(tmp_path):
    def write(data):
        colfmt.write(data, tmp_path / "t.parquet", overwrite=True)
        return pq.read_table(tmp_path / "t.parquet")

    return write


@pytest.fixture
def vectors(tmp_path):
    columns = {"id": [0], "v": np.zeros((1, 2), "f4"), "score": np.zeros(1, "f4")}
    return colfmt.Table.create(tmp_path / "v.lance", columns)


@pytest.mark.parametrize("data", [ROWS, {"id": np.array([1, 2]), "lang": ["en", None]}])
def test_every_writer_takes_dicts(tmp_path, written, data):
    assert written(data).to_pylist() == ROWS
    assert colfmt.catalog(tmp_path).create_table("c", data).dataset().to_pylist() == ROWS
    table = colfmt.Table.create(tmp_path / "t.lance", data)
    table.append(data)
    assert table.dataset().to_pylist() == ROWS * 2
    table.overwrite(data)
    assert table.upsert(data, "id").rows_updated == 2
    table.add_columns({"a": [5, 6]})
    table.add_columns([{"id": 2, "b": "x"}], on="id")
    table.add_columns(lambda batch: {"c": batch.to_numpy("id") * 2})
    assert table.dataset().to_pylist() == [
        ROWS[0] | {"a": 5, "b": None, "c": 2},
        ROWS[1] | {"a": 6, "b": "x", "c": 4},
    ]


def test_columns_of_every_kind(written):
    repeated_hour = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    table = written(
        {
            "range": range(2),
            "generator": (i / 2 for i in range(2)),
            "masked": np.ma.array([1, 2], mask=[False, True]),
            "big-endian": np.array([1, 2], ">i4"),
            "text": np.array(["a\0b", "c"]),
            "pandas": pd.Series([1, 2]),
            "polars": pl.Series([1, 2]),
            "arrow": pa.array([1, 2], pa.int8()),
            "time": [datetime(2025, 1, 1, tzinfo=UTC), repeated_hour],
            "mixed": [[np.float32(0.5), 1], np.array([2, 3], "f4")],
            "matrix": np.arange(4, dtype="f4").reshape(2, 2).T,
            "tensor": np.arange(12).reshape(2, 2, 3),
        }
    )
    assert table.schema.field("matrix").type == pa.list_(pa.float32(), 2)
    assert table.schema.field("tensor").type.shape == [2, 3]
    assert list(table.to_pydict().values()) == [
        [0, 1],
        [0, 0.5],
        [1, None],
        [1, 2],
        ["a\0b", "c"],
        *[[1, 2]] * 3,
        [datetime(2025, 1, 1, tzinfo=UTC), datetime(2025, 10, 26, 0, 30, tzinfo=UTC)],
        [[0.5, 1], [2, 3]],
        [[0, 2], [1, 3]],
        [list(range(6)), list(range(6, 12))],
    ]


def test_a_key_that_only_a_later_dict_has_is_a_column(written):
    rows = ({"id": i} | ({"late": "x"} if i == 2999 else {}) for i in range(3000))
    assert written(rows)["late"].to_pylist() == [None] * 2999 + ["x"]


def test_an_upsert_keeps_what_a_dict_lacks(tmp_path):
    old = [{"id": i, "lang": "en", "meta": {"a": 1, "b": 2}} for i in range(3)]
    table = colfmt.Table.create(tmp_path / "t.lance", old)
    new = [{"id": 0, "lang": None}, {"id": 1, "meta": {"a": 5}}, {"id": 2, "meta": {"b": None}}]
    table.upsert([*new, {"id": 3}], "id")
    assert table.dataset().to_pylist() == [
        {"id": 0, "lang": None, "meta": {"a": 1, "b": 2}},
        {"id": 1, "lang": "en", "meta": {"a": 5, "b": 2}},
        {"id": 2, "lang": "en", "meta": {"a": 1, "b": None}},
        {"id": 3, "lang": None, "meta": None},
    ]
    table.upsert({"id": [0, 1, 2], "meta": [{"a": 7}, {"b": 8}, None]}, "id")
    metas = {row["id"]: row["meta"] for row in table.dataset().to_pylist()}
    assert metas == {0: {"a": 7, "b": 2}, 1: {"a": 5, "b": 8}, 2: None, 3: None}


@pytest.mark.parametrize(
    "values",
    [
        [1],
        [2**53 + 1, 0.5],
        [2**64, 1],
        [1, "a"],
        ["a", b"b"],
        [date(2025, 1, 1), datetime(2025, 1, 1, 5)],
        [datetime(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)],
        [datetime(2025, 1, 1), 5],
        [time(1, tzinfo=UTC), None],
        [{"at": [pd.Timestamp(1)]}, None],
        [date(2025, 1, 1), np.int64(5)],
        [np.float16(1.5), 2049],
        [np.uint64(2**64 - 1), 0.5],
        [np.ma.array([1, 2], mask=[False, True]), None],
        np.zeros((2, 0)),
        np.float32(1),
        "ab",
        {1, 2},
        7,
    ],
)
def test_a_column_that_cannot_be_kept_is_named(tmp_path, values):
    with pytest.raises((TypeError, ValueError), match="column 'bad'"):
        colfmt.write({"id": [1, 2], "bad": values}, tmp_path / "t.parquet")
    assert list(tmp_path.iterdir()) == []


def test_doubles_are_rounded_into_a_vector_column(vectors):
    vectors.append([{"id": 1, "v": [0.1, float("inf")]}, {"id": 2, "v": None}])
    vectors.append({"id": [3], "v": np.array([[0.2, 0.3]])})
    vectors.upsert(pl.DataFrame({"id": [4], "v": [[0.4, 1e-60]]}), "id")
    given = [[0, 0], [0.1, np.inf], None, [0.2, 0.3], [0.4, 0]]
    rounded = [vector and np.array(vector, "f4").tolist() for vector in given]
    assert [row["v"] for row in vectors.dataset().to_pylist()] == rounded


def test_doubles_are_rounded_into_nested_vectors(tmp_path):
    nested = pa.struct({"parts": pa.list_(pa.list_(pa.float32(), 1))})
    table = colfmt.Table.create(tmp_path / "t.lance", {"doc": pa.array([], nested)})
    table.append([{"doc": {"parts": [[0.1]]}}])
    assert table.dataset().to_pylist() == [{"doc": {"parts": [[float(np.float32(0.1))]]}}]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"v": [1e39, 0.0]}, "column v.*beyond the range"),
        ({"v": [0.1]}, "column v"),
        ({"v": [2**24 + 1, 0]}, "column v.*exactly"),
        ({"score": 0.1}, "column score.*exactly"),
    ],
)
def test_nothing_else_is_rounded(vectors, row, words):
    with pytest.raises(ValueError, match=words):
        vectors.append([row])
    assert vectors.dataset().version == 1


def test_results_become_frames_and_lists(tmp_path):
    rows = [{"id": 1, "v": [0.0, 1.0]}, {"id": 2, "v": [5.0, 1.0]}]
    dataset = colfmt.Table.create(tmp_path / "t.lance", rows).dataset()
    scan = dataset.scan(batch_size=1)
    for result in (lambda: dataset, lambda: scan, lambda: dataset.take([0, 1]), scan.__iter__):
        assert result().to_pylist() == rows
        assert result().to_pandas()["id"].tolist() == [1, 2]
    assert scan.take([1]).to_pylist() == rows[1:]
    assert list(dataset.scan(filter="id > 5").to_pandas().columns) == ["id", "v"]
    assert scan.to_pandas(types_mapper=pd.ArrowDtype)["id"].dtype == "int64[pyarrow]"
    nearest = dataset.search("v", [5, 1], k=1)
    assert nearest["id"].to_pylist() == [2]
    assert nearest.to_pandas()["_distance"].tolist() == [0]
    with pytest.raises(KeyError, match="no column 'ID'"):
        nearest["ID"]


def test_a_frame_rounds_no_integer(tmp_path):
    big = 2**53 + 1
    pairs = pa.array([[("a", big), ("b", None)]] * 2, pa.map_(pa.string(), pa.int64()))
    columns = {"plain": [big, None], "list": [[big, None]] * 2, "struct": [{"a": big}, {"a": None}]}
    colfmt.write(columns | {"map": pairs}, tmp_path / "t.parquet")
    for name in [*columns, "map"]:
        frame = colfmt.dataset(tmp_path / "t.parquet").scan([name]).to_pandas()
        assert str(big) in str(frame[name][0]), name


def test_a_missing_pyarrow_is_named(python, shards):
    code = """
import sys
sys.modules["pyarrow"] = None
import colfmt
batch = colfmt.dataset(sys.argv[1]).take([0])
for call in (lambda: colfmt.write([{"a": 1}], "t.parquet"), batch.to_pylist, lambda: batch["id"]):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    assert python(code, shards).stdout.read().count(b"pip install pyarrow") == 3


def test_dicts_and_pairs_fill_a_map_column(tmp_path):
    tags = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32()))
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"id": [0], "tags": tags}))
    table.append([{"id": 1, "tags": {"z": 2, "y": None}}, {"id": 2}])
    table.append({"id": [3, 4], "tags": [{}, None]})
    rows = table.dataset().to_pylist()
    assert [row["tags"] for row in rows] == [[("a", 1)], [("z", 2), ("y", None)], None, [], None]
    table.upsert(rows, on="id")
    table.upsert([{"id": 2, "tags": None}], on="id")
    table.upsert([{"id": 0}, {"id": 1, "tags": rows[1]["tags"]}], on="id")
    assert sorted(table.dataset().to_pylist(), key=lambda row: row["id"]) == rows
    with pytest.raises(ValueError, match="tags"):
        table.append([{"id": 5, "tags": {"a": 1.5}}])


def test_an_empty_list_is_no_rows_for_a_table(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", {"id": [1, 2]})
    assert table.append([]).rows_added == table.upsert([], on="id").rows_added == 0
    assert table.overwrite([], where="id = 1").rows_deleted == 1
    assert table.dataset().to_pylist() == [{"id": 2}]


def test_an_upsert_of_several_parts_keeps_what_their_files_lack(tmp_path):
    colfmt.write({"id": [1], "a": ["A"]}, tmp_path / "new/1.parquet")
    colfmt.write({"id": [2], "b": ["B"]}, tmp_path / "new/2.parquet")
    table = colfmt.Table.create(
        tmp_path / "t.lance", {"id": [1, 2], "a": ["a"] * 2, "b": ["b"] * 2}
    )
    new = colfmt.dataset(tmp_path / "new")
    further = pa.table({"id": [3], "a": ["x"], "b": [None]}, pa.schema(new.schema))
    table.upsert([further, *new.scan().split(2)], on="id")
    rows = [tuple(row.values()) for row in table.dataset().to_pylist()]
    assert sorted(rows) == [(1, "A", "b"), (2, "a", "B"), (3, "x", None)]


def test_arrow_files_that_change_after_opening_are_an_error(tmp_path):
    colfmt.write({"id": [1]}, tmp_path / "a.arrow")
    opened = colfmt.dataset(tmp_path / "a.arrow")
    colfmt.write({"id": [7, 8]}, tmp_path / "a.arrow", overwrite=True)
    with pytest.raises(OSError, match="changed since it was opened"):
        opened.to_pylist()
