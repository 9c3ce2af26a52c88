"""Linked tables that follow the commits of Delta Lake and Iceberg tables."""

import json
import random
import shutil
import struct
import zlib

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from iceberg_builder import Builder, field
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog
from pyroaring import BitMap64

import colfmt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def posts(ids):
    langs = [["en", "zh/TW %", None][id % 3] for id in ids]
    return pa.table({"id": pa.array(ids, pa.int32()), "lang": pa.array(langs, pa.string())})


def by_id(place, filter=None):
    rows = colfmt.dataset(place).scan(filter=filter).to_pylist()
    return sorted(rows, key=lambda row: row["id"])


def ids_of(place):
    return [row["id"] for row in by_id(place)]


def test_delta_commits_are_followed_until_optimize_would_lose_something(path, source):
    write_deltalake(source, posts(range(9)), partition_by=["lang"])
    write_deltalake(source, posts(range(9, 12)), mode="append")
    table = colfmt.Table.link(path, source, version=0)
    assert ids_of(path) == list(range(9))
    wider = posts([12]).append_column("score", [[0.5]])
    write_deltalake(source, wider, mode="append", schema_mode="merge")
    DeltaTable(source).delete("id = 1")
    done = table.refresh()
    assert (done.files_removed, done.columns_added) == (1, ["score"])
    assert by_id(path) == by_id(source)

    table.delete("id = 0")
    DeltaTable(source).optimize.compact([("lang", "=", "zh/TW %")])
    table.refresh()
    DeltaTable(source).optimize.compact()
    with pytest.raises(ValueError, match=r"lang=en/\S+ was rewritten, so 1 deleted.*force=True"):
        table.refresh()
    table.refresh(force=True)
    assert by_id(path) == by_id(source)

    DeltaTable(source).delete()
    assert table.refresh().rows_removed == 12
    shutil.rmtree(source / "_delta_log")
    with pytest.raises(ValueError, match="was delta, and is now parquet"):
        table.refresh(force=True)
    assert ids_of(path) == []


def test_a_delta_table_on_s3_is_followed(s3, tmp_path):
    root = f"s3://bucket/{tmp_path.name}"
    options = {"format": "delta", "partition_by": ["lang"], "storage_options": s3}
    colfmt.write(posts(range(6)), f"{root}/delta", **options)
    table = colfmt.Table.link(f"{root}/t.lance", f"{root}/delta", storage_options=s3)
    table.delete("id = 0")
    colfmt.write(posts([7]), f"{root}/delta", mode="overwrite-partitions", storage_options=s3)
    table.refresh()
    assert sorted(row["id"] for row in table.dataset().to_pylist()) == [2, 3, 5, 7]


def test_a_table_cannot_lie_where_vacuum_would_remove_its_files(source):
    write_deltalake(source, posts([0]))
    with pytest.raises(ValueError, match="inside a Delta Lake table"):
        colfmt.Table.link(source / "t.lance", source)


class Log:
    """A Delta table with deletion vectors and column mapping, which delta-rs does not write."""

    def __init__(self, root, **columns):
        self.root, self.version, self.files = root, 0, {}
        (root / "_delta_log").mkdir(parents=True)
        features = ["deletionVectors", "columnMapping", "typeWidening"]
        protocol = {"readerFeatures": features, "writerFeatures": features}
        self.commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **protocol}})
        self.evolve(**columns)

    def commit(self, *actions):
        lines = "".join(f"{json.dumps(action)}\n" for action in actions)
        (self.root / "_delta_log" / f"{self.version:020}.json").write_text(lines)
        self.version += 1

    def evolve(self, **columns):
        """Each column is given by its number and its type."""

        def column(name, number, type):
            mapping = {"id": number, "physicalName": f"c{number}"}
            metadata = {f"delta.columnMapping.{key}": it for key, it in mapping.items()}
            return {"name": name, "type": type, "nullable": True, "metadata": metadata}

        schema = {"type": "struct", "fields": [column(name, *it) for name, it in columns.items()]}
        described = {"schemaString": json.dumps(schema), "partitionColumns": []}
        settings = {"configuration": {"delta.columnMapping.mode": "name"}}
        self.commit(
            {"metaData": {"id": "t", "format": {"provider": "parquet"}, **described, **settings}}
        )

    def add(self, name, **columns):
        pq.write_table(pa.table(columns), self.root / name)
        size = (self.root / name).stat().st_size
        self.files[name] = {"path": name, "partitionValues": {}, "size": size, "dataChange": True}
        self.commit({"add": self.files[name]})

    def delete(self, name, rows):
        """Makes these all the deleted rows of a file."""
        body = b"\xd1\xd3\x39\x64" + BitMap64(rows).serialize()
        place = self.root / f"{self.version}.bin"
        place.write_bytes(struct.pack(">BI", 1, len(body)) + body + zlib.crc32(body).to_bytes(4))
        vector = {"storageType": "p", "pathOrInlineDv": place.as_uri(), "offset": 1}
        vector |= {"sizeInBytes": len(body), "cardinality": len(rows)}
        old, self.files[name] = self.files[name], self.files[name] | {"deletionVector": vector}
        self.commit({"remove": old}, {"add": self.files[name]})


@pytest.mark.parametrize("seed", range(3))
def test_deletion_vectors_grow_and_shrink_beside_the_tables_own_deletions(path, source, seed):
    rng, log = random.Random(seed), Log(source, id=(1, "long"))
    theirs, ours = {0: {1}, 1: set()}, set()
    for file in theirs:
        log.add(f"{file}.parquet", c1=range(file * 8, file * 8 + 8))
    log.delete("0.parquet", theirs[0])
    table = colfmt.Table.link(path, source)
    table.add_columns({"twice": "id * 2"})
    for _ in range(25):
        file, some = rng.randrange(2), set(rng.sample(range(8), rng.choice([1, 2, 8])))
        if rng.random() < 0.25:
            id = rng.randrange(16)
            ours |= {id} if table.delete(f"id = {id}").rows_deleted else set()
        else:
            theirs[file] = some if rng.random() < 0.4 else theirs[file] | some
            log.delete(f"{file}.parquet", theirs[file])
        version = table.refresh().version
        table.cleanup("0s")
        assert table.refresh().version == version
        assert ids_of(path) == [id for id in ids_of(source) if id not in ours]
        assert all(row["twice"] in (None, 2 * row["id"]) for row in by_id(path))
    assert colfmt.verify(path)["ok"]


@pytest.mark.parametrize("edit", [lambda it: it.delete("id = 2"), colfmt.Table.materialize])
def test_an_update_in_the_source_brings_no_row_back_or_in_twice(path, source, edit):
    log = Log(source, id=(1, "long"))
    log.add("a.parquet", c1=range(4))
    log.delete("a.parquet", [0])
    table = colfmt.Table.link(path, source)
    table.add_columns({"twice": "id * 2"})
    edit(table)
    log.add("b.parquet", c1=[4])
    assert table.refresh().rows_added == 1
    log.delete("a.parquet", [0, 2])
    log.add("c.parquet", c1=[2])
    with pytest.raises(ValueError, match=r"a\.parquet was rewritten"):
        table.refresh()
    assert by_id(path, "id = 3") == [{"id": 3, "twice": 6}]


def test_mapped_columns_are_renamed_dropped_and_widened(path, source):
    log = Log(source, id=(1, "integer"), text=(2, "string"), old=(3, "long"), kept=(4, "long"))
    log.add("a.parquet", c1=pa.array([1, 2], pa.int32()), c2=["a", "b"], c3=[5, 6], c4=[7, 8])
    table = colfmt.Table.link(path, source)
    table.rename_column("kept", "mine")
    table.update("mine = 0", "id = 2")
    log.evolve(id=(1, "long"), body=(2, "string"), text=(5, "string"), renamed=(4, "long"))
    log.add("b.parquet", c1=[2**40], c2=["c"], c5=["d"], c4=[9])
    with pytest.raises(ValueError, match='dropped "old"'):
        table.refresh()
    done = table.refresh(force=True)
    changes = (done.columns_added, done.columns_removed, done.columns_changed)
    assert changes == (["text"], ["old"], ["id", "body"])
    expected = [(1, "a", 7, None), (2, "b", 0, None), (2**40, "c", 9, "d")]
    expected = [dict(zip(["id", "body", "mine", "text"], row, strict=True)) for row in expected]
    assert by_id(path) == expected
    assert by_id(path, "id = 1 OR text = 'd'") == expected[::2]
    table.materialize()
    assert lance.dataset(path).to_table().to_pylist() == expected


def test_a_catalogs_table_is_followed_through_its_evolution(path, tmp_path):
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")

    def rows(ids, key="zip"):
        return posts(ids).append_column("homes", [[[{key: id}] for id in ids]])

    theirs = catalog.create_table("db.t", rows([0]).schema)
    theirs.append(rows(range(6)))
    table = colfmt.Table.link(path, theirs)
    table.add_columns({"twice": "id * 2"})
    other = catalog.load_table("db.t")
    with other.update_spec() as spec:
        spec.add_identity("lang")
    with other.update_schema() as schema:
        schema.rename_column("homes.element.zip", "code")
        schema.update_column("id", types.LongType())
    other.append(rows(range(6, 9), "code"))
    with pytest.raises(ValueError, match=other.metadata_location.rsplit("/", 1)[1]):
        colfmt.table(path).refresh()
    assert table.refresh().rows_added == 3
    twice = {row["id"]: row.pop("twice") for row in by_id(path)}
    assert twice == {id: 2 * id if id < 6 else None for id in range(9)}
    table.drop_columns("twice")
    other.delete("lang = 'en'")
    colfmt.table(path).refresh(other)
    assert by_id(path) == by_id(other)


def test_icebergs_deletes_and_defaults_are_followed(path, source):
    key = (1, "id")
    theirs = Builder(source, field(1, "id", "long", True))
    first = theirs.data({key: range(8)})
    theirs.commit(first)
    theirs.commit(theirs.positions([(first, [0])]))
    table = colfmt.Table.link(path, source)
    table.delete("id = 1")
    theirs.evolve(field(1, "id", "long", True), field(2, "n", "int", **{"initial-default": 7}))
    theirs.commit(theirs.equality({key: [2]}), theirs.data({key: [8], (2, "n"): pa.nulls(1, "i4")}))
    done = table.refresh()
    assert (done.rows_added, done.rows_removed) == (1, 1)
    assert by_id(path, "n = 7") == [{"id": id, "n": 7} for id in range(3, 8)]
    assert by_id(path, "n IS NULL") == [{"id": 8, "n": None}]
