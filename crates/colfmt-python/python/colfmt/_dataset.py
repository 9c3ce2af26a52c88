"""Datasets and scans."""

from __future__ import annotations

import json
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias

from . import _native
from ._arguments import (
    Place,
    as_list,
    at_least,
    checked_size,
)
from ._arrow import Rereadable
from ._blob import Blob
from ._index import Metric
from ._native import Batch, BatchStream, Schema
from ._pickling import Handle, Recipe
from ._search import Match, TextPart, Tokenizer, VectorPart, column_and_query
from ._sql import Columns, Filter, Params, Sql

if TYPE_CHECKING:
    import polars
    import pyarrow.dataset
    from numpy.typing import NDArray

    from ._loader import Loader
    from ._torch import TorchDataset

Format: TypeAlias = Literal["arrow", "numpy"]
Strings: TypeAlias = Literal["offsets", "view"] | None


class Dataset(Rereadable, Handle[_native.Dataset]):
    """Files that are read as one table; see `colfmt.dataset`.

    Any number of threads may read it at once. Its pickle names the files, or holds those that were
    given as bytes. It holds a store's keys only on its way to a worker of `multiprocessing`.

    >>> dataset = colfmt.dataset("posts.parquet")
    >>> pa.table(dataset.take([2, 0, 2], columns=["id"])).to_pydict()
    {'id': [3, 1, 3]}
    """

    __slots__ = ()

    @property
    def schema(self) -> Schema:
        """The columns of all files, then the partition keys."""
        return self._native.schema()

    @property
    def num_rows(self) -> int:
        """How many rows there are. It reads nothing."""
        return self._native.num_rows()

    @property
    def files(self) -> list[str]:
        """The paths or URLs of the files, in the order of their rows."""
        return self._native.files()

    @property
    def version(self) -> int | None:
        """The number of the version, if this is one table."""
        return self._native.version()

    def scan(
        self,
        columns: Columns = None,
        filter: Filter | None = None,
        limit: int | None = None,
        batch_size: int | None = None,
        threads: int | None = None,
        strings: Strings = None,
        *,
        dictionaries: Sequence[str] = (),
        params: Params = None,
    ) -> Scan:
        """Some of the rows and columns. Nothing is read until the scan is.

        Args:
            columns: Names, such as `text` or `meta.source`, or positions; by default all. `_rownum`
                is each row's number. A dict has the SQL of each column: `{"total": "price * qty"}`,
                in which `"*": "*"` stands for all the dataset's.
            filter: The text of an SQL `WHERE` clause, or a pyarrow or Polars expression.
            limit: The most rows in all.
            batch_size: The most rows in a batch; by default 8,192.
            threads: How many threads decode; by default one for each core.
            strings: The layout of strings and binary values. By default they have offsets, unless
                their file declares views.
            dictionaries: Columns to give as dictionaries.
            params: The value of each `$name` in the SQL.
        """
        at_least(0, limit=limit)
        at_least(1, batch_size=batch_size, threads=threads)
        sql = Sql(params)
        where = sql.optional_filter(filter, lambda: self)
        native = self._native.scan(
            sql.columns(columns), where, limit, batch_size, threads, strings, as_list(dictionaries)
        )
        # A mistake is raised here, rather than inside the library that reads the scan.
        native.schema()
        return Scan(native)

    def take(
        self,
        rows: Iterable[SupportsIndex],
        columns: Columns = None,
        *,
        strings: Strings = None,
        params: Params = None,
    ) -> Batch:
        """The rows with these numbers, in this order and with any repeats, as one batch.

        `rows` is a list, a range, an array or a tensor of integers. For more than one batch can
        hold, use `Scan.take`.
        """
        picked = None if columns is None and params is None else Sql(params).columns(columns)
        return self._native.scan(picked, None, None, None, None, strings, []).take_batch(rows)

    def loader(
        self,
        batch_size: int = 64,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        filter: Filter | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        memory_limit: int | str = "512MiB",
        *,
        format: Format = "arrow",
        shuffle: Literal["full", "windows"] | bool = "full",
        drop_last: bool = True,
        rows: Iterable[SupportsIndex] | None = None,
        scratch: Place | None = None,
        nulls: Literal["error", "mask"] = "error",
        params: Params = None,
    ) -> Loader:
        """The rows in a seeded random order, in batches of one size, for training.

        In an epoch no row comes twice across all ranks, and every rank gets as many batches. All
        ranks need the same rows, `seed`, `batch_size` and `shuffle`.

        Args:
            batch_size: The rows of every batch.
            columns: Names, or a dict of names and SQL, as for `scan`; by default all.
            filter: As for `scan`. Its rows are counted at once.
            seed: What the order is drawn from.
            rank: Which of the loaders that divide each epoch this is; by default 0, or the rank
                in `torch.distributed`.
            world_size: How many loaders divide each epoch; by default 1. It must be given under
                `torch.distributed`.
            threads: How many threads decode; by default one for each core.
            memory_limit: What a process may hold while it iterates: bytes, or a size such as
                `2GiB`.
            format: Whether batches are `Batch`es, or dicts of NumPy arrays.
            shuffle: `full` is a uniformly random order, for which the rows may be staged on a
                local disk. `windows` mixes only rows that are in memory together. `False` is the
                order of the files.
            drop_last: Whether to drop the rows that do not fill a last batch for every rank.
            rows: Only the rows with these numbers, as from `random_split`.
            scratch: The local folder for staging; by default `TMPDIR`, or `/var/tmp`.
            nulls: Whether a null number in a NumPy batch is an error, or masked.
            params: The value of each `$name` in the SQL.
        """
        from . import _ranks
        from ._loader import Loader

        at_least(0, seed=seed, rank=rank)
        at_least(1, batch_size=batch_size, world_size=world_size, threads=threads)
        orders = {"full": "full", "windows": "windows", True: "full", False: "none"}
        if shuffle not in orders:
            raise ValueError(f'shuffle is "full", "windows" or False, not {shuffle!r}')
        if format not in ("arrow", "numpy"):
            raise ValueError(f'format is "arrow" or "numpy", not {format!r}')
        masks_nulls = _masks_nulls(nulls)
        _ranks.check_world_size(world_size)
        sql = Sql(params)
        settings = {
            "batch_size": batch_size,
            "columns": sql.columns(columns),
            "filter": sql.optional_filter(filter, lambda: self),
            # A copy, which is the same when a worker reads it.
            "rows": None if rows is None else array("q", _native.row_numbers(rows)),
            "seed": seed,
            "rank": _ranks.default_rank(world_size or 1) if rank is None else rank,
            "world_size": world_size,
            "threads": threads,
            "memory_limit": checked_size("memory_limit", memory_limit),
            "shuffle": orders[shuffle],
            "drop_last": bool(drop_last),
            "scratch": None if scratch is None else os.path.abspath(scratch),
        }
        return Loader(self, settings, format, masks_nulls)

    def random_split(self, fractions: Sequence[float], seed: int = 0) -> list[NDArray[Any]]:
        """The row numbers, divided at random into ascending sets, as for `loader(rows=…)`.

        Args:
            fractions: The share of each set. They add up to 1.
            seed: With the number of rows, it is all that the sets depend on.
        """
        import numpy

        at_least(0, seed=seed)
        sets = _native.random_split(self._native, list(fractions), seed)
        return [numpy.frombuffer(numbers, numpy.int64).copy() for numbers in sets]

    def search(
        self,
        column: str,
        query: Iterable[Any],
        k: int = 10,
        filter: Filter | None = None,
        metric: Metric | None = None,
        exact: bool = False,
        *,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        probes: int | None = None,
        refine: int | None = None,
        ef: int | None = None,
        threads: int | None = None,
        params: Params = None,
    ) -> Batch:
        """The `k` rows whose vectors are nearest to `query`, nearest first, with their `_distance`.

        It goes through the column's index if there is one. Null vectors are passed over.

        Args:
            column: A column of lists of floats.
            query: A list or an array of numbers. Several of those, as in a matrix, are a batch:
                their rows come query after query, with a `query_index`.
            k: How many rows to find for each query.
            filter: As for `scan`. It applies before the search.
            metric: By default that of the index, or else `l2`. Distances are squared for `l2`, and
                one minus the similarity for `cosine` and `dot`.
            exact: Whether to measure every row, even those that an index covers.
            columns: The columns to give beside `_distance`; by default all but blobs. `_rownum`
                is each row's number, for `take` and `blobs`.
            probes: How many of an index's partitions to search. By default this and the next two
                follow the query, and go as far as nearer rows keep turning up.
            refine: How many times `k` of the index's candidates to measure exactly.
            ef: How many nodes a walk through an HNSW graph keeps in view.
            threads: How many threads work; by default one for each core.
            params: The value of each `$name` in the filter.
        """
        vector = VectorPart(column, query, metric, probes, refine, ef)
        return self._search(vector, None, k, filter, columns, exact, threads, params)

    def search_text(
        self,
        column: str | Sequence[str],
        query: str,
        k: int = 10,
        filter: Filter | None = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        *,
        match: Match = "any",
        tokenizer: Tokenizer = None,
        exact: bool = False,
        threads: int | None = None,
        params: Params = None,
    ) -> Batch:
        """The `k` rows whose text matches the words of `query` best, with their BM25 `_score`.

        It goes through the column's index if there is one. The scores are the same without.
        `filter`, `columns`, `exact`, `threads` and `params` are as for `search`.

        Args:
            column: A column of strings, or of lists of them. With several columns, a row has the
                score of its best one.
            query: Plain words. No character or word in it is an operator.
            match: Whether a row needs `any` of the words, `all`, or all as a `phrase`.
            tokenizer: A name such as `icu`, which Chinese and Japanese need, or settings such as
                `{"language": "German"}`. By default that of the index, or else English words.
        """
        text = TextPart(column, query, match, tokenizer)
        return self._search(None, text, k, filter, columns, exact, threads, params)

    def search_hybrid(
        self,
        vector: tuple[str, Iterable[Any]],
        text: tuple[str | Sequence[str], str],
        k: int = 10,
        filter: Filter | None = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        *,
        weight: float = 0.5,
        candidates: int | None = None,
        match: Match = "any",
        tokenizer: Tokenizer = None,
        metric: Metric | None = None,
        probes: int | None = None,
        refine: int | None = None,
        ef: int | None = None,
        exact: bool = False,
        threads: int | None = None,
        params: Params = None,
    ) -> Batch:
        """The `k` best rows of `search` and `search_text` together, with a `_relevance_score`.

        The two rankings are fused by reciprocal rank. The other arguments are those of the two.

        Args:
            vector: A column of vectors, and one query.
            text: One or more columns of text, and the words.
            weight: The share of the vector's ranking, from 0 to 1.
            candidates: How many rows of each ranking are fused; by default `2 * k + 60`.
        """
        at_least(1, candidates=candidates)
        near = VectorPart(*column_and_query("vector", vector), metric, probes, refine, ef)
        words = TextPart(*column_and_query("text", text), match, tokenizer)
        fusion = (weight, candidates)
        return self._search(near, words, k, filter, columns, exact, threads, params, fusion)

    def _search(
        self,
        vector: VectorPart | None,
        text: TextPart | None,
        k: int,
        filter: Filter | None,
        columns: Sequence[str] | Mapping[str, str] | None,
        exact: bool,
        threads: int | None,
        params: Params,
        fusion: tuple[float | None, int | None] = (None, None),
    ) -> Batch:
        at_least(1, k=k, threads=threads)
        sql = Sql(params)
        picked = sql.columns(columns)
        where = sql.optional_filter(filter, lambda: self)
        return _native.search(self._native, vector, text, k, where, picked, exact, threads, fusion)

    def inspect(
        self, columns: Sequence[str] = (), *, row_groups: bool = False, pages: bool = False
    ) -> dict[str, Any]:
        """What its metadata says, and what makes it large or slow; see `colfmt.inspect`."""
        return dict(json.loads(_native.inspect(self._native, as_list(columns), row_groups, pages)))

    def verify(self) -> dict[str, Any]:
        """Decodes all of its files, and gives `ok`, the `problems` and the totals."""
        return dict(json.loads(_native.verify(self._native)))

    def blobs(self, column: str, rows: Iterable[SupportsIndex]) -> list[Blob | None]:
        """A Lance blob column's values in these rows, as files that are read lazily."""
        blobs = self._native.blobs(column, rows)
        return [None if blob is None else Blob(blob, self, column) for blob in blobs]

    def to_torch(
        self, columns: Columns = None, *, nulls: Literal["error", "mask"] = "error"
    ) -> TorchDataset:
        """A map-style dataset for PyTorch, which reads each batch with one `take`.

        A row is a dict of NumPy values. It is quick where `take` is: on a Lance table, or on
        Parquet of the `random-access` profile. For other files, use `loader`.

        Args:
            columns: Names, such as `text` or `meta.source`, or positions; by default all.
            nulls: Whether a null number, boolean or time is an error, or is masked.
        """
        from ._torch import TorchDataset

        return TorchDataset(self.scan(columns), self.num_rows, _masks_nulls(nulls))

    def to_polars(self) -> polars.LazyFrame:
        """A Polars `LazyFrame` that pushes its columns, filters and limits down."""
        from ._polars import lazy_frame

        return lazy_frame(self)

    def to_pyarrow_dataset(self) -> pyarrow.dataset.Dataset:
        """A pyarrow `Dataset`, into which DuckDB and others push their columns and filters.

        >>> import pyarrow.compute as pc
        >>> colfmt.dataset("posts.parquet").to_pyarrow_dataset().count_rows(pc.field("id") > 1)
        2
        """
        from ._pyarrow_dataset import PyArrowDataset

        return PyArrowDataset(self)

    def _accepts(self, filter: str) -> bool:
        """Whether it can test a filter that was made for another library's view of its types."""
        try:
            self.scan([], filter)
        except (ValueError, NotImplementedError):
            return False
        return True

    def __iter__(self) -> BatchStream:
        return iter(self.scan())

    def _for_upsert(self) -> BatchStream:
        return self.scan()._for_upsert()

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def _reduce(self, with_secrets: bool) -> Recipe:
        return _restore_dataset, (self._native.to_bytes(with_secrets), self._kms(with_secrets))


@dataclass(frozen=True, slots=True)
class Metrics:
    """What a run of a scan has read. Printed, it also tells what was skipped, and why not more.

    >>> scan = colfmt.dataset("posts.parquet").scan(columns=["id"])
    >>> rows = pa.table(scan)
    >>> scan.metrics().bytes > 0
    True
    """

    bytes: int
    requests: int
    column_bytes: dict[str, int]
    explanation: str

    def __str__(self) -> str:
        return self.explanation


class Scan(Rereadable, Handle[_native.Scan]):
    """Some rows and columns of a dataset; see `Dataset.scan`.

    Iterate over it, or hand it to pyarrow, Polars or DuckDB, as often as you like.

    >>> scan = colfmt.dataset("posts.parquet").scan(columns=["id"], filter="lang = 'en'")
    >>> pa.table(scan).to_pydict()
    {'id': [1, 3]}
    """

    __slots__ = ()

    @property
    def schema(self) -> Schema:
        """The columns of its batches."""
        return self._native.schema()

    def count(self) -> int:
        """How many rows it gives. It reads only what the filter needs."""
        return self._native.count()

    def take(self, rows: Iterable[SupportsIndex]) -> BatchStream:
        """Its columns of the dataset's rows with these numbers, if its filter keeps them."""
        return self._native.take(rows)

    def split(self, count: int) -> list[Scan]:
        """`count` scans of about equal work, which in turn give this one's rows."""
        at_least(1, count=count)
        return [Scan(share) for share in self._native.split(count)]

    def metrics(self) -> Metrics:
        """What its latest run has read and skipped so far."""
        return Metrics(*self._native.metrics())

    def __iter__(self) -> BatchStream:
        return self._native.batches()

    def _for_upsert(self) -> BatchStream:
        return self._native.batches_for_upsert()

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def _reduce(self, with_secrets: bool) -> Recipe:
        saved = self._native.to_bytes(with_secrets)
        return _restore_scan, (saved, self._native.is_remote(), self._kms(with_secrets))


def _restore_dataset(saved: bytes, kms: Any = None) -> Dataset:
    return Dataset(_native.dataset_from_bytes(saved, kms))


def _restore_scan(saved: bytes, remote: bool, kms: Any = None) -> Scan:
    return Scan(_native.scan_from_bytes(saved, remote, kms))


def _masks_nulls(nulls: str) -> bool:
    if nulls not in ("error", "mask"):
        raise ValueError(f'nulls is "error" or "mask", not {nulls!r}')
    return nulls == "mask"
