"""Arrow IPC through a pipe between two processes: colfmt's writer beside pyarrow's (Linux).

    cargo build --release -p colfmt-ipc --example replay
    python benches/ipc_pipe.py [FILE.parquet ...]

Each producer holds the same batches in memory and streams them to this process, which reads with
pyarrow. The clock runs from the schema to the end of the stream. colfmt widens its pipe and pyarrow
does not, so pyarrow is also given a pipe that was widened for it.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

BATCH_ROWS = 8192
BYTES_HELD = 64 << 20

PYARROW_PRODUCER = """
import sys
import pyarrow as pa
batches = pa.ipc.open_stream(pa.OSFile(sys.argv[1])).read_all().to_batches()
with pa.ipc.new_stream(sys.stdout.buffer, batches[0].schema) as writer:
    for _ in range(int(sys.argv[2])):
        for batch in batches:
            writer.write_batch(batch)
"""


def generated() -> Iterator[tuple[str, list[pa.RecordBatch]]]:
    floats = pc.random(BATCH_ROWS, initializer=0)
    integers = pc.multiply(floats, 1e12).cast(pa.int64(), safe=False)
    mixed = [floats, integers, integers.cast(pa.string())]
    vectors = pc.random(BATCH_ROWS * 256, initializer=0).cast(pa.float32())
    tables = {
        "15 columns": mixed * 5,
        "300 columns": mixed * 100,
        "vectors": [integers, pa.FixedSizeListArray.from_arrays(vectors, 256)],
    }
    for name, columns in tables.items():
        batch = pa.record_batch({f"c{i}": column for i, column in enumerate(columns)})
        yield name, [batch] * (BYTES_HELD // batch.nbytes)


def first_batches(path: Path) -> list[pa.RecordBatch]:
    batches, size = [], 0
    for batch in pq.ParquetFile(path).iter_batches(BATCH_ROWS):
        batches.append(batch)
        size += batch.nbytes
        if size >= BYTES_HELD:
            break
    return batches


def seconds(command: list[str], widen: bool, rows: int) -> float:
    source, sink = os.pipe()
    if widen:
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 1 << 20)
    with subprocess.Popen(command, stdout=sink) as producer, open(source, "rb") as pipe:
        os.close(sink)
        reader = pa.ipc.open_stream(pipe)
        start = time.perf_counter()
        received = sum(batch.num_rows for batch in reader)
        elapsed = time.perf_counter() - start
    if producer.returncode != 0 or received != rows:
        sys.exit(f"{command[0]} sent {received} of {rows} rows")
    return elapsed


def race(batches: list[pa.RecordBatch], options: argparse.Namespace) -> list[float]:
    """The best gigabytes a second of colfmt, pyarrow, and pyarrow with a widened pipe."""
    with tempfile.NamedTemporaryFile() as file:
        with pa.ipc.new_stream(file.name, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        arguments = [file.name, str(options.times)]
        theirs = [sys.executable, "-c", PYARROW_PRODUCER, *arguments]
        producers = [([options.replay, *arguments], False), (theirs, False), (theirs, True)]
        rows = options.times * sum(batch.num_rows for batch in batches)
        rounds = [[seconds(*each, rows) for each in producers] for _ in range(options.rounds)]
    size = options.times * sum(batch.nbytes for batch in batches)
    return [size / min(times) / 1e9 for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times Arrow IPC through a pipe.")
    parser.add_argument("files", nargs="*", type=Path, help="Parquet files; by default, made data")
    parser.add_argument("--replay", default="target/release/examples/replay")
    parser.add_argument("--times", type=int, default=8, help="how often the batches are sent")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    named = ((path.stem, first_batches(path)) for path in options.files)
    print(f"{'GB/s':20}  colfmt  pyarrow  ratio  widened  ratio")
    for name, batches in named if options.files else generated():
        ours, plain, widened = race(batches, options)
        beside = (f"{theirs:7.2f}  {ours / theirs:5.2f}" for theirs in (plain, widened))
        print(f"{name:20}  {ours:6.2f}", *beside, sep="  ")


if __name__ == "__main__":
    main()
