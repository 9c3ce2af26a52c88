import io

import pytest

import colfmt

READERS = {
    "parquet": lambda folder, **options: colfmt.dataset(folder / "t.parquet", **options),
    "table": lambda folder, **options: colfmt.table(folder / "t.lance", **options).dataset(),
    "catalog": lambda folder, **options: (
        colfmt.catalog(folder, **options).open_table("t").dataset()
    ),
    "ipc path": lambda folder, **options: colfmt.read_ipc(folder / "t.arrow", **options),
    "ipc bytes": lambda folder, **options: colfmt.read_ipc(ipc_bytes(folder), **options),
    "ipc file": lambda folder, **options: colfmt.read_ipc(io.BytesIO(ipc_bytes(folder)), **options),
}


def ipc_bytes(folder):
    return (folder / "t.arrow").read_bytes()


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_takes_limits(tmp_path, rows, reader):
    for name in ["t.parquet", "t.lance", "t.arrow"]:
        colfmt.write(rows[:10], tmp_path / name)
    with pytest.raises(ValueError, match="`nesting_depth` limit of 1; the `limits` option"):
        READERS[reader](tmp_path, limits={"nesting_depth": 1})
    assert sum(map(len, READERS[reader](tmp_path, limits={"nesting_depth": 3}))) == 10


def test_a_deep_filter_needs_a_higher_limit(shards):
    deep = "id >= 0 AND (id < 0 OR (" * 40 + "id = 7" + "))" * 40
    with pytest.raises(ValueError, match="`filter_depth` limit of 64"):
        colfmt.dataset(shards).scan(filter=deep)
    assert colfmt.dataset(shards, limits={"filter_depth": 80}).scan(filter=deep).count() == 1


def test_a_limit_that_makes_no_sense_is_refused(shards):
    with pytest.raises(ValueError, match="there are footer_bytes, page_bytes"):
        colfmt.dataset(shards, limits={"pages": 1})
    with pytest.raises(ValueError, match="page_bytes must be at least 0"):
        colfmt.dataset(shards, limits={"page_bytes": -1})
