"""What pandas, GeoParquet and Spark keep in a schema's metadata stays true through copies."""

import json
import os
import pickle
import struct
import subprocess

import lance
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

SPARK = b"org.apache.spark.sql.parquet.row.metadata"
VALUES = {2001: 30, 2003: 10, 2005: 20}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(arguments, status=0):
    command = [os.environ["COLFMT"], *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def years(start=2001):
    columns = {"value": pd.array(list(VALUES.values()), "Int8"), "kind": ["a", "b", "a"]}
    return pd.DataFrame(columns, index=pd.RangeIndex(start, start + 6, 2, name="year"))


def labels(frame):
    assert (frame.index.name, frame["value"].dtype) == ("year", "Int8")
    return dict(zip(frame.index, frame["value"], strict=True))


def test_a_plain_copy_keeps_the_metadata_to_the_letter():
    years().to_parquet("t.parquet")
    run("convert t.parquet o.parquet")
    assert pq.read_table("o.parquet").equals(pq.read_table("t.parquet"), check_metadata=True)


@pytest.mark.parametrize("source", ["t.parquet", "t.arrow"])
@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--sort value", [2001, 2003, 2005]),
        ("--sort value --limit 1", [2003]),
        ("--where value<25", [2003, 2005]),
        ("--where year>2001 --columns year,value", [2003, 2005]),
        ("--rows 2,1,0", [2001, 2003, 2005]),
        ("--limit 2", [2001, 2003]),
        ("--partition-by kind", [2001, 2003, 2005]),
        ("--max-file-size 1MB", [2001, 2003, 2005]),
    ],
)
def test_a_named_range_index_stays_with_its_rows(source, flags, kept):
    years().to_parquet("t.parquet", row_group_size=2)
    years().to_feather("t.arrow")
    run(f"convert {source} o.parquet {flags}")
    assert labels(pd.read_parquet("o.parquet")) == {year: VALUES[year] for year in kept}


def test_an_index_may_have_the_name_of_a_column():
    years().rename_axis("kind").to_parquet("t.parquet")
    run("convert t.parquet o.parquet --where value<25")
    kinds = pd.read_parquet("o.parquet")["kind"]
    assert (kinds.index.name, kinds.to_dict()) == ("kind", {2003: "b", 2005: "a"})


def test_an_index_and_a_geometry_follow_a_new_name():
    years().to_parquet("t.parquet")
    run("convert t.parquet t.parquet both.parquet --rename year=season --rename value=n")
    frame = pd.read_parquet("both.parquet")
    assert (frame.index.name, frame["n"].dtype) == ("season", "Int8")
    pq.write_table(points([1], 3857), "g.parquet")
    run("convert g.parquet o.parquet --rename g=shape")
    assert geometry(pq.read_schema("o.parquet"), "shape")[0] == 3857


def test_an_append_to_a_folder_keeps_labels_and_refuses_another_crs():
    for start in [2001, 1991]:
        colfmt.write(years(start), "t", partition_by=["kind"], mode="append")
    assert labels(pd.read_parquet("t")) == labels(pd.concat([years(), years(1991)]))
    colfmt.write(points([1], 3857), "g", partition_by=["x"])
    with pytest.raises(ValueError, match="EPSG:3857"):
        colfmt.write(points([2], 4326), "g", partition_by=["x"], mode="append")


def test_labels_in_scans_takes_and_text():
    years().to_parquet("t.parquet")
    dataset = colfmt.dataset("t.parquet")
    assert labels(pa.table(dataset).to_pandas()) == VALUES
    assert labels(pa.table(dataset.take([2, 1, 0])).to_pandas()) == VALUES
    scan = pickle.loads(pickle.dumps(dataset.scan(filter="value < 15")))
    assert labels(pa.table(scan).to_pandas()) == {2003: 10}
    assert [share.schema.names for share in dataset.scan().split(2)] == [["value", "kind"]] * 2
    assert dataset.to_polars().head(1).collect().columns == ["value", "kind"]
    shuffled = pa.table(next(iter(dataset.loader(batch_size=3, seed=1)))).to_pandas()
    assert shuffled.index.name is None
    assert run("cat t.parquet -f csv").startswith("value,kind,year\n30,a,2001\n")


def test_each_file_or_frame_of_a_merge_brings_its_own_labels():
    frames = [years(), years(1991)]
    expected = labels(pd.concat(frames))
    for name, frame in zip("ab", frames, strict=True):
        frame.to_parquet(f"{name}.parquet")
        frame.to_feather(f"{name}.arrow")
    run("convert a.parquet b.parquet files.parquet")
    run("convert a.arrow b.arrow streams.parquet")
    colfmt.write(frames, "frames.parquet")
    both = colfmt.dataset(["a.parquet", "b.parquet"])
    colfmt.write(pickle.loads(pickle.dumps(both.scan().split(2))), "shares.parquet")
    for name in ["files", "streams", "frames", "shares"]:
        assert labels(pd.read_parquet(f"{name}.parquet")) == expected
    assert pa.table(both.scan(["value"], "year = 1993"))["value"].to_pylist() == [10]
    assert sorted(next(iter(both.loader(batch_size=6))).to_numpy("year")) == sorted(expected)


def test_an_index_that_another_library_has_made_false_labels_nothing():
    some = pa.table(years()).slice(1)
    colfmt.write(some, "t", partition_by=["kind"])
    assert "year" not in pd.read_parquet("t").reset_index()
    with pytest.raises(ValueError, match='index "year" for 3 rows, but there are 2'):
        colfmt.write(some.to_reader(), "u.lance")
    assert not os.path.exists("u.lance")


def test_a_key_that_is_only_named_pandas_is_written_as_it_is():
    colfmt.write(pa.table({"n": [1]}, metadata={"pandas": "two"}), "t.parquet")
    assert pq.read_schema("t.parquet").metadata[b"pandas"] == b"two"


def test_dtypes_follow_a_merge_and_a_cast():
    pd.DataFrame({"n": [1], "m": pd.array([1], "Int8")}).to_parquet("a.parquet")
    wider = {"n": pd.array([None, 2**53 + 1], "Int64"), "m": pd.array([None, 70_000], "Int32")}
    pd.DataFrame(wider, index=[7, 3]).to_parquet("b.parquet")
    run("convert a.parquet b.parquet merged.parquet")
    merged = pd.read_parquet("merged.parquet")
    assert merged["n"].tolist() == [1, pd.NA, 2**53 + 1]
    assert (merged["m"].dtype, merged.index.tolist()) == ("Int32", [0, 1, 2])
    run("convert b.parquet cast.parquet --type m=string")
    cast = pd.read_parquet("cast.parquet")
    assert (cast["m"][3], cast["n"].dtype) == ("70000", "Int64")


@pytest.mark.parametrize("columns", [[0, 1], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])])
def test_a_new_column_may_join_labels_that_are_not_text(columns):
    os.makedirs("t/day=1")
    pd.DataFrame([[1, 2]], columns=columns).to_parquet("t/day=1/a.parquet")
    run("convert t o.parquet")
    assert pd.read_parquet("o.parquet")["day"].tolist() == [1]


def test_a_table_keeps_labels_and_dtypes_through_its_edits():
    table = colfmt.Table.create("t.lance", years())
    table.append(years(1991))
    table.delete("value = 30")
    table.upsert(years(2003)[:1], on="year")
    table.rename_column("kind", "sort")
    expected = {1993: 10, 1995: 20, 2003: 30, 2005: 20}
    assert labels(lance.dataset("t.lance").to_table().to_pandas()) == expected
    table.drop_columns(["value"])
    table.add_columns(pa.table({"value": ["a"] * 4}))
    assert lance.dataset("t.lance").to_table().to_pandas()["value"].tolist() == ["a"] * 4

    lance.write_dataset(pa.table(years()), "theirs.lance")
    colfmt.table("theirs.lance").update("kind = 'c'", "value = 30")
    assert lance.dataset("theirs.lance").to_table().to_pandas().index.name is None


def points(xs, code):
    crs = {"id": {"authority": "EPSG", "code": code}}
    entry = {"encoding": "WKB", "geometry_types": ["Point"], "crs": crs, "bbox": [min(xs), 0] * 2}
    geo = {"version": "1.1.0", "primary_column": "g", "columns": {"g": entry}}
    shapes = [struct.pack("<BIdd", 1, 1, x, 0) for x in xs]
    return pa.table({"g": shapes, "x": xs}, metadata={"geo": json.dumps(geo)})


def geometry(schema, column="g"):
    entry = json.loads(schema.metadata[b"geo"])["columns"][column]
    return entry["crs"]["id"]["code"], entry["geometry_types"], entry.get("bbox")


def test_geometries_keep_their_crs_and_lose_a_box_that_is_no_longer_true():
    for name, table in {
        "a": points([1], 3857),
        "b": points([2], 3857),
        "c": points([3], 4326),
    }.items():
        pq.write_table(table, f"{name}.parquet")
    run("convert a.parquet b.parquet ab.parquet")
    assert geometry(pq.read_schema("ab.parquet")) == (3857, ["Point"], [1, 0, 2, 0])
    run("convert a.parquet parts --partition-by x")
    assert geometry(pq.read_table("parts").schema) == (3857, ["Point"], [1, 0, 1, 0])
    assert "OGC:CRS84 here but EPSG:3857" in run("convert a.parquet c.parquet ac.parquet", 1)

    colfmt.write([points([1], 3857), points([2], 3857)], "list.parquet")
    assert geometry(pq.read_schema("list.parquet")) == (3857, ["Point"], [1, 0, 2, 0])
    with pytest.raises(ValueError, match="EPSG:3857 in the rows before"):
        colfmt.write([points([1], 3857), points([3], 4326)], "mixed.parquet")

    table = colfmt.Table.create("t.lance", points([1], 3857))
    table.append(points([2], 3857))
    table.rename_column("g", "shape")
    assert geometry(lance.dataset("t.lance").schema, "shape") == (3857, [], None)
    table.rename_column("shape", "g")
    for change in [table.append, lambda rows: table.upsert(rows, on="x")]:
        with pytest.raises(ValueError, match="EPSG:3857 in the table"):
            change(points([3], 4326))


def test_sparks_schema_lists_the_columns_of_each_file():
    fields = [{"name": name, "type": "long", "nullable": True, "metadata": {}} for name in "ab"]
    described = json.dumps({"type": "struct", "fields": fields})
    table = pa.table({"a": [1], "b": [2]}, metadata={SPARK: described})
    colfmt.write(table, "parts", partition_by=["a"])
    colfmt.write(table.select(["b"]), "chosen.parquet")
    for path in [*colfmt.dataset("parts").files, "chosen.parquet"]:
        assert json.loads(pq.read_metadata(path).metadata[SPARK])["fields"] == fields[1:]
    colfmt.write(table.append_column("c", [[3]]), "more.parquet")
    assert SPARK not in pq.read_metadata("more.parquet").metadata
