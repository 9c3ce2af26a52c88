"""A filter on one shredded path, against the same filter on a plain column and against DuckDB.

pip install crates/colfmt-python && python benches/variant.py [--rows 20000000]

Each contestant opens the file and counts the matching rows. The values are random, so no statistics
help. The plain column holds the same values as the path, with a null where the path leads nowhere.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

import colfmt

RUNS = 7
# A name, the test of the path, the same of the plain column, and the first in DuckDB's spelling.
FILTERS = [
    ("integer =", "payload.user.id = 7", "user_id = 7", "payload.user.id::BIGINT = 7"),
    ("double >", "payload.price > 990", "price > 990", "payload.price::DOUBLE > 990"),
    ("string =", "payload.kind = 'kind 3'", "kind = 'kind 3'", "payload.kind::VARCHAR = 'kind 3'"),
]


def write_events(rows: int, folder: Path) -> Path:
    """One row in 97 has another shape."""
    source, path = folder / "json.parquet", folder / "events.parquet"
    duckdb.sql(f"""
        COPY (
            SELECT *, CASE WHEN user_id IS NULL
                THEN json_object('user', 'anonymous', 'price', price, 'kind', kind)
                ELSE json_object(
                    'user', json_object('id', user_id), 'price', price, 'kind', kind,
                    'session', hash(id, 3)::VARCHAR
                ) END AS payload
            FROM (
                SELECT i AS id, CASE WHEN i % 97 > 0 THEN (hash(i) % 5000)::BIGINT END AS user_id,
                    (hash(i, 1) % 10000000) / 10000 AS price, 'kind ' || hash(i, 2) % 20 AS kind
                FROM range({rows}) t(i)
            )
        ) TO '{source}'
    """)
    colfmt.write(colfmt.dataset(source, types={"payload": "variant"}), path)
    return path


def count(path: Path, where: str) -> int:
    return colfmt.dataset(path).scan(filter=where).count()


def count_with_duckdb(path: Path, where: str) -> int:
    [(rows,)] = duckdb.execute(f"SELECT count(*) FROM '{path}' WHERE {where}").fetchall()
    return int(rows)


def best(work: Callable[[], int]) -> tuple[float, int]:
    """The shortest time in milliseconds, and the result."""
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times) * 1000, result


def main() -> None:
    parser = argparse.ArgumentParser(description="Times filters on shredded paths.")
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = write_events(rows, Path(folder))
        print("| Filter | Path | Plain column | DuckDB | Path / plain | DuckDB / path |")
        print("| --- | --- | --- | --- | --- | --- |")
        for name, on_path, on_column, in_duckdb in FILTERS:
            ours, found = best(partial(count, path, on_path))
            plain, expected = best(partial(count, path, on_column))
            theirs, their_rows = best(partial(count_with_duckdb, path, in_duckdb))
            if not found == expected == their_rows:
                raise SystemExit(f"{name}: the counts differ: {found}, {expected}, {their_rows}")
            times = " | ".join(f"{ms:.1f} ms" for ms in (ours, plain, theirs))
            print(f"| {name} | {times} | {ours / plain:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
