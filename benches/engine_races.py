"""The races of `engines.py`: who runs in each, and on which files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import engine_search as search
import pyarrow.parquet as pq
from engine_layouts import FOLDER, made, rewritten
from engine_tasks import Task
from tables import FILES, VECTOR_WIDTH, VECTORS, embeddings, vector_table, write_file

import colfmt

SHAPES = ["events_snappy", "nested_snappy", "text_zstd", "embeddings_snappy"]
WRITTEN = ["lineitem_snappy", "events_snappy", "nested_snappy", "text_zstd"]
Q6 = (
    "l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'"
    " AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"
)
ID_RANGE = "id BETWEEN 4000000 AND 4010000"
QUERIES = [
    ("TPC-H Q6", "lineitem_snappy", ["l_extendedprice", "l_discount"], Q6),
    ("two strings", "lineitem_snappy", None, "l_shipmode = 'AIR' AND l_returnflag = 'R'"),
    ("one user", "events_snappy", None, "user_id = 777 AND country = 'KR'"),
    ("a range of ids", "events_snappy", None, ID_RANGE),
]

# By engine.
Tasks = dict[str, Task]


@dataclass(frozen=True)
class Files:
    """The tables in a folder. One that is missing is made, with `scale` times its usual rows."""

    folder: Path
    scale: float
    default_layout: str | None

    def path(self, name: str, layout: str | None = None) -> str:
        path = made(self.folder / f"{name}.parquet", partial(write_file, name, self.scale))
        layout = layout or self.default_layout
        return str(rewritten(path, layout) if layout else path)


@dataclass(frozen=True)
class Kind:
    """Races by title. Each makes its files only when it is called."""

    title: str
    races: dict[str, Callable[[Files], Tasks]]
    # Whether it times the first run of a process.
    fresh: bool = False


def alike(task: Task, peers: str) -> Tasks:
    return dict.fromkeys(["colfmt", *peers.split()], task)


def scan(peers: str, layout: str | None, name: str, files: Files) -> Tasks:
    columns = None
    if name == "wide_snappy":
        columns = pq.read_schema(files.path(name)).names[::400]
    return alike(Task("read", files.path(name, layout), columns), peers)


def query(name: str, columns: list[str] | None, where: str, files: Files) -> Tasks:
    return alike(Task("read", files.path(name), columns, where), "polars duckdb datafusion")


def events_in(layout: str, peers: str, where: str | None, files: Files) -> Tasks:
    return alike(Task("read", files.path("events_snappy", layout), where=where), peers)


def same_file(kind: str, peers: str, layout: str | None, name: str, files: Files) -> Tasks:
    return alike(Task(kind, files.path(name, layout)), peers)


def own_files(kind: str, layouts: dict[str, str], name: str, files: Files) -> Tasks:
    return {engine: Task(kind, files.path(name, layout)) for engine, layout in layouts.items()}


def convert(name: str, layout: str | None, key: str | None, files: Files) -> Tasks:
    return alike(Task("convert", files.path(name, layout), sort_by=key), "polars duckdb")


TUNED: dict[search.Kind, Tasks] = {}


def nearest(kind: search.Kind, files: Files) -> Tasks:
    """colfmt has its default settings, and FAISS the fastest that reach the recall."""
    if kind in TUNED:
        return TUNED[kind]
    vectors = embeddings(int(VECTORS * files.scale), VECTOR_WIDTH, seed=5)
    folder = FOLDER / f"{len(vectors)}-vectors"

    def build(out: Path) -> None:
        colfmt.write(vector_table(vectors), out)
        colfmt.table(out).create_index("vector", kind)

    def faiss_ladders() -> Iterator[tuple[str, list[search.Settings]]]:
        for recipe, ladders in search.faiss_recipes(kind, len(vectors)):
            path = made(folder / f"{recipe}.faiss", partial(search.build_faiss, recipe, vectors))
            yield from ((str(path), ladder) for ladder in ladders)

    tuner = search.Tuner(vectors)
    table = str(made(folder / f"{kind}.lance", build, anew=True))
    tuner.fastest(search.open_colfmt, [(table, [{}])])
    index, settings = tuner.fastest(search.open_faiss, list(faiss_ladders()))
    TUNED[kind] = {
        "colfmt": Task("search", table),
        "faiss": Task("search", index, settings=settings),
    }
    return TUNED[kind]


def on_each(names: list[str], title: str, race: Callable[..., Tasks], *arguments: object) -> Kind:
    return Kind(title, {FILES[name][0]: partial(race, *arguments, name) for name in names})


on_shapes = partial(on_each, SHAPES)
PYLANCE = {"colfmt": "random-access", "pylance": "lance"}
SEARCH = Kind(
    "1,000 vector queries",
    {"IVF_PQ": partial(nearest, "ivf-pq"), "HNSW": partial(nearest, "hnsw")},
)
KINDS = {
    "scan": on_each(list(FILES), "Full scan", scan, "polars pyarrow duckdb datafusion", None),
    "first": replace(on_shapes("A process's first scan", scan, "polars pyarrow", None), fresh=True),
    "foreign": Kind(
        "Files of DuckDB and Polars",
        {
            f"{FILES[name][0]}, by {writer}": partial(scan, "polars pyarrow", writer.lower(), name)
            for writer in ["DuckDB", "Polars"]
            for name in SHAPES
        },
    ),
    "filter": Kind("Filtered scan", {it[0]: partial(query, *it[1:]) for it in QUERIES}),
    "small-files": Kind(
        "2,000 small files",
        {
            "all": partial(events_in, "small-files", "polars duckdb", None),
            "one partition": partial(events_in, "small-files", "polars duckdb", "shard = 42"),
        },
    ),
    "delta": Kind(
        "Delta Lake scan",
        {
            "all": partial(events_in, "delta", "polars deltalake", None),
            "a range of ids": partial(events_in, "delta", "polars deltalake", ID_RANGE),
        },
    ),
    "take": on_shapes("1,000 rows of Parquet", same_file, "take", "polars pyarrow", None),
    "tuned": on_shapes("1,000 rows, random-access profile", own_files, "take", PYLANCE),
    "take-one": on_shapes("1,000 rows, one at a time", own_files, "take-one", PYLANCE),
    "lance-scan": on_shapes("Lance scan", same_file, "read", "pylance", "lance"),
    "lance-take": on_shapes("1,000 rows of Lance", same_file, "take", "pylance", "lance"),
    "vortex-scan": on_shapes(
        "Scan, against Vortex", own_files, "read", {"colfmt": "colfmt", "vortex": "vortex"}
    ),
    "vortex-take": on_shapes(
        "1,000 rows, against Vortex",
        own_files,
        "take",
        {"colfmt": "random-access", "vortex": "vortex"},
    ),
    "write": on_each(WRITTEN, "Writing Parquet", same_file, "write", "polars pyarrow duckdb", None),
    "convert": Kind(
        "Importing and sorting",
        {
            "lineitem, from CSV": partial(convert, "lineitem_snappy", "csv", None),
            "nested, from JSON Lines": partial(convert, "nested_snappy", "jsonl", None),
            "events, sorted by user": partial(convert, "events_snappy", None, "user_id"),
        },
    ),
    "search": SEARCH,
    "first-search": replace(SEARCH, title="A process's first 1,000 queries", fresh=True),
}
