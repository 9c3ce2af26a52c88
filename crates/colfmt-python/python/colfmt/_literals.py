"""Python's values and names as SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_NANOS = {unit: 10 ** (9 - digits) for unit, digits in _DIGITS.items()}
_NANOS |= {"m": 60 * 10**9, "h": 3600 * 10**9, "D": 86_400 * 10**9, "W": 604_800 * 10**9}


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
            micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
            return _interval(micros * 1000 + int(getattr(value, "nanoseconds", 0)))
    library = type(value).__module__.partition(".")[0]
    if type(value).__name__ in ("NAType", "MaskedConstant"):
        return "NULL"
    if library == "pyarrow" and hasattr(value, "as_py"):
        return _of_pyarrow(value)
    if library == "numpy" and getattr(value, "ndim", None) == 0:
        return _of_numpy(value[()])
    if library == "pandas" and getattr(value, "ndim", None) == 1:
        # pandas also marks a missing value with NaN.
        value = [None if gap else item for item, gap in zip(value, value.isna(), strict=True)]
    elif library == "polars" and hasattr(value, "dtype") and value.dtype.is_temporal():
        value = value.to_arrow()  # Its own items would have no nanoseconds.
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return f"[{', '.join(map(literal, value))}]"
    raise TypeError(f"SQL has no value of the type {type(value).__name__}")


def _interval(nanos: int) -> str:
    """Its parts have one sign, since a day is not always 24 hours."""
    days, rest = divmod(abs(nanos), _NANOS["D"])
    sign = -1 if nanos < 0 else 1
    return f"INTERVAL '{sign * days} days {sign * rest} nanoseconds'"


def _of_pyarrow(scalar: Any) -> str:
    """Python's own times have no nanoseconds, so those go by their ticks."""
    match type(scalar).__name__:
        case _ if not scalar.is_valid:
            return "NULL"
        case "TimestampScalar":
            return timestamp_literal(scalar.value, scalar.type.unit, scalar.type.tz is not None)
        case "DurationScalar":
            return _interval(scalar.value * _NANOS[scalar.type.unit])
        case "Time64Scalar":
            seconds, nanos = divmod(scalar.value * _NANOS[scalar.type.unit], 10**9)
            return (
                f"TIME '{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanos:09}'"
            )
        case "DictionaryScalar":
            return literal(scalar.value)
        case kind if "List" in kind:
            return literal(scalar.values)
    return literal(scalar.as_py())


def _of_numpy(scalar: Any) -> str:
    import numpy

    if not hasattr(scalar, "dtype"):
        return literal(scalar)
    if scalar.dtype.kind == "f":
        return literal(float(scalar))
    if scalar.dtype.kind == "c":
        raise TypeError("SQL has no complex numbers")
    if scalar.dtype.kind not in "mM":
        return literal(scalar.item())
    if numpy.isnat(scalar):
        return "NULL"
    # NumPy's conversions between units wrap around.
    unit, multiple = numpy.datetime_data(scalar.dtype)
    count = int(scalar.view("int64")) * multiple
    if unit in ("Y", "M"):
        months = count * 12 if unit == "Y" else count
        day = f"DATE '{1970 + months // 12:04}-{months % 12 + 1:02}-01'"
        return f"INTERVAL '{months} months'" if scalar.dtype.kind == "m" else day
    if unit not in _NANOS:
        raise TypeError(f"SQL has no time in the unit {unit}")
    nanos = count * _NANOS[unit]
    return _interval(nanos) if scalar.dtype.kind == "m" else timestamp_literal(nanos, "ns", False)


def timestamp_literal(ticks: int, unit: str, has_zone: bool) -> str:
    seconds, fraction = divmod(ticks, 10 ** _DIGITS[unit])
    whole = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return f"TIMESTAMP '{whole}.{fraction:0{_DIGITS[unit]}}{'+00:00' if has_zone else ''}'"
