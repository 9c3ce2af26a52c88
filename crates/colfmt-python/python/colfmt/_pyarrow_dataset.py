"""A dataset as one of pyarrow's, into which DuckDB and others push columns and filters."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs

from ._pyarrow_filter import Pushdown, column_names, push_down

if TYPE_CHECKING:
    from ._dataset import Dataset

# Each batch takes a trip through pyarrow's engine, and is one thread's work in DuckDB.
_BATCH_ROWS = 1 << 16
_NO_FILE = os.path.join(os.devnull, "read a colfmt dataset with its own scanner()")


def plan(dataset: Dataset, schema: pa.Schema, filter: pc.Expression | None) -> Pushdown:
    """What a scan of `dataset` can do of `filter`."""
    pushdown = Pushdown(None, None) if filter is None else push_down(filter, schema)
    return (
        pushdown
        if pushdown.sql is None or dataset._accepts(pushdown.sql)
        else Pushdown(None, filter)
    )


def positions_for(schema: pa.Schema, names: Iterable[str], expressions: Iterable[Any]) -> list[int]:
    """The columns that are named, or that the expressions read. If in doubt, all."""
    wanted = set(names)
    for expression in expressions:
        read = set() if expression is None else column_names(expression)
        wanted |= set(schema.names) if read is None else read
    is_known = wanted <= set(schema.names)
    return [at for at, name in enumerate(schema.names) if name in wanted or not is_known]


class PyArrowDataset(ds.UnionDataset):  # type: ignore[misc]
    """See `Dataset.to_pyarrow_dataset`. pyarrow's methods that read all go through `scanner`."""

    def __init__(self, dataset: Dataset, filter: pc.Expression | None = None) -> None:
        self._dataset = dataset
        self._filter = filter
        # By position, because a scan of some rows may add pandas' index to the columns.
        every_column = list(range(len(dataset.schema.names)))
        self._schema = pa.schema(dataset.scan(every_column, strings="offsets").schema)
        # `Scanner.from_dataset` and the like go past the methods, to the C++ object. They crash
        # without one and find no rows in an empty one, so this one has a file that cannot exist.
        unreadable = ds.FileSystemDataset.from_paths(
            [_NO_FILE], self._schema, ds.IpcFileFormat(), pyarrow.fs.LocalFileSystem()
        )
        super().__init__(self._schema, [unreadable])

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def partition_expression(self) -> pc.Expression:
        return pc.scalar(True)

    def filter(self, expression: pc.Expression) -> PyArrowDataset:
        return PyArrowDataset(self._dataset, self._and(expression))

    def scanner(
        self,
        columns: list[str] | Mapping[str, pc.Expression] | None = None,
        filter: pc.Expression | None = None,
        batch_size: int = _BATCH_ROWS,
        **options: Any,
    ) -> ds.Scanner:
        """A scanner that can be read once. It applies the whole filter."""
        sql, residual = plan(self._dataset, self._schema, self._and(filter))
        if isinstance(columns, Mapping):
            positions = positions_for(self._schema, [], [residual, *columns.values()])
        else:
            names = self._schema.names if columns is None else columns
            positions = positions_for(self._schema, names, [residual])
        scan = self._dataset.scan(positions, sql, batch_size=batch_size, strings="offsets")
        reader = pa.RecordBatchReader.from_stream(scan)
        return ds.Scanner.from_batches(
            reader, columns=columns, filter=residual, batch_size=batch_size, **options
        )

    def count_rows(self, filter: pc.Expression | None = None, **options: Any) -> int:
        sql, residual = plan(self._dataset, self._schema, self._and(filter))
        if residual is None:
            return self._dataset.scan([], sql).count()
        return int(self.scanner([], filter, **options).count_rows())

    def sort_by(self, *arguments: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).sort_by(*arguments, **options)

    def join(self, *arguments: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).join(*arguments, **options)

    def join_asof(self, *arguments: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).join_asof(*arguments, **options)

    def get_fragments(self, filter: pc.Expression | None = None) -> NoReturn:
        raise NotImplementedError("it has no pyarrow fragments; colfmt's Scan.split divides a scan")

    def replace_schema(self, schema: pa.Schema) -> NoReturn:
        raise NotImplementedError("to read other types, give colfmt.dataset its `types`")

    def __reduce__(self) -> tuple[Any, ...]:
        return PyArrowDataset, (self._dataset, self._filter)

    def _and(self, filter: pc.Expression | None) -> pc.Expression | None:
        if filter is None or self._filter is None:
            return self._filter if filter is None else filter
        return self._filter & filter
