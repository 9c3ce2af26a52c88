"""`inspect` and `verify` on what other programs write: no false alarm, and the same facts."""

import datetime
import decimal
import json
import os
import random
import subprocess
import uuid

import duckdb
import lance
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 3000
NAN, INF = float("nan"), float("inf")


def colfmt(*args, status=0):
    done = subprocess.run([os.environ["COLFMT"], *args], capture_output=True, check=False)
    assert done.returncode == status, (done.stdout + done.stderr).decode()[:5000]
    return done.stdout


def examine(path):
    """The columns by path, of a file that must be sound."""
    assert json.loads(colfmt("verify", path, "--json"))["ok"]
    found = json.loads(colfmt("inspect", path, "--json", "--pages"))
    return found | {"columns": {column["path"]: column for column in found["columns"]}}


def awkward():
    """Values at which writers' bounds and counts have gone wrong before."""
    rng = random.Random(0)
    cents = [decimal.Decimal(text) for text in ["-1.29", "-0.01", "0.00", "1.28", "9999.99"]]
    point = pa.struct([("x", pa.int32()), ("s", pa.string())])
    choices = {
        "i8": (pa.int8(), [-128, -1, 0, 127]),
        "u8": (pa.uint8(), [0, 128, 255]),
        "u32": (pa.uint32(), [1, 2**31, 2**32 - 1]),
        "u64": (pa.uint64(), [1, 2**63, 2**64 - 1]),
        "flag": (pa.bool_(), [True, False]),
        "f32": (pa.float32(), [NAN, -0.0, 0.0, 1.5, -INF]),
        "f64": (pa.float64(), [NAN, -NAN, -2.5, INF]),
        "nans": (pa.float64(), [NAN]),
        "zero": (pa.float64(), [0.0]),
        "minus_zero": (pa.float32(), [-0.0]),
        "text": (
            pa.string(),
            ["", "a" * 300, "é" * 200, "a" + "\U0010ffff" * 100, "\U0010ffff" * 99],
        ),
        "long": (pa.string(), ["m" * 5000 + "a", "m" * 5000 + "z"]),
        "raw": (pa.binary(), [b"\x00" * 300, b"\x7f", b"\x80", b"\xff" * 300]),
        "fixed": (pa.binary(16), [uuid.UUID(int=n).bytes for n in [1, 2**127, 2**128 - 1]]),
        "small": (pa.decimal128(6, 2), cents),
        "large": (pa.decimal128(30, 2), cents),
        "day": (pa.date32(), [-1000, 0, 20000]),
        "clock": (pa.time64("us"), [0, 86_399_000_000]),
        "when": (pa.timestamp("us", "UTC"), [-(10**15), 0, 10**15]),
        "seconds": (pa.timestamp("s"), [-5, 10**9]),
        "wait": (pa.duration("ms"), [0, 5000]),
        "nothing": (pa.int64(), [None]),
        "kind": (pa.dictionary(pa.int32(), pa.string()), ["z", "a", "m"]),
        "list": (pa.list_(pa.float64()), [[], [None], [1.0, None, NAN], [-1.0]]),
        "lists": (pa.list_(pa.list_(pa.string())), [[], [[]], [None, ["a", None]]]),
        "point": (point, [{"x": 1, "s": None}, {"x": None, "s": "b"}]),
        "points": (pa.list_(point), [[], [None], [{"x": None, "s": "c"}, {"x": 2, "s": None}]]),
        "map": (pa.map_(pa.string(), pa.int64()), [[], [("a", None), ("b", 2)]]),
    }
    columns = {"id": pa.array(range(ROWS))}
    for name, (kind, values) in choices.items():
        # Runs give whole pages of one value, and of nulls.
        runs = [rng.choice([*values, None]) for _ in range(6)]
        mixed = [rng.choice([*values, None]) for _ in range(ROWS // 2)]
        columns[name] = pa.array([v for v in runs for _ in range(ROWS // 12)] + mixed, kind)
    return pa.table(columns)


TABLE = awkward()


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_pyarrow_files_are_sound(tmp_path, version, dictionary):
    table = TABLE.append_column("f16", TABLE["f32"].cast(pa.float16()))
    table = table.append_column("null", pa.nulls(ROWS))
    pq.write_table(
        table,
        tmp_path / "t.parquet",
        row_group_size=1000,
        data_page_size=64,
        write_batch_size=100,
        data_page_version=version,
        use_dictionary=dictionary,
        write_page_index=True,
        write_page_checksum=True,
        store_decimal_as_integer=dictionary,
        use_deprecated_int96_timestamps=dictionary,
        sorting_columns=[pq.SortingColumn(0)],
        bloom_filter_options={name: {"ndv": 100} for name in ["u8", "f32", "text", "large"]},
    )
    columns = examine(tmp_path / "t.parquet")["columns"]
    assert [columns["u64"][key] for key in ["min", "max"]] == [1, 2**64 - 1]
    assert [columns["large"][key] for key in ["min", "max"]] == ["-1.29", "9999.99"]
    assert columns["day"]["min"] == str(datetime.date(1970, 1, 1) - datetime.timedelta(1000))
    assert columns["i8"]["nulls"] == TABLE["i8"].null_count
    metadata = pq.read_metadata(tmp_path / "t.parquet")
    chunks = [metadata.row_group(group).column(0) for group in range(3)]
    assert columns["id"]["bytes"] == sum(chunk.total_compressed_size for chunk in chunks)


@pytest.mark.parametrize("statistics", [True, False, "full"])
def test_polars_files_are_sound(tmp_path, statistics):
    frame = pl.DataFrame(TABLE).with_columns(enum=pl.col("kind").cast(pl.Enum(["z", "m", "a"])))
    path = tmp_path / "t.parquet"
    frame.sort("id").write_parquet(
        path, row_group_size=1000, data_page_size=256, statistics=statistics
    )
    assert examine(path)["rows"] == ROWS


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_duckdb_files_are_sound(tmp_path, version):
    connection = duckdb.connect()
    connection.register("source", TABLE)
    extra = "md5(kind)::UUID AS uuid, kind::ENUM('z', 'm', 'a') AS enum, i8::HUGEINT AS huge"
    query = connection.sql(f"SELECT *, {extra} FROM source").sql_query()
    options = f"PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048"
    connection.execute(f"COPY ({query}) TO ? ({options})", [str(tmp_path / "t.parquet")])
    assert examine(tmp_path / "t.parquet")["columns"]["u8"]["bloom_filters"] > 0


@pytest.mark.parametrize("profile", ["scan", "random-access", "compatible"])
def test_own_files_are_sound_and_have_no_findings(tmp_path, profile):
    pq.write_table(TABLE, tmp_path / "source.parquet")
    flags = ["--profile", profile, "--bloom", ",".join(TABLE.column_names), "--sorted-by", "id"]
    colfmt("convert", tmp_path / "source.parquet", tmp_path / "t.parquet", *flags)
    assert examine(tmp_path / "t.parquet")["findings"] == []


@pytest.mark.parametrize("nulls", ["at_start", "at_end"])
def test_pyarrows_order_is_the_declared_one(tmp_path, nulls):
    keys = [
        ("u32", "descending"),
        ("f32", "ascending"),
        ("large", "descending"),
        ("raw", "ascending"),
    ]
    table = TABLE.select([name for name, _ in keys])
    table = table.sort_by([(*key, nulls) for key in keys])
    declared = pq.SortingColumn.from_ordering(table.schema, keys, null_placement=nulls)
    pq.write_table(table, tmp_path / "t.parquet", sorting_columns=declared)
    assert len(examine(tmp_path / "t.parquet")["row_groups"][0]["sorted_by"]) == len(keys)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_pylance_tables_are_sound(tmp_path, version):
    path = tmp_path / "t.lance"
    table = TABLE.drop_columns({"2.0": ["map", "point", "points"], "2.1": ["map"]}.get(version, []))
    written = lance.write_dataset(table, path, max_rows_per_file=1000, data_storage_version=version)
    written.delete("id < 500")
    written.add_columns({"twice": "id * 2"})
    written.create_scalar_index("id", "BTREE")
    found = examine(path)
    assert (found["rows"], found["deleted_rows"]) == (ROWS - 500, 500)
    assert found["bytes"] == sum(file.stat().st_size for file in (path / "data").iterdir())
    index = {"name": "id_idx", "lance_type": "btree", "column": "id", "fragments": 3}
    assert found["tables"][0]["indexes"] == [index]
    assert found["columns"]["lists"]["bytes"] > 0
    assert [finding["kind"] for finding in found["findings"]] == ["deleted-rows"]
    for file in (path / "data").iterdir():
        assert examine(file)["rows"] == 1000


def test_a_missing_index_file_is_a_problem(tmp_path):
    lance.write_dataset(TABLE.select(["id"]), tmp_path).create_scalar_index("id", "BTREE")
    lost = next((tmp_path / "_indices").glob("*/*"))
    lost.unlink()
    problems = json.loads(colfmt("verify", tmp_path, "--json", status=1))["problems"]
    assert [(each["kind"], each["file"]) for each in problems] == [("missing", str(lost))]


def test_a_blob_column_has_the_size_of_its_blobs(tmp_path):
    field = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    table = pa.table({"blob": [b"x" * 100_000, None]}, pa.schema([field]))
    lance.write_dataset(table, tmp_path, data_storage_version="2.1")
    assert 100_000 <= examine(tmp_path)["columns"]["blob"]["bytes"] < 101_000


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
@pytest.mark.parametrize("kind", ["IVF_PQ", "IVF_HNSW_SQ"])
def test_pylances_vector_indexes_are_sound_as_it_changes_their_table(tmp_path, kind, metric):
    rng = random.Random(0)
    odd = [None, [0.0] * 4, [NAN, 1, 1, 1], [INF, 1, 1, 1]]
    vectors = odd + [[rng.random() for _ in range(4)] for _ in range(600)]
    rows = pa.table({"id": range(604), "vector": pa.array(vectors, pa.list_(pa.float32(), 4))})
    table = lance.write_dataset(rows, tmp_path, max_rows_per_file=400)
    codes = {"num_sub_vectors": 2, "num_bits": 4} if kind == "IVF_PQ" else {}
    for change in [
        lambda: table.create_index("vector", kind, metric=metric, num_partitions=2, **codes),
        lambda: table.update({"id": "id + 1000"}, "id % 7 = 0"),
        lambda: table.insert(rows),
        table.optimize.optimize_indices,
        table.optimize.compact_files,
    ]:
        change()
        assert json.loads(colfmt("verify", tmp_path, "--json"))["ok"]
