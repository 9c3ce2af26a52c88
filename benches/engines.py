"""colfmt beside other engines, as rows for docs/performance.md (Linux).

python benches/engines.py FOLDER [KIND ...]

FOLDER holds the Parquet files of docs/performance.md. Those that it lacks are made there, and their
other layouts in target/bench-layouts. Each engine has a process of its own on the same cores, and
they take turns. Importing and sorting run the command: $COLFMT, or else target/release/colfmt.

The first table goes to docs/performance.md, from where `chart.py` draws it. Times are milliseconds.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from statistics import geometric_mean

from engine_layouts import LAYOUTS
from engine_races import KINDS, Files, Tasks
from engine_tasks import Task

# A peer that takes this many times as long as another in its second run is not run again.
HOPELESS = 1.6
NAMES = {
    "polars": "Polars",
    "duckdb": "DuckDB",
    "datafusion": "DataFusion",
    "vortex": "Vortex",
    "faiss": "FAISS",
}
CORES = {1: "one core", 2: "two cores"}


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
            if not (answer := self.process.stdout.readline()):
                sys.exit(f"{self.command[-1]} failed at {self.command[-2]}")
            seconds, rows = answer.split()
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


def run(tasks: Tasks, cores: int, turns: int, fresh: bool) -> dict[str, float]:
    """Each engine's best time."""
    for path in {task.path for task in tasks.values()}:
        warm(Path(path))
    everyone = {engine: Contestant(engine, task, cores) for engine, task in tasks.items()}
    ours, *peers = everyone.values()
    for _ in range(turns):
        for contestant in [ours, *peers]:
            contestant.take_turn(fresh)
        fastest = min(peer.best for peer in peers)
        peers = [peer for peer in peers if fresh or peer.best <= fastest * HOPELESS]
    for contestant in everyone.values():
        contestant.stop()
    rows = {engine: contestant.rows for engine, contestant in everyone.items()}
    if len(set(rows.values())) > 1:
        sys.exit(f"the engines disagree on the number of rows: {rows}")
    return {engine: contestant.best for engine, contestant in everyone.items()}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds < 0.02 else 0}f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("kinds", nargs="*", help=f"{', '.join(KINDS)}; all by default")
    parser.add_argument("--only", nargs="+", default=[""], help="the races with such a word")
    parser.add_argument("--peers", nargs="+", help="leaves the other peers out")
    parser.add_argument("--layout", choices=LAYOUTS, help="rewrites the files first")
    parser.add_argument("--fresh", action="store_true", help="time a process's first run")
    parser.add_argument("--scale", type=float, default=1, help="of the tables that are made")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse_options()
    files = Files(options.folder, options.scale, options.layout)
    columns = [
        (f"colfmt, {CORES.get(n, f'{n} cores')}", "Fastest peer", "Ratio") for n in options.cores
    ]
    print_header("Work", "Data", *chain(*columns))
    ratios: dict[str, list[float]] = {}
    for kind in map(KINDS.__getitem__, options.kinds or KINDS):
        for title, race in kind.races.items():
            if not any(word in title for word in options.only):
                continue
            tasks = race(files)
            tasks = {e: t for e, t in tasks.items() if e in ["colfmt", *(options.peers or tasks)]}
            if len(tasks) < 2:
                continue
            cells = ["" if kind.title in ratios else kind.title, title]
            for cores in options.cores:
                times = run(tasks, cores, options.turns, options.fresh or kind.fresh)
                ours = times.pop("colfmt")
                peer = min(times, key=times.__getitem__)
                ratio = times[peer] / ours
                ratios.setdefault(kind.title, []).append(ratio)
                theirs = f"{NAMES.get(peer, peer)} {milliseconds(times[peer])}"
                cells += [milliseconds(ours), theirs, f"**{ratio:.2f}**"]
            print_row(*cells)
    print()
    print_header("Kind of work", "Geometric mean", "Worst", "Best")
    for title, found in ratios.items():
        print_row(
            title, f"**{geometric_mean(found):.1f}**", f"{min(found):.1f}", f"{max(found):.1f}"
        )


if __name__ == "__main__":
    main()
