"""A linked table's types: those that a user states, categories, and keys that are numbers."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def values(dataset, column, filter=None):
    return pa.table(dataset.scan([column], filter))[column].to_pylist()


def test_doubles_are_rounded_into_a_vector(tmp_path, path, source):
    doubles = np.random.default_rng(0).random((30, 8))
    pd.DataFrame({"v": [*doubles, None]}).to_parquet(source / "a.parquet")
    rounded = [*doubles.astype(np.float32).tolist(), None]
    assert values(colfmt.dataset(source, types={"v": "f32[8]"}), "v") == rounded

    stated = colfmt.Table.link(path, source, types={"v": "f32[8]"})
    cast = colfmt.Table.link(tmp_path / "cast.lance", source)
    copied = colfmt.Table.create(tmp_path / "copied.lance", colfmt.dataset(source))
    for table in (stated, cast, copied):
        table.cast_column("v", "f32[8]")
        assert values(table.dataset(), "v") == rounded
    assert not list(tmp_path.glob("cast.lance/data/*"))
    stated.materialize()
    cast.cast_column("v", "f64[8]")
    assert values(stated.dataset(), "v") == values(cast.dataset(), "v") == rounded


@pytest.mark.parametrize(
    ("column", "type", "message"),
    [
        ("id", "int8", "Int8 cannot hold 299"),
        ("s.n", "uint8", "UInt8 cannot hold -1"),
        ("score", "f32", "Float32 cannot hold 0.1"),
        ("code", "int64", 'Int64 cannot hold "x"'),
    ],
)
def test_a_type_that_the_bounds_rule_out_is_refused(path, source, column, type, message):
    columns = {"id": [0, 299], "s": [{"n": -1}] * 2, "score": [0.1, 1], "code": ["1", "x"]}
    pq.write_table(pa.table(columns), source / "a.parquet")
    with pytest.raises(ValueError, match=f"a.parquet.*{message}"):
        colfmt.Table.link(path, source, types={column: type})
    assert not path.exists()


def test_a_refresh_refuses_a_file_that_a_stated_type_cannot_hold(path, source):
    pq.write_table(pa.table({"id": [1]}), source / "a.parquet")
    table = colfmt.Table.link(path, source, types={"id": "int8"})
    pq.write_table(pa.table({"id": [299]}), source / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet.*cannot hold 299"):
        table.refresh()
    table.cast_column("id", "int16")
    table.refresh()
    assert values(table.dataset(), "id") == [1, 299]


def test_categories_of_many_files_get_wider_keys_in_one_batch(path, source):
    labels = [f"c{row:03}" for row in range(300)]
    for start in (0, 100, 200):
        vectors = [np.float32([row, 0]) for row in range(start, start + 100)]
        frame = pd.DataFrame({"v": vectors, "c": pd.Categorical(labels[start : start + 100])})
        frame.to_parquet(source / f"{start}.parquet")
    for dataset in (colfmt.dataset(source), colfmt.Table.link(path, source).dataset()):
        assert pa.table(dataset.search("v", [0, 0], k=200))["c"].to_pylist() == labels[:200]
        assert pa.table(dataset.take(range(300)))["c"].to_pylist() == labels
        assert pa.table(dataset.take([1, 0])).schema.field("c").type.index_type == pa.int8()


def test_a_padded_key_compares_with_numbers_as_in_its_folder(path, source):
    def add(month, id):
        (source / f"month={month}").mkdir()
        pq.write_table(pa.table({"id": [id]}), source / f"month={month}/a.parquet")

    for month in (1, 2, 10):
        add(f"{month:02}", month)
    table = colfmt.Table.link(path, source)
    for filter, ids in [("month = 1", [1]), ("month > 1", [2, 10]), ("month = '02'", [2])]:
        assert values(colfmt.dataset(source), "id", filter) == ids
        assert values(pickle.loads(pickle.dumps(table.dataset())), "id", filter) == ids
    table.rename_column("month", "m")
    table.delete("m = 2")
    table.append({"id": [3], "m": ["03"]})
    table.materialize()
    assert values(table.dataset(), "id", "m < 10") == [1, 3]
    add("other", 0)
    table.refresh()
    with pytest.raises(ValueError, match="cannot be compared with 10"):
        values(table.dataset(), "id", "m < 10")
