"""Lance tables and catalogs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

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
    at_least,
    checked_size,
    checked_version,
    open_options,
)
from ._arrow import ArrowData, ArrowType, as_stream
from ._backfill import backfill, one_column
from ._dataset import Dataset
from ._iceberg import IcebergTable, reloaded, with_settings_of
from ._index import IndexInfo, IndexType, Metric, Progress, reporting
from ._link import MaterializeSummary, RefreshSummary
from ._pickling import Handle, Recipe
from ._search import Tokenizer, tokenizer_text
from ._sql import Filter, Params, Sql


@dataclass(frozen=True, slots=True)
class CommitSummary:
    """What a change of rows did. If it changed none, `version` is the one that was there.

    `compaction_due` says that the table has so many small fragments that `compact` would help.

    >>> table.delete("id < 3")
    CommitSummary(version=2, rows_added=0, rows_updated=0, rows_deleted=2, compaction_due=False)
    """

    version: int
    rows_added: int
    rows_updated: int
    rows_deleted: int
    compaction_due: bool = False


@dataclass(frozen=True, slots=True)
class BranchInfo:
    """One branch, which was made at `time` from `parent_version` of the branch `parent`.

    >>> trial = table.create_branch("trial")
    >>> [(it.name, it.parent, it.parent_version) for it in table.branches()]
    [('trial', 'main', 1)]
    """

    name: str
    parent: str
    parent_version: int
    time: datetime


@dataclass(frozen=True, slots=True)
class VersionInfo:
    """One version. `row_change` is unknown if the version before has been cleaned up.

    >>> [(entry.version, entry.operation, entry.rows) for entry in table.log()]
    [(1, 'create', 3)]
    """

    version: int
    time: datetime
    operation: str
    rows: int
    row_change: int | None
    tags: list[str]


@dataclass(frozen=True, slots=True)
class CompactionSummary:
    """What `Table.compact` did, and what it left.

    `outdated_indexes` do not cover the moved rows, and `deleted_rows_kept` are still in the files.
    A purge names the indexes that it dropped, and the tags and branches that may keep deleted rows.
    `linked_files` are left as they are.

    >>> change = table.append(posts)
    >>> done = table.compact()
    >>> done.fragments_removed, done.fragments_added
    (2, 1)
    """

    version: int
    fragments_removed: int
    fragments_added: int
    outdated_indexes: list[str]
    deleted_rows_kept: int
    dropped_indexes: list[str]
    kept_by_tags: list[str]
    kept_by_branches: list[str]
    linked_files: int


@dataclass(frozen=True, slots=True)
class CleanupSummary:
    """What `Table.cleanup` removed.

    >>> change = table.append(posts)
    >>> table.cleanup("0s").versions_removed
    1
    """

    versions_removed: int
    files_removed: int
    bytes_removed: int


def table(
    path: Place,
    *,
    branch: str | None = None,
    storage_options: StorageOptions = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    limits: Limits = None,
    keys: Keys = None,
    kms: Kms | None = None,
    aad_prefix: str | bytes | None = None,
    decrypt: bool = False,
) -> Table:
    """Opens a Lance table, or its `branch`, for changes. `Table.create` makes one.

    A table stores all that it writes in the clear. So only with `decrypt` does it take rows from an
    encrypted dataset, or use `keys` or `kms` on the files that it links.
    """
    secrets = {"keys": keys, "kms": kms, "aad_prefix": aad_prefix, "decrypt": decrypt}
    options = open_options(
        storage_options, limits, None, cache, cache_limit, branch=branch, **secrets
    )
    return Table(options.open_table(path))


def catalog(
    root: Place,
    *,
    storage_options: StorageOptions = None,
    cache: Place | None = None,
    cache_limit: int | str | None = None,
    limits: Limits = None,
    decrypt: bool = False,
) -> Catalog:
    """Opens a folder of tables, which is made with its first table. They inherit the options."""
    options = open_options(storage_options, limits, None, cache, cache_limit, decrypt=decrypt)
    return Catalog(options.open_catalog(root))


class Table(Handle[_native.Table]):
    """A Lance table, in which every change makes a new version; see `colfmt.table`.

    Each operation starts from the latest version, and commits whole or not at all. One that cannot
    follow another writer's change raises `ConflictError`. Filters are SQL. Its pickle names its
    place, and holds a store's keys only as that of a `Dataset` does.

    >>> table = colfmt.table("posts.lance")
    >>> table.append(posts).version
    2
    >>> table.dataset().num_rows, table.dataset(version=1).num_rows
    (6, 3)
    """

    __slots__ = ("_iceberg",)

    def __init__(self, native: _native.Table, iceberg: IcebergTable | None = None) -> None:
        super().__init__(native)
        self._iceberg = iceberg

    @staticmethod
    def create(
        path: Place,
        data: ArrowData,
        *,
        stable_row_ids: bool = False,
        storage_options: StorageOptions = None,
        limits: Limits = None,
        decrypt: bool = False,
    ) -> Table:
        """Makes a table whose first version has these rows, or raises `FileExistsError`.

        With `stable_row_ids`, each row gets an id that it keeps when it moves: pylance's `_rowid`.
        Rows of an encrypted dataset need `decrypt`.
        """
        options = open_options(storage_options, limits, decrypt=decrypt)
        return Table(options.create_table(path, as_stream(data), stable_row_ids))

    @staticmethod
    def link(
        path: Place,
        source: Source,
        *,
        version: int | str | None = None,
        types: Mapping[str, str | ArrowType] | None = None,
        int96_unit: Literal["us", "ns"] | None = None,
        storage_options: StorageOptions = None,
        cache: Place | None = None,
        cache_limit: int | str | None = None,
        limits: Limits = None,
        keys: Keys = None,
        kms: Kms | None = None,
        aad_prefix: str | bytes | None = None,
        decrypt: bool = False,
    ) -> Table:
        """Makes a table of the rows of `source`, without copying or ever changing its files.

        `source` is a Parquet file, folder, glob or URL, or a list of those; or a Delta Lake or
        Iceberg table, of which `version` chooses one. The options are those of `colfmt.dataset`
        and `colfmt.table`.
        """
        storage_options = with_settings_of(source, storage_options)
        secrets = {"keys": keys, "kms": kms, "aad_prefix": aad_prefix, "decrypt": decrypt}
        options = open_options(
            storage_options, limits, version, cache, cache_limit, int96_unit=int96_unit, **secrets
        )
        linked = options.link_table(path, as_sources(source), dict(types or {}))
        return Table(linked, source if isinstance(source, IcebergTable) else None)

    def refresh(
        self, source: Source | None = None, *, force: bool = False, touched: bool = False
    ) -> RefreshSummary:
        """Makes a version of a linked table that has its source's new files, and not the gone ones.

        The deletions and added columns of the other files stay. If the source has rewritten a file
        that has any, it raises `ValueError` and says what would be lost.

        Args:
            source: Where the source is now, or an Iceberg table's current state. If this handle
                was given a PyIceberg table, it asks that table's catalog by default.
            force: Go on in spite of such losses, or although a source has no files.
            touched: Files that have a new time were only touched, copied or restored, so they keep
                their deletions and added columns.
        """
        if source is not None:
            self._iceberg = source if isinstance(source, IcebergTable) else None
        elif self._iceberg is not None:
            source = reloaded(self._iceberg)
        sources = [] if source is None else as_sources(source)
        return RefreshSummary(*self._native.refresh(sources, force, touched))

    def materialize(self, *, progress: Progress = None) -> MaterializeSummary:
        """Copies the linked rows in. The table then needs no source, and pylance reads it.

        `progress` is as for `add_columns`.
        """
        with reporting(progress) as report:
            return MaterializeSummary(*self._native.materialize(report))

    def dataset(self, version: int | str | None = None) -> Dataset:
        """A version or tag, by default the latest, for reading. Later changes do not show in it."""
        return Dataset(self._native.dataset(checked_version(version)))

    def append(self, data: ArrowData, *, merge_schema: bool = False) -> CommitSummary:
        """Adds rows. Their columns are matched by name, and one that they lack is null.

        Values are converted exactly, but doubles are rounded into a column of float32 vectors.
        With `merge_schema`, the table gains the columns that only the new rows have.
        """
        return CommitSummary(*self._native.append(as_stream(data, self.dataset), merge_schema))

    def overwrite(
        self, data: ArrowData, *, where: Filter | None = None, params: Params = None
    ) -> CommitSummary:
        """Makes a version that has only these rows and their columns. Older versions stay.

        With `where`, only the rows that match are replaced, and each new row must match too.
        """
        filter = Sql(params).optional_filter(where, self.dataset)
        rows = as_stream(data, None if where is None else self.dataset)
        return CommitSummary(*self._native.overwrite(rows, filter))

    def upsert(self, data: ArrowData, on: str | Sequence[str]) -> CommitSummary:
        """Adds rows, each in place of those with the same values in the columns `on`.

        What `data` lacks keeps its value: a column, a field of a struct, a key of a dict, or a
        column of only some of a dataset's files.
        """
        rows = as_stream(data, self.dataset, mark_presence=True)
        return CommitSummary(*self._native.upsert(rows, as_list(on)))

    def delete(
        self, filter: Filter, *, dry_run: bool = False, params: Params = None
    ) -> CommitSummary:
        """Deletes the rows that match. A dry run only counts them."""
        where = Sql(params).filter(filter, self.dataset)
        if not dry_run:
            return CommitSummary(*self._native.delete(where))
        latest = self.dataset()
        return CommitSummary(latest.version or 0, 0, 0, latest.scan(filter=str(where)).count())

    def update(self, set: str, filter: Filter, *, params: Params = None) -> CommitSummary:
        """Applies assignments such as `qty = qty + 1, lang = $lang` to the rows that match.

        Each value is computed from the row as it was. `params` has the value of each `$name`.
        """
        sql = Sql(params)
        return CommitSummary(
            *self._native.update(set, sql.values, sql.filter(filter, self.dataset))
        )

    def add_columns(
        self,
        data: ArrowData | Mapping[str, str] | Callable[[_native.Batch], ArrowData],
        on: str | Sequence[str] | None = None,
        *,
        inputs: str | Sequence[str] | None = None,
        version: int | str | None = None,
        params: Params = None,
        batch_size: int | None = None,
        resume: bool | str = True,
        progress: Progress = None,
    ) -> int:
        """Adds columns without touching the data files that exist, and returns the new version.

        Args:
            data: The new columns, with a row for each of the table's, in order. Or a function that
                makes them from each batch of the table, with as many rows as it is given.
                Or a dict with the SQL of each: `{"words": "length(text)"}`.
            on: Match the rows of `data` by these columns instead; a row without a match gets nulls.
            inputs: The columns that the function is given; by default all.
            version: The version whose rows `data` follows; by default the latest. Rows may have
                been deleted since, but if any were added or moved, `ConflictError` is raised.
            params: The value of each `$name` in the SQL.
            batch_size: How many rows the function is given at a time.
            resume: A run that fails or is killed keeps its results. By default, the same function
                goes on from there, after one batch has shown that it gives the same. `False`
                restarts. A name, such as `"model-2"`, uses what was kept under it, unchecked.
            progress: As in `create_index`; it counts rows.
        """
        if isinstance(data, Mapping) and data and all(isinstance(v, str) for v in data.values()):
            if (on, inputs, version) != (None, None, None):
                raise TypeError("columns that SQL computes take no `on`, `inputs` or `version`")
            with backfill(None, batch_size, False, progress) as how:
                return self._native.add_expression_columns(Sql(params).computed(data), how)
        if version is not None and (callable(data) or on is not None):
            raise TypeError("`version` is for columns that are matched by position")
        if not callable(data):
            if (inputs, batch_size, resume) != (None, None, True):
                raise TypeError("`inputs`, `batch_size` and `resume` are for a function")
            key = None if on is None else as_list(on)
            return self._native.add_columns(as_stream(data), key, checked_version(version))
        if on is not None:
            raise TypeError("computed columns are not matched by a key; did you mean `inputs`?")
        names = self.dataset().schema.names if inputs is None else as_list(inputs)
        with backfill(data, batch_size, resume, progress) as how:
            return self._native.add_computed_columns(names, lambda it: as_stream(data(it)), how)

    def fill_column(
        self,
        name: str,
        value: str | Callable[[_native.Batch], Any],
        *,
        inputs: str | Sequence[str] | None = None,
        params: Params = None,
        batch_size: int | None = None,
        resume: bool | str = True,
        progress: Progress = None,
    ) -> CommitSummary:
        """Computes a column in the rows where it is null, such as those that were appended since.

        `value` is SQL, or a function that is given batches of only those rows. It returns the
        values, or a table or dict that has the column. `inputs` are by default all other columns.
        The options are `add_columns`'s.
        """
        if isinstance(value, str):
            if inputs is not None:
                raise TypeError("`inputs` is for a function")
            expression = Sql(params).values.expression(value)
            with backfill(None, batch_size, False, progress) as how:
                return CommitSummary(*self._native.fill_column_by_expression(name, expression, how))
        if not callable(value):
            raise TypeError(f"the value is SQL text or a function, not {type(value).__name__}")
        latest = self.dataset()
        others = [other for other in latest.schema.names if other != name]
        names = others if inputs is None else as_list(inputs)

        def compute(batch: _native.Batch) -> _native.BatchStream:
            return one_column(name, value(batch), lambda: latest)

        with backfill(value, batch_size, resume, progress) as how:
            return CommitSummary(*self._native.fill_column(name, names, compute, how))

    def drop_columns(self, columns: str | Sequence[str]) -> int:
        """Drops columns, or fields of structs as `a.b`, and returns the new version."""
        return self._native.drop_columns(as_list(columns))

    def rename_column(self, column: str, new_name: str) -> int:
        """Renames a column, or a field of a struct as `a.b`, and returns the new version."""
        return self._native.rename_column(column, new_name)

    def cast_column(self, column: str, type: str | ArrowType) -> int:
        """Gives a column a type that holds all of its values, and returns the new version.

        The type is an Arrow type, or a name such as `int64`, `string` or `f32[256]`. An index on
        the column is dropped.
        """
        if not isinstance(type, str) and not hasattr(type, "__arrow_c_schema__"):
            raise TypeError(f"expected an Arrow type or the name of one, not {type!r}")
        return self._native.cast_column(column, type)

    def log(self) -> list[VersionInfo]:
        """Every version that has not been cleaned up, the oldest first."""
        return [VersionInfo(*entry) for entry in self._native.log()]

    def restore(self, version: int | str) -> int:
        """Makes a new version that equals an older one, and returns its number."""
        return self._native.restore(checked_version(version))

    def tag(self, name: str, version: int | str | None = None) -> int:
        """Names a version (by default the latest), so that cleanup spares it; gives its number."""
        return self._native.tag(name, checked_version(version))

    def tags(self) -> dict[str, int]:
        """The tags on this branch, with their versions."""
        return self._native.tags()

    def delete_tag(self, name: str) -> None:
        """Removes a tag."""
        self._native.delete_tag(name)

    @property
    def branch(self) -> str | None:
        """The name of the branch that this reads and changes, unless that is the main one."""
        return self._native.branch()

    def create_branch(self, name: str, version: int | str | None = None) -> Table:
        """Makes a branch that starts as a version (by default the latest), and opens it.

        No data is copied, and changes to either do not show in the other.
        """
        return Table(self._native.create_branch(name, checked_version(version)), self._iceberg)

    def branches(self) -> list[BranchInfo]:
        """All branches of the table but the main one, by name."""
        return [BranchInfo(*branch) for branch in self._native.branches()]

    def delete_branch(self, name: str) -> None:
        """Deletes a branch and its own files for good, unless a tag or another branch needs it."""
        self._native.delete_branch(name)

    def compact(
        self, *, purge: bool = False, target_bytes: int | str | None = None
    ) -> CompactionSummary:
        """Merges small fragments, and rewrites those with many deleted rows or a dropped column.

        Indexes are then extended to the rows that have moved.

        Args:
            purge: Rewrite every fragment that has a deleted row, and clear the indexes that had
                such rows. After `cleanup`, they are then in no file.
            target_bytes: The size at which a new fragment ends; by default `"512MiB"`.
        """
        return CompactionSummary(
            *self._native.compact(purge, checked_size("target_bytes", target_bytes))
        )

    def cleanup(
        self, older_than: timedelta | str, *, grace: timedelta | str | None = None
    ) -> CleanupSummary:
        """Removes old versions and their files, but not the latest, or one with a tag or branch.

        Args:
            older_than: How old a version must be, such as `"7d"` (or s, m, h, w).
            grace: How long the files of an unfinished write are kept; by default seven days. No
                running write may be older.
        """
        return CleanupSummary(
            *self._native.cleanup(_age(older_than), None if grace is None else _age(grace))
        )

    def create_index(
        self,
        column: str,
        type: IndexType = "ivf-pq",
        *,
        metric: Metric | None = None,
        name: str | None = None,
        partitions: int | None = None,
        tokenizer: Tokenizer = None,
        positions: bool = False,
        memory_limit: int | str | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> IndexInfo:
        """Indexes a column. Searches and filters then use the index by themselves.

        Args:
            column: Its name; `a.b` is a field of a struct.
            type: For vectors, `ivf-pq` is small and quick to build, and `hnsw` slows less as the
                table grows. For filters, `btree` suits many different values, `bitmap` few, and
                `label-list` the items of lists. `full-text` is for keyword searches.
            metric: The one metric that a vector index serves. By default that of the index that it
                replaces, or the one that the column is searched by.
            name: By default the column's and `_idx`. That column's index of this name is replaced.
            partitions: Of a vector index. By default they follow from the rows and the memory.
            tokenizer: How a full-text index cuts text into terms; see `Dataset.search_text`.
            positions: Whether a full-text index also stores where each word is. That makes it
                larger, and phrases quicker to find.
            memory_limit: About how much memory the build may take; by default `"1GiB"`.
            threads: How many threads work; by default one for each core.
            progress: Whether to draw a bar on standard error, by default only on a terminal. Or a
                function that takes a stage's name, how much of it is done, and out of how much.
        """
        at_least(1, partitions=partitions, threads=threads)
        with reporting(progress) as report:
            means = (report, checked_size("memory_limit", memory_limit), threads)
            words = (tokenizer_text(tokenizer), positions)
            how = _native.IndexOptions(*means, type, metric, name, partitions, *words)
            return IndexInfo(*self._native.create_index(column, how))

    def extend_index(
        self,
        name: str,
        *,
        memory_limit: int | str | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> IndexInfo:
        """Makes an index cover the rows that came after it. The options are `create_index`'s."""
        at_least(1, threads=threads)
        with reporting(progress) as report:
            how = _native.IndexOptions(report, checked_size("memory_limit", memory_limit), threads)
            return IndexInfo(*self._native.extend_index(name, how))

    def drop_index(self, name: str) -> int:
        """Makes a version without this index, and gives its number."""
        return self._native.drop_index(name)

    def indexes(self) -> list[IndexInfo]:
        """The indexes of the latest version, by name."""
        return [IndexInfo(*index) for index in self._native.indexes()]

    def _reduce(self, with_secrets: bool) -> Recipe:
        return _restore_table, (self._native.to_bytes(with_secrets), self._kms(with_secrets))


class Catalog:
    """A folder in which the table `posts` is the folder `posts.lance`; see `colfmt.catalog`.

    >>> catalog = colfmt.catalog("lake")
    >>> drafts = catalog.create_table("drafts", posts)
    >>> catalog.table_names()
    ['drafts']
    """

    __slots__ = ("_native",)

    def __init__(self, native: _native.Catalog) -> None:
        self._native = native

    def table_names(self) -> list[str]:
        """The names of its tables, sorted."""
        return self._native.table_names()

    def open_table(self, name: str) -> Table:
        """The table with this name."""
        return Table(self._native.open_table(name))

    def create_table(self, name: str, data: ArrowData) -> Table:
        """Makes a table whose first version has these rows, or raises `FileExistsError`."""
        return Table(self._native.create_table(name, as_stream(data)))

    def drop_table(self, name: str) -> None:
        """Deletes a table and all of its versions for good. Its branches must go first."""
        self._native.drop_table(name)


def _restore_table(saved: bytes, kms: Any = None) -> Table:
    return Table(_native.table_from_bytes(saved, kms))


def _age(age: timedelta | str) -> timedelta:
    return _native.parse_age(age) if isinstance(age, str) else age
