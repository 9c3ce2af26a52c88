"""The same table as other writers and other settings store it, for `engines.py`."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import duckdb
import lance
import polars as pl
import pyarrow.parquet as pq

import colfmt

FOLDER = Path(__file__).parent.parent / "target" / "bench-layouts"
TINY_GROUP_ROWS = 20
# A footer of some tens of megabytes.
TINY_CHUNKS = 100_000
PARTITIONS = 100
FILES_IN_PARTITION = 20
DELTA_COMMITS = 16


def by_parquet_crate(source: Path, out: Path) -> None:
    from datafusion import SessionConfig, SessionContext

    session = SessionContext(SessionConfig().with_target_partitions(1))
    session.read_parquet(source).write_parquet(out, compression="snappy")


def in_one_group(source: Path, out: Path) -> None:
    table = pq.read_table(source)
    pq.write_table(table, out, row_group_size=len(table))


def in_tiny_groups(source: Path, out: Path) -> None:
    table = pq.read_table(source)
    rows = TINY_CHUNKS // table.num_columns * TINY_GROUP_ROWS
    pq.write_table(table.slice(0, rows), out, row_group_size=TINY_GROUP_ROWS)


def in_small_files(source: Path, out: Path) -> None:
    """The first quarter of the rows."""
    table = pq.read_table(source)
    files = PARTITIONS * FILES_IN_PARTITION
    rows = len(table) // 4 // files
    for number in range(files):
        folder = out / f"shard={number // FILES_IN_PARTITION}"
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(number * rows, rows), folder / f"part-{number:04}.parquet")


def by_deltalake(source: Path, out: Path) -> None:
    from deltalake import write_deltalake

    table = pq.read_table(source)
    rows = -(-len(table) // DELTA_COMMITS)
    for first in range(0, len(table), rows):
        write_deltalake(out, table.slice(first, rows), mode="append")


def by_vortex(source: Path, out: Path) -> None:
    import vortex

    vortex.io.write(pq.read_table(source), str(out))


def first_third(source: Path) -> pl.DataFrame:
    return pl.read_parquet(source, n_rows=pq.read_metadata(source).num_rows // 3)


# Each writer keeps its own defaults, the codec included. DataFusion's writer is the parquet crate.
LAYOUTS: dict[str, Callable[[Path, Path], object]] = {
    "polars": lambda source, out: pl.read_parquet(source).write_parquet(out),
    "duckdb": lambda source, out: duckdb.read_parquet(str(source)).write_parquet(str(out)),
    "parquet-crate": by_parquet_crate,
    "one-group": in_one_group,
    "tiny-groups": in_tiny_groups,
    "colfmt": lambda source, out: colfmt.write(colfmt.dataset(source), out, profile="scan"),
    "random-access": lambda source, out: colfmt.write(
        colfmt.dataset(source), out, profile="random-access"
    ),
}
# These are not one Parquet file. The name is also the extension.
FORMATS: dict[str, Callable[[Path, Path], object]] = {
    "lance": lambda source, out: lance.write_dataset(pq.read_table(source), out),
    "small-files": in_small_files,
    "delta": by_deltalake,
    "vortex": by_vortex,
    "csv": lambda source, out: first_third(source).write_csv(out),
    "jsonl": lambda source, out: first_third(source).write_ndjson(out),
}


def made(path: Path, write: Callable[[Path], object], anew: bool = False) -> Path:
    """`path`, which is written unless it exists. An interrupted write leaves nothing there."""
    if anew or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            write(partial)
            if path.is_dir():
                shutil.rmtree(path)
            partial.replace(path)
    return path


@cache
def rewritten(source: Path, layout: str) -> Path:
    """`source` in that layout. It is kept for the next time, unless colfmt wrote it."""
    name = f"{source.stem}.{layout if layout in FORMATS else 'parquet'}"
    # The size keeps apart the tables of different folders and scales.
    path = FOLDER / f"{source.stem}-{source.stat().st_size}" / layout / name
    write = (LAYOUTS | FORMATS)[layout]
    return made(path, lambda out: write(source, out), anew=layout in ["colfmt", "random-access"])
