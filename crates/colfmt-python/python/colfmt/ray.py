"""Ray Data: a source with one task for each split of a scan, and sinks.

Every worker needs colfmt, and must reach the same paths: use an object store or a shared disk.
The tasks carry the storage options, with any keys among them.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pyarrow as pa
import ray.data
from ray.data.block import Block, BlockAccessor, BlockMetadata

from . import _native
from ._arguments import Place, Source, StorageOptions, checked_storage
from ._arrow import as_stream
from ._dataset import Dataset, Scan
from ._open import dataset
from ._pickling import Recipe, follow
from ._pyarrow_dataset import plan, positions_for
from ._sql import Filter, Params, Sql
from ._write import refuse_options, write_options

__all__ = ["read", "write"]

Mode = Literal["create", "append", "overwrite"]

_BLOCK_BYTES = 64 << 20
_SAMPLE_ROWS = 256


def read(
    source: Dataset | Source,
    *,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    filter: Filter | None = None,
    params: Params = None,
    splits: int | None = None,
    **ray_options: Any,
) -> ray.data.Dataset:
    """Reads a dataset on a Ray cluster.

    Args:
        source: A `Dataset`, or what `colfmt.dataset` opens.
        columns: As for `Dataset.scan`. A later `select_columns` narrows them further.
        filter: As for `Dataset.scan`. A later `filter(expr=…)` is pushed down too.
        params: The value of each `$name` in the SQL.
        splits: How many tasks read; by default Ray chooses.
        ray_options: For `ray.data.read_datasource`.
    """
    opened = source if isinstance(source, Dataset) else dataset(source)
    sql = Sql(params)
    where = sql.optional_filter(filter, lambda: opened)
    picked: Any = sql.columns(columns)
    if isinstance(columns, Mapping):
        picked = {name: "*" if expr is None else str(expr) for name, expr in picked}
    data: ray.data.Dataset = ray.data.read_datasource(
        _Datasource(opened, picked, None if where is None else str(where)),
        override_num_blocks=splits,
        **ray_options,
    )
    return data


def write(
    data: ray.data.Dataset,
    destination: Place,
    *,
    mode: Mode = "create",
    storage_options: StorageOptions = None,
    **parquet: Any,
) -> None:
    """Writes a Ray dataset, to a Lance table or to a folder of Parquet files.

    Each task writes files of its own, and may be retried. A table's new version, or the folder,
    appears when all have succeeded.

    Args:
        data: The rows.
        destination: A path or URL. One that ends in `.lance` is a table.
        mode: `create` refuses what exists, and `overwrite` replaces it. `append` is for tables.
        storage_options: Settings of the object store.
        parquet: The options of `colfmt.write` for one Parquet file.
    """
    data.write_datasink(_Datasink(destination, mode, checked_storage(storage_options), parquet))


class _Datasource(ray.data.Datasource):
    """What `read` hands to `ray.data.read_datasource`."""

    def __init__(
        self,
        source: Dataset,
        columns: list[str] | dict[str, str] | None = None,
        filter: str | None = None,
        residual: Any = None,
    ) -> None:
        """`residual` is a pyarrow expression that the tasks apply to what they read."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._dataset = source
        self._columns = columns
        self._filter = filter
        self._residual = residual
        self._projection_map = None
        self._predicate_expr = None
        self._names = self._dataset.scan(self._columns, filter).schema.names
        self._row_bytes: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dataset": self._dataset._reduce(with_secrets=True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _dataset=follow(state["_dataset"]))

    def get_name(self) -> str:
        return "Colfmt"

    def supports_projection_pushdown(self) -> bool:
        # Narrowing by name would undo a choice of fields, as in `meta.source`.
        return self._columns is None or self._columns == self._names

    def apply_projection(self, projection_map: dict[str, str] | None) -> _Datasource:
        if projection_map is None:
            return self
        if unknown := [name for name in projection_map if name not in self._names]:
            raise ValueError(f"there is no column {unknown[0]!r} among {self._names}")
        return _Datasource(self._dataset, list(projection_map), self._filter, self._residual)

    def supports_predicate_pushdown(self) -> bool:
        # The predicate names the columns that come out, which must be the dataset's own.
        return self.supports_projection_pushdown() and set(self._names) <= set(
            self._dataset.schema.names
        )

    def apply_predicate(self, predicate_expr: Any) -> _Datasource:
        # Ray does not test the rows again, unless it gets this very source back.
        expression = predicate_expr.to_pyarrow()
        schema = pa.schema(self._dataset.scan(self._columns).schema)
        sql, residual = plan(self._dataset, schema, expression)
        if sql is None:
            return self
        if self._filter is not None:
            sql = f"({self._filter}) AND {sql}"
        if self._residual is not None:
            residual = self._residual if residual is None else self._residual & residual
        return _Datasource(self._dataset, self._names, sql, residual)

    def estimate_inmemory_data_size(self) -> int:
        return int(self._bytes_of_a_row() * self._dataset.num_rows)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ray.data.ReadTask]:
        # Ray gives each task one core.
        scan = self._dataset.scan(self._columns, self._filter, threads=1)
        schema = pa.schema(scan.split(1)[0].schema)
        if self._residual is not None:
            read = positions_for(pa.schema(self._dataset.schema), self._names, [self._residual])
            scan = self._dataset.scan(read, self._filter, threads=1)
        count = max(1, min(parallelism, self._dataset.num_rows))
        shares, size = scan.split(count), self.estimate_inmemory_data_size() // count
        tasks = []
        for share in shares:
            rows = share.count() if self._filter is None else None
            known = BlockMetadata(num_rows=rows, size_bytes=size, input_files=None, exec_stats=None)
            work = partial(_blocks, share._reduce(with_secrets=True), self._residual, self._names)
            tasks.append(ray.data.ReadTask(work, known, schema, per_task_row_limit))
        return tasks

    def _bytes_of_a_row(self) -> float:
        if self._row_bytes is None:
            sample = pa.table(self._dataset.scan(self._columns, limit=_SAMPLE_ROWS))
            self._row_bytes = sample.nbytes / max(1, len(sample))
        return self._row_bytes


def _blocks(share: Recipe, residual: Any, names: list[str]) -> Iterator[pa.Table]:
    for table in _tables(follow(share)):
        yield table if residual is None else table.filter(residual).select(names)


def _tables(scan: Scan) -> Iterator[pa.Table]:
    batches: list[pa.RecordBatch] = []
    size = 0
    for batch in map(pa.record_batch, scan):
        if size >= _BLOCK_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
        batches.append(batch)
        size += batch.nbytes
    yield pa.Table.from_batches(batches, pa.schema(scan.schema))


class _Datasink(ray.data.Datasink[Any]):
    """What `write` hands to Ray."""

    def __init__(
        self, path: Place, mode: Mode, storage: dict[str, str], parquet: dict[str, Any]
    ) -> None:
        if mode not in ("create", "append", "overwrite"):
            raise ValueError(f"mode is create, append or overwrite, not {mode!r}")
        # Workers have another working directory.
        place = os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)
        kind = _TableOutput if _native.is_named(place, "lance") else _FolderOutput
        self._output = kind(place, mode, storage, parquet)
        self._schema: pa.Schema | None = None

    def get_name(self) -> str:
        return "Colfmt"

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        self._schema = schema

    def write(self, blocks: Iterable[Block], ctx: Any) -> Any:
        tables = [BlockAccessor.for_block(block).to_arrow() for block in blocks]
        tables = [table for table in tables if len(table) > 0]
        if not tables:
            return None
        rows = pa.concat_tables(tables, promote_options="permissive")
        return _Share(ctx.task_idx, rows.schema, self._output.write(ctx.task_idx, rows))

    def on_write_complete(self, write_result: Any) -> None:
        shares = [share for share in write_result.write_returns if isinstance(share, _Share)]
        if not shares:
            if not isinstance(self._schema, pa.Schema):
                raise ValueError("there are no rows, and Ray does not know their columns")
            shares = [_Share(0, self._schema, self._output.write(0, self._schema.empty_table()))]
        self._output.commit(sorted(shares, key=lambda share: share.task))

    def on_write_failed(self, error: Exception) -> None:
        self._output.abort()


class _Share:
    """What one task wrote. Ray would take a tuple apart."""

    def __init__(self, task: int, schema: pa.Schema, files: bytes) -> None:
        self.task, self.schema, self.files = task, schema, files


class _FolderOutput:
    def __init__(
        self, path: str, mode: Mode, storage: dict[str, str], parquet: dict[str, Any]
    ) -> None:
        if mode == "append":
            raise ValueError("only a Lance table can be appended to")
        refused = ["partition_by", "max_file_size", "overwrite", "seed"]
        refused += ["memory_limit", "spill_to", "sort_by", "format"]
        refuse_options({name: parquet.get(name) for name in refused}, "the Ray sink")
        if (parquet.get("encryption") or {}).get("internal_key_material") is False:
            raise ValueError("the Ray sink cannot write external key material")
        # A task that is retried replaces its file.
        self._options = {"threads": 1, **parquet, "mode": "overwrite", "storage_options": storage}
        write_options(self._options)
        self._folder = _native.SharedFolder(path, mode == "overwrite", storage)
        self._start, self._ending = self._folder.start, self._folder.ending

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_folder"}

    def write(self, task: int, rows: pa.Table) -> bytes:
        path = f"{self._start}{task:06}{self._ending}"
        write_options(self._options).to_path(as_stream(rows), path)
        return b""

    def commit(self, shares: list[_Share]) -> None:
        self._folder.commit()

    def abort(self) -> None:
        self._folder.abort()


class _TableOutput:
    def __init__(
        self, path: str, mode: Mode, storage: dict[str, str], parquet: dict[str, Any]
    ) -> None:
        refuse_options(parquet, "a Lance table")
        self._path, self._mode, self._storage = path, mode, storage

    def write(self, task: int, rows: pa.Table) -> bytes:
        options = _native.OpenOptions(self._storage)
        return options.write_share(self._path, self._mode, as_stream(rows))

    def commit(self, shares: list[_Share]) -> None:
        options, files = _native.OpenOptions(self._storage), [share.files for share in shares]
        options.commit_shares(self._path, self._mode, shares[0].schema, files)

    def abort(self) -> None:
        """Files that belong to no version are left to the table's cleanup."""
