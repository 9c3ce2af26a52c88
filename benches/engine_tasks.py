"""What each engine does in `engines.py`, which runs this file once for each contestant.

It is given a task and an engine. For every line on its input, it does the work and prints the
seconds and the rows. Whatever is read stays in memory until the clock has stopped.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

import engine_search as search
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

TAKEN_ROWS = 1000
COMMAND = os.environ.get("COLFMT", Path(__file__).parent.parent / "target/release/colfmt")
THREADS = len(os.sched_getaffinity(0))

Work = Callable[[], Sized]


@dataclass(frozen=True)
class Task:
    kind: str
    path: str
    columns: list[str] | None = None
    where: str | None = None
    sort_by: str | None = None
    settings: search.Settings = field(default_factory=dict)

    def sql(self, table: str | None = None) -> str:
        files = f"{self.path}/*/*.parquet" if Path(self.path).is_dir() else self.path
        source = table or "'" + files.replace("'", "''") + "'"
        where = f" WHERE {self.where}" if self.where else ""
        order = f" ORDER BY {self.sort_by}" if self.sort_by else ""
        return f"SELECT {', '.join(self.columns or ['*'])} FROM {source}{where}{order}"

    def codec(self) -> Any:
        return pq.read_metadata(self.path).row_group(0).column(0).compression.lower()


def taking(task: Task, take: Callable[[Any], Sized], rows: int) -> Work:
    """Each run takes other rows."""
    rng = np.random.default_rng(1)

    def draw() -> np.ndarray:
        return rng.choice(rows, min(rows, TAKEN_ROWS), replace=False)

    if task.kind == "take-one":
        return lambda: [take([row]) for row in draw().tolist()]
    return lambda: take(draw())


def searching(
    task: Task, opener: Callable[[str, search.Settings], search.Search]
) -> Iterator[Work]:
    """The first run also opens the index. Each run has other queries, as colfmt caches vectors."""
    opened = cache(partial(opener, task.path, task.settings))
    for batch in count(1):
        yield partial(lambda queries: opened()(queries), search.queries(batch))


def writing(write: Callable[[], object], out: Path) -> Work:
    def work() -> Sized:
        write()
        return range(pq.read_metadata(out).num_rows)

    return work


def run_quietly(command: list[str]) -> None:
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def with_colfmt(task: Task, out: Path) -> Work | Iterator[Work]:
    import colfmt

    if task.kind == "search":
        return searching(task, search.open_colfmt)
    if task.kind == "convert":
        order = ["--sort", task.sort_by] if task.sort_by else []
        command = [str(COMMAND), "convert", task.path, str(out), "--overwrite", *order]
        return writing(partial(run_quietly, command), out)
    if task.kind == "write":
        table, codec = pq.read_table(task.path), task.codec()
        return writing(lambda: colfmt.write(table, out, compression=codec, overwrite=True), out)
    if task.kind.startswith("take"):
        dataset = colfmt.dataset(task.path)
        return taking(task, lambda rows: pa.table(dataset.take(rows)), dataset.num_rows)
    return lambda: pa.table(
        colfmt.dataset(task.path).scan(columns=task.columns, filter=task.where, strings="view")
    )


def with_polars(task: Task, out: Path) -> Work:
    import polars as pl

    scans: dict[str, Callable[[str], pl.LazyFrame]] = {
        ".csv": partial(pl.scan_csv, try_parse_dates=True),
        ".jsonl": pl.scan_ndjson,
        ".delta": pl.scan_delta,
    }
    scan = partial(scans.get(Path(task.path).suffix, pl.scan_parquet), task.path)
    if task.kind == "convert":
        key = task.sort_by
        return writing(lambda: (scan().sort(key) if key else scan()).sink_parquet(out), out)
    if task.kind == "write":
        frame, codec = pl.read_parquet(task.path), task.codec()
        return writing(lambda: frame.write_parquet(out, compression=codec), out)
    if task.kind == "take":
        lazy, total = scan(), pq.read_metadata(task.path).num_rows
        return taking(task, lambda rows: lazy.select(pl.all().gather(rows)).collect(), total)
    conditions = [pl.sql_expr(task.where)] if task.where else [pl.lit(True)]
    columns = task.columns or ["*"]
    return lambda: scan().filter(conditions).select(columns).collect()


def with_pyarrow(task: Task, out: Path) -> Work:
    pa.set_cpu_count(THREADS)
    if task.kind == "write":
        table, codec = pq.read_table(task.path), task.codec()
        return writing(lambda: pq.write_table(table, out, compression=codec), out)
    if task.kind == "take":
        dataset = pyarrow.dataset.dataset(task.path)
        return taking(task, dataset.take, dataset.count_rows())
    return lambda: pq.read_table(task.path, columns=task.columns)


def with_duckdb(task: Task, out: Path) -> Work:
    import duckdb

    connection = duckdb.connect(config={"threads": THREADS})
    if task.kind == "convert":
        query = partial(connection.sql, task.sql())
        return writing(lambda: query().write_parquet(str(out), compression="zstd"), out)
    if task.kind == "write":
        table, codec = pq.read_table(task.path), task.codec()
        relation = connection.from_arrow(table)
        return writing(lambda: relation.write_parquet(str(out), compression=codec), out)
    return lambda: pa.table(connection.sql(task.sql()))


def with_datafusion(task: Task, _: Path) -> Work:
    from datafusion import SessionConfig, SessionContext

    config = SessionConfig().with_target_partitions(THREADS)
    config = config.set("datafusion.execution.parquet.pushdown_filters", "true")
    session = SessionContext(config).enable_url_table()
    return lambda: session.sql(task.sql()).to_arrow_table()


def with_pylance(task: Task, _: Path) -> Work:
    import lance

    if task.kind.startswith("take"):
        table = lance.dataset(task.path)
        return taking(task, table.take, table.count_rows())
    return lambda: lance.dataset(task.path).to_table()


def with_deltalake(task: Task, _: Path) -> Work:
    from deltalake import DeltaTable, QueryBuilder

    def work() -> Any:
        session = QueryBuilder().register("events", DeltaTable(task.path))
        return pa.table(session.execute(task.sql("events")))

    return work


def with_vortex(task: Task, _: Path) -> Work:
    import vortex

    if task.kind == "read":
        return lambda: vortex.open(task.path).to_arrow().read_all()
    file = vortex.open(task.path)

    def take(rows: np.ndarray) -> Any:
        # It asks for ascending rows, and is not made to put them back in order.
        ascending = vortex.array(pa.array(np.sort(rows).astype(np.uint64)))
        return file.scan(indices=ascending).read_all().to_arrow_table()

    return taking(task, take, len(file))


def with_faiss(task: Task, _: Path) -> Iterator[Work]:
    import faiss

    faiss.omp_set_num_threads(THREADS)
    return searching(task, search.open_faiss)


ENGINES: dict[str, Callable[[Task, Path], Work | Iterator[Work]]] = {
    "colfmt": with_colfmt,
    "polars": with_polars,
    "pyarrow": with_pyarrow,
    "duckdb": with_duckdb,
    "datafusion": with_datafusion,
    "pylance": with_pylance,
    "deltalake": with_deltalake,
    "vortex": with_vortex,
    "faiss": with_faiss,
}


def main() -> None:
    task, engine = Task(**json.loads(sys.argv[1])), ENGINES[sys.argv[2]]
    # Writing to a disk would time the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        prepared = engine(task, Path(folder, "out.parquet"))
        runs = prepared if isinstance(prepared, Iterator) else repeat(prepared)
        print("ready", flush=True)
        for _, work in zip(sys.stdin, runs, strict=False):
            start = time.perf_counter()
            result = work()
            seconds, rows = time.perf_counter() - start, len(result)
            del result
            print(seconds, rows, flush=True)


if __name__ == "__main__":
    main()
