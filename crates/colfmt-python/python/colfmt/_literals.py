"""Python's values and names as SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


class Untranslatable(Exception):
    """Another library's expression has no SQL that means the same."""


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _quoted(text: str) -> str:
    return "'" + str.replace(text, "'", "''") + "'"


def literal(value: Any) -> str:
    """The SQL for exactly this value. A list, a tuple, a set or an array is a list."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return int.__repr__(value)
        case float():
            return f"DOUBLE '{float.__repr__(value)}'"
        case Decimal():
            return "DECIMAL " + _quoted(f"{value:f}")
        case str():
            return _quoted(value)
        case bytes() | bytearray() | memoryview():
            return f"X'{value.hex()}'"
        case UUID():
            return "UUID " + _quoted(str(value))
        case datetime() if value != value:  # pandas' NaT
            return "NULL"
        case datetime():
            # In UTC, since an old local time may have an offset with seconds.
            instant = value if value.tzinfo is None else value.astimezone(UTC)
            return "TIMESTAMP " + _quoted(instant.isoformat(" "))
        case date():
            return "DATE " + _quoted(value.isoformat())
        case time():
            return "TIME " + _quoted(value.isoformat())
        case timedelta():
            nanos = (value.seconds * 10**6 + value.microseconds) * 1000
            nanos += int(getattr(value, "nanoseconds", 0))
            return f"INTERVAL '{value.days} days {nanos} nanoseconds'"
    return _of_library(value)


def _of_library(value: Any) -> str:
    """A scalar or an array of NumPy, pyarrow, pandas or Polars."""
    kind = type(value).__name__
    if kind in ("datetime64", "timedelta64") and value != value:
        return "NULL"
    if kind == "datetime64":
        return "TIMESTAMP " + _quoted(
            str(value.astype("datetime64[ns]" if "ns" in str(value.dtype) else "datetime64[us]"))
        )
    if kind == "timedelta64":
        return f"INTERVAL '{value.astype('timedelta64[ns]').astype('int64')} nanoseconds'"
    if kind == "TimestampScalar" and value.is_valid:
        return timestamp_literal(value.value, value.type.unit, value.type.tz is not None)
    if hasattr(value, "as_py"):
        return literal(value.as_py())
    if getattr(value, "ndim", None) == 0:
        return literal(value.item())
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return f"[{', '.join(map(literal, value))}]"
    raise TypeError(f"SQL has no value of the type {kind}")


def timestamp_literal(ticks: int, unit: str, has_zone: bool) -> str:
    seconds, fraction = divmod(ticks, 10 ** _DIGITS[unit])
    whole = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return f"TIMESTAMP '{whole}.{fraction:0{_DIGITS[unit]}}{'+00:00' if has_zone else ''}'"
