import io
import pickle
from datetime import UTC, datetime, timedelta

import lance
import pyarrow as pa
import pytest

import colfmt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.fixture
def table(path):
    colfmt.write(pa.table({"id": [1, 2, 3], "text": ["a", "b", "c"]}), path)
    return colfmt.table(path)


def as_pylance_reads(path):
    return lance.dataset(path).to_table().sort_by("id").to_pydict()


def test_rows_change_and_old_versions_stay(table, path):
    assert table.append(pa.table({"id": [4]})) == colfmt.CommitSummary(2, 1, 0, 0)
    assert table.delete("id < 3", dry_run=True) == colfmt.CommitSummary(2, 0, 0, 2)
    assert table.delete("id = 1") == colfmt.CommitSummary(3, 0, 0, 1)
    assert table.update("text = 'it''s'", "id = 2") == colfmt.CommitSummary(4, 0, 1, 0)
    assert table.upsert(
        pa.table({"id": [3, 5], "text": ["x", "y"]}), on="id"
    ) == colfmt.CommitSummary(5, 1, 1, 0)
    assert as_pylance_reads(path) == {"id": [2, 3, 4, 5], "text": ["it's", "x", None, "y"]}
    first = pickle.loads(pickle.dumps(colfmt.dataset(path, version=1)))
    assert (first.version, pa.table(first)["id"].to_pylist()) == (1, [1, 2, 3])


def test_columns_are_added_in_three_ways_renamed_and_dropped(table, path):
    table.add_columns(pa.table({"placed": [10, 20, 30]}))
    table.add_columns(pa.table({"id": [3], "keyed": [True]}), on="id")
    table.add_columns(lambda batch: pa.table({"twice": batch.to_numpy("id") * 2}), inputs=["id"])
    table.rename_column("placed", "tens")
    assert table.drop_columns("text") == 6
    expected = {"id": [1, 2, 3], "tens": [10, 20, 30], "keyed": [None, None, True]}
    assert as_pylance_reads(path) == expected | {"twice": [2, 4, 6]}


def test_a_function_that_fails_changes_nothing(table):
    with pytest.raises(ZeroDivisionError):
        table.add_columns(lambda batch: 1 / 0)
    with pytest.raises(ValueError, match="rows"):
        table.add_columns(lambda batch: pa.table({"short": [1]}))
    assert len(table.log()) == 1


def test_a_change_that_cannot_follow_another_is_a_conflict(table):
    def batches():
        yield pa.table({"id": [4]})
        table.overwrite(pa.table({"other": [0.5]}))

    with pytest.raises(colfmt.ConflictError):
        table.append(batches())


def test_history_and_upkeep(table, path):
    table.append(pa.table({"id": [4]}))
    assert (table.tag("start", 1), table.tags()) == (1, {"start": 1})
    assert table.compact() == colfmt.CompactionSummary(
        table.dataset().version, 2, 1, [], 0, [], [], [], linked_files=0
    )
    latest = table.restore("start")
    first, second, *_ = table.log()
    assert (first.tags, second.operation, second.row_change) == (["start"], "append", 1)
    assert abs(datetime.now(UTC) - second.time) < timedelta(hours=1)
    assert table.cleanup("7d") == colfmt.CleanupSummary(0, 0, 0)
    table.delete_tag("start")
    assert table.cleanup(timedelta(0)).versions_removed == latest - 1
    assert as_pylance_reads(path)["id"] == [1, 2, 3]
    with pytest.raises(FileNotFoundError):
        table.dataset(1)
    with pytest.raises(ValueError, match="age"):
        table.cleanup("soon")


def test_a_catalog_on_an_object_store(s3):
    catalog, rows = colfmt.catalog("s3://bucket/tables", storage_options=s3), pa.table({"id": [1]})
    catalog.create_table("posts", rows)
    assert catalog.table_names() == ["posts"]
    assert pa.table(catalog.open_table("posts").dataset()) == rows
    catalog.drop_table("posts")
    with pytest.raises(FileNotFoundError):
        catalog.open_table("posts")


def test_blobs_are_files(path):
    field = pa.field("video", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    video = bytes(range(256)) * 1000
    rows = pa.table([[video, None, b"one\ntwo"]], pa.schema([field]))
    lance.write_dataset(rows, path, data_storage_version="2.1")
    text, absent, blob = colfmt.dataset(path).blobs("video", [2, 1, 0])
    assert (io.TextIOWrapper(io.BufferedReader(text)).readlines(), absent) == (
        ["one\n", "two"],
        None,
    )
    assert (blob.size, blob.read(3), blob.tell()) == (len(video), video[:3], 3)
    blob.seek(-5, io.SEEK_END)
    assert (blob.read(), blob.read(1)) == (video[-5:], b"")


def categories(letter):
    names = pa.array([f"{letter}{number}" for number in range(100)])
    return pa.table({"kind": pa.DictionaryArray.from_arrays(pa.array(range(100), "int8"), names)})


def test_pylance_reads_more_categories_than_their_keys_can_count(tmp_path):
    parts = [categories(letter) for letter in "aab"]
    table = colfmt.Table.create(tmp_path / "t.lance", parts)
    table.append(parts[0])
    table.compact()
    expected = [row for part in [*parts, parts[0]] for row in part.to_pylist()]
    assert lance.dataset(tmp_path / "t.lance").to_table().to_pylist() == expected
    batch = pa.record_batch(next(iter(table.dataset().loader(400))))
    assert sorted(batch["kind"].to_pylist()) == sorted(row["kind"] for row in expected)


def test_a_new_column_with_too_many_categories_for_its_keys_is_refused(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"id": range(200)}))
    with pytest.raises(ValueError, match="widen"):
        table.add_columns([categories("a"), categories("b")])


def test_no_change_gives_a_column_a_name_that_pylance_cannot_read(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"id": [1]}))
    with pytest.raises(ValueError, match="has a dot"):
        table.add_columns(pa.table({"a.b": [1]}))
    with pytest.raises(ValueError, match="reserved"):
        table.rename_column("id", "_rowaddr")


def test_float_keys_match_as_in_filters(tmp_path):
    nan = float("nan")
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"key": [0.0, nan, 1.0]}))
    change = table.upsert(pa.table({"key": [-0.0, -nan]}), on="key")
    assert (change.rows_added, change.rows_updated) == (0, 2)


def test_a_number_is_not_rounded_to_infinity(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", pa.table({"x": pa.array([1], "float32")}))
    with pytest.raises(ValueError, match="cannot hold"):
        table.update("x = 1e100", "true")
    table.update("x = 0.1", "true")
    assert pa.table(table.dataset())["x"] == pa.chunked_array([[0.1]], "float32")
