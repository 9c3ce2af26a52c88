"""The kinds of argument that several functions take."""

import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from . import _native
from ._iceberg import IcebergTable

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Place | bytes | Iterable[Place | bytes] | IcebergTable
FileFormat: TypeAlias = Literal[
    "parquet", "lance", "delta", "arrow", "arrows", "csv", "tsv", "jsonl"
]
StorageOptions: TypeAlias = Mapping[str, str | int | Place | None] | None
Limits: TypeAlias = Mapping[str, int] | None
Keys: TypeAlias = Mapping[str, bytes] | None

_Name = TypeVar("_Name")


class Kms(Protocol):
    """A key management service, such as a subclass of pyarrow's `KmsClient`."""

    def wrap_key(self, key_bytes: bytes, master_key_identifier: str, /) -> str | bytes: ...

    def unwrap_key(self, wrapped_key: str, master_key_identifier: str, /) -> bytes: ...


class DataWarning(UserWarning):
    """Something that did not stop the work, such as a column of CSV that was kept as text.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=colfmt.DataWarning):
    ...     colfmt.write(posts, "copy.parquet", drop_metadata=["owner"])
    Traceback (most recent call last):
    colfmt._arguments.DataWarning: the metadata has no key "owner" to drop
    """


def warn(notes: Iterable[str]) -> None:
    """Blames the line that called the public function which calls this."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)


def as_list(names: str | Iterable[_Name]) -> list[Any]:
    """One name stands for a list of it, not for its letters."""
    return [names] if isinstance(names, str) else list(names)


def as_sources(source: Source) -> list[Place | bytes]:
    if isinstance(source, IcebergTable):
        return [source.metadata_location]
    # Its lines would pass for a list of files.
    if hasattr(source, "read"):
        raise TypeError("a file object cannot be opened as a dataset; pass its path or its bytes")
    return [source] if isinstance(source, str | bytes | os.PathLike) else list(source)


def checked_storage(options: StorageOptions) -> dict[str, str]:
    """The settings as text. One that is `None` is not set."""
    settings = {}
    for name, value in (options or {}).items():
        if isinstance(value, int):
            settings[name] = str(value).lower()
        elif isinstance(value, str | os.PathLike):
            settings[name] = os.fspath(value)
        elif value is not None:
            kind = type(value).__name__
            raise TypeError(f"the store's setting {name} is text, an int or a bool, not {kind}")
    return settings


def at_least(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and operator.index(number) < least:
            raise ValueError(f"{name} must be at least {least}, not {number}")


def checked_version(version: int | str | None) -> int | str | None:
    if not isinstance(version, str):
        at_least(0, version=version)
    return version


def checked_size(name: str, size: int | str | None) -> int | None:
    """A number of bytes, which may also be given as in `"2GiB"`."""
    if isinstance(size, str):
        return _native.parse_size(size)
    at_least(1, **{name: size})
    return size


def checked_limits(limits: Limits) -> dict[str, int]:
    settings = dict(limits or {})
    at_least(0, **settings)
    return settings


def open_options(
    storage: StorageOptions,
    limits: Limits,
    version: int | str | None = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    /,
    **others: Any,
) -> _native.OpenOptions:
    if cache is None and cache_limit is not None:
        raise ValueError("cache_limit is the size of a cache on disk, and needs cache=")
    if not isinstance(cache, str | os.PathLike | None):
        raise TypeError(f"`cache` is the path of a folder, not {type(cache).__name__}")
    return _native.OpenOptions(
        checked_storage(storage),
        checked_version(version),
        limits=checked_limits(limits),
        cache=None if cache is None else os.path.expanduser(cache),
        cache_limit=checked_size("cache_limit", cache_limit),
        **others,
    )
