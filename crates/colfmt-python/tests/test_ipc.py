import gzip
import io
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest

import colfmt

ENDLESS = """
import colfmt, itertools, sys
try:
    batch = colfmt.dataset("shards").take(range(1000))
    colfmt.write_ipc(itertools.repeat(batch), sys.argv[1] if sys.argv[1:] else sys.stdout.buffer)
except BrokenPipeError:
    import os
    os._exit(7)
"""


@pytest.mark.parametrize("format", ["stream", "file"])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_both_formats_go_to_and_from_pyarrow(rows, format, compression):
    ours, theirs = io.BytesIO(), io.BytesIO()
    colfmt.write_ipc(rows, ours, format=format, compression=compression)
    assert getattr(pa.ipc, f"open_{format}")(ours.getvalue()).read_all() == rows
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with getattr(pa.ipc, f"new_{format}")(theirs, rows.schema, options=options) as writer:
        writer.write_table(rows, 700)
    assert pa.table(colfmt.read_ipc(theirs.getvalue())) == rows
    assert pa.table(colfmt.read_ipc(io.BytesIO(theirs.getvalue()))) == rows


@pytest.mark.parametrize(
    ("name", "format", "written"),
    [
        ("t.feather", None, "file"),
        ("t.parquet", None, "stream"),
        ("t.arrow", "stream", "stream"),
        ("t.arrows", "file", "file"),
    ],
)
def test_a_path_gets_the_stated_format_or_that_of_its_name(rows, tmp_path, name, format, written):
    colfmt.write_ipc(rows, tmp_path / name, format=format, compression="lz4")
    assert getattr(pa.ipc, f"open_{written}")((tmp_path / name).read_bytes()).read_all() == rows
    with pytest.raises(FileExistsError):
        colfmt.write_ipc(rows, tmp_path / name, format=format)
    with pytest.raises(ValueError, match="not 'csv'"):
        colfmt.write_ipc(rows, tmp_path / name, format="csv", overwrite=True)


def test_a_unix_socket(rows):
    left, right = socket.socketpair()
    with left, right, ThreadPoolExecutor() as pool:
        right.settimeout(60)
        sending = pool.submit(colfmt.write_ipc, [rows] * 20, left)
        assert pa.table(colfmt.read_ipc(right)) == pa.concat_tables([rows] * 20)
        sending.result()


def test_a_pipe_gets_what_was_written_before_and_what_a_wrapper_makes(rows):
    source, sink = (open(end, mode) for end, mode in zip(os.pipe(), ["rb", "wb"], strict=True))  # noqa: SIM115

    def produce():
        with sink:
            sink.write(b"first")
            colfmt.write_ipc(rows, sink)
            with gzip.open(sink, "wb") as packed:
                colfmt.write_ipc(rows, packed)

    with source, ThreadPoolExecutor() as pool:
        sending = pool.submit(produce)
        assert source.read(5) == b"first"
        assert pa.table(colfmt.read_ipc(source)) == rows
        assert pa.table(colfmt.read_ipc(gzip.decompress(source.read()))) == rows
        sending.result()


def test_a_file_object_may_keep_what_it_is_given(rows):
    kept = []

    class Keeper(io.BytesIO):
        def write(self, data):
            kept.append(data)
            return super().write(data)

        def readinto(self, buffer):
            count = super().readinto(buffer)
            kept.append(memoryview(buffer)[:count])
            return count

    file = Keeper()
    colfmt.write_ipc(rows, file)
    assert {type(data) for data in kept} == {bytes}
    file.seek(0)
    assert pa.table(colfmt.read_ipc(file)) == rows
    assert b"".join(kept) == file.getvalue() * 2


def test_a_stream_is_read_once(rows):
    file = io.BytesIO()
    colfmt.write_ipc(rows, file)
    file.seek(0)
    stream = colfmt.read_ipc(file)
    assert duckdb.sql("SELECT count(*) FROM stream").fetchall() == [(3000,)]
    with pytest.raises(ValueError, match="to its end"):
        pa.table(stream)


def test_a_mapped_file_s_arrays_point_into_the_mapping(tmp_path, rows):
    path = tmp_path / "t.arrow"
    colfmt.write_ipc(rows, path)
    address = next(colfmt.read_ipc(path, memory_map=True)).to_numpy("vector")
    with open("/proc/self/maps") as maps:
        (line,) = (line for line in maps if str(path) in line)
    start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
    assert start <= address.ctypes.data < end


def test_a_producer_that_dies_is_an_error(shards, python):
    producer = python(ENDLESS)
    stream = colfmt.read_ipc(producer.stdout)
    assert len(next(stream)) == 1000
    producer.kill()
    with pytest.raises(colfmt.CorruptError, match="cut short"):
        list(stream)


def test_a_source_that_fails_never_looks_complete(rows):
    def batches():
        yield rows
        raise ZeroDivisionError

    file = io.BytesIO()
    with pytest.raises(ZeroDivisionError):
        colfmt.write_ipc(batches(), file)
    with pytest.raises((pa.ArrowInvalid, OSError)):
        pa.ipc.open_stream(file.getvalue()).read_all()


def test_a_consumer_that_goes_away_stops_the_producer(shards, python, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    producer = python(ENDLESS, "pipe")
    with colfmt.read_ipc(tmp_path / "pipe") as stream:
        assert len(next(stream)) == 1000
    assert producer.wait(60) == 7


def test_a_text_file_is_refused(rows):
    with pytest.raises(TypeError, match="binary"):
        colfmt.write_ipc(rows, io.StringIO())
