"""Geometries: their statistics, filters by a box, the `geo` key, and their text."""

import json
import os
import random
import struct
import subprocess
from pathlib import Path

import deltalake
import duckdb
import geopandas
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

FIXTURE = Path(__file__).parents[1] / "fixtures/0.2.0/geometry.parquet"
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
COVERING = {"bbox": {name: ["bbox", name] for name in CORNERS}}
SHAPES = [
    "POINT (1.5 -2)",
    "POINT EMPTY",
    "POINT ZM (1 2 3 4)",
    "LINESTRING M (0 0 7, 1e+30 1e-09 8)",
    "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1))",
    "MULTIPOINT (1 2, EMPTY)",
    "MULTILINESTRING Z ((0 0 0, 1 1 -1), EMPTY)",
    "MULTIPOLYGON (((20 20, 21 20, 21 21, 20 20)))",
    "GEOMETRYCOLLECTION (POINT (3 3), GEOMETRYCOLLECTION EMPTY)",
    None,
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    command = [os.environ["COLFMT"], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def point(x, y):
    return struct.pack("<BIdd", 1, 1, x, y)


def line(*numbers):
    return struct.pack(f"<BII{len(numbers)}d", 1, 2, len(numbers) // 2, *numbers)


def described(columns, version="1.1.0", **entries):
    entries = {name: {"encoding": "WKB", "geometry_types": []} | it for name, it in entries.items()}
    geo = {"version": version, "primary_column": next(iter(entries)), "columns": entries}
    return pa.table(columns, metadata={"geo": json.dumps(geo)})


def covered(boxes, width=None, **entry):
    """A diagonal of each box, and the boxes as a covering."""
    kind = pa.struct([(name, width or pa.float64()) for name in CORNERS])
    columns = {"id": range(len(boxes)), "g": [line(*box) for box in boxes]}
    return described(columns | {"bbox": pa.array(boxes, kind)}, g={"covering": COVERING} | entry)


def key(schema):
    return json.loads(schema.metadata[b"geo"])


def entry(path, column="g"):
    footer = key(pq.read_metadata(path))
    assert footer == key(pq.read_schema(path))
    return footer["columns"][column]


def within(*box):
    return f"st_intersects_extent(g, st_makeenvelope({', '.join(map(repr, box))}))"


def ids(source, where, **options):
    return pa.table(colfmt.dataset(source).scan(filter=where, **options))["id"].to_pylist()


def ruled_out(path, where, step):
    report = run("cat", path, "--where", where, "--explain").split("Ruled out by")[1]
    count = next(it for it in report.splitlines() if step in it).split(step)[1].split()[0]
    return 0 if count == "nothing" else int(count.replace(",", ""))


def write_shapes(path, version="V2", texts=SHAPES):
    rows = pa.table({"id": range(len(texts)), "text": texts})
    shapes = duckdb.from_arrow(rows).select("id, text::GEOMETRY AS g")
    duckdb.sql(f"COPY ({shapes.sql_query()}) TO '{path}' (GEOPARQUET_VERSION '{version}')")


def test_statistics_and_text_are_those_of_duckdb():
    write_shapes("theirs.parquet")
    run("convert", "theirs.parquet", "ours.parquet")
    theirs, ours = (
        pq.read_metadata(path).row_group(0).column(1).geo_statistics.to_dict()
        for path in ["theirs.parquet", "ours.parquet"]
    )
    assert ours == theirs | {"geospatial_types": sorted(theirs["geospatial_types"])}
    for path in ["ours.parquet", FIXTURE]:
        texts = pa.table(colfmt.dataset(path).scan(columns={"text": "st_astext(g)"}))
        assert texts["text"].to_pylist() == SHAPES
        assert colfmt.dataset(path).verify()["ok"]
        assert colfmt.dataset(path).inspect()["columns"][1]["bbox"] == [0, -2, 1e30, 21]
    assert "(0 -2)" in run("inspect", "ours.parquet")


@pytest.mark.parametrize("version", ["V1", "V2", "NONE"])
def test_a_table_shows_wkt_and_csv_keeps_wkb(version):
    # With an M, DuckDB does not write version 1.
    texts = [text for text in SHAPES if text and "M (" not in text]
    write_shapes("t.parquet", version, texts)
    shown = run("cat", "t.parquet", "--format", "table")
    assert all(text in shown for text in texts)
    assert point(1.5, -2).hex() in run("cat", "t.parquet", "--format", "csv")


@pytest.mark.parametrize("test", ["{}", "NOT {}", "{} IS NULL", "({}) IS NOT TRUE", "{} OR id = 1"])
def test_a_filter_means_what_it_does_in_duckdb(test):
    write_shapes("theirs.parquet")
    run("convert", "theirs.parquet", "t.parquet", "--row-group-rows", 1)
    for box in [(1, 2, 1, 2), (19, 19, 20, 20), (-9, -9, -8, -8), (2, 0, 4, 4)]:
        other = "'LINESTRING ({} {}, {} {})'::GEOMETRY".format(*box)
        theirs = test.format(f"st_intersects_extent(g, {other})")
        found = duckdb.sql(f"SELECT id, {theirs} FROM 't.parquet'").fetchall()
        wanted = [number for number, matches in found if matches]
        assert ids("t.parquet", test.format(within(*box))) == wanted
        by_wkb = test.format("st_intersects_extent($shape, g)")
        assert ids("t.parquet", by_wkb, params={"shape": line(*box)}) == wanted


def test_a_copy_has_the_parquet_type_only_if_its_source_had():
    table = described({"g": [point(1, 2)]}, g={})
    field = table.field("g").with_metadata({"ARROW:extension:name": "geoarrow.wkb"})
    pq.write_table(table.cast(table.schema.set(0, field)), "plain.parquet")
    write_shapes("both.parquet", "BOTH", ["POINT (1 2)"])
    for name, wanted in [("plain", "NONE"), ("both", "GEOMETRY")]:
        run("convert", f"{name}.parquet", f"{name}-copy.parquet", "--select", "g AS shape")
        footer = pq.read_metadata(f"{name}-copy.parquet")
        assert footer.schema.column(0).logical_type.type == wanted
        assert footer.row_group(0).column(0).geo_statistics.ymax == 2


def test_a_query_may_cross_the_antimeridian_and_take_parameters():
    xs = range(-180, 180)
    colfmt.write(described({"id": xs, "g": [point(x, 1) for x in xs]}, g={}), "all.parquet")
    run("convert", "all.parquet", "t.parquet", "--row-group-rows", 10)
    where = "st_intersects_extent(g, st_makeenvelope($west, 0, $east, 2))"
    assert ids("t.parquet", where, params={"west": 178, "east": -179.0}) == [-180, -179, 178, 179]
    assert ids("t.parquet", where, params={"west": None, "east": 1}) == []
    assert ids("t.parquet", where, params={"west": float("nan"), "east": 1}) == []
    assert ruled_out("t.parquet", within(178, 0, -179, 2), "statistics") == 340
    flags = ["--where", where, "--param", "west=7", "--param", "east=7.5", "--columns", "id"]
    assert run("cat", "t.parquet", *flags, "--format", "csv").split() == ["id", "7"]
    assert ids("t.parquet", "st_intersects_extent(g, st_makeenvelope(-id, 0, -id, 2))") == [0]


def test_statistics_may_cross_the_antimeridian():
    table = described({"id": [0, 1], "g": [point(-170, 1), point(170, 2)]}, "2.0.0", g={})
    colfmt.write(table, "t.parquet")
    box = [b"\x17" + struct.pack("<d", x) for x in (-170, 170)]
    stored = Path("t.parquet").read_bytes()
    Path("t.parquet").write_bytes(stored.replace(b"".join(box), b"".join(reversed(box))))
    assert pq.read_metadata("t.parquet").row_group(0).column(1).geo_statistics.xmin == 170
    assert ids("t.parquet", within(-175, 0, -160, 5)) == [0]
    assert ids("t.parquet", within(160, 0, -160, 5)) == [0, 1]
    assert ruled_out("t.parquet", within(0, 0, 5, 5), "statistics") == 2
    assert colfmt.dataset("t.parquet").verify()["ok"]


@pytest.mark.parametrize("width", [pa.float32(), pa.float64()])
def test_a_covering_skips_row_groups_and_pages_and_loses_no_row(width):
    boxes = [(x / 10, x % 7 / 10, x / 10 + 0.01, x % 7 / 10 + 0.01) for x in range(1000)]
    pages = {"data_page_size": 1, "write_batch_size": 10, "use_dictionary": False}
    pq.write_table(covered(boxes, width), "t.parquet", 200, write_page_index=True, **pages)
    assert ruled_out("t.parquet", within(25.2, 0, 25.4, 1), "statistics") == 800
    assert ruled_out("t.parquet", within(25.2, 0, 25.4, 1), "page index") == 190
    for number in range(0, 1000, 10):
        assert ids("t.parquet", within(*boxes[number][:2] * 2)) == [number]
        assert ids("t.parquet", within(*boxes[number - 1][2:] * 2)) == [(number - 1) % 1000]
    assert colfmt.dataset("t.parquet").verify()["ok"]
    run("table", "link", "linked.lance", "t.parquet")
    colfmt.table("linked.lance").rename_column("bbox", "other")
    assert ruled_out("linked.lance", within(25.2, 0, 25.4, 1), "statistics") == 800


def test_a_covering_row_across_the_antimeridian_is_found_among_others():
    table = covered([(-175, 0, -174, 1), (170, 0, -170, 1), (175, 0, 176, 1)])
    shapes = pa.array([point(-175, 0), line(179, 0, -179, 1), point(175, 0)])
    pq.write_table(table.set_column(1, "g", shapes), "t.parquet")
    assert ids("t.parquet", within(178, 0, 179, 1)) == [1]


def test_geography_has_curved_edges_which_a_box_of_vertices_misses():
    table = covered([(-60, 45, 60, 45), (170, 0, -170, 0)], edges="spherical")
    pq.write_table(table, "theirs.parquet", 1)
    run("convert", "theirs.parquet", "ours.parquet", "--row-group-rows", 1)
    for path in ["theirs.parquet", "ours.parquet"]:
        assert ids(path, within(-1, 60, 1, 70)) == [0]
        assert ids(path, within(-179, -1, -178, 1)) == [1]
        assert ids(path, within(0, -1, 1, 1)) == []
    assert "bbox" not in entry("ours.parquet")


def test_native_encodings_are_filtered_and_shown():
    points = [{"x": float(x), "y": 2.0} for x in range(4)]
    columns = {"id": range(4), "g": points, "p": [[[[it, points[0]]]] for it in points]}
    table = described(columns, g={"encoding": "point"}, p={"encoding": "multipolygon"})
    pq.write_table(table, "t.parquet", 1)
    assert ids("t.parquet", within(1, 0, 2, 5)) == [1, 2]
    assert ruled_out("t.parquet", within(1, 0, 2, 5), "statistics") == 2
    assert ids("t.parquet", "st_intersects_extent(p, st_makeenvelope(2, 0, 9, 5))") == [2, 3]
    assert "MULTIPOLYGON (((3 2, 0 2)))" in run("cat", "t.parquet", "--format", "table")


def test_each_written_file_has_its_own_box_and_types():
    rng = random.Random(0)
    xs = [rng.uniform(-100, 100) for _ in range(20)]
    shapes = [line(x, 0, x, 1) if number % 2 else point(x, 5) for number, x in enumerate(xs)]
    stale = {"bbox": [0, 0, 1, 1], "geometry_types": ["Polygon"]}
    colfmt.write(described({"odd": [0, 1] * 10, "g": shapes}, g=stale), "t.parquet")
    assert entry("t.parquet")["geometry_types"] == ["LineString", "Point"]
    run("convert", "t.parquet", "copy.parquet")
    assert pq.read_metadata("copy.parquet").metadata == pq.read_metadata("t.parquet").metadata
    run("convert", "t.parquet", "parts", "--partition-by", "odd")
    for name in ["t.lance", "t.arrow"]:
        run("convert", "t.parquet", name)
        run("convert", name, f"{name}.parquet", "--where", "odd = 0")
    for path in [*Path("parts/odd=0").glob("*.parquet"), "t.lance.parquet", "t.arrow.parquet"]:
        assert entry(path)["bbox"] == [min(xs[::2]), 5, max(xs[::2]), 5]
        assert entry(path)["geometry_types"] == ["Point"]
    run("convert", "t.parquet", "none.parquet", "--where", "odd = 2")
    assert entry("none.parquet") == {"encoding": "WKB", "geometry_types": []}


def test_the_key_follows_the_values_through_a_select_list():
    metres = {"crs": {"id": {"authority": "EPSG", "code": 3857}}}
    table = covered([(0, 0, 1, 1)]).append_column("h", [[point(9, 9)]])
    pq.write_table(
        described(table.to_pydict() | {"bbox": table["bbox"]}, g={"covering": COVERING}, h=metres),
        "t.parquet",
    )

    def selected(**columns):
        return key(pa.table(colfmt.dataset("t.parquet").scan(columns=columns)).schema)

    swapped = selected(g="h", h="g", box="bbox")
    assert swapped["primary_column"] == "h"
    assert swapped["columns"]["g"]["crs"] == metres["crs"]
    assert swapped["columns"]["h"]["covering"]["bbox"]["xmin"] == ["box", "xmin"]
    assert "covering" not in selected(g="g", bbox="if(id > 0, bbox, NULL)")["columns"]["g"]
    assert "covering" not in selected(g="if(id > 0, g, NULL)", bbox="bbox")["columns"]["g"]
    assert list(selected(g="coalesce(g, h)", h="h")["columns"]) == ["h"]
    with pytest.raises(ValueError, match="EPSG:3857 here but OGC:CRS84"):
        ids("t.parquet", "st_intersects_extent(g, h)")


def test_verify_reports_false_boxes_and_types_and_what_is_not_wkb():
    table = covered([(0, 0, 1, 1), (2, 2, 3, 3)], bbox=[0, 0, 2, 2], geometry_types=["Point"])
    pq.write_table(table.set_column(1, "g", [[line(0, 0, 5, 5), b"\1\1"]]), "t.parquet")
    report = run("verify", "t.parquet", status=1)
    for cause in [
        "key's box",
        "covering's box",
        "row 0 is a LineString",
        "row 1: a geometry is not",
    ]:
        assert cause in report
    assert "not valid WKB" in run("cat", "t.parquet", "--where", within(0, 0, 9, 9), status=1)
    run("convert", "t.parquet", "copy.parquet")
    assert pq.read_metadata("copy.parquet").row_group(0).column(1).geo_statistics is None

    colfmt.write(described({"g": [point(1, 2), point(3, 4)]}, g={}), "lie.parquet")
    true, false = (b"\x17" + struct.pack("<d", x) for x in (3, 2))
    Path("lie.parquet").write_bytes(Path("lie.parquet").read_bytes().replace(true, false))
    assert "(3 4), outside the statistics' box" in run("verify", "lie.parquet", status=1)


METRES = {"type": "ProjectedCRS", "id": {"authority": "EPSG", "code": 3857}}


def typed(values, name="wkb", kind=None, **members):
    column = pa.array(values, kind)
    metadata = {
        "ARROW:extension:name": f"geoarrow.{name}",
        "ARROW:extension:metadata": json.dumps(members),
    }
    return pa.table([column], pa.schema([pa.field("g", column.type, metadata=metadata)]))


@pytest.mark.parametrize(
    ("members", "wanted"),
    [
        ({"crs": METRES}, {"crs": METRES}),
        ({"crs": json.dumps(METRES)}, {"crs": METRES}),
        ({"crs": "OGC:CRS84"}, {}),
        ({}, {"crs": None}),
    ],
)
def test_a_geometry_type_gets_a_geo_key(members, wanted):
    rows = typed([point(1, 2)], **members)
    colfmt.write(rows, "t.parquet")
    seen = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [1, 2, 1, 2]}
    assert entry("t.parquet") == seen | wanted
    run("convert", "t.parquet", "copy.parquet")
    assert pq.read_metadata("copy.parquet").schema.column(0).logical_type.type == "GEOMETRY"
    for _ in range(2):
        colfmt.write(rows, "folder", mode="append")
    assert colfmt.dataset("folder").num_rows == 2


@pytest.mark.parametrize("members", [{"crs": "EPSG:3857"}, {"edges": "vincenty"}])
def test_no_geo_key_is_added_that_would_be_false(members):
    colfmt.write(typed([point(1, 2)], **members), "t.parquet")
    assert b"geo" not in pq.read_metadata("t.parquet").metadata


def test_an_added_geo_key_has_no_box_of_an_encrypted_column():
    settings = {"footer_key": "a", "plaintext_footer": True}
    colfmt.write(typed([point(1, 2)]), "t.parquet", keys={"a": b"a" * 16}, encryption=settings)
    assert entry("t.parquet") == {"encoding": "WKB", "geometry_types": [], "crs": None}


def test_a_geometry_type_outlasts_a_computation_from_itself():
    colfmt.write(typed([point(1, 2)], crs=METRES), "t.arrow")
    run("convert", "t.arrow", "t.parquet", "--select", "coalesce(g, g) AS g")
    assert entry("t.parquet")["crs"] == METRES


@pytest.mark.parametrize(
    ("encoding", "value"), [("WKB", point(1, 2)), ("point", {"x": 1.0, "y": 2.0})]
)
def test_a_delta_lake_table_keeps_the_crs(encoding, value):
    stated = {"encoding": encoding, "crs": METRES, "edges": "spherical", "epoch": 2020.5}
    rows = described({"id": [0], "g": [value]}, g=stated)
    colfmt.write(rows, "table", format="delta")
    colfmt.write(rows, "table", mode="append")
    with pytest.raises(ValueError, match="OGC:CRS84 here but EPSG:3857 in the table"):
        colfmt.write(described({"g": [value]}, g={"encoding": encoding}), "table", mode="append")
    assert ids("table", within(0, 0, 3, 3)) == [0, 0]
    run("convert", "table", "t.parquet")
    assert entry("t.parquet").items() >= stated.items()
    theirs = deltalake.DeltaTable("table").schema().fields[1].metadata
    assert theirs["ARROW:extension:name"] == f"geoarrow.{encoding.lower()}"
    assert pl.read_delta("table").height == 2


def test_delta_lake_refuses_interleaved_coordinates():
    with pytest.raises(NotImplementedError, match="as WKB"):
        colfmt.write(typed([[1, 2]], "point", pa.list_(pa.float64(), 2)), "table", format="delta")


def test_a_geodataframe_comes_back_the_same():
    shapes = geopandas.GeoSeries.from_wkt(["POINT (1 2)", None], crs=3857)
    frame = geopandas.GeoDataFrame({"other": shapes.to_crs(4326), "g": shapes}, geometry="g")
    for name, data in [("one.parquet", frame), ("parts.parquet", [frame[:1], frame[1:]])]:
        colfmt.write(data, name)
        back = geopandas.read_parquet(name)
        assert back.equals(frame)
        assert (back.active_geometry_name, back.crs, back["other"].crs) == ("g", 3857, 4326)
