"""Opening datasets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ._arguments import (
    FileFormat,
    Keys,
    Kms,
    Limits,
    Place,
    Source,
    StorageOptions,
    as_list,
    as_sources,
    at_least,
    checked_size,
    open_options,
    warn,
)
from ._arrow import ArrowType
from ._dataset import Dataset
from ._iceberg import with_settings_of


def dataset(
    source: Source,
    version: int | str | None = None,
    *,
    branch: str | None = None,
    storage_options: StorageOptions = None,
    token: str | None = None,
    tls_ca: Place | None = None,
    insecure: bool = False,
    keys: Keys = None,
    kms: Kms | None = None,
    aad_prefix: str | bytes | None = None,
    int96_unit: Literal["us", "ns"] | None = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    cache_bytes: int | None = None,
    limits: Limits = None,
    index_cache_bytes: int | None = None,
    format: FileFormat | None = None,
    types: Mapping[str, str | ArrowType] | None = None,
    types_of: Dataset | None = None,
    encoding: str | None = None,
    date_format: Sequence[str] = (),
    skip_lines: int | None = None,
    ignore_lines: int | Iterable[int] = (),
    max_record_size: int | str | None = None,
    delimiter: str | None = None,
    quotes: Literal["double", "backslash", "none"] | None = None,
    header: bool = True,
    null: Sequence[str] = (),
    decimal_mark: Literal["point", "comma"] | None = None,
    keep_empty_rows: bool = False,
) -> Dataset:
    """Opens Parquet, a table, Arrow IPC, CSV or JSON Lines for reading.

    Text is read once now, for its types. Whatever is skipped, renamed or kept as text gives a
    `DataWarning`, which names the argument that settles it.

    Args:
        source: A file, folder, glob or URL, a file's bytes, or a list of those, kept as given.
            Or a PyIceberg table, which brings its catalog's `storage_options`. Or a table of
            `colfmt serve`, as `grpc://host:port/table` or `grpc+tls://host:port/table`.
        version: A table's version, or a Lance table's tag; by default the latest.
        branch: A Lance table's branch; by default `main`.
        storage_options: Settings of the object store, such as `endpoint` and `region`.
        token: The token for a server's grants.
        tls_ca: A PEM file with the authorities that `grpc+tls://` trusts; by default the system's.
        insecure: Whether the token may go to another machine over `grpc://`, unencrypted.
        keys: The keys of encrypted Parquet by name, each of 16, 24 or 32 bytes.
        kms: A key service, with the `unwrap_key` of pyarrow's `KmsClient`. Any thread may call it.
        aad_prefix: The AAD prefix that encrypted files must have been written with.
        int96_unit: The unit of Parquet's legacy timestamps.
        cache: A folder that keeps what is read from URLs, so that it is fetched only once.
        cache_limit: How much that folder may hold; by default `10GiB`.
        cache_bytes: How much of its page tables and dictionaries the dataset keeps in memory.
        limits: Bounds on what a file or a filter may ask for: any of `footer_bytes`, `page_bytes`,
            `nesting_depth` and `filter_depth`.
        index_cache_bytes: How much of its vector indexes it keeps; by default 4 GiB.
        format: The format of text or Arrow IPC whose name does not say it.
        types: Types by column, field (`user.zip`) or partition key, in any format: a name such as
            `string` or `f32[256]`, or a pyarrow type. `*` is all other columns.
        types_of: The table or folder that the rows are for. Text takes the types of its columns.
        encoding: The encoding of text without a byte-order mark; by default UTF-8.
        date_format: Forms of dates that could be read in several ways, such as `%d/%m/%Y`.
        skip_lines: How many lines come before the header or the first record.
        ignore_lines: The lines, counted from 1, whose records are dropped.
        max_record_size: The largest row or object; by default `128MiB`.
        delimiter: CSV's delimiter; by default whichever of `,`, `;`, `|` and tab fits.
        quotes: How CSV writes a quote inside quotes; by default `double`.
        header: Whether CSV's first row has the names.
        null: Words that mean no value in CSV: `NA`, or `price=NA` for one column.
        decimal_mark: CSV's decimal mark.
        keep_empty_rows: Whether a row of bare delimiters is a row of nulls.
    """
    at_least(0, cache_bytes=cache_bytes, index_cache_bytes=index_cache_bytes, skip_lines=skip_lines)
    text = {
        "encoding": encoding,
        "date_format": as_list(date_format),
        "skip_lines": skip_lines,
        "ignore_lines": [ignore_lines] if isinstance(ignore_lines, int) else list(ignore_lines),
        "max_record_size": checked_size("max_record_size", max_record_size),
        "delimiter": delimiter,
        "quotes": quotes,
        "header": header,
        "null": as_list(null),
        "decimal_mark": decimal_mark,
        "keep_empty_rows": keep_empty_rows,
    }
    caches = {"cache_bytes": cache_bytes, "index_cache_bytes": index_cache_bytes}
    secrets = {"keys": keys, "kms": kms, "aad_prefix": aad_prefix}
    storage_options = with_settings_of(source, storage_options)
    options = open_options(
        storage_options,
        limits,
        version,
        cache,
        cache_limit,
        branch=branch,
        int96_unit=int96_unit,
        **caches,
        **secrets,
    )
    options = options.with_access(token, tls_ca, insecure)
    text = {name: value for name, value in text.items() if value is not None}
    if not isinstance(types, Mapping | None):
        raise TypeError(f"`types` is a dict from names to types, not {type(types).__name__}")
    destination = None if types_of is None else types_of._native
    native, notes = options.open(as_sources(source), format, dict(types or {}), destination, text)
    warn(notes)
    return Dataset(native)
