"""Linked tables over the files of other writers, beside pylance and on S3."""

import contextlib
import pickle
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import colfmt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def save(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def read(place, filter=None, **options):
    return pa.table(colfmt.dataset(place, **options).scan(filter=filter))


def by_id(place, **options):
    return sorted(read(place, **options).to_pylist(), key=lambda row: row["id"])


def data_bytes(path):
    return sum(file.stat().st_size for file in path.glob("data/*"))


def typed(first):
    n = [first, None, first + 2]

    def column(make, kind=None):
        return pa.array([None if i is None else make(i) for i in n], kind)

    start = datetime(2026, 1, 1, tzinfo=UTC)
    return {
        "id": [first, first + 1, first + 2],
        "unsigned": column(lambda i: 2**63 + i, pa.uint64()),
        "real": column(lambda i: float("nan") if i == 2 else i / 2, pa.float32()),
        "flag": column(lambda i: i > 5),
        "view": column(lambda i: f"{i:02}" + "é" * 60, pa.string_view()),
        "keyed": column(lambda i: f"k{i:02}").dictionary_encode(),
        "bytes": column(lambda i: bytes([i, 255]), pa.binary(2)),
        "price": column(lambda i: Decimal(i - 5) / 4, pa.decimal32(7, 2)),
        "day": column(lambda i: date(2026, 1, 1 + i)),
        "time": column(lambda i: start + timedelta(hours=i), pa.timestamp("ms", "Asia/Seoul")),
        "json": column(lambda i: f'{{"a":{i}}}', pa.json_()),
        "words": column(lambda i: [str(i), "b"], pa.list_(pa.string(), 2)),
        "vector": pa.array([[first, 1]] * 3, pa.list_(pa.float32(), 2)),
        "pairs": column(
            lambda i: [("k", {"v": i})], pa.map_(pa.string(), pa.struct({"v": pa.int8()}))
        ),
        "meta": column(lambda i: {"rank": i, "tags": [{"name": str(i)}]}),
        "nothing": pa.nulls(3),
    }


def test_every_type_reads_and_filters_as_in_its_folder(path, source):
    for first in (0, 10):
        save(source / f"k={first}" / "a.parquet", typed(first))
    table = colfmt.Table.link(path, source)
    late = [
        "unsigned > 9223372036854775815",
        "real >= 5 AND real < 100",
        "flag",
        "view >= '1'",
        "keyed = 'k12'",
        "price > 0",
        "day > '2026-01-05'",
        "time > '2026-01-01 15:00:00'",
        "meta.rank = 10",
        "k = 10",
    ]
    others = [
        None,
        "real > 100",
        "view LIKE '02é%'",
        "nothing IS NULL",
        "meta IS NULL",
        "len(words) = 2",
    ]

    def assert_same(filters):
        for filter in filters:
            assert repr(by_id(path, filter=filter)) == repr(by_id(source, filter=filter)), filter

    assert_same(late + others)
    (source / "k=0").rename(path.with_name("away"))
    assert_same(late)
    path.with_name("away").rename(source / "k=0")
    table.update("id = id", "id IN (1, 10)")
    table.materialize()
    assert_same(late + others)
    assert lance.dataset(path).to_table().num_rows == 6


def test_files_that_differ_are_united_when_linked_and_when_they_arrive(path, source):
    required = pa.schema([pa.field("id", pa.int8(), nullable=False)])
    source.mkdir()
    pq.write_table(pa.table({"id": [0]}, required), source / "0.parquet")
    files = [
        {"id": pa.array([1], pa.int8()), "later": pa.nulls(1), "blank": pa.nulls(1, pa.int32())},
        {"id": [2**40], "meta": [{"a": 1}], "tags": [[{"a": 1}]], "later": [{"x": [1]}]},
        {"id": [3], "meta": [{"b": "x", "a": 0.5}], "tags": [[{"b": 2}]], "blank": ["text"]},
    ]
    table = colfmt.Table.link(path, source)
    for number, columns in enumerate(files, 1):
        table.update("id = id", "id = 0")
        save(source / f"k={number}" / "a.parquet", columns)
        table.refresh()
        assert by_id(path) == by_id(source)
    save(source / "k=many" / "a.parquet", {"id": [4]})
    table.update("id = id", "id = 3")
    assert table.refresh().columns_changed == ["k"]
    assert by_id(path) == by_id(source)
    assert by_id(path, filter="id > 1000 OR meta.a < 1") == by_id(
        source, filter="id >= 3 AND id != 4"
    )
    colfmt.Table.link(path.with_name("again.lance"), source)
    assert by_id(path.with_name("again.lance")) == by_id(source)


def test_fields_of_structs_are_renamed_dropped_and_cast(path, source):
    save(source / "a.parquet", {"id": [1], "meta": [{"a": 1, "b": 2, "c": 3}]})
    table = colfmt.Table.link(path, source)
    table.drop_columns("meta.a")
    table.rename_column("meta.b", "a")
    table.append(pa.table({"id": [2], "meta": [{"b": 7}]}), merge_schema=True)
    assert read(path, "meta.a = 2")["meta"].to_pylist() == [{"a": 2, "c": 3, "b": None}]
    table.cast_column("meta.c", "int8")
    save(source / "b.parquet", {"id": [3], "meta": [{"a": 4, "b": 5, "c": 6}]})
    assert table.refresh().columns_changed == []
    assert read(path, "meta.c = 6")["meta"].to_pylist() == [{"a": 5, "c": 6, "b": None}]
    assert read(path)["meta"].type.field("c").type == pa.int8()


@pytest.mark.parametrize("is_stated", [False, True])
def test_lists_become_indexed_vectors_without_a_copy(path, source, is_stated):
    vectors = np.random.default_rng(0).normal(size=(900, 8)).astype(np.float32)

    def write(number):
        rows = slice(number * 300, number * 300 + 300)
        save(source / f"{number}.parquet", {"id": np.arange(900)[rows], "v": list(vectors[rows])})

    def nearest(row):
        return pa.table(table.dataset().search("v", vectors[row], k=1))["id"].to_pylist()

    write(0)
    write(1)
    table = colfmt.Table.link(path, source, types={"v": "f32[8]"} if is_stated else None)
    table.cast_column("v", "f32[8]")
    assert data_bytes(path) == 0
    table.create_index("v")
    table.delete("id = 5")
    write(2)
    (source / "1.parquet").unlink()
    table.refresh()
    assert [nearest(row) == [row] for row in (4, 5, 400, 700)] == [True, False, False, True]
    table.extend_index("v_idx")
    table.materialize()
    shutil.rmtree(source)
    assert table.indexes()[0].rows_indexed == 599
    found = lance.dataset(path).to_table(nearest={"column": "v", "q": vectors[700], "k": 1})
    assert found["id"].to_pylist() == nearest(700) == [700]


def test_a_cast_that_a_value_does_not_fit_changes_nothing(path, source):
    save(source / "a.parquet", {"v": pa.array([[1, 2], [3]], pa.list_(pa.float32()))})
    with pytest.raises(ValueError, match="column v"):
        colfmt.Table.link(path, source).cast_column("v", "f32[2]")


def test_a_backfill_follows_new_files_and_fills_a_linked_column(path, source):
    save(source / "k=1" / "a.parquet", {"id": [1, 2], "text": ["a", None]})
    table, seen = colfmt.Table.link(path, source), []

    def twice(batch):
        seen.extend(batch["id"].to_pylist())
        return {"twice": pc.multiply(batch["id"], 2)}

    table.add_columns(twice, inputs="id")
    save(source / "b.parquet", {"id": [3], "text": pa.nulls(1, pa.string())})
    table.refresh()
    table.fill_column("twice", twice, inputs="id")
    table.fill_column("text", "'z'")
    table.fill_column("k", "9")
    assert seen == [1, 2, 3]
    for _ in range(2):
        assert read(path, "text = 'z' AND k IN (1, 9)")["twice"].to_pylist() == [4, 6]
        table.materialize()
    assert lance.dataset(path).to_table().equals(read(path))


def test_pandas_keeps_its_index_and_its_categories(path, source):
    source.mkdir()
    for year in (2000, 2010):
        sizes = pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True)
        index = pd.RangeIndex(year, year + 3, name="year")
        pd.DataFrame({"size": sizes}, index).to_parquet(source / f"{year}.parquet")
    table = colfmt.Table.link(path, source)
    table.delete("year = 2001")
    table.update("size = 'm'", "year = 2012")
    frame = table.dataset().scan().to_pandas()
    assert frame["size"].to_dict() == {2000: "s", 2002: "s", 2010: "s", 2011: "l", 2012: "m"}
    assert (frame.index.name, list(frame["size"].cat.categories)) == ("year", ["s", "m", "l"])


def test_polars_partitions_and_enums(path, source):
    def write(day, kinds):
        frame = pl.DataFrame({"day": [day], "kind": pl.Series(kinds[-1:], dtype=pl.Enum(kinds))})
        frame.write_parquet(source, partition_by="day")

    write(1, ["a"])
    write(2, ["a"])
    table = colfmt.Table.link(path, source)
    table.delete("day = 1")
    shutil.rmtree(source / "day=1")
    write(3, ["a", "b"])
    table.refresh()
    assert pl.DataFrame(read(path)).rows() == [(2, "a"), (3, "b")]


def test_a_table_inside_its_source_disturbs_no_reader(shards, rows):
    table = colfmt.Table.link(shards / "t.lance", shards)
    table.update("text = 'new'", "id < 5")
    table.add_columns({"twice": "id * 2"})
    table.create_index("vector")
    assert pyarrow.dataset.dataset(shards).count_rows() == read(shards).num_rows == len(rows)
    colfmt.write(rows[:10], shards, mode="append")
    assert table.refresh().rows_added == 10
    colfmt.catalog(shards).drop_table("t")
    assert read(shards).num_rows == len(rows) + 10


def test_paths_hold_through_symbolic_links_and_odd_names(tmp_path, monkeypatch):
    home = tmp_path / "real [1]"
    save(home / "v1" / "a %20 é?.parquet", {"id": [1], "a.b": [2]})
    save(home / "v2" / "b.parquet", {"id": [3], "a.b": [4]})
    (home / "current").symlink_to("v1")
    (tmp_path / "alias").symlink_to(home)
    monkeypatch.chdir(home)
    colfmt.Table.link(tmp_path / "alias" / "t.lance", "current/*.parquet")
    monkeypatch.chdir(tmp_path)
    copy = home.rename(tmp_path / "moved [2]")
    assert read(copy / "t.lance").to_pylist() == [{"id": 1, "a.b": 2}]
    (copy / "current").unlink()
    (copy / "current").symlink_to("v2")
    table = colfmt.table(copy / "t.lance")
    assert table.refresh().files_removed == 1
    with pytest.raises(ValueError, match="rename it"):
        table.materialize()
    table.rename_column("a.b", "c")
    table.materialize()
    assert lance.dataset(copy / "t.lance").to_table().to_pylist() == [{"id": 3, "c": 4}]


def test_loaders_pickles_splits_and_inspection(path, shards, rows):
    table = colfmt.Table.link(path, shards)
    table.add_columns({"twice": "id * 2"})
    table.drop_columns("meta.source")
    table.delete("id % 10 = 0")
    dataset, ids = table.dataset(), [i for i in range(3000) if i % 10]
    loaded = pa.Table.from_batches(map(pa.record_batch, dataset.loader(batch_size=60, seed=1)))
    assert sorted(loaded["twice"].to_pylist()) == [2 * i for i in ids]
    assert pc.all(pc.equal(loaded["twice"], pc.multiply(loaded["id"], 2))).as_py()
    parts = pickle.loads(pickle.dumps(dataset.scan(filter="twice > 2000").split(3)))
    assert [i for part in parts for i in pa.table(part)["id"].to_pylist()] == ids[900:]
    report = colfmt.inspect(path)
    assert (report["rows"], report["deleted_rows"], report["files"]) == (2700, 300, 6)
    assert "dropped" not in str(report["columns"])
    assert colfmt.verify(path)["ok"]
    (shards / "1.parquet").unlink()
    assert "1.parquet" in str(colfmt.verify(path))


def test_pylance_refuses_the_table_until_it_is_materialized(path, shards, rows):
    table = colfmt.Table.link(path, shards)
    table.add_columns({"twice": "id * 2"})
    table.delete("id < 10")
    table.tag("linked")
    expected, files = read(path), sorted(path.rglob("*"))
    for attempt in [
        lambda: lance.dataset(path).to_table(),
        lambda: lance.write_dataset(expected, path, mode="append"),
        lambda: lance.write_dataset(expected, path, mode="overwrite"),
    ]:
        with pytest.raises((ValueError, OSError), match=r"(?i)flag"):
            attempt()
    assert sorted(path.rglob("*")) == files

    table.materialize()
    dataset = lance.dataset(path)
    dataset.validate()
    assert dataset.to_table().equals(expected)
    with pytest.raises((ValueError, OSError), match=r"(?i)flag"):
        dataset.checkout_version("linked").restore()
    dataset.delete("id < 20")
    lance.write_dataset(expected[:1], path, mode="append").optimize.compact_files()
    with contextlib.suppress(ValueError, OSError):
        lance.dataset(path).cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)
    assert read(path).num_rows == len(rows) - 19
    assert read(path, version="linked").equals(expected)
    with pytest.raises(ValueError, match="pylance"):
        table.refresh()
    table.restore("linked")
    assert table.refresh().files_added == 0


def test_an_open_pylance_handle_cannot_write_over_a_refresh(path, shards, rows):
    table = colfmt.Table.link(path, shards)
    table.materialize()
    handle = lance.dataset(path)
    shutil.copy(shards / "0.parquet", shards / "3.parquet")
    table.refresh()
    for attempt in [
        lambda: handle.delete("id = 0"),
        lambda: handle.insert(rows[:1]),
        lambda: handle.cleanup_old_versions(timedelta(0), delete_unverified=True),
    ]:
        with pytest.raises((ValueError, OSError)):
            attempt()
    assert read(path).num_rows == 4000


@pytest.mark.parametrize("is_local", [False, True])
def test_files_on_s3(s3, tmp_path, rows, is_local):
    root = f"s3://bucket/{tmp_path.name}"
    place = tmp_path / "t.lance" if is_local else f"{root}/t.lance"

    def write(name, part):
        colfmt.write(part, f"{root}/in é/k=a%2Fb/{name} +.parquet", storage_options=s3)

    write("a", rows[:100])
    table = colfmt.Table.link(place, f"{root}/in é", storage_options=s3)
    table.delete("id < 10")
    write("b", rows[100:200])
    assert table.refresh().rows_added == 100
    found = read(place, "k = 'a/b'", storage_options=s3)
    assert found["id"].to_pylist() == list(range(10, 200))
    assert table.materialize().rows_copied == 190


def test_a_table_on_s3_links_no_local_file(s3, tmp_path, shards):
    with pytest.raises(ValueError, match="local file"):
        colfmt.Table.link(f"s3://bucket/{tmp_path.name}.lance", shards, storage_options=s3)


def test_what_cannot_be_linked_leaves_no_table(path, shards, tmp_path, rows):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    colfmt.write(rows, tmp_path / "other.lance")
    for source, error, words in [
        (tmp_path / "a.csv", colfmt.CorruptError, "not Parquet"),
        (tmp_path / "other.lance", ValueError, "only Parquet"),
        ([shards, tmp_path / "missing"], FileNotFoundError, "missing"),
        (shards / "*.pq", FileNotFoundError, "matches"),
        ([], ValueError, "at least one"),
    ]:
        with pytest.raises(error, match=words):
            colfmt.Table.link(path, source)
        assert not path.exists()
    with pytest.raises(FileExistsError):
        colfmt.Table.link(tmp_path / "other.lance", shards)
    with pytest.raises(ValueError, match="no source"):
        colfmt.table(tmp_path / "other.lance").refresh()
