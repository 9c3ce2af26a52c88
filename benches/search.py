"""Recall against queries a second, and the time to build an index, beside pylance and FAISS.

pip install crates/colfmt-python -r benches/requirements.txt && python benches/search.py
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import faiss
import lance
import numpy as np
from tables import embeddings, vector_table

import colfmt

K = 10
GOAL = 0.95
KINDS: dict[Literal["ivf-pq", "hnsw"], str] = {"ivf-pq": "IVF_PQ", "hnsw": "IVF_HNSW_SQ"}

Settings = dict[str, int]


class Contestant(NamedTuple):
    build_seconds: float
    # The ids of the rows that are nearest to a query.
    search: Callable[..., np.ndarray]
    # Within a ladder, each step costs more than the one before.
    ladders: list[list[Settings]]


class Point(NamedTuple):
    settings: Settings
    recall: float
    rate: float


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write_table(path: Path, vectors: np.ndarray) -> Any:
    return lance.write_dataset(vector_table(vectors), path, mode="overwrite")


def ladders(name: str, steps: list[int], other: str, values: list[int]) -> list[list[Settings]]:
    return [[{name: step, other: value} for step in steps] for value in values]


PROBES = [4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64]
EFS = [20, 30, 40, 50, 60, 80, 100, 140, 200]


def our_search(path: Path) -> Callable[..., np.ndarray]:
    search = partial(colfmt.dataset(path).search, "vector", k=K, columns=["id"])
    return lambda query, **settings: search(query, **settings).to_numpy("id")


def ours(kind: Literal["ivf-pq", "hnsw"], vectors: np.ndarray, folder: Path) -> Contestant:
    path = folder / f"colfmt-{kind}.lance"
    write_table(path, vectors)
    build = seconds(lambda: colfmt.table(path).create_index("vector", kind))
    if kind == "hnsw":
        return Contestant(build, our_search(path), ladders("ef", EFS, "refine", [1, 2]))
    return Contestant(build, our_search(path), ladders("probes", PROBES, "refine", [2, 3]))


def pylance(kind: Literal["ivf-pq", "hnsw"], vectors: np.ndarray, folder: Path) -> Contestant:
    """With its default partitions. Its default of half as many pieces needs far more refinement."""
    path, note = folder / f"pylance-{kind}.lance", folder / f"pylance-{kind}.json"
    if not note.exists():
        create = partial(write_table(path, vectors).create_index, "vector", KINDS[kind])
        options = {"num_sub_vectors": vectors.shape[1] // 8} if kind == "ivf-pq" else {}
        note.write_text(json.dumps(seconds(partial(create, **options))))
    table = lance.dataset(path)

    def search(query: np.ndarray, **settings: int) -> np.ndarray:
        nearest = {"column": "vector", "q": query, "k": K} | settings
        return np.asarray(table.to_table(["id", "_distance"], nearest=nearest)["id"])

    steps = ladders("nprobes", PROBES[:8], "refine_factor", [3, 5, 10])
    if kind == "hnsw":
        steps = [[{"ef": ef} for ef in EFS], *ladders("ef", EFS, "refine_factor", [2])]
    return Contestant(json.loads(note.read_text()), search, steps)


def in_faiss(kind: Literal["ivf-pq", "hnsw"], vectors: np.ndarray, _: Path) -> Contestant:
    """All in memory, with colfmt's own parameters: 4-bit fast-scan codes, or a graph over bytes."""
    rows, width = vectors.shape
    layout = "HNSW16,SQ8" if kind == "hnsw" else f"IVF{int(rows**0.5)},PQ{width // 2}x4fsr"
    index = faiss.index_factory(width, f"{layout},RFlat")
    faiss.omp_set_num_threads(os.cpu_count() or 1)
    build = seconds(lambda: (index.train(vectors[:: max(rows // 20_000, 1)]), index.add(vectors)))
    # For one query at a time, more threads only wait for each other.
    faiss.omp_set_num_threads(1)
    current: Settings = {}

    def search(query: np.ndarray, **settings: int) -> np.ndarray:
        if settings != current:
            current.update(settings)
            for name, value in settings.items():
                faiss.ParameterSpace().set_index_parameter(index, name, value)
        return np.asarray(index.search(query[None], K)[1][0])

    if kind == "hnsw":
        return Contestant(build, search, ladders("efSearch", EFS, "k_factor_rf", [1, 2]))
    return Contestant(build, search, ladders("nprobe", PROBES, "k_factor_rf", [2, 3, 5]))


class Trial(NamedTuple):
    queries: np.ndarray
    truth: np.ndarray

    def measure(self, search: Callable[..., np.ndarray], settings: Settings) -> Point:
        """One query at a time. The first pass warms caches, and gives the recall."""

        def run() -> list[np.ndarray]:
            return [search(query, **settings) for query in self.queries]

        hits = sum(np.isin(*pair).sum() for pair in zip(self.truth, run(), strict=True))
        recall = hits / self.truth.size
        best = min(seconds(run) for _ in range(3 if recall >= GOAL else 1))
        return Point(settings, recall, len(self.queries) / best)

    def curve(self, contestant: Contestant) -> Iterator[Point]:
        """Its defaults, and each ladder up to the goal."""
        yield self.measure(contestant.search, {})
        for ladder in contestant.ladders:
            for settings in ladder:
                yield (point := self.measure(contestant.search, settings))
                if point.recall >= GOAL:
                    break


def show(name: str, point: Point) -> None:
    print(
        f"{name:16} recall {point.recall:.3f} {point.rate:7.0f}/s  {point.settings or 'defaults'}"
    )


def race(
    kind: Literal["ivf-pq", "hnsw"], vectors: np.ndarray, trial: Trial, folder: Path
) -> list[str]:
    builders = {"colfmt": ours, "pylance": pylance, "FAISS": in_faiss}
    outcomes = {}
    for name, build in builders.items():
        contestant = build(kind, vectors, folder)
        points = list(trial.curve(contestant))
        for point in points:
            show(f"{name} {kind}", point)
        good = [point for point in points if point.recall >= GOAL]
        fastest = (
            max(good, key=lambda it: it.rate) if good else max(points, key=lambda it: it.recall)
        )
        outcomes[name] = contestant.build_seconds, fastest
    show("colfmt, theirs", trial.measure(our_search(folder / f"pylance-{kind}.lance"), {}))
    our_build, our_point = outcomes["colfmt"]
    return [
        f"| {kind} | {name} | {point.recall:.3f} | {point.rate:.0f}"
        f" | {our_point.rate / point.rate:.2f} | {build:.1f} | {build / our_build:.2f} |"
        for name, (build, point) in outcomes.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help="ivf-pq, hnsw or both")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder that keeps pylance's indexes for reuse")
    options = parser.parse_args()
    vectors = embeddings(options.rows, options.width, seed=5)
    queries = embeddings(options.queries, options.width, seed=1000)
    trial = Trial(queries, np.array([np.argpartition(vectors @ -q, K)[:K] for q in queries]))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        lines = [line for kind in options.kinds for line in race(kind, vectors, trial, folder)]
    print("\n| Index | Tool | Recall | Queries a second | Ratio | Seconds to build | Ratio |")
    print("| --- " * 7 + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
