"""Indexes: what is said of one, and the progress of building it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeAlias

Metric: TypeAlias = Literal["l2", "cosine", "dot"]
IndexType: TypeAlias = Literal[
    "ivf-pq",
    "hnsw",
    "ivf-flat",
    "ivf-sq",
    "hnsw-flat",
    "hnsw-pq",
    "btree",
    "bitmap",
    "label-list",
    "full-text",
]
Report: TypeAlias = Callable[[str, int, int], object]
Progress: TypeAlias = bool | Report | None

_BAR_WIDTH = 30


@dataclass(frozen=True, slots=True)
class IndexInfo:
    """An index as of one version of its table.

    `type` is as `create_index` takes it if colfmt uses the index, and otherwise Lance's name.
    `recall` is known right after training: the share of the ten nearest rows that searches found.

    >>> index = table.create_index("vector", type="hnsw")
    >>> index.name, index.rows_indexed
    ('vector_idx', 3)
    """

    version: int
    name: str
    column: str
    type: str
    metric: str | None
    rows_indexed: int
    rows_unindexed: int
    recall: float | None


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    """The function that is to hear of progress. A bar is wiped afterwards."""
    if progress is None:
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        progress = is_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not isinstance(progress, bool):
        yield progress
        return
    shown = ""

    def draw(stage: str, done: int, total: int) -> None:
        nonlocal shown
        share = done / max(total, 1)
        line = f"{stage:9} [{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%}"
        if line != shown:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            shown = line

    try:
        yield draw if progress else None
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
