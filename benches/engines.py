"""The Python package beside Polars, pyarrow, DuckDB, DataFusion and pylance (Linux).

python benches/engines.py FOLDER [scan filter take tuned lance write] [--layout L] [--fresh]

FOLDER holds the Parquet files of docs/performance.md; `cargo bench` leaves such files in
target/bench-files. Each engine has a process of its own on the same cores, and they take turns.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

import pyarrow.parquet as pq
from engine_layouts import LAYOUTS, rewritten
from engine_tasks import Task

# A peer that takes this many times as long as another in its second run is not run again.
HOPELESS = 1.6
GROUPS = ["scan", "filter", "take", "tuned", "lance", "write"]
SCANNED = [
    "lineitem_snappy",
    "lineitem_zstd",
    "lineitem_none",
    "events_snappy",
    "events_delta",
    "nested_snappy",
    "text_zstd",
    "embeddings_snappy",
    "wide_snappy",
]
TAKEN = ["events_snappy", "nested_snappy", "text_zstd", "embeddings_snappy"]
WRITTEN = ["lineitem_snappy", "events_snappy", "nested_snappy", "text_zstd"]
Q6 = (
    "l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'"
    " AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"
)
QUERIES = [
    ("TPC-H Q6", "lineitem_snappy", ["l_extendedprice", "l_discount"], Q6),
    ("two strings", "lineitem_snappy", None, "l_shipmode = 'AIR' AND l_returnflag = 'R'"),
    ("one user", "events_snappy", None, "user_id = 777 AND country = 'KR'"),
    ("a range of ids", "events_snappy", None, "id BETWEEN 4000000 AND 4010000"),
]

Race = tuple[str, dict[str, Task]]
# Gives the path of a table in some layout, or else in the one that was asked for.
Files = Callable[[str, str | None], str]


def races(group: str, files: Files, wanted: Callable[[str], bool]) -> Iterator[Race]:
    def alike(task: Task, peers: str) -> dict[str, Task]:
        return dict.fromkeys(["colfmt", *peers.split()], task)

    if group == "filter":
        for title, name, columns, where in QUERIES:
            if wanted(title):
                task = Task("read", files(name, None), columns, where)
                yield title, alike(task, "polars duckdb datafusion")
        return
    for name in filter(wanted, {"scan": SCANNED, "write": WRITTEN}.get(group, TAKEN)):
        path = files(name, {"tuned": "random-access", "lance": "lance"}.get(group))
        if group == "scan":
            names = pq.read_schema(path).names
            task = Task("read", path, names[::400] if len(names) > 400 else None)
            yield name, alike(task, "polars pyarrow duckdb datafusion")
        elif group == "write":
            yield name, alike(Task("write", path), "polars pyarrow duckdb")
        elif group == "take":
            yield name, alike(Task("take", path), "polars pyarrow")
        elif group == "tuned":
            theirs = Task("take", files(name, "lance"))
            yield name, {"colfmt": Task("take", path), "pylance": theirs}
        else:
            for kind in ["read", "take"]:
                yield f"{name} {kind}", alike(Task(kind, path), "pylance")


class Contestant:
    """An engine's process, and its best time so far."""

    def __init__(self, engine: str, task: Task, cores: int) -> None:
        script = Path(__file__).with_name("engine_tasks.py")
        pinned = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        arguments = [str(script), json.dumps(asdict(task)), engine]
        self.command = ["taskset", "--cpu-list", pinned, sys.executable, *arguments]
        self.process: subprocess.Popen[str] | None = None
        self.best, self.rows = math.inf, 0

    def take_turn(self, fresh: bool) -> None:
        """Runs twice, as the first run is there to warm up; or once, in a `fresh` process."""
        new = self.process is None
        self.process = self.process or subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdin and self.process.stdout
        if new:
            self.process.stdout.readline()
        for _ in range(1 if fresh else 2):
            print(file=self.process.stdin, flush=True)
            seconds, rows = self.process.stdout.readline().split()
        self.best, self.rows = min(self.best, float(seconds)), int(rows)
        if fresh:
            self.stop()

    def stop(self) -> None:
        if self.process:
            self.process.communicate()
        self.process = None


def warm(path: Path) -> None:
    """Brings a file or table into the page cache, which a few random rows would not."""
    for file in filter(Path.is_file, [path, *path.glob("**/*")]):
        file.read_bytes()


def run(tasks: dict[str, Task], cores: int, turns: int, fresh: bool) -> dict[str, float]:
    """Each engine's best time."""
    for path in {task.path for task in tasks.values()}:
        warm(Path(path))
    everyone = {engine: Contestant(engine, task, cores) for engine, task in tasks.items()}
    ours, *peers = everyone.values()
    for _ in range(turns):
        for contestant in [ours, *peers]:
            contestant.take_turn(fresh)
        fastest = min(peer.best for peer in peers)
        peers = [peer for peer in peers if peer.best <= fastest * HOPELESS]
    for contestant in everyone.values():
        contestant.stop()
    rows = {engine: contestant.rows for engine, contestant in everyone.items()}
    if len(set(rows.values())) > 1:
        sys.exit(f"the engines disagree on the number of rows: {rows}")
    return {engine: contestant.best for engine, contestant in everyone.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Races the Python package against other engines.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
    parser.add_argument("--only", nargs="+", default=[""], help="the races with such a word")
    parser.add_argument("--peers", nargs="+", help="leaves the other peers out")
    parser.add_argument("--layout", choices=LAYOUTS, help="rewrites the files first")
    parser.add_argument("--fresh", action="store_true", help="time a process's first run")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    def files(name: str, layout: str | None) -> str:
        path, layout = options.folder / f"{name}.parquet", layout or options.layout
        return str(rewritten(path, layout) if layout else path)

    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    for group in options.groups or GROUPS:
        ratios = []
        for title, tasks in races(group, files, lambda t: any(w in t for w in options.only)):
            tasks = {e: t for e, t in tasks.items() if e in ["colfmt", *(options.peers or tasks)]}
            for cores in options.cores:
                times = run(tasks, cores, options.turns, options.fresh)
                ours, peer = times.pop("colfmt"), min(times, key=times.__getitem__)
                ratios.append(times[peer] / ours)
                cells = f"colfmt {ours * 1e3:7.1f}  {peer:>10} {times[peer] * 1e3:7.1f}"
                print(f"{group:7}{title:24}{cores} cores  {cells}  {ratios[-1]:5.2f}", flush=True)
        if ratios:
            print(f"{group}: geometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
