"""Inspecting and verifying files that need not open as a dataset."""

import json
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arguments import (
    Keys,
    Kms,
    Limits,
    Place,
    Source,
    StorageOptions,
    as_list,
    as_sources,
    open_options,
)
from ._iceberg import with_settings_of


def inspect(
    source: Source,
    version: int | str | None = None,
    *,
    columns: Sequence[str] = (),
    row_groups: bool = False,
    pages: bool = False,
    storage_options: StorageOptions = None,
    limits: Limits = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    keys: Keys = None,
    kms: Kms | None = None,
    aad_prefix: str | bytes | None = None,
) -> dict[str, Any]:
    """What the metadata of Parquet or Lance says, and what makes the files large or slow.

    The files need not share a schema. Those that cannot be read are listed as `unreadable`.

    Args:
        source: As for `colfmt.dataset`.
        version: A Lance table's version or tag; by default the latest.
        columns: Only these columns.
        row_groups: Whether to list each row group or fragment.
        pages: Whether to list their pages too. Of Parquet, that reads each page's header.
        storage_options: Settings of the object store.
        limits: As for `colfmt.dataset`.
        cache: Likewise.
        cache_limit: Likewise.
        keys: Likewise. Without its key, a column is only said to be encrypted.
        kms: Likewise.
        aad_prefix: Likewise.
    """
    storage_options = with_settings_of(source, storage_options)
    secrets = {"keys": keys, "kms": kms, "aad_prefix": aad_prefix}
    options = open_options(storage_options, limits, version, cache, cache_limit, **secrets)
    subject = options, as_sources(source)
    return dict(json.loads(_native.inspect(subject, as_list(columns), row_groups, pages)))


def verify(
    source: Source,
    version: int | str | None = None,
    *,
    storage_options: StorageOptions = None,
    limits: Limits = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    keys: Keys = None,
    kms: Kms | None = None,
    aad_prefix: str | bytes | None = None,
) -> dict[str, Any]:
    """Decodes all of Parquet or Lance, and gives `ok`, the `problems` and the totals.

    A file that is damaged or missing is a problem, not an exception. The arguments are those of
    `colfmt.dataset`.
    """
    storage_options = with_settings_of(source, storage_options)
    secrets = {"keys": keys, "kms": kms, "aad_prefix": aad_prefix}
    options = open_options(storage_options, limits, version, cache, cache_limit, **secrets)
    subject = options, as_sources(source)
    return dict(json.loads(_native.verify(subject)))
