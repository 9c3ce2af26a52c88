"""Python's lists and dicts, and NumPy's arrays, as Arrow tables. pyarrow chooses the types."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from datetime import datetime
from types import NoneType
from typing import Any

from ._arrow import Destination
from ._optional import require

pa = require("pyarrow", "writing Python's lists and dicts, or NumPy's arrays,")

# The column that tells an upsert which values each row gives. See `presence.rs`.
_PRESENCE = "colfmt.presence"


def from_columns(
    columns: Mapping[Any, Any], destination: Destination = None, mark_presence: bool = False
) -> Any:
    """A table from a dict of columns."""
    values, table = _convert(columns, destination)
    if not mark_presence:
        return table
    # Only the dicts within a column can leave something out.
    structs = {
        field.name: values[field.name]
        for field in table.schema
        if pa.types.is_struct(field.type) and isinstance(values[field.name], list)
    }
    if not structs:
        return table
    rows = [dict(zip(structs, row, strict=True)) for row in zip(*structs.values(), strict=True)]
    return table.append_column(_PRESENCE, _marks(rows, table.select(list(structs)).schema))


def from_rows(dicts: Iterable[Any], destination: Destination, mark_presence: bool) -> Any:
    """A table with a column for each key that any of the dicts has."""
    rows = []
    for number, row in enumerate(dicts):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number} is {type(row).__name__}, but the first is a dict")
        # A generator may fill one dict again and again.
        rows.append(dict(row))
    names = dict.fromkeys(name for row in rows for name in row)
    _, table = _convert({name: [row.get(name) for row in rows] for name in names}, destination)
    return table.append_column(_PRESENCE, _marks(rows, table.schema)) if mark_presence else table


def _convert(columns: Mapping[Any, Any], destination: Destination) -> tuple[dict[str, Any], Any]:
    """The columns as they were read, since some can be read only once, and their table."""
    if not columns:
        raise ValueError("the data has no columns")
    # To open the table costs requests, which columns of plain values can do without.
    maps = functools.cache(lambda: _map_columns(destination))
    values, arrays = {}, {}
    for name, column in columns.items():
        if not isinstance(name, str):
            raise TypeError(f"a column's name is text, not {name!r}")
        with _naming(name):
            values[name] = _collect(column)
            is_map = _may_hold_maps(values[name]) and name in maps()
            arrays[name] = _maps(values[name]) if is_map else _array(values[name])
        first = next(iter(arrays))
        if len(arrays[name]) != len(arrays[first]):
            raise ValueError(
                f"column {name!r} has {len(arrays[name])} values, "
                f"but column {first!r} has {len(arrays[first])}"
            )
    return values, pa.table(arrays)


@contextmanager
def _naming(column: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"column {column!r}: {error}") from error
    except (ValueError, OverflowError) as error:
        raise ValueError(f"column {column!r}: {error}") from error


def _collect(column: Any) -> Any:
    """A column as a list, an Arrow array or a NumPy array."""
    if hasattr(column, "__arrow_c_array__"):
        return pa.array(column)
    if hasattr(column, "__arrow_c_stream__"):
        return pa.chunked_array(column)
    if hasattr(column, "__array__"):
        import numpy

        array: Any = column if numpy.ma.isMaskedArray(column) else numpy.asarray(column)
        if array.ndim == 0:
            raise TypeError("expected a list or an array of values, not one value")
        # pyarrow would end NumPy's strings at their first NUL.
        return array.tolist() if array.dtype.kind in "OSTU" else array
    if isinstance(column, str | bytes | bytearray | Mapping | Set) or not isinstance(
        column, Iterable
    ):
        raise TypeError(f"expected a list or an array of values, not {type(column).__name__}")
    return column if isinstance(column, list) else list(column)


def _array(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, list):
        array = pa.array(values)
        _check_unchanged(values, array.type)
        return array
    items = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False).reshape(-1))
    if values.ndim == 1:
        return items
    shape = values.shape[1:]
    if 0 in shape:
        raise ValueError(f"an array of shape {values.shape} has no values in its rows")
    vectors = pa.FixedSizeListArray.from_arrays(items, math.prod(shape))
    if values.ndim == 2:
        return vectors
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(items.type, shape), vectors)


def _may_hold_maps(values: Any) -> bool:
    plain = {NoneType, bool, int, float, str, bytes, datetime}
    return isinstance(values, list) and not set(map(type, values)) <= plain


def _map_columns(destination: Destination) -> set[str]:
    fields = pa.schema(destination().schema) if destination else []
    return {field.name for field in fields if pa.types.is_map(field.type)}


def _maps(values: list[Any]) -> Any:
    """From dicts or lists of pairs, which pyarrow alone would take for structs or lists."""
    rows = [list(it.items() if isinstance(it, Mapping) else it or ()) for it in values]
    pairs = list(itertools.chain.from_iterable(rows))
    offsets = pa.array(itertools.accumulate(map(len, rows), initial=0), pa.int32())
    keys, items = _array([key for key, _ in pairs]), _array([item for _, item in pairs])
    mask = pa.array([it is None for it in values], pa.bool_())
    return pa.MapArray.from_arrays(offsets, keys, items, mask=mask)


def _check_unchanged(values: list[Any], data_type: Any) -> None:
    """pyarrow silently fits some values to the type that it chose, as a `datetime` to a date."""
    kinds = set(map(type, values)) - {NoneType}
    is_lenient = pa.types.is_temporal(data_type) or pa.types.is_binary(data_type)
    # Of Python's own numbers, it refuses those that it would round.
    if not is_lenient and kinds <= {int, float, bool, str}:
        return
    # pyarrow's scalars bring their own types.
    values = [it for it in values if it is not None and not isinstance(it, pa.Scalar)]
    if pa.types.is_struct(data_type):
        for field in data_type:
            _check_unchanged([value.get(field.name) for value in values], field.type)
    elif pa.types.is_list(data_type):
        _check_unchanged(_items(values, data_type.value_type), data_type.value_type)
    elif is_lenient or len(kinds) > 1:
        for value, stored in zip(values, pa.array(values, data_type), strict=True):
            if not _is_same(value, stored):
                raise ValueError(
                    f"{value!r} would become {stored} in a column of {data_type}; "
                    "pass a pyarrow array of the type that you want"
                )


def _items(lists: list[Any], item_type: Any) -> list[Any]:
    """The items of the lists, but for NumPy arrays of numbers that have that type already."""
    is_number = pa.types.is_floating(item_type) or pa.types.is_integer(item_type)
    items: list[Any] = []
    for one in lists:
        if hasattr(one, "mask") and hasattr(one, "filled") and one.mask.any():
            raise ValueError("a masked array within a list would lose its mask; use its tolist()")
        if not is_number or getattr(one, "dtype", object) != item_type.to_pandas_dtype():
            items.extend(one)
    return items


def _is_same(value: Any, scalar: Any) -> bool:
    if hasattr(value, "dtype"):
        # pyarrow mixes NumPy's times with nothing else.
        if value.dtype.kind in "mM":
            return True
        value = value.item()
    stored = scalar.as_py()
    if all(isinstance(it, datetime) and it.tzinfo for it in (value, stored)):
        # In the hour that a clock repeats, `==` is false between any two zones.
        return not value - stored
    both_nan = value != value and stored != stored
    return bool(value == stored or both_nan)


def _marks(dicts: list[Any], fields: Iterable[Any], present: list[bool] | None = None) -> Any:
    """A struct for each dict that is `present`, with a null for each key that the dict lacks."""
    marks = {}
    for field in fields:
        has_key = [isinstance(it, dict) and field.name in it for it in dicts]
        if pa.types.is_struct(field.type) and field.type.num_fields:
            inner = [
                it[field.name] if has else None for it, has in zip(dicts, has_key, strict=True)
            ]
            marks[field.name] = _marks(inner, field.type, has_key)
        else:
            marks[field.name] = pa.array([has or None for has in has_key], pa.bool_())
    mask = None if present is None else pa.array([not it for it in present], pa.bool_())
    return pa.StructArray.from_arrays(list(marks.values()), list(marks), mask=mask)
