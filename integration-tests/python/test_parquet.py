"""The command between pyarrow's writer and its readers."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def colfmt(*args):
    return subprocess.run([os.environ["COLFMT"], *args], capture_output=True, check=False)


def cat(path):
    return pa.ipc.open_stream(colfmt("cat", path, "--format", "ipc").stdout).read_all()


def test_metadata_that_is_not_text_costs_only_itself(tmp_path):
    table = pa.table({"wait": pa.array([1], pa.duration("s"))})
    metadata = {b"binary": b"\xff\x00", b"text": b"kept"}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "t.parquet")
    read = cat(tmp_path / "t.parquet")
    assert read.equals(table)
    assert read.schema.metadata == {b"text": b"kept"}


@pytest.mark.parametrize("profile", ["scan", "random-access", "compatible"])
@pytest.mark.parametrize("ordered", [False, True])
def test_pyarrow_reads_converted_categories(tmp_path, profile, ordered):
    words = pa.array([f"word {n}" for n in range(5000)])
    keys = pa.array(range(4999, 0, -1), pa.int32())
    table = pa.table({"c": pa.DictionaryArray.from_arrays(keys, words, ordered=ordered)})
    pq.write_table(table, tmp_path / "a.parquet")
    colfmt("convert", tmp_path / "a.parquet", tmp_path / "b.parquet", "--profile", profile)
    read = pq.read_table(tmp_path / "b.parquet")
    assert read.schema == table.schema
    assert read.to_pylist() == table.to_pylist()
    assert not ordered or read["c"].chunk(0).dictionary == words


def test_pyarrow_raises_where_the_file_is_damaged(tmp_path):
    path, table = tmp_path / "t.parquet", pa.table({"x": range(50_000)})
    pq.write_table(table, path, row_group_size=20_000, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)
    with pytest.raises((pa.ArrowInvalid, OSError)):
        cat(path)
