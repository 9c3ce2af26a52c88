"""Peak memory of the command on an input, and on one ten times as large (Linux).

cargo build --release && python benches/memory.py
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUPS = 3
RNG = np.random.default_rng(0)


def mixed() -> pa.Table:
    numbers = {f"n{i}": RNG.integers(0, 1 << 40, 200_000) for i in range(6)}
    return pa.table(numbers | {"text": pa.array(numbers["n0"]).cast(pa.string())})


def vectors() -> pa.Table:
    values = pa.array(RNG.random(10_000 * 256, np.float32))
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(values, 256)})


def large_values() -> pa.Table:
    return pa.table({"image": [RNG.bytes(1 << 20) for _ in range(16)]})


def many_columns() -> pa.Table:
    return pa.table({f"f{i}": RNG.random(2000, np.float32) for i in range(2000)})


def peak_megabytes(command: list[str | Path], pause: float = 0) -> float:
    """The consumer waits `pause` seconds before it reads. GNU time starts the command, because a
    child of this process would inherit its peak."""
    timed = ["time", "--format=%M", *command]
    with subprocess.Popen(timed, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        time.sleep(pause)
        while process.stdout.read(1 << 20):
            pass
        report = process.stderr.read()
    if process.returncode != 0:
        raise SystemExit(report.decode())
    return int(report.split()[-1]) / 1024


def measure(colfmt: str, group: pa.Table, groups: int, folder: Path) -> list[float]:
    source, out = folder / "in.parquet", folder / "out.parquet"
    with pq.ParquetWriter(source, group.schema, use_dictionary=False) as writer:
        for _ in range(groups):
            writer.write_table(group)
    cat: list[str | Path] = [colfmt, "cat", source, "--format", "ipc"]
    options = ["--overwrite", "--compression", "snappy", "--row-group-bytes", "32MiB"]
    convert = peak_megabytes([colfmt, "convert", source, out, *options])
    return [peak_megabytes(cat), peak_megabytes(cat, pause=0.5), convert]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the command's peak memory.")
    parser.add_argument("--colfmt", default="target/release/colfmt")
    colfmt = parser.parse_args().colfmt
    tables: list[Callable[[], pa.Table]] = [mixed, vectors, large_values, many_columns]
    print(f"{'MiB, 1x and 10x':16}{'cat':>12}{'cat, slowly':>14}{'convert':>14}")
    for table in tables:
        with tempfile.TemporaryDirectory() as folder:
            group = table()
            small, large = (measure(colfmt, group, ROW_GROUPS * n, Path(folder)) for n in (1, 10))
        cells = (f"{a:6.0f} {b:5.0f}" for a, b in zip(small, large, strict=True))
        print(f"{table.__name__:16}", "  ".join(cells), sep="", flush=True)


if __name__ == "__main__":
    main()
