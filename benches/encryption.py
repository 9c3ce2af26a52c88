"""An encrypted scan against a plain one, and against pyarrow's encrypted scan.

python benches/encryption.py target/bench-files/lineitem_snappy.parquet

pyarrow and colfmt each write the file's rows, plain and encrypted. Each run opens its file anew and
reads it into a table. The contestants take turns, and the best run of each counts.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe

import colfmt


def write(writer: str, rows: pa.Table, path: Path, codec: str, key: bytes | None) -> None:
    if writer == "pyarrow":
        properties = None if key is None else pe.create_encryption_properties(key)
        pq.write_table(rows, path, compression=codec, encryption_properties=properties)
    elif key is None:
        colfmt.write(rows, path, codec)
    else:
        colfmt.write(rows, path, codec, keys={"key": key}, encryption={"footer_key": "key"})


def race(rows: pa.Table, plain: Path, encrypted: Path, key: bytes, rounds: int) -> list[float]:
    contestants: list[Callable[[], pa.Table]] = [
        lambda: pa.table(colfmt.dataset(plain)),
        lambda: pa.table(colfmt.dataset(encrypted, keys={"key": key})),
        lambda: pq.read_table(
            encrypted, decryption_properties=pe.create_decryption_properties(key)
        ),
    ]
    if not all(read().cast(rows.schema).equals(rows) for read in contestants):
        raise SystemExit(f"the rows of {encrypted.name} differ")
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for position, read in enumerate(contestants):
            started = time.perf_counter()
            read()
            best[position] = min(best[position], time.perf_counter() - started)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description="Times scans of encrypted Parquet.")
    parser.add_argument("file", help="a Parquet file whose rows are used")
    parser.add_argument("--codecs", nargs="+", default=["snappy", "zstd", "none"])
    parser.add_argument("--key-bits", type=int, choices=[128, 192, 256], default=128)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    rows, key = pq.read_table(arguments.file), os.urandom(arguments.key_bits // 8)
    print("writer   codec     plain ms  encrypted ms  pyarrow ms  / plain  pyarrow /")
    for writer in ["pyarrow", "colfmt"]:
        for codec in arguments.codecs:
            with tempfile.TemporaryDirectory() as folder:
                paths = Path(folder, "plain.parquet"), Path(folder, "encrypted.parquet")
                for path, own_key in zip(paths, [None, key], strict=True):
                    write(writer, rows, path, codec, own_key)
                plain, ours, theirs = race(rows, *paths, key, arguments.rounds)
            times = f"{plain * 1e3:10.1f}{ours * 1e3:14.1f}{theirs * 1e3:12.1f}"
            print(f"{writer:9}{codec:8}{times}{ours / plain:9.2f}{theirs / ours:11.2f}")


if __name__ == "__main__":
    main()
