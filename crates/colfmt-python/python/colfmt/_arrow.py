"""Rows from other libraries."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from . import _native


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


ArrowData: TypeAlias = ArrowStream | ArrowArray | Iterable[ArrowStream | ArrowArray]
"""A table, frame, reader, batch, dataset or scan of any Arrow library, or an iterable of those."""


class Rereadable:
    """Rows of ours. Writers get them directly, so that an error keeps its kind."""

    __slots__ = ()

    def __iter__(self) -> _native.BatchStream:
        """Reads the rows from their start, batch by batch."""
        raise NotImplementedError

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Reads the rows from their start, for another Arrow library."""
        return iter(self).__arrow_c_stream__(requested_schema)


def as_stream(data: Any) -> _native.BatchStream:
    if isinstance(data, Rereadable):
        return iter(data)
    if hasattr(data, "read_next_batch"):
        # Through C, pyarrow would flatten a generator's exception, even Ctrl-C's, into a message.
        return _native.import_batches(data.schema, iter(data))
    is_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    if is_arrow or isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        return _native.import_stream(data)
    parts = map(as_stream, data)
    first = next(parts, None)
    if first is None:
        raise ValueError("there are no batches, so their columns are unknown")
    return _native.import_batches(first.schema, itertools.chain([first], parts))
