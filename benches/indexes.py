"""The time to build each index, its size, and the time of look-ups through it, beside pylance.

pip install crates/colfmt-python -r benches/requirements.txt && python benches/indexes.py
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import lance
import pyarrow as pa
from full_text import ENGINES, Search, word_pairs
from tables import Tables

import colfmt

LANCE_NAMES: dict[str, Any] = {"btree": "BTREE", "bitmap": "BITMAP", "label-list": "LABEL_LIST"}
COLUMNS = ["id", "price"]


class Case(NamedTuple):
    kind: Any
    column: str
    filters: list[str]
    # Whether the matching rows are only counted.
    counts: bool = False


class Result(NamedTuple):
    build_seconds: float
    size: int
    query_seconds: float
    rows: int


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def index_size(path: Path, build: Callable[[], object]) -> int:
    """The bytes of the index files that `build` adds."""
    before = set(path.glob("_indices/*/*"))
    build()
    return sum(file.stat().st_size for file in set(path.glob("_indices/*/*")) - before)


def scalar_table(scale: float) -> pa.Table:
    tables = Tables(scale)
    rows = tables.events()

    def named(prefix: str, different: int, count: int) -> pa.Array:
        names = pa.array([f"{prefix}{i}" for i in range(different)])
        return names.take(tables.rng.integers(different, size=count))

    tags = tables.lists(len(rows), range(4), lambda count: named("tag", 2000, count))
    rows = rows.append_column("email", named("someone@example.org/", len(rows), len(rows)))
    return rows.append_column("tags", tags)


def scalar_cases() -> Iterator[Case]:
    yield Case("btree", "user_id", [f"user_id = {i}" for i in range(100)])
    yield Case("btree", "email", [f"email = 'someone@example.org/{i}'" for i in range(100)])
    yield Case("bitmap", "age", [f"age = {i}" for i in range(18, 38)], counts=True)
    yield Case("bitmap", "country", ["country = 'KR'", "country IS NULL"], counts=True)
    yield Case("label-list", "tags", [f"array_has_any(tags, ['tag{i}'])" for i in range(20)])


def measure_scalar(engine: str, case: Case, path: Path, repeats: int) -> Result:
    def build() -> None:
        if engine == "colfmt":
            colfmt.table(path).create_index(case.column, case.kind, progress=False)
        else:
            lance.dataset(path).create_scalar_index(case.column, LANCE_NAMES[case.kind])

    size = index_size(path, build)
    build_seconds = least_seconds(build, repeats)
    ours, theirs = colfmt.dataset(path), lance.dataset(path)

    def find(where: str) -> int:
        if engine == "colfmt":
            scan = ours.scan(COLUMNS, filter=where)
            return scan.count() if case.counts else len(pa.table(scan))
        return theirs.count_rows(where) if case.counts else len(theirs.to_table(COLUMNS, where))

    def find_all() -> int:
        return sum(map(find, case.filters))

    rows = find_all()
    return Result(build_seconds, size, least_seconds(find_all, repeats) / len(case.filters), rows)


def report(name: str, ours: Result, theirs: Result) -> None:
    assert ours.rows == theirs.rows, f"{name}: {ours.rows} rows, but pylance finds {theirs.rows}"
    cells = [
        f"{ours.build_seconds:.2f} / {theirs.build_seconds:.2f}",
        f"{ours.size:,} / {theirs.size:,}",
        f"{1000 * ours.query_seconds:.2f} / {1000 * theirs.query_seconds:.2f}",
    ]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def scalar(folder: Path, scale: float, repeats: int) -> None:
    source, path = folder / "events.lance", folder / "t.lance"
    lance.write_dataset(scalar_table(scale), source)
    print("| colfmt / pylance | Build (s) | Size (bytes) | Query (ms) |\n| --- | --- | --- | --- |")
    for case in scalar_cases():
        results = []
        for engine in ["colfmt", "pylance"]:
            shutil.copytree(source, path, copy_function=lambda old, new: Path(new).hardlink_to(old))
            results.append(measure_scalar(engine, case, path, repeats))
            shutil.rmtree(path)
        report(f"`{case.kind}` of `{case.column}`", *results)


def full_text(folder: Path, scale: float, repeats: int) -> None:
    rows, source, path = Tables(scale).text(), folder / "text.lance", folder / "t.lance"
    lance.write_dataset(rows, source)
    pairs = word_pairs(rows)

    def milliseconds(search: Search, queries: list[str], is_phrase: bool) -> str:
        def find_all() -> None:
            assert all(search(words, is_phrase) for words in queries), "a query found no row"

        find_all()
        return f"{1000 * least_seconds(find_all, repeats) / len(queries):.3f}"

    kinds = [f"{name.capitalize()} {kind} (ms)" for kind in ["words", "phrase"] for name in pairs]
    print("| Full text | Build (s) | Size (bytes) |", " | ".join(kinds), "|\n|" + " --- |" * 7)
    for positions, (name, make) in product([False, True], ENGINES.items()):
        engine = make(source, path)
        engine.build(positions)
        files = [file for file in engine.index_folder.rglob("*") if file.is_file()]
        size = sum(file.stat().st_size for file in files)
        seconds = least_seconds(partial(engine.build, positions), repeats)
        search = engine.open()
        cells = [f"{name}{', with positions' * positions}", f"{seconds:.2f}", f"{size:,}"]
        for is_phrase, queries in product([False, True], pairs.values()):
            can_search = positions or not is_phrase or name == "colfmt"
            cells.append(milliseconds(search, queries, is_phrase) if can_search else "")
        print("|", " | ".join(cells), "|", flush=True)
        shutil.rmtree(path)


PARTS = {"scalar": scalar, "full-text": full_text}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="by default, all parts")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual rows")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), arguments.scale, arguments.repeats)


if __name__ == "__main__":
    main()
