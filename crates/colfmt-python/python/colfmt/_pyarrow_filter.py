"""pyarrow's expressions as SQL.

An expression shows its parts only in its pickle. That has no stable form, so whatever is not
recognised is left to pyarrow.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._literals import Untranslatable, literal, quoted_name

_COMPARISONS = {"equal": "=", "less": "<", "less_equal": "<="}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
_SEARCHES = {"starts_with": "starts_with", "ends_with": "ends_with", "match_substring": "contains"}
_DATE_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "second")


class _Call(NamedTuple):
    name: str
    arguments: list[Any]
    options: Any


class _Field(NamedTuple):
    path: list[str]


class _Value(NamedTuple):
    sql: str
    type: pa.DataType
    constant: pa.Scalar | None = None
    # The rows in which pyarrow's integers may wrap around, and `sql` says nothing.
    overflows: tuple[str, ...] = ()


class Pushdown(NamedTuple):
    """What a scan does of an expression, and what it leaves."""

    sql: str | None
    residual: pc.Expression | None


def exact_filter(expression: pc.Expression, schema: Any) -> str:
    sql, residual = push_down(expression, pa.schema(schema))
    if sql is None or residual is not None:
        raise Untranslatable
    return sql


def push_down(expression: pc.Expression, schema: pa.Schema) -> Pushdown:
    """The operands of its AND that can be translated. Unless all can, the whole is left too."""
    filters, is_exact = [], True
    for conjunct in _operands(_parse(expression), "and_kleene"):
        try:
            test = _condition(conjunct, schema)
            filters.append(f"({' OR '.join([test.sql, *test.overflows])})")
            is_exact &= not test.overflows
        except (Untranslatable, OverflowError, RecursionError):
            is_exact = False
    return Pushdown(" AND ".join(filters) or None, None if is_exact else expression)


def column_names(expression: pc.Expression) -> set[str] | None:
    """The top-level columns that it reads, if they can be told."""
    names, pending = set(), [_parse(expression)]
    while pending:
        match pending.pop():
            case None:
                return None
            case _Field(path):
                names.add(path[0])
            case _Call(_, arguments, _):
                pending += arguments
    return names


def _parse(expression: pc.Expression) -> Any:
    try:
        file = expression.__reduce__()[1][0]
        steps = iter(_native.expression_steps(file.to_pybytes()))
    except (pa.ArrowException, ValueError):  # It has a field by position, for example.
        return None
    values = pa.ipc.open_file(file).get_batch(0)
    calls: list[list[Any]] = [[]]
    options = None
    for step, text in steps:
        match step:
            case "call":
                calls.append([])
            case "options":
                options = values.column(int(text))[0]
            case "end":
                arguments = calls.pop()
                calls[-1].append(_Call(text, arguments, options))
                options = None
            case "literal":
                calls[-1].append(values.column(int(text))[0])
            case "field_ref":
                calls[-1].append(_Field([text]))
            case "nested_field_ref":
                calls[-1].append(_Field([next(steps)[1] for _ in range(int(text))]))
            case _:
                return None
    return calls[0][0]


def _operands(node: Any, function: str) -> Iterator[Any]:
    """The links of a chain, which is as deep as it is long."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, _Call) and node.name == function:
            pending += reversed(node.arguments)
        else:
            yield node


def _family(kind: pa.DataType) -> str | None:
    """Types of one family compare by value in both libraries."""
    types = pa.types
    if types.is_timestamp(kind):
        return "instant" if kind.tz else "local time"
    tests = {
        "exact number": (types.is_integer, types.is_decimal),
        "float": (types.is_float32, types.is_float64),
        "text": (types.is_string, types.is_large_string, types.is_string_view),
        "bytes": (types.is_binary, types.is_large_binary, types.is_fixed_size_binary),
        "local time": (types.is_date,),
        "clock": (types.is_time,),
        "duration": (types.is_duration,),
        "boolean": (types.is_boolean,),
    }
    return next((name for name, tests in tests.items() if any(test(kind) for test in tests)), None)


def _condition(node: Any, schema: pa.Schema) -> _Value:
    value = _value(node, schema)
    if not pa.types.is_boolean(value.type):
        raise Untranslatable
    return value


def _value(node: Any, schema: pa.Schema) -> _Value:
    match node:
        case _Field(path):
            return _column(path, schema)
        case pa.Scalar() if _family(node.type):
            return _Value(literal(node), node.type, node)
        case _Call("and_kleene" | "or_kleene" as name, _, _):
            values = [_condition(link, schema) for link in _operands(node, name)]
            word = " AND " if name == "and_kleene" else " OR "
            result = _Value(f"({word.join(value.sql for value in values)})", pa.bool_())
        case _Call(name, arguments, options):
            values = [_value(argument, schema) for argument in arguments]
            test = _test(name, arguments, values, options)
            result = (
                _function(name, values, options)
                if test is None
                else _Value(f"({test})", pa.bool_())
            )
        case _:
            raise Untranslatable
    return result._replace(overflows=tuple(rows for v in [*values, result] for rows in v.overflows))


def _column(path: list[str], schema: pa.Schema) -> _Value:
    kind = pa.struct(schema)
    for depth, name in enumerate(path):
        if not pa.types.is_struct(kind) or kind.get_field_index(name) < 0:
            raise Untranslatable
        field = kind.field(name)
        # To colfmt, `payload.value` is a key of a Variant, and not its encoded bytes.
        extension = (field.metadata or {}).get(b"ARROW:extension:name")
        if extension == b"arrow.parquet.variant" and depth + 1 < len(path):
            raise Untranslatable
        kind = field.type
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _Value(".".join(map(quoted_name, path)), plain)


def _test(name: str, nodes: list[Any], values: list[_Value], options: Any) -> str | None:
    match name, values:
        case "invert", [value]:
            return f"NOT ({value.sql})"
        case "not_equal", [left, right]:
            return f"NOT ({_compare('=', left, right)})"
        case _, [left, right] if name in _MIRRORED:
            return _compare(_COMPARISONS[_MIRRORED[name]], right, left)
        case _, [left, right] if name in _COMPARISONS:
            return _compare(_COMPARISONS[name], left, right)
        case "is_valid", [value]:
            return f"({value.sql}) IS NOT NULL"
        case "is_null", [value]:
            counts_nan = options is not None and options["nan_is_null"].as_py()
            nan = (
                f" OR {value.sql} = 'NaN'"
                if counts_nan and pa.types.is_floating(value.type)
                else ""
            )
            return f"({value.sql}) IS NULL{nan}"
        case "is_nan", [value] if _family(value.type) == "float":
            return f"{value.sql} = 'NaN'"
        case "is_in", [value]:
            return _is_in(value, options)
        case _, [text] if name in _SEARCHES and _family(text.type) == "text":
            if not options["ignore_case"].as_py():
                return f"{_SEARCHES[name]}({text.sql}, {literal(options['pattern'])})"
        case "if_else", [has_value, then, otherwise] if otherwise.sql == "NULL":
            # DuckDB's IN. As CASE it would not prune.
            if getattr(nodes[0], "name", None) == "is_valid" and pa.types.is_boolean(then.type):
                return f"{has_value.sql} AND ({then.sql}) OR NOT {has_value.sql} AND NULL"
    return None


def _check_comparable(left: _Value, right: _Value) -> None:
    are_plain = all(
        pa.types.is_integer(s.type) or _family(s.type) == "float" for s in (left, right)
    )
    if not are_plain and (_family(left.type) or "") != _family(right.type):
        raise Untranslatable
    for column, other in ((left, right), (right, left)):
        number = other.constant.as_py() if are_plain and other.constant is not None else None
        if number is None:
            continue
        # colfmt would round the number to the column's type.
        is_rounded = (
            column.type == pa.float32() and pa.scalar(float(number), column.type).as_py() != number
        )
        if is_rounded or math.isnan(number):
            raise Untranslatable


def _compare(sign: str, left: _Value, right: _Value) -> str:
    """To pyarrow, NaN is neither below nor equal to anything. To colfmt it is above all numbers."""
    _check_comparable(left, right)
    test = f"({left.sql}) {sign} ({right.sql})"
    if _family(right.type) != "float" or right.constant is not None:
        return test
    if left.constant is not None and left.constant.is_valid:
        return f"{test} AND {right.sql} <> 'NaN'"
    return f"{test} AND ({right.sql} <> 'NaN' OR ({left.sql}) IS NULL)"


def _is_in(value: _Value, options: Any) -> str:
    """It is never null: a null is in the list, or is not."""
    members = options["value_set"].values
    present = members.drop_null()
    is_float = _family(value.type) == "float"
    if (_family(value.type) or "") != _family(members.type) or (
        is_float and value.type != members.type
    ):
        raise Untranslatable
    # pyarrow tells -0.0 from 0.0 here.
    if options["null_matching_behavior"].as_py() > 1 or (is_float and 0 in present.to_pylist()):
        raise Untranslatable
    test = f"({value.sql}) IN ({', '.join(map(literal, present))})"
    if members.null_count and options["null_matching_behavior"].as_py() == 0:
        return f"{test} OR ({value.sql}) IS NULL"
    return f"{test} AND ({value.sql}) IS NOT NULL"


def _function(name: str, values: list[_Value], options: Any) -> _Value:
    types = pa.types
    are_integers = all(
        types.is_integer(value.type) and value.type != pa.uint64() for value in values
    )
    sign = _ARITHMETIC.get(name.removesuffix("_checked"))
    match name, values:
        case _, [left, right] if sign and are_integers and name in _ARITHMETIC:
            return _wrapping(left, sign, right)
        case _, [left, right] if sign and are_integers:
            # Its type stays the narrowest that pyarrow may give it, for `_wrapping`.
            return _Value(f"(({left.sql})::BIGINT {sign} {right.sql})", _narrowest(left, right))
        case "divide_checked", [left, right] if are_integers:
            return _Value(f"(({left.sql})::BIGINT // {right.sql})", _narrowest(left, right))
        case _, [left, right] if sign and pa.float64() == left.type:
            if types.is_integer(right.type) or types.is_float64(right.type):
                return _Value(f"({left.sql} {sign} {right.sql})", pa.float64())
        case _, [time] if name in _DATE_PARTS and _family(time.type) in ("instant", "local time"):
            return _Value(f"{name}({time.sql})", pa.int64())
        case "utf8_lower" | "utf8_upper", [text] if _family(text.type) == "text":
            return _Value(f"{name.removeprefix('utf8_')}({text.sql})", text.type)
        case "utf8_length", [text] if _family(text.type) == "text":
            return _Value(f"length({text.sql})", pa.int64())
        case "list_value_length", [items]:
            return _Value(f"length({items.sql})", pa.int64())
        case "coalesce", [first, *others] if _family(first.type):
            if all(other.type == first.type for other in others):
                return _Value(f"coalesce({', '.join(value.sql for value in values)})", first.type)
        case "cast", [value] if are_integers and options["to_type"].type == pa.int64():
            return _Value(value.sql, pa.int64())
    raise Untranslatable


def _narrowest(*sides: _Value) -> pa.DataType:
    """A constant may take the other side's type."""
    return min(sides, key=lambda side: (side.constant is not None, side.type.bit_width)).type


def _wrapping(left: _Value, sign: str, right: _Value) -> _Value:
    """Arithmetic that is not checked, as Ray's is."""
    kind = _narrowest(left, right)
    least = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
    exact = f"(({left.sql})::DECIMAL(19, 0) {sign} {right.sql})"
    outside = f"{exact} NOT BETWEEN {least} AND {least + 2**kind.bit_width - 1}"
    return _Value(f"TRY_CAST({exact} AS BIGINT)", kind, overflows=(outside,))
