"""Writing files, folders and tables."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import IO, Any, Literal, NamedTuple

from . import _native
from ._arguments import (
    FileFormat,
    Keys,
    Kms,
    Place,
    StorageOptions,
    as_list,
    at_least,
    checked_storage,
    warn,
)
from ._arrow import ArrowData, as_stream
from ._dataset import Dataset, Scan

_SIZES = ("row_group_bytes", "max_file_size", "memory_limit")
_LISTS = ("bloom", "sorted_by", "sort_by", "partition_by", "drop_metadata")


class WriteSummary(NamedTuple):
    """What `colfmt.write` has done.

    >>> colfmt.write(posts, "by-id/", partition_by=["id"]).removed_files
    0
    """

    rows: int
    files: int
    bytes: int
    removed_files: int
    """The old data files that were removed from a folder."""


def write(
    data: ArrowData,
    destination: Place | IO[bytes],
    compression: str | None = None,
    profile: Literal["scan", "random-access", "compatible"] | None = None,
    overwrite: bool = False,
    *,
    mode: Literal["create", "append", "overwrite-partitions", "overwrite"] | None = None,
    format: FileFormat | None = None,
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
    sort_by: Sequence[str] | None = None,
    shuffle: bool | int = False,
    seed: int = 0,
    memory_limit: int | str | None = None,
    spill_to: Place | None = None,
    rename: Mapping[str, str] | None = None,
    drop_metadata: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal_mark: Literal["point", "comma"] | None = None,
    spreadsheet_safe: bool = False,
    exact: bool = False,
    encryption: Mapping[str, Any] | None = None,
    keys: Keys = None,
    kms: Kms | None = None,
    decrypt: bool = False,
) -> WriteSummary:
    """Writes rows, streaming. What goes to a path or URL appears whole or not at all.

    Args:
        data: Anything with an Arrow stream or array, a dataset included, or an iterable of those.
            With pyarrow, also a dict of lists or NumPy arrays, a list of dicts, or a Hugging Face
            dataset.
        destination: A path or URL, or an open binary file. The name says the format: `.lance`,
            `.delta`, `.arrow`, `.arrows`, `.csv`, `.tsv` or `.jsonl`, the last three perhaps with
            `.gz` or `.zst`. Any other gets Parquet, unless a table is there.
        compression: `none`, `snappy`, `lz4`, `zstd`, `gzip` or `brotli`, with a level as in
            `zstd:9`. Parquet's default is `zstd`.
        profile: What Parquet is laid out for; by default `compatible`.
        overwrite: Short for `mode="overwrite"`.
        mode: What to do if the destination exists. `create`, the default, fails. `append` adds the
            rows to a folder or a table. `overwrite-partitions` replaces the partitions that the
            rows have. `overwrite` replaces all rows; a table keeps its older versions.
        format: The format, in place of the one that the name says. `delta` is Delta Lake.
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
        sort_by: Sorts the rows, as in `["a", "b:desc"]`. Nulls are last.
        shuffle: Whether to write the rows in a uniformly random order. A number is its seed.
        seed: What that order is drawn from.
        memory_limit: What a sort or a shuffle may hold, beside your own batches; by default `1GiB`.
        spill_to: The folder in which the other rows wait; by default the destination's.
        rename: New names by old ones. The other options take the new names.
        drop_metadata: Keys of the schema's metadata to leave out.
        delimiter: CSV's delimiter; by default a comma, or a semicolon beside a decimal comma.
        decimal_mark: CSV's decimal mark.
        spreadsheet_safe: Whether CSV gets a `'` before text that a spreadsheet would run as a
            formula. Without this or `exact`, such text is an error.
        exact: Whether CSV gets such text as it is.
        encryption: Encrypts Parquet. `footer_key` is a key's name, and alone encrypts everything.
            With `column_keys`, as in `{"pii": ["name"]}`, only those columns are encrypted. There
            are also `plaintext_footer`, `encryption_algorithm`, `aad_prefix` and
            `store_aad_prefix`, and for `kms` `double_wrapping`, `internal_key_material` and
            `data_key_length_bits`, all as in pyarrow.
        keys: The keys by name, each of 16, 24 or 32 bytes.
        kms: A key service, with the methods of pyarrow's `KmsClient`. It has the master keys.
        decrypt: Whether rows of encrypted files may be written in the clear.
    """
    arguments = dict(locals(), storage_options=checked_storage(storage_options))
    # The other arguments are options of the writer, by the same names.
    del arguments["data"], arguments["destination"], arguments["overwrite"], arguments["shuffle"]
    if overwrite and mode not in (None, "overwrite"):
        raise ValueError(f"overwrite=True contradicts mode={mode!r}")
    arguments["mode"] = mode or ("overwrite" if overwrite else "create")
    arguments["seed"] = _shuffle_seed(shuffle, seed)
    if arguments["seed"] is None and not sort_by:
        unused = {"memory_limit": memory_limit, "spill_to": spill_to}
        refuse_options(unused, "a write without shuffle=True or sort_by")
    options = write_options(arguments)
    if isinstance(data, Dataset | Scan):
        scan = data.scan() if isinstance(data, Dataset) else data
        options, fitted = options.fit_scan(scan._native)
        # Otherwise the caller's own scan runs, and has the metrics.
        data = Scan(fitted) if sort_by or arguments["seed"] is not None else scan
    else:
        options = options.reading(_scans_in(data))
    if isinstance(destination, str | os.PathLike):
        counts, notes = options.to_path(as_stream(data), destination)
    else:
        counts, notes = options.to_file(as_stream(data), destination.write)
    warn(notes)
    return WriteSummary(*counts)


def _scans_in(data: ArrowData) -> list[_native.Scan | _native.BatchStream]:
    """The parts of `data` whose files are known."""
    scans: list[_native.Scan | _native.BatchStream] = []
    for part in data if isinstance(data, list | tuple) else [data]:
        if isinstance(part, dict):
            break  # These are rows, and may be many.
        if isinstance(part, Dataset | Scan):
            scans.append((part.scan() if isinstance(part, Dataset) else part)._native)
        elif isinstance(part, _native.BatchStream):
            scans.append(part)
    return scans


def _shuffle_seed(shuffle: bool | int, seed: int) -> int | None:
    if shuffle is False:
        refuse_options({"seed": seed or None}, "a write without shuffle=True")
        return None
    if shuffle is not True:
        if seed not in (0, shuffle):
            raise ValueError(f"shuffle={shuffle} contradicts seed={seed}")
        seed = shuffle
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be at least 0 and below 2**64, not {seed}")
    return seed


def write_options(arguments: Mapping[str, object]) -> _native.WriteOptions:
    options = {name: value for name, value in arguments.items() if value is not None}
    if "encryption" not in options and not options.get("decrypt"):
        unused = {name: options.get(name) for name in ("keys", "kms")}
        refuse_options(unused, "a write without `encryption`")
    for name, value in options.items():
        if type(value) is int and name not in ("seed", "keys"):
            at_least(1, **{name: value})
        elif isinstance(value, str) and name in _SIZES:
            options[name] = _native.parse_size(value)
        elif isinstance(value, Mapping) and name != "kms":
            options[name] = dict(value)
        elif isinstance(value, str) and name in _LISTS:
            options[name] = as_list(value)
    return _native.WriteOptions(options)


def refuse_options(arguments: Mapping[str, object], output: str) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{output} has no option {name!r}")
