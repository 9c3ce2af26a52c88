"""A dataset as a Polars source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl
from polars.io.plugins import register_io_source

from ._polars_filter import implied_filters

if TYPE_CHECKING:
    from ._dataset import Dataset


def schema_of(dataset: Dataset) -> pl.Schema:
    repeated = [name for name, count in Counter(dataset.schema.names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"several columns are named {repeated[0]!r}, which Polars does not allow; "
            "scan one of them by its position"
        )
    # By position, because a scan of some rows may add pandas' index to the columns.
    dataset_columns = list(range(len(dataset.schema.names)))
    return pl.DataFrame(dataset.scan(dataset_columns, limit=0, strings="view")).schema


def lazy_frame(dataset: Dataset) -> pl.LazyFrame:
    schema = schema_of(dataset)
    return register_io_source(partial(_frames, dataset, schema), schema=schema, is_pure=True)


def _frames(
    dataset: Dataset,
    schema: pl.Schema,
    columns: list[str] | None,
    predicate: pl.Expr | None,
    limit: int | None,
    batch_size: int | None,
) -> Iterator[pl.DataFrame]:
    # Polars' limit counts rows before its predicate, and ours after.
    filters = [] if predicate is None or limit is not None else implied_filters(predicate, schema)
    places = {name: position for position, name in enumerate(schema)}
    scan = dataset.scan(
        [places[name] for name in (schema if columns is None else columns)],
        " AND ".join(filter for filter in filters if dataset._accepts(filter)) or None,
        limit,
        batch_size,
        strings="view",
    )
    for batch in scan:
        frame = pl.DataFrame(batch)
        # Our filter only spares reading; Polars has the last word.
        yield frame if predicate is None else frame.filter(predicate)
