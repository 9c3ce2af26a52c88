"""What must not happen to linked files, and what a refresh does when it has."""

import os
import shutil

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import colfmt


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, **columns):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(pa.table(columns), path, compression="none")


def rows(*columns, place="t.lance"):
    found = colfmt.dataset(place).scan(list(columns)).to_pylist()
    return sorted(tuple(row.values()) for row in found)


def linked_partitions(path="t.lance"):
    save("s/p=a/1.parquet", id=[1, 2])
    save("s/p=b/1.parquet", id=[3, 4])
    table = colfmt.Table.link(path, "s")
    table.delete("id = 1")
    return table


@pytest.mark.parametrize("form", [lambda it: it, lambda it: it.scan(), iter, lambda it: [it]])
@pytest.mark.parametrize(
    ("destination", "options"),
    [
        ("s", {"mode": "overwrite", "partition_by": ["p"]}),
        ("s", {"mode": "overwrite-partitions"}),
        ("s/p=a/1.parquet", {"mode": "overwrite"}),
    ],
)
def test_a_write_leaves_the_files_that_its_input_links(form, destination, options):
    table = linked_partitions()
    with pytest.raises(ValueError, match=r"t\.lance, which needs .*1\.parquet unchanged"):
        colfmt.write(form(table.dataset()), destination, **options)
    assert rows("id", place="s") == [(1,), (2,), (3,), (4,)]
    assert rows("id") == [(2,), (3,), (4,)]
    assert colfmt.write(form(table.dataset()), "s", mode="append").rows == 3


@pytest.mark.parametrize("mode", ["overwrite", "overwrite-partitions"])
def test_a_folder_that_holds_a_linked_table_is_not_replaced(mode):
    linked_partitions("s/t.lance")
    new = {"id": [5], "p": ["a"]}
    with pytest.raises(ValueError, match="it holds the table"):
        colfmt.write(new, "s", mode=mode, partition_by=["p"])
    assert colfmt.write(new, "s", mode="append").rows == 1
    assert rows("id", place="s/t.lance") == [(2,), (3,), (4,)]


def test_a_file_of_a_delta_table_is_not_replaced():
    write_deltalake("d", pa.table({"id": [1]}))
    with pytest.raises(ValueError, match="must not be changed one by one"):
        colfmt.write({"id": [2]}, DeltaTable("d").file_uris()[0], overwrite=True)


def save_labels(count, path="s/a.parquet", corrected=False):
    labels = np.arange(count) % 10
    if corrected:
        labels[100:200] = labels[100:200][::-1]
    save(path, label=labels, id=np.arange(count))
    os.utime(path, (1000 + corrected,) * 2)


@pytest.mark.parametrize("count", [1000, 50_000])
@pytest.mark.parametrize("name", ["a", "b"])
def test_corrected_values_under_the_same_footer_are_noticed(count, name):
    save_labels(count)
    table = colfmt.Table.link("t.lance", "s")
    table.add_columns({"tens": "label * 10"})
    before = os.path.getsize("s/a.parquet"), pq.read_metadata("s/a.parquet")
    save_labels(count, corrected=True)
    assert (os.path.getsize("s/a.parquet"), pq.read_metadata("s/a.parquet")) == before
    with pytest.raises(Exception, match=r"a\.parquet.*has changed.*refresh"):
        rows("label")
    assert not colfmt.verify("t.lance")["ok"]
    os.rename("s/a.parquet", f"s/{name}.parquet")
    with pytest.raises(ValueError, match="was rewritten"):
        table.refresh()
    assert table.refresh(force=True).rows_added == count
    assert set(rows("id", "tens")) == {(id, None) for id in range(count)}


def test_a_touched_file_is_vouched_for_and_a_copy_is_watched_after_a_refresh():
    save_labels(50_000, "here/s/a.parquet")
    save("here/s/small.parquet", label=[0], id=[-1])
    table = colfmt.Table.link("here/t.lance", "here/s")
    table.delete("id > 0")
    os.utime("here/s/small.parquet", (5, 5))
    assert rows("id", place="here/t.lance") == [(-1,), (0,)]
    os.utime("here/s/a.parquet", (5, 5))
    with pytest.raises(ValueError, match="touched=True"):
        table.refresh()
    assert table.refresh(touched=True).files_added == 0
    assert rows("id", place="here/t.lance") == [(-1,), (0,)]

    shutil.copytree("here", "there", copy_function=shutil.copyfile)
    assert rows("id", place="there/t.lance") == [(-1,), (0,)]
    assert colfmt.table("there/t.lance").refresh().files_added == 0
    save_labels(50_000, "there/s/a.parquet", corrected=True)
    with pytest.raises(Exception, match="has changed"):
        rows("id", place="there/t.lance")


def test_a_renamed_file_keeps_its_deletions_and_columns():
    table = linked_partitions()
    table.add_columns({"twice": "id * 2"})
    os.rename("s/p=a/1.parquet", "s/p=a/2.parquet")
    assert table.refresh().files_added == 0
    assert rows("id", "twice") == [(2, 4), (3, 6), (4, 8)]
    os.rename("s/p=a", "s/p=c")
    with pytest.raises(ValueError, match="row would come back"):
        table.refresh()


@pytest.mark.parametrize("is_emptied", [True, False])
def test_rows_that_are_written_again_after_a_refresh_stop_the_next(is_emptied):
    table = linked_partitions()
    if not is_emptied:
        save("s/p=a/0.parquet", id=[0])
        table.refresh()
    os.remove("s/p=a/1.parquet")
    table.refresh()
    save("s/p=b/2.parquet", id=[1])
    if not is_emptied:
        save("s/p=a/other.parquet", id=[8, 9])
    table.refresh()
    save("s/p=a/2.parquet", id=[2, 1, 5])
    with pytest.raises(ValueError, match="row would come back"):
        table.refresh()
    table.refresh(force=True)
    save("s/p=a/3.parquet", id=[1])
    assert table.refresh().rows_added == 1


def test_a_delta_update_into_another_partition_stops_but_retention_does_not():
    start = pa.table({"id": [1, 2, 3, 4], "at": [0] * 4, "p": ["a", "a", "b", "b"]})
    write_deltalake("d", start, partition_by=["p"])
    table = colfmt.Table.link("t.lance", "d")
    table.delete("id IN (1, 3)")
    DeltaTable("d").delete("p = 'b'")
    write_deltalake("d", pa.table({"id": [4], "at": [0], "p": ["z"]}), mode="append")
    assert table.refresh().rows_added == 1
    DeltaTable("d").update({"p": "'c'", "at": "9"}, predicate="p = 'a'")
    with pytest.raises(ValueError, match="row would come back"):
        table.refresh()


@pytest.fixture
def catalog(tmp_path):
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    return catalog


def test_iceberg_rows_in_another_partition_stop_a_refresh(catalog):
    start = pa.table({"id": [1, 2, 3, 4], "p": ["a", "a", "b", "b"]})
    theirs = catalog.create_table("db.t", start.schema)
    with theirs.update_spec() as spec:
        spec.add_identity("p")
    theirs.append(start)
    table = colfmt.Table.link("t.lance", theirs)
    table.delete("id IN (1, 3)")
    theirs.delete("p = 'b'")
    theirs.append(pa.table({"id": [4], "p": ["z"]}))
    theirs.overwrite(pa.table({"id": [5], "p": ["y"]}), "p = 'z'")
    assert table.refresh().rows_added == 1
    theirs.overwrite(pa.table({"id": [101, 102], "p": ["c", "c"]}), "p = 'a'")
    with pytest.raises(ValueError, match="row would come back"):
        table.refresh()


def test_new_files_stop_a_refresh_if_the_commit_that_removed_one_has_expired():
    write_deltalake("d", pa.table({"id": [1, 2], "p": ["a", "a"]}), partition_by=["p"])
    table = colfmt.Table.link("t.lance", "d")
    table.delete("id = 1")
    DeltaTable("d").update({"p": "'c'", "id": "id + 100"})
    DeltaTable("d").create_checkpoint()
    for version in (0, 1):
        os.remove(f"d/_delta_log/{version:020}.json")
    with pytest.raises(ValueError, match="row would come back"):
        table.refresh()


def test_pylance_refuses_a_name_that_it_cannot_read_when_no_linked_row_is_left():
    save("s/a.parquet", _rowid=[7], id=[1])
    colfmt.Table.link("t.lance", "s").update("id = 2", "id = 1")
    assert rows("_rowid", "id") == [(7, 2)]
    with pytest.raises(ValueError, match=r"(?i)flag"):
        lance.dataset("t.lance")


def test_the_columns_of_another_table_match_by_name(catalog):
    def create(data):
        theirs = catalog.create_table("db.t", data.schema)
        theirs.append(data)
        return theirs

    data = pa.table({"id": [1], "price": [10]})
    table = colfmt.Table.link("t.lance", create(data))
    table.append({"id": [50], "price": [999]})
    catalog.drop_table("db.t")
    assert table.refresh(create(data.select(["price", "id"]))).columns_changed == []
    assert rows("id", "price") == [(1, 10), (50, 999)]


def test_purged_files_are_told_from_equal_ones_of_other_partitions():
    for day in (1, 2):
        save(f"s/day={day}/a.parquet", id=[7])
    table = colfmt.Table.link("t.lance", "s")
    table.delete("day = 2")
    table.materialize()
    table.compact(purge=True)
    save("s/day=0/a.parquet", id=[7])
    table.refresh()
    assert rows("day") == [(0,), (1,)]


def test_materialize_reports_its_progress():
    reports = []
    linked_partitions().materialize(progress=lambda *report: reports.append(report))
    assert reports == [("copying", 1, 3), ("copying", 3, 3)]
