"""Polars' predicates as SQL.

Both have three-valued logic, and both put NaN above every number. Only what means the same in the
two is translated. The input is Polars' JSON, which has no stable form, so any node that is not
recognised is left out.
"""

import json
import math
import struct
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from ._literals import Untranslatable, literal, quoted_name, timestamp_literal

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_COMPARISONS |= {"EqValidity": "IS NOT DISTINCT FROM", "NotEqValidity": "IS DISTINCT FROM"}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_ARITHMETIC = {"Plus": "+", "Minus": "-", "Multiply": "*"}
_AND, _OR = ("And", "LogicalAnd"), ("Or", "LogicalOr")
_UNITS = {"Milliseconds": "ms", "Microseconds": "us", "Nanoseconds": "ns"}
_SEARCHES = {"StartsWith": "starts_with", "EndsWith": "ends_with"}
_LENGTHS = {"LenChars": "length", "LenBytes": "strlen"}
_DATE_PARTS = {
    "Year": ("year", pl.Int32),
    "Quarter": ("quarter", pl.Int8),
    "Month": ("month", pl.Int8),
    "Day": ("day", pl.Int8),
    "WeekDay": ("isodow", pl.Int8),
    "Hour": ("hour", pl.Int8),
    "Minute": ("minute", pl.Int8),
    "Second": ("second", pl.Int8),
}
_TRUNCATIONS = {"1y": "year", "1mo": "month", "1d": "day", "1h": "hour", "1m": "minute"}
_INTEGERS = {
    pl.Int8: ("TINYINT", range(-(2**7), 2**7)),
    pl.Int16: ("SMALLINT", range(-(2**15), 2**15)),
    pl.Int32: ("INTEGER", range(-(2**31), 2**31)),
    pl.Int64: ("BIGINT", range(-(2**63), 2**63)),
    pl.UInt8: ("UTINYINT", range(2**8)),
    pl.UInt16: ("USMALLINT", range(2**16)),
    pl.UInt32: ("UINTEGER", range(2**32)),
}


class _Value(NamedTuple):
    sql: str
    # `int` or `float` for a number that takes the type of what it meets.
    dtype: Any
    constant: Any = None


def implied_filters(predicate: pl.Expr, schema: pl.Schema) -> list[str]:
    """Filters that every row passes which passes `predicate`."""
    filters = []
    for node in _links(_parse(predicate), _AND):
        translator = _Translator(schema, is_exact=False)
        try:
            filters.append(f"({' OR '.join([translator.condition(node), *translator.overflows])})")
        except (Untranslatable, OverflowError, RecursionError):
            continue
    return filters


def exact_filter(predicate: pl.Expr, schema: pl.Schema) -> str:
    """A filter for the same rows. Where Polars' integers would wrap around, it is an error."""
    try:
        return _Translator(schema, is_exact=True).condition(_parse(predicate))
    except (OverflowError, RecursionError):
        raise Untranslatable from None


def _parse(predicate: pl.Expr) -> Any:
    try:
        return json.loads(predicate.meta.serialize(format="json"))
    except Exception:  # It holds a Python function, for example.
        return None


def _links(node: Any, operators: tuple[str, ...]) -> Iterator[Any]:
    pending = [node]
    while pending:
        match pending.pop():
            case {"BinaryExpr": {"left": left, "op": op, "right": right}} if op in operators:
                pending += [right, left]
            case link:
                yield link


class _Translator:
    def __init__(self, schema: pl.Schema, is_exact: bool) -> None:
        self._schema = schema
        self._is_exact = is_exact
        # The rows in which Polars' integers wrap around, which it must be left to test.
        self.overflows: list[str] = []

    def condition(self, node: Any) -> str:
        value = self._value(node)
        if value.dtype != pl.Boolean:
            raise Untranslatable
        return value.sql

    def _value(self, node: Any) -> _Value:
        match node:
            case {"Column": str(name)} if name in self._schema:
                return _Value(quoted_name(name), self._schema[name])
            case {"Literal": scalar}:
                return _literal(scalar)
            case {"BinaryExpr": {"op": op}} if op in _AND + _OR:
                word, operators = (" AND ", _AND) if op in _AND else (" OR ", _OR)
                return _Value(
                    f"({word.join(map(self.condition, _links(node, operators)))})", pl.Boolean
                )
            case {"BinaryExpr": {"left": left, "op": op, "right": right}}:
                if op in _COMPARISONS:
                    sql = self._compare(self._value(left), _COMPARISONS[op], self._value(right))
                    return _Value(f"({sql})", pl.Boolean)
                return self._arithmetic(self._value(left), op, self._value(right))
            case {"Cast": {"expr": inner, "dtype": {"Literal": str(name)}}}:
                return _widened(self._value(inner), getattr(pl, name, None))
            case {"Function": {"input": [inner, items], "function": {"Boolean": {"IsIn": how}}}}:
                return _Value(f"({_is_in(self._value(inner), items, how)})", pl.Boolean)
            case {"Function": {"input": inputs, "function": function}}:
                values = [self._value(node) for node in inputs]
                test = self._test(function, values)
                return (
                    _function(function, values) if test is None else _Value(f"({test})", pl.Boolean)
                )
        raise Untranslatable

    def _test(self, function: Any, values: list[_Value]) -> str | None:
        match function, values:
            case {"Boolean": "Not"}, [value] if value.dtype == pl.Boolean:
                return f"NOT {value.sql}"
            case {"Boolean": "IsNull"}, [value]:
                return f"{value.sql} IS NULL"
            case {"Boolean": "IsNotNull"}, [value]:
                return f"{value.sql} IS NOT NULL"
            case {"Boolean": "IsNan" | "IsNotNan" as test}, [value] if _is_float(value.dtype):
                return f"{value.sql} {'=' if test == 'IsNan' else '<>'} 'NaN'"
            case {"Boolean": {"IsBetween": {"closed": closed}}}, [value, low, high] if (
                closed in _BOUNDS
            ):
                above, below = _BOUNDS[closed]
                return f"{self._compare(value, above, low)} AND {self._compare(value, below, high)}"
            case {"StringExpr": search}, [text, part] if text.dtype == part.dtype == pl.String:
                if isinstance(search, str) and search in _SEARCHES:
                    return f"{_SEARCHES[search]}({text.sql}, {part.sql})"
                if isinstance(search, dict) and search.get("Contains", {}).get("literal"):
                    return f"contains({text.sql}, {part.sql})"
        return None

    def _compare(self, left: _Value, sign: str, right: _Value) -> str:
        left, right = _as_compared(left, right), _as_compared(right, left)
        if not (self._takes(left, right) or self._takes(right, left)):
            raise Untranslatable
        return f"{left.sql} {sign} {right.sql}"

    def _takes(self, value: _Value, other: _Value) -> bool:
        """Whether Polars compares the two without rounding `value`."""
        own, its = value.dtype, other.dtype
        if own in (int, float) or not (
            own.is_numeric() or own.is_temporal() or own in (pl.String, pl.Boolean)
        ):
            return False
        if its is int or its is float:
            return bool(own.is_float() or (its is int and own.is_numeric()))
        if own == pl.Datetime and its == pl.Datetime:
            is_same_kind = (own.time_zone is None) == (its.time_zone is None)
            return is_same_kind and own.time_unit == its.time_unit
        return bool(
            own == its
            or (own.is_integer() and its.is_integer())
            or (own.is_decimal() and its.is_decimal())
        )

    def _arithmetic(self, left: _Value, operator: str, right: _Value) -> _Value:
        dtype = right.dtype if left.dtype in (int, float) else left.dtype
        if (
            dtype == pl.Float64
            and operator in _ARITHMETIC
            and {left.dtype, right.dtype} <= {dtype, int, float}
        ):
            return _Value(f"({left.sql} {_ARITHMETIC[operator]} {right.sql})", dtype)
        if dtype not in _INTEGERS:
            raise Untranslatable
        name, values = _INTEGERS[dtype]
        if not all(
            side.dtype == dtype or (side.dtype is int and side.constant in values)
            for side in (left, right)
        ):
            raise Untranslatable
        if operator in _ARITHMETIC:
            wide = f"({left.sql}::DECIMAL(19, 0) {_ARITHMETIC[operator]} {right.sql})"
            if self._is_exact:
                return _Value(
                    f"({left.sql}::{name} {_ARITHMETIC[operator]} {right.sql}::{name})", dtype
                )
            self.overflows.append(f"{wide} NOT BETWEEN {values[0]} AND {values[-1]}")
            return _Value(f"TRY_CAST({wide} AS {name})", dtype)
        if right.constant is not None and 0 < right.constant < 2**62:
            # Polars rounds a quotient down, and SQL toward zero.
            number, by = f"{left.sql}::BIGINT", right.sql
            if operator == "Modulus":
                return _Value(f"(({number} % {by} + {by}) % {by})", dtype)
            if operator == "FloorDivide":
                return _Value(f"({number} // {by} - ({number} % {by} < 0)::INTEGER)", dtype)
        raise Untranslatable


def _as_compared(value: _Value, other: _Value) -> _Value:
    """`value`, rounded as Polars does before it compares the two."""
    own, its = value.dtype, other.dtype
    if its is float and own not in (int, float) and own.is_integer():
        return _Value(f"{value.sql}::DOUBLE", pl.Float64)
    if isinstance(own, pl.Datetime) and isinstance(its, pl.Datetime):
        units = list(_UNITS.values())
        if units.index(its.time_unit) < units.index(own.time_unit):
            part = "millisecond" if its.time_unit == "ms" else "microsecond"
            coarser = pl.Datetime(its.time_unit, own.time_zone)
            return _Value(f"date_trunc('{part}', {value.sql})", coarser)
    return value


def _is_float(dtype: Any) -> bool:
    return dtype in (pl.Float32, pl.Float64)


def _widened(value: _Value, dtype: Any) -> _Value:
    if value.dtype == dtype:
        return value
    if dtype == pl.Float64 and (value.dtype in _INTEGERS or value.dtype == pl.Float32):
        return _Value(f"{value.sql}::DOUBLE", dtype)
    if dtype in _INTEGERS and (value.dtype in _INTEGERS or value.dtype is int):
        own = [value.constant] if value.dtype is int else _INTEGERS[value.dtype][1]
        if own[0] in _INTEGERS[dtype][1] and own[-1] in _INTEGERS[dtype][1]:
            return _Value(value.sql, dtype, value.constant)
    raise Untranslatable


def _function(function: Any, values: list[_Value]) -> _Value:
    match function, values:
        case {"StructExpr": {"FieldByName": name}}, [parent] if isinstance(parent.dtype, pl.Struct):
            fields = parent.dtype.to_schema()
            # To colfmt, `payload.value` is a key of a Variant, and not its encoded bytes.
            if name in fields and fields.get("metadata") != pl.Binary:
                return _Value(f"{parent.sql}.{quoted_name(name)}", fields[name])
        case {"StringExpr": str(name)}, [text] if name in _LENGTHS and text.dtype == pl.String:
            return _Value(f"{_LENGTHS[name]}({text.sql})", pl.UInt32)
        case {"ListExpr": "Length"}, [items] if items.dtype == pl.List:
            return _Value(f"length({items.sql})", pl.UInt32)
        case {"TemporalExpr": str(name)}, [time, *rest] if time.dtype in (pl.Date, pl.Datetime):
            if name in _DATE_PARTS:
                return _Value(f"{_DATE_PARTS[name][0]}({time.sql})", _DATE_PARTS[name][1])
            if name == "Date":
                return _Value(f"{time.sql}::DATE", pl.Date)
            is_local = time.dtype == pl.Datetime and time.dtype.time_zone in (None, "UTC")
            if name == "Truncate" and is_local and rest[0].constant in _TRUNCATIONS:
                return _Value(
                    f"date_trunc('{_TRUNCATIONS[rest[0].constant]}', {time.sql})", time.dtype
                )
        case "FillNull", [value, other] if value.dtype == other.dtype and not _is_float(
            value.dtype
        ):
            return _Value(f"coalesce({value.sql}, {other.sql})", value.dtype)
        case "Abs", [value] if _is_float(value.dtype):
            return _Value(f"abs({value.sql})", value.dtype)
    raise Untranslatable


def _is_in(value: _Value, items: Any, how: Any) -> str:
    match items, how:
        case {"Literal": {"Scalar": {"List": ipc}}}, {"nulls_equal": False}:
            members = pl.read_ipc_stream(bytes(ipc)).to_series().drop_nulls()
        case {"Literal": {"Dyn": {"List": {"Int": list(listed)} | {"Str": list(listed)}}}}, {
            "nulls_equal": False
        }:
            members = pl.Series(listed).drop_nulls()
        case _:
            raise Untranslatable
    if members.dtype != value.dtype and not (
        value.dtype in _INTEGERS and members.dtype.is_integer()
    ):
        raise Untranslatable
    if members.is_empty():
        return f"{value.sql} IS NULL AND NULL"
    listed_sql = ", ".join(_sql(item, members.dtype) for item in members.to_physical())
    return f"{value.sql} IN ({listed_sql})"


def _literal(node: Any) -> _Value:
    dtype: Any
    match node:
        case {"Dyn": {"Int": int(number)} | {"Float": float(number)}}:
            return _Value(f"({literal(number)})", type(number), number)
        case {"Dyn": {"Str": str(value)}}:
            dtype = pl.String
        case {"Scalar": {"Datetime": [int(value), unit, zone]}} if unit in _UNITS:
            dtype = pl.Datetime(_UNITS[unit], zone and "UTC")  # type: ignore[arg-type]
        case {"Scalar": {"Decimal": [int(value), _, int(scale)]}}:
            dtype = pl.Decimal(scale=scale)
        case {"Scalar": dict(scalar)} if len(scalar) == 1:
            [(name, value)] = scalar.items()
            dtype = getattr(pl, name, pl.Null)
        case _:
            raise Untranslatable
    return _Value(f"({_sql(value, dtype)})", dtype, value)


def _sql(value: Any, dtype: Any) -> str:
    """`value` is in Polars' physical form: days, ticks, or a decimal's digits."""
    match value:
        case bool() if dtype == pl.Boolean:
            return literal(value)
        case str() if dtype == pl.String:
            return literal(value)
        case int() if dtype.is_integer():
            return literal(value)
        case float() if dtype == pl.Float64 and math.isfinite(value):
            return literal(value)
        case float() if dtype == pl.Float32 and math.isfinite(value):
            return literal(struct.unpack("f", struct.pack("f", value))[0])
        case int() if dtype == pl.Decimal:
            return literal(Decimal(f"{value}e-{dtype.scale}"))
        case int() if dtype == pl.Date:
            return literal(date(1970, 1, 1) + timedelta(days=value))
        case int() if dtype == pl.Datetime:
            return timestamp_literal(value, dtype.time_unit, dtype.time_zone is not None)
    raise Untranslatable
