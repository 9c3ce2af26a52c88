"""Writing files, folders and tables."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import IO, Literal

from . import _native
from ._arguments import Place, StorageOptions, as_list, at_least, extension
from ._arrow import ArrowData, as_stream
from ._ipc import FORMATS, write_ipc

_TEXT_FILE = re.compile(r"\.(csv|tsv|jsonl?|ndjson)(\.(gz|zst))?$", re.IGNORECASE)


def write(
    data: ArrowData,
    destination: Place | IO[bytes],
    compression: str | None = None,
    profile: Literal["scan", "random-access", "compatible"] | None = None,
    overwrite: bool = False,
    *,
    storage_options: StorageOptions = None,
    page_version: Literal[1, 2] | None = None,
    row_group_rows: int | None = None,
    row_group_bytes: int | str | None = None,
    column_encoding: Mapping[str, str] | None = None,
    column_compression: Mapping[str, str] | None = None,
    bloom: Sequence[str] | None = None,
    sorted_by: Sequence[str] | None = None,
    partition_by: Sequence[str] | None = None,
    max_file_size: int | str | None = None,
    threads: int | None = None,
) -> None:
    """Writes rows, streaming. What goes to a path or URL appears whole or not at all.

    Args:
        data: Anything with an Arrow stream or array, a dataset included, or an iterable of those.
        destination: A path that ends in `.lance` makes a table, and `.arrow` or `.arrows` Arrow
            IPC. Any other path, and an open binary file, gets Parquet.
        compression: `none`, `snappy`, `lz4`, `zstd`, `gzip` or `brotli`, with a level as in
            `zstd:9`. Parquet's default is `zstd`.
        profile: What Parquet is laid out for; by default `scan`.
        overwrite: Whether to replace what is there. A table keeps its older versions.
        storage_options: Settings of the object store.
        page_version: The kind of data page.
        row_group_rows: The most rows in a row group.
        row_group_bytes: The encoded size at which a row group ends.
        column_encoding: Encodings by column, in place of those chosen from the data.
        column_compression: Codecs by column.
        bloom: The columns that get Bloom filters.
        sorted_by: Records, and checks, that the rows come in this order, as in `["a", "b:desc"]`.
        partition_by: Makes a folder with a `column=value` folder for each value of these columns.
        max_file_size: Makes a folder of files of at most this size: bytes, or as in `"500MB"`.
        threads: How many threads encode.
    """
    given: dict[str, object] = {
        "compression": compression,
        "profile": profile,
        "page_version": page_version,
        "row_group_rows": row_group_rows,
        "row_group_bytes": row_group_bytes,
        "column_encoding": column_encoding,
        "column_compression": column_compression,
        "bloom": bloom,
        "sorted_by": sorted_by,
        "partition_by": partition_by,
        "max_file_size": max_file_size,
        "threads": threads,
    }
    if not isinstance(destination, str | os.PathLike):
        write_options(given).to_file(as_stream(data), destination.write)
    elif (kind := extension(destination)) in FORMATS:
        refuse_options(given | {"compression": None}, "Arrow IPC")
        write_ipc(
            data,
            destination,
            compression=compression,
            overwrite=overwrite,
            storage_options=storage_options,
        )
    elif _TEXT_FILE.search(os.fspath(destination)):
        raise ValueError("CSV and JSON Lines are written by the command, `colfmt convert`")
    else:
        if kind == ".lance":
            refuse_options(given, "a Lance table")
        given |= {"overwrite": overwrite, "storage_options": dict(storage_options or {})}
        write_options(given).to_path(as_stream(data), destination)


def write_options(given: Mapping[str, object]) -> _native.WriteOptions:
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if type(value) is int:
            at_least(1, **{name: value})
        elif isinstance(value, str) and name in ("row_group_bytes", "max_file_size"):
            options[name] = _native.parse_size(value)
        elif isinstance(value, Mapping):
            options[name] = dict(value)
        elif isinstance(value, str) and name in ("bloom", "sorted_by", "partition_by"):
            options[name] = as_list(value)
    return _native.WriteOptions(options)


def refuse_options(given: Mapping[str, object], output: str) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"{output} has no option {name!r}")
