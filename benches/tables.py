"""Seeded tables in the shapes of `src/tables.rs`, as pyarrow stores them."""

from __future__ import annotations

import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

VECTORS = 200_000
VECTOR_WIDTH = 256


def embeddings(rows: int, width: int, seed: int) -> np.ndarray:
    """Unit vectors near a mixture in 24 dimensions: real ones have a low intrinsic dimension."""
    space, draw = np.random.default_rng(4), np.random.default_rng(seed)
    centres, lift = space.normal(size=(200, 24)), space.normal(size=(24, width))
    points = centres[draw.integers(0, 200, rows)] + draw.normal(size=(rows, 24))
    points = (points @ lift + 0.5 * draw.normal(size=(rows, width))).astype(np.float32)
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def vector_table(vectors: np.ndarray) -> pa.Table:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": np.arange(len(vectors)), "vector": column})


class Tables:
    """Makes tables with `scale` times their usual rows."""

    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.rng = np.random.default_rng(1)

    def with_nulls(self, values: np.ndarray, share: float) -> pa.Array:
        return pa.array(values, mask=self.rng.random(len(values)) < share)

    def one_of(self, words: str, count: int, nulls: float) -> pa.Array:
        choices = pa.array(words.split())
        return choices.take(self.with_nulls(self.rng.integers(len(choices), size=count), nulls))

    def lists(self, count: int, lengths: range, elements: Callable[[int], pa.Array]) -> pa.Array:
        ends = self.rng.integers(lengths.start, lengths.stop, count).cumsum()
        return pa.ListArray.from_arrays(np.append(0, ends), elements(ends[-1]))

    def lineitem(self) -> pa.Table:
        program = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--scale-factor={self.scale}", "--tables=lineitem"]
            subprocess.run([program, "parquet", *options, f"--output-dir={folder}"], check=True)
            stored = pq.ParquetFile(Path(folder, "lineitem.parquet")).read()
        # Its views would be recorded in the files, and change the type that some readers return.
        types = [pa.string() if it == pa.string_view() else it for it in stored.schema.types]
        return stored.cast(pa.schema(zip(stored.column_names, types, strict=True)))

    def events(self) -> pa.Table:
        rows = int(8_000_000 * self.scale)
        times = 1_767_225_600_000_000 + self.rng.integers(5000, size=rows).cumsum()
        columns = {
            "id": np.arange(rows),
            "ts": pa.array(times, pa.timestamp("us")),
            "user_id": self.rng.integers(50_000, size=rows),
            "age": self.with_nulls(self.rng.integers(18, 90, rows, np.int32), 0.1),
            "country": self.one_of("KR JP US TW DE BR IN FR", rows, 0.05),
            "price": self.with_nulls(self.rng.integers(300_000, size=rows) / 100, 0.3),
            "label": self.with_nulls(self.rng.random(rows) < 0.2, 0.02),
        }
        return pa.table(columns)

    def nested(self) -> pa.Table:
        def languages(count: int) -> pa.Array:
            codes = [self.one_of("en zh fr ko de ja", count, nulls) for nulls in (0, 0.4)]
            return pa.StructArray.from_arrays(codes, ["code", "country"])

        def names(count: int) -> pa.Array:
            rank = self.with_nulls(self.rng.integers(0, 1000, count, np.int32), 0.2)
            fields = [self.lists(count, range(4), languages), rank]
            return pa.StructArray.from_arrays(fields, ["language", "rank"])

        rows = int(1_000_000 * self.scale)
        tokens = self.lists(rows, range(40), lambda n: self.rng.integers(0, 32_000, n, np.int32))
        name = self.lists(rows, range(5), names)
        return pa.table({"doc_id": np.arange(rows), "name": name, "tokens": tokens})

    def text(self) -> pa.Table:
        def word(index: int) -> str:
            letters = "列式컬럼éü" if index % 20 == 19 else "etaoinshrdlucmfw"
            return "".join(self.rng.choice(list(letters), self.rng.integers(2, 10)))

        def some_words(count: int) -> pa.Array:
            return words.take((len(words) ** self.rng.random(count)).astype(int) - 1)

        rows = int(200_000 * self.scale)
        words = pa.array(map(word, range(30_000)))
        text = pc.binary_join(self.lists(rows, range(20, 280), some_words), " ")
        quality = self.rng.random(rows, np.float32)
        return pa.table({"id": np.arange(rows), "text": text, "quality": quality})

    def embeddings(self) -> pa.Table:
        return vector_table(embeddings(int(VECTORS * self.scale), VECTOR_WIDTH, seed=5))

    def wide(self) -> pa.Table:
        rows = int(20_000 * self.scale)
        return pa.table({f"f{index}": self.rng.random(rows, np.float32) for index in range(2000)})


DELTAS = {
    "compression": "lz4",
    "data_page_version": "2.0",
    "use_dictionary": False,
    "column_encoding": {
        **dict.fromkeys(["id", "ts", "user_id", "age"], "DELTA_BINARY_PACKED"),
        "country": "DELTA_LENGTH_BYTE_ARRAY",
        "price": "BYTE_STREAM_SPLIT",
    },
}
# By file: its title, and the writer's options. A name starts with that of its table.
FILES: dict[str, tuple[str, dict[str, Any]]] = {
    "lineitem_snappy": ("lineitem, Snappy", {}),
    "lineitem_zstd": ("lineitem, zstd", {"compression": "zstd"}),
    "lineitem_none": ("lineitem, uncompressed", {"compression": "none"}),
    "events_snappy": ("events", {"write_page_index": True}),
    "events_delta": ("events, deltas and LZ4", DELTAS),
    "nested_snappy": ("nested", {"row_group_size": 250_000}),
    "text_zstd": ("text", {"compression": "zstd", "row_group_size": 50_000}),
    "embeddings_snappy": ("embeddings", {"row_group_size": 50_000}),
    "wide_snappy": ("wide", {"row_group_size": 1000}),
}


def write_file(name: str, scale: float, out: Path) -> None:
    table = getattr(Tables(scale), name.split("_")[0])()
    pq.write_table(table, out, **FILES[name][1])
