"""Deletes, transforms and defaults of Iceberg tables follow the specification."""

import random
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from iceberg_builder import Builder, field, id_field
from pyiceberg import transforms, types
from pyiceberg.utils.datetime import date_to_days, datetime_to_micros

import colfmt

ID, NAME = (1, "id"), (2, "name")


@pytest.fixture
def table(tmp_path):
    return Builder(tmp_path / "t", field(1, "id", "long", True), field(2, "name", "string"))


def ids_of(place, version=None, **scan):
    return [row["id"] for row in colfmt.dataset(place, version).scan(**scan).to_pylist()]


def test_position_deletes_apply_to_files_that_are_not_newer(table):
    first, second = table.data({ID: range(5)}), table.data({ID: range(5, 10)})
    table.commit(first, table.positions([(first, [0]), (second, [0])]))
    table.commit(second)
    only = {"referenced_data_file": first["file_path"]}
    table.commit(table.positions([(first, [0, 4, 4])], **only), table.positions([(second, [2])]))
    assert ids_of(table.root, 2) == [1, 2, 3, 4, 5, 6, 7, 8, 9]
    assert ids_of(table.root) == [1, 2, 3, 5, 6, 8, 9]
    table.commit(table.positions([(first, [5])]))
    with pytest.raises(colfmt.CorruptError, match="row 5 is deleted, but it has 5"):
        ids_of(table.root)


def test_a_vector_replaces_position_deletes_and_is_read_only_with_its_file(table):
    table.partition_by((2, "identity", "string"))
    first, second = table.data({ID: range(5)}, "a"), table.data({ID: range(5, 10)}, "b")
    table.commit(first, second, table.positions([(first, [0])], "a"))
    vector = table.vector(first, [1, 3])
    table.commit(vector)
    assert ids_of(table.root, filter="name = 'a'") == [0, 2, 4]
    blob = table.local(vector).read_bytes()
    table.local(vector).write_bytes(blob[:-5] + b"\1" + blob[-4:])
    assert colfmt.dataset(table.root).num_rows == 8
    assert ids_of(table.root, filter="name = 'b'") == [5, 6, 7, 8, 9]
    with pytest.raises(colfmt.CorruptError, match="checksum"):
        ids_of(table.root)


def test_equality_deletes_match_nulls_and_fields_that_were_dropped(table):
    def place(*zips):
        values = [None if zip == "none" else {"zip": zip} for zip in zips]
        return {(3, "place"): pa.array(values, pa.struct([id_field(4, "zip", pa.int32())]))}

    table.commit(table.data({ID: [0]}))
    nested = field(3, "place", {"type": "struct", "fields": [field(4, "zip", "int")]})
    table.evolve(*table.schemas[0]["fields"], nested)
    names = ["a", None, "a", None, "b"]
    table.commit(table.data({ID: range(1, 6), NAME: names, **place(7, 7, None, "none", 7)}))
    table.commit(table.equality({ID: [99], NAME: ["a"], **place(7)}, ids=[4, 2]))
    assert ids_of(table.root) == [0, 2, 3, 4, 5]
    table.commit(table.equality(place(None), ids=[4]))
    table.evolve(field(1, "id", "long"), field(5, "name", "string"))
    table.commit(table.data({ID: [6]}))
    assert ids_of(table.root) == [2, 5, 6]


@pytest.mark.parametrize("seed", range(3))
def test_mixed_deletes_follow_a_model(table, seed):
    """Keys repeat, and the table is at times partitioned."""
    rng, files = random.Random(seed), []
    expected = []
    for number in range(1, 16):
        if number % 4 == 0:
            table.partition_by(*([(2, "identity", "string")] if number % 8 else []))
        spec, name = len(table.specs), rng.choice(["a", None])
        partition = (name,) if table.specs[-1]["fields"] else ()
        keys = [rng.randrange(12) for _ in range(8)]
        names = pa.array([name] * 8, pa.string())
        new = table.data({ID: keys, NAME: names}, *partition)
        files.append({"file": new, "scope": (spec, partition), "keys": keys, "gone": set()})
        files[-1]["by_position"] = set()
        key = rng.randrange(12)
        changes = [new, table.equality({ID: [key]}, *partition)]
        for old in files[:-1]:
            if not partition or old["scope"] == (spec, partition):
                old["gone"] |= {row for row, own in enumerate(old["keys"]) if own == key}
        in_scope = [it for it in files if it["scope"] == (spec, partition) and "vector" not in it]
        target, picks = rng.choice(in_scope), rng.sample(range(8), 2)
        target["by_position"] |= set(picks)
        target["gone"] |= set(picks)
        if rng.random() < 0.4:
            target["vector"] = table.vector(target["file"], target["by_position"])
        changes.append(
            target.get("vector") or table.positions([(target["file"], picks)], *partition)
        )
        table.commit(*changes)
        live = [(it, row) for it in files for row in range(8) if row not in it["gone"]]
        expected.append([it["keys"][row] for it, row in live])
    for version, keys in enumerate(expected, 1):
        assert ids_of(table.root, version) == keys
    dataset, keys = colfmt.dataset(table.root), expected[-1]
    picks = rng.choices(range(len(keys)), k=20)
    assert dataset.num_rows == len(keys) and dataset.scan(filter="id = 3").count() == keys.count(3)
    assert pa.table(dataset.take(picks))["id"].to_pylist() == [keys[row] for row in picks]
    batches = dataset.loader(batch_size=1, seed=1)
    assert sorted(key for batch in batches for key in pa.table(batch)["id"].to_pylist()) == sorted(
        keys
    )
    assert not dataset.verify()["problems"]


def test_a_compacted_file_keeps_its_sequence_number(table):
    table.commit(table.equality({ID: [1]}) | {"sequence": 2})
    table.commit(table.data({ID: [1, 2]}, sequence=1), table.data({ID: [1, 3]}))
    assert ids_of(table.root) == [2, 1, 3]


TIMES = [datetime(*it) for it in [(1968, 6, 1), (2025, 12, 31, 23, 59, 59, 999999), (2026, 1, 1)]]
DECIMALS = [Decimal(it) for it in ["-1.28", "-0.01", "1.28", "0.00"]]
FIXED = {"type": "fixed", "name": "decimal", "size": 4}
TRANSFORMS = [
    *[(it, types.TimestampType(), TIMES, "int") for it in ["year", "month", "day", "hour"]],
    ("month", types.DateType(), [it.date() for it in TIMES], "int"),
    ("bucket[64]", types.TimestampType(), TIMES, "int"),
    ("bucket[64]", types.LongType(), [-1, 0, 2**40], "int"),
    ("bucket[64]", types.StringType(), ["", "é", "glacier"], "int"),
    ("bucket[64]", types.DecimalType(3, 2), DECIMALS, "int"),
    ("truncate[10]", types.LongType(), [-1, 0, 19], "long"),
    ("truncate[50]", types.DecimalType(3, 2), DECIMALS, FIXED),
    ("truncate[2]", types.StringType(), ["a", "abz", "é\ud7ffz", "한글날"], "string"),
    ("truncate[2]", types.BinaryType(), [b"a", b"ab\xff", b"c\xfe\xff"], "bytes"),
]


@pytest.mark.parametrize(("transform", "type", "values", "avro"), TRANSFORMS, ids=str)
def test_a_filter_opens_only_the_partition_of_its_value(tmp_path, transform, type, values, avro):
    """The results are PyIceberg's, and the files have no bounds."""
    table = Builder(tmp_path, field(1, "id", "long"), field(2, "key", str(type)))
    table.partition_by((2, transform, avro), (1, "zorder[3]", "int"), (1, "void", "int"))
    function, files = transforms.parse_transform(transform).transform(type), []
    for row, value in enumerate(pa.array([*values, None])):
        plain = value.as_py()
        if isinstance(plain, date):
            plain = (datetime_to_micros if isinstance(plain, datetime) else date_to_days)(plain)
        result = function(plain)
        if isinstance(result, Decimal):
            result = struct.pack(">i", int(result * 100))
        files.append(table.data({ID: [row], (2, "key"): pa.array([value])}, result, 5, None))
    table.commit(*files)
    dataset = colfmt.dataset(table.root)
    for value in values:
        scan = dataset.scan(filter="key >= $value", params={"value": value})
        assert scan.count() == sum(other >= value for other in values)
    assert ids_of(table.root, filter="key IS NULL AND id > 0") == [len(values)]
    contents = [table.local(file).read_bytes() for file in files]
    for row, value in enumerate(values):
        for file in files:
            table.local(file).unlink(missing_ok=True)
        table.local(files[row]).write_bytes(contents[row])
        assert ids_of(table.root, filter="key = $value", params={"value": value}) == [row]


def test_promoted_types_read_old_values_and_old_bounds(tmp_path):
    def fields(*names):
        return [
            field(id, name, type)
            for id, (name, type) in enumerate(zip("abcd", names, strict=True), 1)
        ]

    table = Builder(tmp_path, *fields("int", "float", "decimal(4, 2)", "date"))
    old = [(-5, pa.int32()), (0.5, pa.float32()), (Decimal("-1.00"), pa.decimal128(4, 2))]
    arrays = [pa.array([value], type) for value, type in old] + [pa.array([date(1970, 1, 3)])]
    stored = [struct.pack("<i", -5), struct.pack("<f", 0.5), b"\x9c", struct.pack("<i", 2)]
    bounds = [{"key": id, "value": value} for id, value in enumerate(stored, 1)]
    columns = dict(zip(enumerate("abcd", 1), arrays, strict=True))
    file = table.data(columns, lower_bounds=bounds, upper_bounds=bounds)
    table.evolve(*fields("long", "double", "decimal(20,2)", "timestamp_ns"))
    table.commit(file)
    tests = ["a = -5", "b = 0.5", "c = -1", "d = '1970-01-03'"]
    found = pa.table(colfmt.dataset(tmp_path).scan(filter=" AND ".join(tests)))
    assert found.to_pylist() == [{"a": -5, "b": 0.5, "c": -1, "d": datetime(1970, 1, 3)}]
    assert found.schema.types == [
        pa.int64(),
        pa.float64(),
        pa.decimal128(20, 2),
        pa.timestamp("ns"),
    ]
    table.local(file).unlink()
    for test in tests:
        assert colfmt.dataset(tmp_path).scan(filter=test.replace("=", "<")).count() == 0


def test_initial_defaults_stand_in_for_missing_fields_only(tmp_path):
    def point(id):
        fields = [
            field(id, "x", "int", initial_default=0),
            field(id + 1, "y", "int", initial_default=9),
        ]
        return {"type": "struct", "fields": fields}

    items = {"type": "list", "element-id": 30, "element-required": True, "element": "int"}
    pairs = {"type": "map", "key-id": 31, "key": "string", "value-id": 32, "value": "int"}
    defaults = [
        ("string", "none", "none"),
        ("decimal(4,2)", "14.20", Decimal("14.20")),
        ("time", "22:31:08.123456", time(22, 31, 8, 123456)),
        ("timestamptz", "2017-11-16T22:31:08+00:00", datetime(2017, 11, 16, 22, 31, 8, 0, UTC)),
        ("binary", "00ff", b"\0\xff"),
        (point(20), {}, {"x": 0, "y": 9}),
        (items, [1, 2], [1, 2]),
        (pairs | {"value-required": False}, {"keys": ["a"], "values": [1]}, [("a", 1)]),
        ("unknown", None, None),
    ]
    added = [field(id, f"c{id}", it[0], initial_default=it[1]) for id, it in enumerate(defaults, 3)]
    table = Builder(tmp_path, field(1, "id", "long"), field(2, "at", point(22)), *added)
    at = pa.array([{"x": 3}, None], pa.struct([id_field(22, "x", pa.int32())]))
    nulls = {ID: [2], (3, "c3"): pa.array([None], pa.string())}
    table.commit(table.data({ID: [0, 1], (2, "at"): at}), table.data(nulls))
    rows = pa.table(colfmt.dataset(tmp_path)).to_pylist()
    assert list(rows[0].values()) == [0, {"x": 3, "y": 9}, *(it[2] for it in defaults)]
    assert (rows[1]["at"], rows[2]["c3"]) == (None, None)
    assert ids_of(tmp_path, filter="c3 = 'none' AND \"at\".y = 9") == [0]


def test_files_without_ids_or_a_mapping_use_names_that_are_clear(table):
    file = table.data({(None, "id"): [1], (None, "name"): ["old"]})
    table.evolve(field(1, "key", "long"), field(3, "name", "string"))
    table.commit(file)
    assert colfmt.dataset(table.root).to_pylist() == [{"key": 1, "name": None}]


@pytest.mark.parametrize("codec", ["null", "snappy"])
def test_a_moved_table_keeps_its_deletes(tmp_path, codec):
    table = Builder(tmp_path, field(1, "id", "long"), recorded="hdfs://gone/db/t", codec=codec)
    first, second = table.data({ID: [0, 1]}), table.data({ID: [2, 3]})
    table.commit(first, second, table.positions([(first, [0])]), table.vector(second, [1]))
    assert ids_of(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    ("file", "metadata", "named"),
    [
        ({"file_format": "ORC"}, {}, "not ORC"),
        ({"file_format": "avro", "content": 1}, {}, "not AVRO"),
        ({"key_metadata": b"key"}, {}, "encryption"),
        ({}, {"format-version": 4, "schemas": 0}, "version 4"),
        ({}, {"schemas": [{"fields": [field(1, "v", "tensor")]}]}, '"tensor"'),
    ],
)
def test_what_colfmt_lacks_is_refused_by_name(table, file, metadata, named):
    table.more = metadata
    with pytest.raises(NotImplementedError, match=named):
        colfmt.dataset(table.commit(table.data({ID: [1]}, **file)))


def test_a_manifest_that_is_cut_anywhere_is_an_error(table):
    path = table.commit(table.data({ID: [1]}))
    manifest = table.local({"file_path": table.manifests[0]["manifest_path"]})
    whole = manifest.read_bytes()
    for size in range(whole.index(b"sixteen") - 5, len(whole)):
        manifest.write_bytes(whole[:size])
        with pytest.raises(colfmt.CorruptError, match=manifest.name):
            colfmt.dataset(path)


def test_a_link_follows_commits_and_keeps_its_own_column(table, tmp_path):
    def twice(batch):
        return {"twice": batch.to_numpy("id") * 2}

    table.partition_by((2, "identity", "string"))
    first = table.data({ID: range(4)}, "a")
    table.commit(first, table.vector(first, [0]))
    linked = colfmt.Table.link(tmp_path / "t.lance", table.root)
    linked.add_columns(twice)
    table.evolve(field(1, "id", "long", True), field(2, "label", "string"))
    table.commit(table.data({ID: [4]}, "b"), table.equality({ID: [2]}, "a"))
    linked.refresh()
    assert linked.fill_column("twice", twice).rows_updated == 1
    rows = [tuple(row.items()) for row in linked.dataset().to_pylist()]
    assert rows == [
        (("id", id), ("label", label), ("twice", id * 2))
        for id, label in [(1, "a"), (3, "a"), (4, "b")]
    ]
