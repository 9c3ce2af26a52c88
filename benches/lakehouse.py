"""Linked tables against their folders and delta-rs, and how they and Delta tables grow (Linux).

pip install crates/colfmt-python && python benches/lakehouse.py [--scale 0.01]

Linking and opening are held against reading every footer, which is how a folder without partitions
opens. `--older PYTHON` takes that time from another interpreter, which has an older colfmt.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import colfmt

RUNS = 5
LARGE_ROWS = 8_000_000
LARGE_FILES = 16
SMALL_ROWS = 100

# Prints the seconds of a statement, and by how many KiB it raised the peak of memory.
MEASURE = """
import sys, time, colfmt
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
source, table = sys.argv[2:]
before, start = peak(), time.perf_counter()
exec(sys.argv[1])
print(time.perf_counter() - start, peak() - before)
"""


def events(first: int, count: int) -> pa.Table:
    rng = np.random.default_rng(first)
    ids = np.arange(first, first + count)
    return pa.table(
        {
            "id": ids,
            "user": rng.integers(0, 1_000_000, count),
            "time": pa.array(1_700_000_000_000_000 + ids * 1000, pa.timestamp("us", "UTC")),
            "price": rng.random(count),
            "country": pa.array(["de", "fr", "kr", "us"]).take(rng.integers(0, 4, count)),
            "session": pa.array(rng.integers(0, 1 << 62, count)).cast(pa.string()),
        }
    )


def write_shards(folder: Path, files: int, rows: int) -> Path:
    folder.mkdir()
    for number in range(files):
        pq.write_table(events(number * rows, rows), folder / f"part-{number:05}.parquet")
    return folder


def best(work: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(RUNS):
        prepare()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def report(what: str, ours: float, theirs: float, goal: str, unit: str = "s") -> None:
    amounts = f"{ours:>10.4g} {unit:<3} {theirs:>10.4g} {unit:<3}"
    print(f"{what:<48} {amounts} {ours / max(theirs, 1e-9):>8.4f}   {goal}", flush=True)


def scan(path: Path) -> None:
    for _ in colfmt.dataset(path).scan():
        pass


def scans(shards: Path) -> None:
    path = shards.with_suffix(".lance")
    table = colfmt.Table.link(path, shards)
    folder = best(lambda: scan(shards))
    report("scan: link / folder", best(lambda: scan(path)), folder, "at most 1.1")
    table.delete("hash(id) % 100 = 0")
    report("scan, 1% deleted: link / folder", best(lambda: scan(path)), folder, "at most 1.1")


def deletes(shards: Path, rows: int) -> None:
    ids = np.random.default_rng(0).choice(rows, 1000, replace=False)
    where = f"id IN ({', '.join(map(str, ids))})"
    linked, delta = shards.with_name("deleted.lance"), shards.with_name("delta")
    sizes = {}

    def link() -> None:
        shutil.rmtree(linked, ignore_errors=True)
        colfmt.Table.link(linked, shards)
        sizes[linked] = size(linked)

    def convert() -> None:
        shutil.rmtree(delta, ignore_errors=True)
        shutil.copytree(shards, delta)
        deltalake.convert_to_deltalake(delta)
        sizes[delta] = size(delta)

    ours = best(lambda: colfmt.table(linked).delete(where), link)
    theirs = best(lambda: deltalake.DeltaTable(delta).delete(where), convert)
    assert colfmt.dataset(linked).num_rows == rows - len(ids)
    report("delete 1,000 rows: link / delta-rs", ours, theirs, "at most 0.1")
    written = [(size(path) - sizes[path]) / 1024 for path in (linked, delta)]
    report("bytes written: link / delta-rs", written[0], written[1], "under 0.01", "KiB")


def measure(statement: str, shards: Path, python: str = sys.executable) -> tuple[float, float]:
    """The least time and memory of `statement`, each run in a process of its own."""
    table, found = shards.with_suffix(".lance"), []
    for _ in range(RUNS):
        if "link(" in statement:
            shutil.rmtree(table, ignore_errors=True)
        command = [python, "-c", MEASURE, statement, str(shards), str(table)]
        seconds, memory = subprocess.check_output(command, text=True).split()
        found.append((float(seconds), float(memory) / 1024))
    return min(seconds for seconds, _ in found), min(memory for _, memory in found)


def opening(shards: Path, older: str) -> None:
    footers, _ = measure("kept = colfmt.dataset(source); kept.num_rows", shards, older)
    linking, _ = measure("colfmt.Table.link(table, source)", shards)
    opened, _ = measure("kept = colfmt.dataset(table); kept.num_rows", shards)
    files = f"{len(list(shards.iterdir())):,} files"
    report(f"link {files} / read their footers", linking, footers, "at most 1")
    report("open that link / read their footers", opened, footers, "at most 0.1")


LINKED_STATEMENTS = {
    "link": "colfmt.Table.link(table, source)",
    "open": "colfmt.dataset(table).num_rows",
    "filter": "colfmt.dataset(table).scan(filter='id = 7').count()",
    "scan": "for _ in colfmt.dataset(table).scan(): pass",
    "refresh": "colfmt.table(table).refresh()",
    "append": "colfmt.table(table).append(colfmt.dataset(table).scan(limit=1))",
}
DELTA_STATEMENTS = {
    "Delta open": "colfmt.dataset(source).num_rows",
    "Delta filter": "colfmt.dataset(source).scan(filter='id = 7').count()",
    "Delta scan": "for _ in colfmt.dataset(source).scan(): pass",
    "Delta append": "colfmt.write(colfmt.dataset(source).scan(limit=1), source, mode='append')",
}


def growth(few: Path, many: Path, statements: dict[str, str]) -> None:
    for name, statement in statements.items():
        small, large = (measure(statement, shards) for shards in (few, many))
        report(f"{name}, time: ten times the files", large[0], small[0], "about 10 or less")
        report(
            f"{name}, memory: ten times the files", large[1], small[1], "about 10 or less", "MiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the rows and the files")
    parser.add_argument("--older", default=sys.executable, metavar="PYTHON")
    arguments = parser.parse_args()
    file_rows = int(LARGE_ROWS * arguments.scale) // LARGE_FILES
    print(f"{'':<48} {'first':>14} {'second':>14} {'ratio':>8}   goal")
    with tempfile.TemporaryDirectory() as scratch:
        large = write_shards(Path(scratch, "large"), LARGE_FILES, file_rows)
        scans(large)
        deletes(large, LARGE_FILES * file_rows)
        few, some, many = (
            write_shards(Path(scratch, f"small{files}"), int(files * arguments.scale), SMALL_ROWS)
            for files in (1000, 2000, 10_000)
        )
        opening(some, arguments.older)
        growth(few, many, LINKED_STATEMENTS)
        for shards in (few, many):
            deltalake.convert_to_deltalake(shards)
            deltalake.DeltaTable(shards).create_checkpoint()
        growth(few, many, DELTA_STATEMENTS)


if __name__ == "__main__":
    main()
