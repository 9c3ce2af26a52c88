"""The loader beside a sequential scan and pylance's `take`, and its reads and memory (Linux).

python benches/loader.py FOLDER

FOLDER holds the files of docs/performance.md: text and embeddings, as Parquet and as Lance tables.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sized
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

import colfmt

BATCH = 64
TAKES = 40
FILES = ["text_zstd.parquet", "text.lance", "embeddings_snappy.parquet", "embeddings.lance"]
LIMITS = ["512MiB", "128MiB"]

# In a process of its own, for its peak. The limit is a tenth of what the rows take in memory.
EPOCH = """
import sys, colfmt
def peak():
    return next(int(l.split()[1]) for l in open("/proc/self/status") if l.startswith("VmHWM"))
before, (path, copies, limit) = peak(), sys.argv[1:]
loader = colfmt.dataset([path] * int(copies)).loader(memory_limit=int(limit))
assert sum(1 for _ in loader) == len(loader)
print(peak() - before, peak(), loader.metrics().bytes)
"""

Contestant = Callable[[], Iterable[Sized]]


def rows_a_second(contestants: dict[str, Contestant], rounds: int) -> dict[str, float]:
    best = dict.fromkeys(contestants, 0.0)
    for _ in range(rounds):
        for name, run in contestants.items():
            start = time.perf_counter()
            rows = sum(map(len, run()))
            best[name] = max(best[name], rows / (time.perf_counter() - start))
    return best


def stored_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.glob("data/*") if path.is_dir() else [path]))


def race(path: Path, rounds: int) -> None:
    """Our turns open the dataset anew, so each is a first epoch. pylance's table stays open."""
    table = lance.dataset(path.with_name(path.stem.split("_")[0] + ".lance"))
    rng, rows, loaders = np.random.default_rng(0), table.count_rows(), {}

    def epoch(limit: str) -> Contestant:
        def run() -> colfmt.Loader:
            loaders[limit] = colfmt.dataset(path).loader(BATCH, memory_limit=limit)
            return loaders[limit]

        return run

    contestants: dict[str, Contestant] = {
        "scan": lambda: colfmt.dataset(path).scan(),
        **{limit: epoch(limit) for limit in LIMITS},
        "take": lambda: map(table.take, rng.choice(rows, (TAKES, BATCH), replace=False)),
    }
    speeds = rows_a_second(contestants, rounds)
    for limit in LIMITS:
        ours, scan, take = speeds[limit], speeds["scan"], speeds["take"]
        read = loaders[limit].metrics().bytes / stored_bytes(path)
        cells = f"{ours:9.0f} {scan:9.0f} {ours / scan:5.2f} {take:7.0f} {ours / take:5.0f}"
        print(f"{path.name:26}{limit:>7} {cells} {read:5.2f}", flush=True)


def memory(path: Path, copies: int) -> None:
    limit = sum(pa.record_batch(batch).nbytes for batch in colfmt.dataset(path)) * copies // 10
    command = [sys.executable, "-c", EPOCH, str(path), str(copies), str(limit)]
    growth, peak, read = map(int, subprocess.check_output(command).split())
    cells = f"{limit / 2**20:7.0f} {growth / 1024:7.0f} {peak / 1024:7.0f}"
    ratios = f"{peak * 1024 / limit:10.2f} {read / stored_bytes(path) / copies:5.2f}"
    print(f"{path.name:26}{cells} {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the loader.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=4, help="0 leaves speed out")
    parser.add_argument("--copies", type=int, default=7, help="0 leaves memory out")
    arguments = parser.parse_args()
    paths = [arguments.folder / name for name in FILES]
    if arguments.rounds:
        print(f"{'Rows a second':26}  limit    loader      scan ratio    take ratio  read")
        for path in paths:
            race(path, arguments.rounds)
    if arguments.copies:
        print(f"{'MiB':26}  limit  growth    peak peak/limit  read")
        for path in paths:
            memory(path, arguments.copies)


if __name__ == "__main__":
    main()
