"""The arguments that are SQL, and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from . import _native
from ._arguments import as_list
from ._literals import Untranslatable, literal

if TYPE_CHECKING:
    import polars
    import pyarrow.compute

    from ._dataset import Dataset

Params: TypeAlias = Mapping[str, Any] | None
Filter: TypeAlias = Union[str, "pyarrow.compute.Expression", "polars.Expr"]
Columns: TypeAlias = Sequence[str] | Sequence[int] | Mapping[str, str] | None


class Sql:
    """Puts one operation's parameters, and its time, into its SQL."""

    def __init__(self, params: Params) -> None:
        if not isinstance(params, Mapping | None):
            raise TypeError("params is a dict, with a value for each $name")
        self.values = _native.SqlValues({k: _parameter(k, v) for k, v in (params or {}).items()})

    def filter(self, filter: Filter, dataset: Callable[[], Dataset]) -> _native.Expression:
        """`dataset` gives the types for another library's expression."""
        if isinstance(filter, str):
            return self.values.expression(filter)
        library = type(filter).__module__.partition(".")[0]
        try:
            if library == "pyarrow" and type(filter).__name__ == "Expression":
                from ._pyarrow_filter import exact_filter

                return _native.Expression(exact_filter(filter, dataset().schema))
            if library == "polars" and type(filter).__name__ == "Expr":
                from . import _polars, _polars_filter

                schema = _polars.schema_of(dataset())
                return _native.Expression(_polars_filter.exact_filter(filter, schema))
        except Untranslatable:
            way = "to_polars()" if library == "polars" else "to_pyarrow_dataset()"
            raise NotImplementedError(
                f"no SQL means the same as {filter}; write the filter as SQL, or apply it to {way}"
            ) from None
        kind = type(filter).__name__
        raise TypeError(f"a filter is SQL text, or a pyarrow or Polars expression, not {kind}")

    def optional_filter(
        self, filter: Filter | None, dataset: Callable[[], Dataset]
    ) -> _native.Expression | None:
        return None if filter is None else self.filter(filter, dataset)

    def columns(self, columns: Columns) -> list[Any] | None:
        if isinstance(columns, Mapping):
            return self.computed(columns)
        return None if columns is None else as_list(columns)

    def computed(self, columns: Mapping[str, str]) -> list[tuple[str, _native.Expression | None]]:
        return [
            (name, None if sql == "*" else self.values.expression(sql))
            for name, sql in columns.items()
        ]


def _parameter(name: str, value: Any) -> str:
    try:
        return literal(value)
    except TypeError as error:
        raise TypeError(f"the parameter ${name}: {error}") from None
    except OverflowError as error:
        raise ValueError(f"the parameter ${name} is out of range: {error}") from None
