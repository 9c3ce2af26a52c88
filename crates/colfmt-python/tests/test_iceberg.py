"""Iceberg tables that PyIceberg has written read as it reads them."""

import gzip
import os
import pickle
import shutil
import subprocess
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import IdentityTransform

import colfmt


def catalog_in(folder, **properties):
    properties = {"warehouse": f"file://{folder}", **properties}
    catalog = SqlCatalog("c", uri=f"sqlite:///{folder}/c.db", **properties)
    catalog.create_namespace("db")
    return catalog


@pytest.fixture
def catalog(tmp_path):
    return catalog_in(tmp_path)


def posts(ids):
    langs = [["en", "zh/TW", None][id % 3] for id in ids]
    return pa.table({"id": pa.array(ids, pa.int32()), "lang": langs})


@pytest.fixture
def table(catalog):
    table = catalog.create_table("db.t", posts([0]).schema)
    table.append(posts(range(6)))
    return table


def local(url):
    return Path(url.removeprefix("file://"))


def rows_of(data):
    return sorted(pa.table(data).to_pylist(), key=lambda row: row["id"])


def assert_as_pyiceberg(table, version=None):
    expected = table.scan(snapshot_id=version).to_arrow()
    assert rows_of(colfmt.dataset(table, version)) == rows_of(expected)


@pytest.mark.parametrize(("format", "codec"), [(1, "gzip"), (2, "zstd"), (2, "null")])
def test_every_snapshot_of_an_evolving_table(catalog, format, codec):
    place = pa.struct([("city", pa.string()), ("zip", pa.int32())])
    nested = {
        "place": pa.array([{"city": "Seoul", "zip": 1}, None], place),
        "visits": pa.array([[{"city": "Oslo", "zip": 2}, None], []], pa.list_(place)),
        "homes": pa.array([[("a", {"city": "Bern", "zip": 3})], None], pa.map_(pa.utf8(), place)),
    }
    first = pa.table({**posts([0, 1]).to_pydict(), "id": pa.array([0, 1], pa.int32()), **nested})
    properties = {"format-version": format, "write.avro.compression-codec": codec}
    table = catalog.create_table("db.t", first.schema, properties=properties)
    assert colfmt.dataset(table).schema.names == first.schema.names
    assert colfmt.dataset(table).num_rows == 0
    table.append(first)
    with table.update_spec() as spec:
        spec.add_field("lang", IdentityTransform(), "by_lang")
    # PyIceberg itself would read lists that a file lacks as empty.
    for ids in [[2, 3], [5, 6], [4, 7]]:
        table.append(pa.table({**{n: posts(ids)[n] for n in ["id", "lang"]}, **nested}))
    table.delete("id = 3")
    with table.update_schema() as schema:
        schema.update_column("id", types.LongType())
        schema.rename_column("lang", "language")
        for parent in ["place", "visits.element", "homes.value"]:
            schema.rename_column(f"{parent}.city", "town")
            schema.delete_column(f"{parent}.zip")
    with table.update_schema() as schema:
        schema.add_column("lang", types.StringType())
        schema.add_column(("place", "zip"), types.IntegerType())
        schema.move_first("place")
    assert_as_pyiceberg(table)
    assert rows_of(colfmt.dataset(table))[0]["place"] == {"town": "Seoul", "zip": None}
    for snapshot in table.snapshots():
        assert_as_pyiceberg(table, snapshot.snapshot_id)
    # The current snapshot has two schemas now: the table's, and its own.
    for version in [None, table.current_snapshot().snapshot_id]:
        dataset = colfmt.dataset(table, version)
        assert rows_of(pickle.loads(pickle.dumps(dataset))) == rows_of(dataset)


VALUES = [
    pa.array([True, False, None]),
    pa.array([-7, 2**40, None]),
    pa.array([0.1, -2.5, None], pa.float32()),
    pa.array([Decimal("-1.28"), Decimal("1234567.89"), None], pa.decimal128(9, 2)),
    pa.array([date(1969, 12, 31), date(2026, 3, 2), None]),
    pa.array([time(0, 0, 1), time(23, 59), None]),
    pa.array([datetime(1969, 1, 1, 1), datetime(2026, 3, 2), None]),
    pa.array([datetime(2001, 1, 1, tzinfo=UTC), datetime(2026, 3, 2, tzinfo=UTC), None]),
    pa.array(["a" * 40, "\U0010ffff" * 40, None]),
    pa.array([b"\0" * 40, b"\xff" * 40, None]),
    pa.array([b"abc", b"\xff\0\0", None], pa.binary(3)),
]


@pytest.mark.parametrize("values", VALUES, ids=lambda values: str(values.type))
def test_each_type_as_a_partition_and_under_bounds(catalog, values):
    rows = pa.table({"id": range(3), "key": values, "plain": values})
    table = catalog.create_table("db.t", rows.schema)
    if not pa.types.is_binary(values.type) and not pa.types.is_string(values.type):
        with table.update_spec() as spec:
            spec.add_identity("key")
    for row in range(3):
        table.append(rows[row : row + 1])
    dataset = colfmt.dataset(table)
    assert pa.table(dataset) == rows
    for column in ["key", "plain"]:
        for row in range(2):
            value = {"value": values[row].as_py()}
            scan = dataset.scan(filter=f"{column} = $value", params=value)
            assert pa.table(scan)["id"].to_pylist() == [row]
        assert pa.table(dataset.scan(filter=f"{column} IS NULL"))["id"].to_pylist() == [2]


def test_a_uuid_keeps_its_extension_type(catalog):
    rows = pa.table({"id": [1], "key": pa.array([uuid.UUID(int=2**127 + 5).bytes], pa.uuid())})
    table = catalog.create_table("db.t", rows.schema)
    table.append(rows)
    assert pa.table(colfmt.dataset(table)) == rows


def test_imported_files_follow_the_name_mapping(table, tmp_path):
    pq.write_table(posts([10, 11]).select(["lang", "id"]), tmp_path / "imported.parquet")
    table.add_files([f"file://{tmp_path}/imported.parquet"])
    with table.update_schema() as schema:
        schema.rename_column("lang", "language")
    assert rows_of(colfmt.dataset(table))[-2] == {"id": 10, "language": "zh/TW"}
    assert_as_pyiceberg(table)


def test_a_tag_has_its_snapshots_schema_and_a_branch_the_tables(table):
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "2026").create_branch(first, "trial").commit()
    table.append(posts([6]))
    with table.update_schema() as schema:
        schema.rename_column("lang", "language")
    found = {name: colfmt.dataset(table, name) for name in ["2026", "trial", "main", str(first)]}
    shapes = [(dataset.num_rows, dataset.schema.names[1]) for dataset in found.values()]
    assert shapes == [(6, "lang"), (6, "language"), (7, "language"), (6, "lang")]
    with pytest.raises(FileNotFoundError, match=r'no tag or branch "x".*trial'):
        colfmt.dataset(table, "x")
    with pytest.raises(FileNotFoundError, match=f"no snapshot 1;.*{first}"):
        colfmt.dataset(table, 1)


def test_a_file_that_bounds_rule_out_is_not_opened(table):
    old = local(next(iter(table.scan().plan_files())).file.file_path)
    table.append(posts(range(6, 9)))
    old.unlink()
    dataset = colfmt.dataset(table)
    assert dataset.num_rows == 9
    assert [row["id"] for row in rows_of(dataset.scan(filter="id > 6"))] == [7, 8]
    with pytest.raises(FileNotFoundError, match=old.name):
        dataset.to_pylist()


def test_a_folder_needs_a_hint_which_may_be_behind(table):
    root, current = local(table.location()), local(table.metadata_location)
    with pytest.raises(ValueError, match=current.name):
        colfmt.dataset(root)
    hint = root / "metadata/version-hint.text"
    for text in [current.name, current.name.removesuffix(".metadata.json") + "\r\n"]:
        hint.write_text(text)
        assert colfmt.dataset(root).num_rows == 6
    shutil.copy(current, root / "metadata/v1.metadata.json")
    table.append(posts([6]))
    packed = gzip.compress(local(table.metadata_location).read_bytes())
    (root / "metadata/v2.gz.metadata.json").write_bytes(packed)
    hint.write_text("1")
    assert colfmt.dataset(root).num_rows == 7
    assert colfmt.dataset(root / "metadata/v2.gz.metadata.json").num_rows == 7
    hint.write_text("")
    with pytest.raises(FileNotFoundError, match="no metadata file for the hint"):
        colfmt.dataset(root)


def test_a_copy_reads_its_own_files_and_a_lone_metadata_file_the_recorded_ones(table, tmp_path):
    root, current = local(table.location()), local(table.metadata_location)
    (tmp_path / "metadata").mkdir()
    assert colfmt.dataset(shutil.copy(current, tmp_path / "metadata")).to_pylist()
    shutil.copytree(root, tmp_path / "copy")
    shutil.rmtree(root / "data")
    copy = tmp_path / "copy/metadata" / current.name
    assert rows_of(colfmt.dataset(copy)) == rows_of(posts(range(6)))
    command = [os.environ["COLFMT"], "cat", current.name, "-c", "id", "-f", "csv", "-n", "1"]
    assert subprocess.check_output(command, cwd=copy.parent, text=True) == "id\n0\n"


def test_no_write_touches_a_table(table):
    root, current = local(table.location()), local(table.metadata_location)
    (root / "metadata/version-hint.text").write_text(current.name)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    for place in [f"{root}/", f"{root}/data/", f"{root.parent}/", current]:
        for mode in ["overwrite", "append"]:
            with pytest.raises((ValueError, NotImplementedError, FileExistsError)):
                colfmt.write(posts([9]), place, mode=mode)
    with pytest.raises(FileExistsError):
        colfmt.Table.create(root, posts([9]))
    assert {path: path.read_bytes() for path in root.rglob("*") if path.is_file()} == before


def test_a_catalogs_keys_are_used_but_not_the_tables_endpoint(tmp_path, s3):
    names = ["endpoint", "region", "access-key-id", "secret-access-key"]
    settings = {f"s3.{name}": s3[name.replace("-", "_")] for name in names}
    catalog = catalog_in(tmp_path, warehouse="s3://bucket/iceberg", **settings)
    table = catalog.create_table("db.t", posts([0]).schema)
    with table.update_spec() as spec:
        spec.add_identity("lang")
    table.append(posts(range(6)))
    assert_as_pyiceberg(table)
    with pytest.raises(ValueError, match=table.metadata_location):
        colfmt.dataset(table.location(), storage_options=s3)
    with table.io.new_output(f"{table.location()}/metadata/version-hint.text").create() as hint:
        hint.write(table.metadata_location.rpartition("/")[2].encode())
    for folder in [table.location(), table.location() + "/"]:
        assert colfmt.dataset(folder, storage_options=s3).num_rows == 6

    pq.write_table(posts([7]), tmp_path / "private.parquet")
    with table.update_spec() as spec:
        spec.remove_field("lang")
    before = table.current_snapshot().snapshot_id
    table.add_files([f"file://{tmp_path}/private.parquet"])
    with pytest.raises(ValueError, match="may not name a local file"):
        colfmt.dataset(table)

    # As PyIceberg loads a table that has this property.
    planted = {"s3.endpoint": s3["endpoint"] + "/other"}
    table.metadata.properties.update(planted)
    table.io.properties = table.io.properties | planted
    assert colfmt.dataset(table, before).num_rows == 6


def test_a_link_is_refreshed_from_the_catalogs_table(table, tmp_path):
    linked = colfmt.Table.link(tmp_path / "t.lance", table)
    linked.delete("id = 0")
    table.append(posts([6]))
    linked.refresh(table)
    assert rows_of(linked.dataset()) == rows_of(posts(range(1, 7)))
