"""What the verbs of linked tables report."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RefreshSummary:
    """What `Table.refresh` did. With nothing to follow, `version` is the one that was there.

    A file that was changed in place counts as removed and as added. `columns_changed` have another
    name or type now.

    >>> written = colfmt.write(posts, "shards/a.parquet")
    >>> linked = colfmt.Table.link("linked.lance", "shards")
    >>> written = colfmt.write(posts, "shards/b.parquet")
    >>> done = linked.refresh()
    >>> done.version, done.files_added, done.rows_added
    (2, 1, 3)
    """

    version: int
    files_added: int
    files_removed: int
    rows_added: int
    rows_removed: int
    columns_added: list[str]
    columns_removed: list[str]
    columns_changed: list[str]


@dataclass(frozen=True, slots=True)
class MaterializeSummary:
    """What `Table.materialize` copied.

    >>> colfmt.Table.link("linked.lance", "posts.parquet").materialize()
    MaterializeSummary(version=2, files_copied=1, rows_copied=3)
    """

    version: int
    files_copied: int
    rows_copied: int
