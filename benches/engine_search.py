"""Builds and tunes the vector indexes that `engines.py` races, and searches them."""

from __future__ import annotations

import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from tables import VECTOR_WIDTH, embeddings

K = 10
RECALL = 0.97
QUERIES = 1000
EFFORTS = [*range(2, 100, 2), *range(100, 500, 10)]

Kind = Literal["ivf-pq", "hnsw"]
Settings = dict[str, int]
# Gives the ids of the nearest rows, in a line for each query.
Search = Callable[[np.ndarray], np.ndarray]


def queries(batch: int) -> np.ndarray:
    """Batch 0 is for tuning."""
    return embeddings(QUERIES, VECTOR_WIDTH, seed=1000 + batch)


def open_colfmt(path: str, settings: Settings) -> Search:
    import colfmt

    search: Callable[..., colfmt.Batch] = colfmt.dataset(path).search
    options = {"k": K, "columns": ["id"], **settings}
    return lambda batch: search("vector", batch, **options).to_numpy("id").reshape(-1, K)


def open_faiss(path: str, settings: Settings) -> Search:
    import faiss

    index = faiss.read_index(path)
    for name, value in settings.items():
        faiss.ParameterSpace().set_index_parameter(index, name, value)
    return lambda batch: index.search(batch, K)[1]


def faiss_recipes(kind: Kind, rows: int) -> Iterator[tuple[str, list[list[Settings]]]]:
    """Each with its ladders. Within a ladder, each step costs more than the one before."""
    if kind == "hnsw":
        yield "HNSW32,SQ8", [[{"efSearch": ef} for ef in EFFORTS]]
        return
    ladders = [[{"nprobe": n, "k_factor_rf": factor} for n in EFFORTS] for factor in (3, 4, 6)]
    # Fast-scan codes of the vectors, and of their residuals.
    for codes in ["4fs", "4fsr"]:
        yield f"IVF{int(rows**0.5)},PQ{VECTOR_WIDTH // 2}x{codes},RFlat", ladders


def build_faiss(recipe: str, vectors: np.ndarray, out: Path) -> None:
    import faiss

    index = faiss.index_factory(VECTOR_WIDTH, recipe)
    index.train(vectors[:50_000])
    index.add(vectors)
    faiss.write_index(index, str(out))


class Tuner:
    """Tries settings on queries that no timed run gets."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.queries = queries(0)
        scores = (part @ vectors.T for part in np.array_split(self.queries, 10))
        self.truth = np.concatenate([np.argpartition(-part, K)[:, :K].copy() for part in scores])

    def recall(self, search: Search) -> float:
        found = search(self.queries)
        return float((found[:, None, :] == self.truth[:, :, None]).any(axis=2).mean())

    def fastest(
        self, opener: Callable[[str, Settings], Search], ladders: list[tuple[str, list[Settings]]]
    ) -> tuple[str, Settings]:
        """The fastest index and settings, among each ladder's first step that has the recall."""
        good = []
        for path, ladder in ladders:
            for settings in ladder:
                search = opener(path, settings)
                if (recall := self.recall(search)) >= RECALL:
                    seconds = min(timeit.repeat(partial(search, self.queries), number=1, repeat=3))
                    good.append((seconds, recall, path, settings))
                    break
        if not good:
            sys.exit(f"no setting gives {ladders[0][0]} a recall of {RECALL}")
        _, recall, path, settings = min(good, key=lambda it: it[0])
        print(f"{Path(path).name}: recall {recall:.3f}, {settings or 'defaults'}", file=sys.stderr)
        return path, settings
