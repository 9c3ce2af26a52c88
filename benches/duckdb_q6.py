"""TPC-H's query 6 in DuckDB: on a Parquet file itself, and through colfmt's pyarrow dataset.

python benches/duckdb_q6.py target/bench-files/lineitem_snappy.parquet

Each run opens the file anew. The two take turns, and the best run of each counts.
"""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable

import duckdb

import colfmt

QUERY = """
SELECT sum(l_extendedprice * l_discount) FROM lineitem
WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Times TPC-H's query 6 with and without colfmt.")
    parser.add_argument("file", help="a Parquet file of TPC-H's table lineitem")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    database = duckdb.connect()
    tables: dict[str, Callable[[], object]] = {
        "DuckDB alone": lambda: database.read_parquet(arguments.file),
        "over colfmt": lambda: colfmt.dataset(arguments.file).to_pyarrow_dataset(),
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in tables}
    answers = []
    for _ in range(arguments.rounds):
        for name, open_table in tables.items():
            started = time.perf_counter()
            processor = time.process_time()
            database.register("lineitem", open_table())
            answers.append(database.sql(QUERY).fetchall()[0][0])
            runs[name].append((time.perf_counter() - started, time.process_time() - processor))
    # A sum of floats depends a little on their order.
    if not all(math.isclose(answer, answers[0]) for answer in answers):
        raise SystemExit(f"the answers differ: {set(answers)}")
    for name, times in runs.items():
        elapsed, processor = min(times)
        print(f"{name:14}{elapsed * 1e3:8.1f} ms{processor * 1e3:8.1f} ms of processor time")


if __name__ == "__main__":
    main()
