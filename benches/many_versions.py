"""What a history of small appends costs at 200 versions and at 2,000, beside pylance.

python benches/many_versions.py [--versions 200]    (with a release build of the Python package)
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import lance
import pyarrow as pa

import colfmt

ROWS = pa.table({"id": range(100), "text": [str(row) for row in range(100)]})

# By what they show, the steps that run in turn on one table.
Steps = dict[str, Callable[[], object]]


def ours(path: Path, versions: int) -> Steps:
    table = colfmt.Table.create(path, ROWS)
    return {
        "all appends": lambda: [table.append(ROWS) for _ in range(versions - 2)],
        "one more": lambda: table.append(ROWS),
        "open": lambda: colfmt.dataset(path).num_rows,
        "log": table.log,
        "cleanup of none": lambda: table.cleanup("7d"),
        "cleanup of all": lambda: table.cleanup("0s"),
    }


def pylance(path: Path, versions: int) -> Steps:
    table = lance.write_dataset(ROWS, path)

    def append(times: int) -> None:
        for _ in range(times):
            table.insert(ROWS)

    return {
        "all appends": lambda: append(versions - 2),
        "one more": lambda: append(1),
        "open": lambda: lance.dataset(path).count_rows(),
        "log": table.versions,
        "cleanup of none": lambda: table.cleanup_old_versions(timedelta(days=7)),
        "cleanup of all": lambda: table.cleanup_old_versions(timedelta(0)),
    }


def milliseconds(tool: Callable[[Path, int], Steps], versions: int) -> dict[str, float]:
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, step in tool(Path(folder) / "t.lance", versions).items():
            start = time.perf_counter()
            step()
            times[name] = (time.perf_counter() - start) * 1000
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=int, default=200, help="the shorter history")
    few = parser.parse_args().versions
    print(f"| Tool | Step | {few:,} versions, ms | {10 * few:,} versions, ms | Growth |")
    print("| --- | --- | ---: | ---: | ---: |")
    for name, tool in [("colfmt", ours), ("pylance", pylance)]:
        short, long = (milliseconds(tool, versions) for versions in (few, 10 * few))
        for step, took in short.items():
            print(
                f"| {name} | {step} | {took:,.1f} | {long[step]:,.1f} | {long[step] / took:.0f} |"
            )


if __name__ == "__main__":
    main()
