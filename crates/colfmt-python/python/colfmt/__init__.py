"""An Arrow-native reader and writer of Parquet and Lance.

Rows go in and out through the Arrow PyCapsule interface, so no other package is required. Start
with `dataset`, `write`, `table`, `catalog`, `read_ipc` or `write_ipc`. They and their results make
the objects of every class here; constructors are private.

The examples of the classes use this file, and a table of the same rows:

>>> import colfmt, pyarrow as pa
>>> vectors = pa.array([[0, 1], [1, 0], [1, 1]], pa.list_(pa.float32(), 2))
>>> posts = pa.table({"id": [1, 2, 3], "lang": ["en", "ko", "en"], "vector": vectors})
>>> written = colfmt.write(posts, "posts.parquet")
>>> table = colfmt.Table.create("posts.lance", posts)
"""

from ._arguments import DataWarning
from ._arrow import ArrowData
from ._blob import Blob
from ._dataset import Dataset, Metrics, Scan
from ._index import IndexInfo
from ._inspect import inspect, verify
from ._ipc import read_ipc, write_ipc
from ._link import MaterializeSummary, RefreshSummary
from ._loader import Loader
from ._native import Batch, BatchStream, ConflictError, CorruptError, Schema, __version__
from ._open import dataset
from ._table import (
    BranchInfo,
    Catalog,
    CleanupSummary,
    CommitSummary,
    CompactionSummary,
    Table,
    VersionInfo,
    catalog,
    table,
)
from ._write import WriteSummary, write

__all__ = [
    "ArrowData",
    "Batch",
    "BatchStream",
    "Blob",
    "BranchInfo",
    "Catalog",
    "CleanupSummary",
    "CommitSummary",
    "CompactionSummary",
    "ConflictError",
    "CorruptError",
    "DataWarning",
    "Dataset",
    "IndexInfo",
    "Loader",
    "MaterializeSummary",
    "Metrics",
    "RefreshSummary",
    "Scan",
    "Schema",
    "Table",
    "VersionInfo",
    "WriteSummary",
    "__version__",
    "catalog",
    "dataset",
    "inspect",
    "read_ipc",
    "table",
    "verify",
    "write",
    "write_ipc",
]
