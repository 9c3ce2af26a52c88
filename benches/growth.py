"""The command's processor time and peak memory at the usual number of columns, row groups, files,
versions and IN-list items, and at ten times as many (Linux).

cargo build --release && python benches/growth.py [columns|row_groups|files|versions|in_list]
"""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

RUNS = 3
IPC = ["--format", "ipc"]

# By what they show, the arguments of commands that run in the folder of their input.
Commands = dict[str, list[str]]


def rows(count: int, first: int = 0) -> pa.Table:
    ids = pa.array(np.arange(first, first + count))
    return pa.table({"id": ids, "text": ids.cast(pa.string())})


def columns(count: int, folder: Path) -> Commands:
    names = [f"c{index}" for index in range(count)]
    values = pa.array(np.arange(100))
    table = pa.table(dict.fromkeys(names, values))
    pq.write_table(table, folder / "t.parquet")
    lance.write_dataset(table, folder / "t.lance")
    with pa.ipc.new_file(folder / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    fields = pa.StructArray.from_arrays([values] * count, names)
    pq.write_table(pa.table({"s": fields}), folder / "struct.parquet")
    lance.write_dataset(pa.table({"s": fields}), folder / "struct.lance")
    pyarrow.csv.write_csv(table, folder / "t.csv")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    dotted = ",".join(f"s.{name}" for name in reversed(names))
    every_other = " OR ".join(f"{name}=7" for name in names[::2])
    return {
        "scan Parquet": ["cat", "t.parquet", *IPC],
        "scan Lance": ["cat", "t.lance", *IPC],
        "scan IPC": ["cat", "t.arrow", *IPC],
        "name them all": ["cat", "t.parquet", "--columns", ",".join(names), *IPC],
        "name a struct's, Parquet": ["cat", "struct.parquet", "--columns", dotted, *IPC],
        "name a struct's, Lance": ["cat", "struct.lance", "--columns", dotted, *IPC],
        "filter on half": ["cat", "t.parquet", "--where", every_other, *IPC],
        "filter IPC on half": ["cat", "t.arrow", "--where", every_other, *IPC],
        "print CSV": ["cat", "t.parquet", "--format", "csv"],
        "import CSV": ["cat", "t.csv", *IPC],
        "import JSON Lines": ["cat", "t.jsonl", *IPC],
        "inspect": ["inspect", "t.parquet"],
        "verify": ["verify", "t.parquet"],
        "write Parquet": ["convert", "t.arrow", "out.parquet", "--overwrite"],
        "write Lance": ["convert", "t.arrow", "out.lance", "--overwrite"],
    }


def reads(path: str, total: int) -> Commands:
    some = ",".join(str(row) for row in range(0, total, 100))
    return {
        "scan": ["cat", path, *IPC],
        "filter": ["cat", path, "--where", "text LIKE '%7'", *IPC],
        "take a row of each": ["cat", path, "--rows", some, *IPC],
    }


def row_groups(count: int, folder: Path) -> Commands:
    pq.write_table(rows(100 * count), folder / "t.parquet", row_group_size=100)
    write = ["convert", "t.parquet", "out.parquet", "--overwrite", "--row-group-rows", "100"]
    return reads("t.parquet", 100 * count) | {"write": write}


def files(count: int, folder: Path) -> Commands:
    for index in range(count):
        partition = folder / "t" / f"day={index // 10}"
        partition.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows(100, 100 * index), partition / f"{index}.parquet")
    lance.write_dataset(rows(100 * count), folder / "t.lance", max_rows_per_file=100)
    return {
        f"{name}, {kind}": command
        for kind, path in [("Parquet", "t"), ("Lance", "t.lance")]
        for name, command in reads(path, 100 * count).items()
    }


def versions(count: int, folder: Path) -> Commands:
    """Every manifest has one fragment, so that the table's size is in proportion to `count`."""
    table = lance.write_dataset(rows(100), folder / "t.lance")
    for version in range(1, count):
        table.update_config({"note": str(version)})
    return {
        "scan the latest": ["cat", "t.lance", *IPC],
        "log": ["table", "log", "t.lance"],
        "update": ["table", "update", "t.lance", "--set", "text = 'x'", "--where", "id = 7"],
        "cleanup": ["table", "cleanup", "t.lance", "--older-than", "7d"],
    }


def in_list(count: int, folder: Path) -> Commands:
    pq.write_table(rows(100_000), folder / "t.parquet", row_group_size=1000)
    items = range(0, 7 * count, 7)
    filters = {
        "numbers": f"id IN ({','.join(map(str, items))})",
        "strings": f"text IN ({','.join(repr(str(item)) for item in items)})",
        "a chain of ORs": " OR ".join(f"id={item}" for item in items),
    }
    return {name: ["cat", "t.parquet", "--where", text, *IPC] for name, text in filters.items()}


USUAL: dict[Callable[[int, Path], Commands], int] = {
    columns: 1000,
    row_groups: 1000,
    files: 500,
    versions: 200,
    in_list: 1000,
}


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[str], folder: Path) -> tuple[float, float]:
    """Milliseconds and MiB. GNU time starts the command, because a child of this process would
    inherit its peak."""
    timed, before = ["time", "--format=%M", *command], processor_seconds()
    done = subprocess.run(timed, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode != 0:
        raise SystemExit(done.stderr.decode())
    return (processor_seconds() - before) * 1000, int(done.stderr.split()[-1]) / 1024


def measure(
    colfmt: str, make: Callable[[int, Path], Commands], count: int
) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands = make(count, folder).items()
        return {
            what: min(run([colfmt, *arguments], folder) for _ in range(RUNS))
            for what, arguments in commands
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures how time and memory grow.")
    parser.add_argument("--colfmt", type=Path, default="target/release/colfmt")
    parser.add_argument("only", nargs="?", choices=[make.__name__ for make in USUAL])
    arguments = parser.parse_args()
    colfmt = str(arguments.colfmt.resolve())
    for make, count in USUAL.items():
        if arguments.only not in (None, make.__name__):
            continue
        usual, tenfold = (measure(colfmt, make, count * times) for times in (1, 10))
        print(f"{make.__name__}: {count} and {count * 10}")
        for what, (time, memory) in usual.items():
            more_time, more_memory = tenfold[what]
            times = f"{time:7.1f} {more_time:7.1f} ms {more_time / time:5.1f}x"
            sizes = f"{memory:5.0f} {more_memory:5.0f} MiB {more_memory / memory:5.1f}x"
            print(f"  {what:28}{times}   {sizes}", flush=True)


if __name__ == "__main__":
    main()
