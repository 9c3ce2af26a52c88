import gzip
import io

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

SMALL = pa.table({"id": [3, 2, 1], "lang": ["en", "ko", "en"]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: SMALL,
        lambda: SMALL.to_batches()[0],
        lambda: SMALL.to_batches()[0].to_struct_array(),
        lambda: SMALL.to_reader(1),
        lambda: iter([SMALL[:1], SMALL[1:1], SMALL[1:]]),
        lambda: pl.DataFrame(SMALL),
        lambda: duckdb.from_arrow(SMALL),
    ],
)
def test_any_arrow_source_is_written(tmp_path, make):
    colfmt.write(make(), tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == SMALL.to_pylist()


def test_a_large_batch_is_written_whole(tmp_path):
    table = pa.table({"id": range(300_000)})
    colfmt.write(table, tmp_path / "t.parquet", "none")
    assert pq.read_table(tmp_path / "t.parquet") == table


def test_options_reach_the_file():
    file = io.BytesIO()
    options = {"column_compression": {"lang": "gzip"}, "column_encoding": {"id": "plain"}}
    colfmt.write(SMALL, file, "snappy", row_group_rows=2, sorted_by=["id:desc"], **options)
    group = pq.read_metadata(file).row_group(0)
    assert group.num_rows == 2
    assert [group.column(i).compression for i in range(2)] == ["SNAPPY", "GZIP"]
    assert "PLAIN" in group.column(0).encodings
    assert group.sorting_columns == (pq.SortingColumn(0, descending=True),)


def test_partitions_make_a_folder(tmp_path):
    colfmt.write(SMALL, tmp_path / "out", partition_by="lang")
    assert pq.read_table(tmp_path / "out" / "lang=ko")["id"].to_pylist() == [2]


@pytest.mark.parametrize("name", ["t.parquet", "t.lance", "t.arrow"])
def test_an_output_is_replaced_only_when_asked(tmp_path, name):
    path = tmp_path / name
    colfmt.write(SMALL, path, overwrite=True)
    with pytest.raises(FileExistsError):
        colfmt.write(SMALL[:1], path)
    colfmt.write(SMALL[:2], path, overwrite=True)
    assert pa.table((colfmt.read_ipc if name == "t.arrow" else colfmt.dataset)(path)) == SMALL[:2]


@pytest.mark.parametrize("name", ["t.parquet", "t.lance", "t.arrow"])
@pytest.mark.parametrize(
    "wrap", [iter, lambda b: pa.RecordBatchReader.from_batches(SMALL.schema, b)]
)
def test_a_source_s_own_exception_comes_through_and_leaves_nothing(tmp_path, name, wrap):
    def batches():
        yield from SMALL.to_batches()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        colfmt.write(wrap(batches()), tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("exception", "words", "data", "name", "options"),
    [
        (TypeError, "row 1 is int", [{"id": 1}, 2], "t.parquet", {}),
        (TypeError, "int", [1], "t.parquet", {}),
        (ValueError, "single array", pa.array([1]), "t.parquet", {}),
        (ValueError, "single array", pa.chunked_array([[1]]), "t.parquet", {}),
        (ValueError, "row is null", pa.chunked_array([[{"id": 1}, None]]), "t.parquet", {}),
        (ValueError, "metadata", SMALL.replace_schema_metadata({"k": b"\xff"}), "t.parquet", {}),
        (NotImplementedError, "big", pl.DataFrame({"big": [1]}, {"big": pl.Int128}), "t", {}),
        (ValueError, "has a dot", pa.table({"a.b": [1]}), "t.lance", {}),
        (ValueError, "reserved", pa.table({"_rowid": [1]}), "t.lance", {}),
        (ValueError, "ends in .gz", SMALL, "t.tsv.gz", {"compression": "zstd"}),
        (ValueError, "no batches", [], "t.parquet", {}),
        (ValueError, "changed", [SMALL, SMALL.select(["id"])], "t.parquet", {}),
        (ValueError, "zip", SMALL, "t.parquet", {"compression": "zip"}),
        (ValueError, "threads", SMALL, "t.parquet", {"threads": -1}),
        (TypeError, "rows", SMALL, "t.parquet", {"rows": 1}),
        (ValueError, "profile", SMALL, "t.lance", {"profile": "scan"}),
        (ValueError, "name it .jsonl", SMALL, "t.json", {}),
        (ValueError, "is CSV; leave out bloom=", SMALL, "t.csv", {"bloom": ["id"]}),
        (ValueError, "is Parquet; leave out delimiter=", SMALL, "t.parquet", {"delimiter": ";"}),
        (ValueError, "leave out sort_by=", SMALL, "t.parquet", {"sort_by": "id", "shuffle": 1}),
    ],
)
def test_mistakes_are_refused(tmp_path, exception, words, data, name, options):
    with pytest.raises(exception, match=words):
        colfmt.write(data, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


def test_polars_columns_of_nulls_are_written(tmp_path):
    frame = pl.DataFrame({"id": [1], "nothing": [None], "empty": [[]], "inner": [{"a": None}]})
    colfmt.write(frame, tmp_path / "t.parquet")
    assert pa.table(colfmt.dataset(tmp_path / "t.parquet")).to_pylist() == frame.to_dicts()


def test_a_day_is_added_and_run_again_for_every_reader(tmp_path):
    path = tmp_path / "lake" / "events"

    def write(ids, mode):
        rows = pa.table({"id": ids, "Order Day": [i // 10 for i in ids]})
        return colfmt.write(rows, path, partition_by=["Order Day"], mode=mode)

    write([10, 20], "append")
    write([21], "append")
    done = write([22, 30], "overwrite-partitions")
    assert (done.rows, done.files, done.removed_files) == (2, 2, 2)
    expected = {"id": [10, 22, 30], "Order Day": [1, 2, 3]}
    assert pq.read_table(path).to_pydict() == expected
    assert pl.read_parquet(f"{path}/").to_dict(as_series=False) == expected
    with pytest.raises(ValueError, match="would be deleted too"):
        colfmt.write(colfmt.dataset(path / "Order Day=1"), path, max_file_size=1000, overwrite=True)


def test_the_files_of_rays_tasks_appear_together_in_a_store(s3, rows):
    url = "s3://bucket/tasks"
    colfmt.write(rows[:1], url, max_file_size="1MB", storage_options=s3)
    folder = colfmt._native.SharedFolder(url, True, s3)
    for task in range(2):
        colfmt.write(rows, f"{folder.start}{task:06}{folder.ending}", storage_options=s3)
        assert colfmt.dataset(url, storage_options=s3).num_rows == 1
    folder.commit()
    assert colfmt.dataset(url, storage_options=s3).num_rows == 2 * len(rows)


def test_text_is_written_by_name_or_format(tmp_path):
    rows = pa.table({"name": ["tea", None], "price": [1.5, 2.0]})
    assert colfmt.write(rows, tmp_path / "t.csv.gz", decimal_mark="comma").rows == 2
    assert gzip.decompress((tmp_path / "t.csv.gz").read_bytes()) == b"name;price\ntea;1,5\n;2,0\n"
    sink = io.BytesIO()
    colfmt.write(rows.slice(0, 1), sink, format="jsonl", rename={"name": "item"})
    assert sink.getvalue() == b'{"item":"tea","price":1.5}\n'


def test_a_formula_stops_csv_until_an_argument_settles_it(tmp_path):
    rows, path = pa.table({"text": ["=1+1"]}), tmp_path / "t.csv"
    with pytest.raises(ValueError, match=r"pass spreadsheet_safe=True; .* pass exact=True"):
        colfmt.write(rows, path)
    colfmt.write(rows, path, exact=True)
    assert path.read_text() == "text\n=1+1\n"
    with pytest.raises(FileExistsError, match="pass overwrite=True"):
        colfmt.write(rows, path, spreadsheet_safe=True)


def test_sort_by_sorts_and_records_the_order(tmp_path):
    rows = pa.table({"a": [2, None, 1, 2], "b": ["x", "y", "z", "zz"]})
    colfmt.write(rows, tmp_path / "t.parquet", sort_by=["a:asc", "b:desc"], memory_limit="8MiB")
    file = pq.ParquetFile(tmp_path / "t.parquet")
    assert file.read()["b"].to_pylist() == ["z", "zz", "x", "y"]
    keys = file.metadata.row_group(0).sorting_columns
    assert [(key.column_index, key.descending) for key in keys] == [(0, False), (1, True)]
    assert colfmt.write(file.read(), tmp_path / "u.parquet", sorted_by=["a:asc"]).rows == 4
