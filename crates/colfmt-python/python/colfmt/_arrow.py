"""Rows from other libraries."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from . import _hugging_face, _native
from ._optional import require


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


class ArrowType(Protocol):
    def __arrow_c_schema__(self) -> object: ...


ArrowData: TypeAlias = (
    ArrowStream
    | ArrowArray
    | Iterable[ArrowStream | ArrowArray]
    | Mapping[str, Any]
    | Iterable[Mapping[str, Any]]
)
"""Rows to write.

They are a table, frame, reader, batch, dataset or scan of any Arrow library, or an iterable of
those. With pyarrow, also a dict of lists or arrays, a list of dicts, or a Hugging Face dataset.
"""


class Rereadable:
    """Rows of ours. Writers get them directly, so that an error keeps its kind."""

    __slots__ = ()

    def __iter__(self) -> _native.BatchStream:
        """Reads the rows from their start, batch by batch."""
        raise NotImplementedError

    def _for_upsert(self) -> _native.BatchStream:
        raise NotImplementedError

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Reads the rows from their start, for another Arrow library."""
        return iter(self).__arrow_c_stream__(requested_schema)

    def to_pandas(self, **options: Any) -> Any:
        """All rows as a pandas `DataFrame`. The options are pyarrow's, of `Table.to_pandas`."""
        return iter(self).to_pandas(**options)

    def to_pylist(self) -> list[dict[str, Any]]:
        """All rows as a list of dicts."""
        return iter(self).to_pylist()


Destination: TypeAlias = Callable[[], Any] | None
"""Opens the dataset that the rows are for. Python's values may need its schema."""


def as_stream(
    data: Any, destination: Destination = None, *, mark_presence: bool = False
) -> _native.BatchStream:
    """`mark_presence` adds the column that tells an upsert what dicts and files leave out."""
    _hugging_face.refuse_splits(data)
    if isinstance(data, Mapping) and not _is_arrow(data):
        from ._values import from_columns

        data = from_columns(data, destination, mark_presence)
    return _as_stream(_without_false_index(data), destination, mark_presence)


def _is_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _without_false_index(data: Any) -> Any:
    """pyarrow keeps pandas' range index through a filter, and pandas ignores it by its length."""
    if not hasattr(data, "replace_schema_metadata"):
        return data
    try:
        described = data.schema.pandas_metadata
    except ValueError:  # The key is not pandas' own.
        return data
    match described:
        case {"index_columns": [{"name": str(), "start": start, "stop": stop, "step": step}]}:
            if len(range(start, stop, step)) != len(data):
                corrected = json.dumps(described | {"index_columns": []})
                return data.replace_schema_metadata(data.schema.metadata | {b"pandas": corrected})
    return data


def _with_geometries(frame: Any) -> Any:
    """A `GeoDataFrame` has the Arrow export of pandas, which fails on its geometries."""
    if not hasattr(type(frame), "active_geometry_name"):
        return frame
    table = require("pyarrow", "writing a GeoDataFrame").table(frame.to_arrow())
    columns = {}
    for name, shapes in frame.select_dtypes("geometry").items():
        crs = shapes.crs and shapes.crs.to_json_dict()
        columns[str(name)] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    if not columns:
        return table
    primary = frame.active_geometry_name or next(iter(columns))
    geo = {"version": "1.1.0", "primary_column": str(primary), "columns": columns}
    return table.replace_schema_metadata(table.schema.metadata | {b"geo": json.dumps(geo)})


def _with_stored_index(part: Any) -> Any:
    """Of several pandas frames only the first's metadata is kept, and a range index is in that."""
    is_range = type(getattr(part, "index", None)).__name__ == "RangeIndex"
    if is_range and isinstance(name := part.index.name, str):
        return part.set_axis(part.index.to_numpy()).rename_axis(name)
    return part


def _as_stream(data: Any, destination: Destination, mark_presence: bool) -> _native.BatchStream:
    data = _with_geometries(data)
    if _hugging_face.is_dataset(data):
        data = _hugging_face.parts(data)
    if isinstance(data, Rereadable):
        return data._for_upsert() if mark_presence else iter(data)
    if hasattr(data, "read_next_batch"):
        # Through C, pyarrow would flatten a generator's exception, even Ctrl-C's, into a message.
        return _native.import_batches(data.schema, iter(data))
    if _is_arrow(data) or isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        return _native.import_stream(data)
    items = iter(data)
    head = list(itertools.islice(items, 1))
    if not head and destination:
        return _as_stream(destination().scan(limit=0), None, False)
    if not head:
        raise ValueError("there are no batches or rows, so their columns are unknown")
    known = data if isinstance(data, Sequence) else head
    has_files = any(isinstance(part, Rereadable) for part in known)
    are_rows = isinstance(head[0], Mapping) and not _is_arrow(head[0])
    items = itertools.chain([head.pop()], items)
    if are_rows:
        from ._values import from_rows

        return _native.import_stream(from_rows(items, destination, mark_presence))
    parts = (_as_stream(_with_stored_index(part), destination, mark_presence) for part in items)
    if mark_presence and has_files:
        # All parts must have the same columns.
        parts = (part._marked() for part in parts)
    first = next(parts)
    return _native.import_batches(first.schema, itertools.chain([first], parts))
