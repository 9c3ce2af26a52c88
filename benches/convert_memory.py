"""Peak memory of sorting and of importing text, on inputs far larger than that (Linux).

cargo build --release && python benches/convert_memory.py
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from memory import peak_megabytes

ROWS_IN_A_GROUP = 16_384
ROW_BYTES = 1024
RNG = np.random.default_rng(0)


def write_unsorted(path: Path, megabytes: int) -> None:
    schema = pa.schema({"key": pa.int64(), "payload": pa.binary()})
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for _ in range((megabytes << 20) // (ROWS_IN_A_GROUP * ROW_BYTES)):
            keys = RNG.integers(0, 1 << 40, ROWS_IN_A_GROUP)
            writer.write_table(pa.table([keys, [RNG.bytes(ROW_BYTES) for _ in keys]], schema))


def write_text(path: Path, megabytes: int) -> None:
    text = "word " * (ROW_BYTES // 5)
    is_csv = path.suffix == ".csv"
    with path.open("w") as file:
        file.write("id,text\n" if is_csv else "")
        for row in range((megabytes << 20) // ROW_BYTES):
            print(f"{row},{text}" if is_csv else json.dumps({"id": row, "text": text}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the peak memory of colfmt convert.")
    parser.add_argument("--colfmt", default="target/release/colfmt")
    colfmt = parser.parse_args().colfmt
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def peak(source: Path, destination: str, *flags: str) -> str:
            command: list[str | Path] = [colfmt, "convert", source, folder / destination]
            return f"{peak_megabytes([*command, '--overwrite', *flags]):.0f} MiB"

        source = folder / "in.parquet"
        write_unsorted(source, 1024)
        print("one row:", peak(source, "out.parquet", "--limit", "1", "--batch-size", "1"))
        flags = ["--sort", "key", "--memory-limit", "64MiB"]
        print("1 GiB sorted in 64MiB, into Lance:", peak(source, "out.lance", *flags))
        for limit in ["44MiB", "64MiB", "128MiB"]:
            flags = ["--sort", "key", "--memory-limit", limit, "--compression", "none"]
            print(f"1 GiB sorted in {limit}:", peak(source, "out.parquet", *flags))
        if not np.all(np.diff(pq.read_table(folder / "out.parquet", columns=["key"])["key"]) >= 0):
            raise SystemExit("the rows are not sorted")
        for source in [folder / "in.csv", folder / "in.jsonl"]:
            for megabytes in [20, 200]:
                write_text(source, megabytes)
                print(f"{megabytes} MiB of {source.suffix}:", peak(source, "out.arrows"))


if __name__ == "__main__":
    main()
