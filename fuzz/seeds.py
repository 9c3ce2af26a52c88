"""Writes small valid inputs to fuzz/corpus, from which the fuzzers start.

cargo build && python fuzz/seeds.py
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import pyarrow.parquet as pq

RNG = random.Random(0)
WORDS = ["", "é", "twelve bytes", "a string too long for a view", "a string that starts alike"]
SEEDS = Path(__file__).parent.parent / "crates/colfmt-fuzz/seeds"


def columns(rows: int) -> Iterator[pa.Array]:
    """One for each way in which values are stored."""
    numbers = [RNG.choice([None, 1, 2, 300]) for _ in range(rows)]
    words = [RNG.choice([None, *WORDS]) for _ in range(rows)]
    lists = [RNG.choice([None, [], [1], [2, None, 3]]) for _ in range(rows)]
    pairs = [n and [n, 2] for n in numbers]
    yield from (pa.array(numbers, kind) for kind in [pa.int16(), pa.uint64(), pa.timestamp("ns")])
    yield from (pa.array(words, kind) for kind in [pa.utf8(), pa.large_binary()])
    yield from (pa.array(range(rows)), pa.array([7] * rows), pa.array(["same"] * rows))
    yield from (pa.array([n and n > 1 for n in numbers], pa.bool_()), pa.nulls(rows))
    yield from (pa.array([n and n / 4 for n in numbers]), pa.array(words).dictionary_encode())
    yield from (pa.array(lists), pa.array([[one, [4]] for one in lists]))
    yield pa.array([n and Decimal(n) for n in numbers], pa.decimal128(20, 2))
    yield pa.array([n and bytes([n % 256] * 3) for n in numbers], pa.binary(3))
    yield pa.array([pair or [0, 0] for pair in pairs], pa.list_(pa.float32(), 2))
    yield pa.array([None] * rows, pa.list_(pa.int8()))
    yield pa.array([n and {"w": w, "l": x} for n, w, x in zip(numbers, words, lists, strict=True)])
    yield pa.array([[(w, 1)] if w else None for w in words], pa.map_(pa.utf8(), pa.int32()))


def table_of(column: pa.Array, metadata: dict[str, str] | None = None) -> pa.Table:
    return pa.table([column], pa.schema([pa.field("x", column.type, metadata=metadata)]))


def ipc_bytes(table: pa.Table, is_file: bool = False, codec: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=codec, emit_dictionary_deltas=True)
    start = pa.ipc.new_file if is_file else pa.ipc.new_stream
    with start(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def convert(colfmt: str, table: pa.Table, path: Path, *options: str) -> None:
    command = [colfmt, "convert", "-", str(path), "--overwrite", *options]
    subprocess.run(command, input=ipc_bytes(table), capture_output=True, check=True)


def ipc() -> Iterator[bytes]:
    tags, offsets = pa.array([0, 1, 0], pa.int8()), pa.array([0, 0, 1], pa.int32())
    members = [pa.array([1, None, 3]), pa.array(WORDS[:3])]
    others = [
        pa.array(WORDS, pa.string_view()),
        pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
        pa.UnionArray.from_sparse(tags, members),
        pa.UnionArray.from_dense(tags, offsets, members),
        pa.RunEndEncodedArray.from_arrays([2, 5, 6], members[1]),
        pa.DictionaryArray.from_arrays(tags, pa.array([[1], [2, 3]])),
        pa.chunked_array([pa.array(WORDS[:end]).dictionary_encode() for end in (2, 4)]),
    ]
    codecs = itertools.cycle([None, "lz4", "zstd"])
    for column in [*columns(9), *others]:
        yield from (ipc_bytes(table_of(column)), ipc_bytes(table_of(column), True, next(codecs)))


def parquet(colfmt: str, path: Path) -> Iterator[bytes]:
    codecs = itertools.cycle(["none", "snappy", "none", "zstd", "lz4", "gzip", "brotli"])
    for column, version in itertools.product(columns(40), ["1.0", "2.0"]):
        pq.write_table(
            table_of(column),
            path,
            compression=next(codecs),
            data_page_version=version,
            write_page_index=version == "2.0",
            store_schema=RNG.random() < 0.6,
            use_deprecated_int96_timestamps=version == "1.0",
            row_group_size=30,
            data_page_size=1,
            write_batch_size=12,
        )
        yield path.read_bytes()
    for pair in itertools.pairwise(columns(40)):
        pq.write_table(pa.table(pair, ["x", "y"]), path, compression="none", store_schema=False)
        yield path.read_bytes()
    plain = ["--compression", "none"]
    for column in [*columns(40), pa.array([[[1], [2]], None], pa.list_(pa.list_(pa.int8(), 1), 2))]:
        convert(colfmt, table_of(column), path, *plain)
        yield path.read_bytes()
    documents = pa.array((SEEDS / "variants.txt").read_text().splitlines())
    convert(colfmt, table_of(documents), path, *plain, "--type", "x=variant")
    yield path.read_bytes()
    for encoding, _, table in encoded_columns():
        convert(colfmt, table, path, *plain, "--column-encoding", f"x={encoding}", "--bloom", "x")
        yield path.read_bytes()


def encoded_columns() -> Iterator[tuple[str, bytes, pa.Table]]:
    """An encoding, the first two bytes by which `fuzz_codecs` chooses it, and 200 values for it."""
    numbers = [RNG.randrange(1 << RNG.randrange(20)) for _ in range(200)]
    words, fractions = [RNG.choice(WORDS) for _ in numbers], [n / 100 for n in numbers]
    for encoding, start, column in [
        ("delta-binary-packed", [6, 0x02], pa.array(numbers, pa.int32())),
        ("delta-binary-packed", [6, 0x12], pa.array(numbers)),
        ("delta-length-byte-array", [5, 3], pa.array(words)),
        ("delta-byte-array", [5, 4], pa.array(words)),
        ("plain", [5, 0], pa.array(words)),
        ("byte-stream-split", [6, 0x35], pa.array(fractions)),
        ("alp", [6, 0x26], pa.array(fractions, pa.float32())),
        ("alp", [6, 0x36], pa.array(fractions)),
    ]:
        field = pa.field("x", column.type, nullable=False)
        yield encoding, bytes(start), pa.table([column], pa.schema([field]))


def codecs(colfmt: str, path: Path) -> Iterator[bytes]:
    text = "".join(RNG.choice(WORDS) + chr(RNG.randrange(128)) for _ in range(100)).encode()
    for start, name in [(b"\0\0", "snappy"), (b"\1\1", "lz4_raw"), (b"\1\2", "zstd")]:
        yield start + struct.pack("<H", len(text)) + pa.compress(text, name, asbytes=True)
    runs = b"\x0b" + RNG.randbytes(10) + b"\x50\x01"
    yield from (b"\2\3\x50\0" + runs, b"\3\0\x50\0\2" + runs, b"\4\1\x50\0\x0d\0\0\0" + runs)
    for encoding, start, table in encoded_columns():
        options = ["--compression", "none", "--page-version", "1"]
        convert(colfmt, table, path, *options, "--column-encoding", f"x={encoding}")
        chunk = path.read_bytes()[4:][: pq.read_metadata(path).row_group(0).total_byte_size]
        # The header ends with the levels' encodings, and the ends of two structs.
        yield start + struct.pack("<H", 200) + chunk.partition(b"\x15\x06\x15\x06\0\0")[2]


def lance_tables() -> Iterator[pa.Table]:
    zipped = {"lance-encoding:structural-encoding": "fullzip"}
    for column in columns(20):
        yield from (table_of(column), table_of(column, zipped))
    yield from map(table_of, columns(1100))
    sentences = pa.array([f"{WORDS[3] * 3} {n}" for n in range(400)])
    yield from (table_of(sentences), table_of(sentences, zipped))
    for codec, column in itertools.product(["zstd", "lz4"], [sentences, pa.array([0.5, 2] * 999)]):
        yield table_of(column, {"lance-encoding:compression": codec, "lance-encoding:bss": "on"})
    yield table_of(pa.array([{"a": n, "b": 0.5} for n in range(9)]), {"packed": "true"})
    yield table_of(
        pa.array([b"blob", None, b""], pa.large_binary()), {"lance-encoding:blob": "true"}
    )
    yield table_of(pa.array([json.dumps({"a": [1, -2, 0.5, None, "é"]})] * 2 + ["7"], pa.json_()))


def lance_files(colfmt: str, folder: Path) -> Iterator[bytes]:
    for index, table in enumerate(lance_tables()):
        path = folder / f"{index}.lance"
        convert(colfmt, table, path)
        lance.write_dataset(table, path, mode="overwrite", data_storage_version="2.2")
        # Version 2.0 has neither maps nor null structs.
        if not pa.types.is_map(table["x"].type):
            old = table.drop_null() if pa.types.is_struct(table["x"].type) else table
            lance.write_dataset(old, path, mode="overwrite", data_storage_version="2.0")
        yield from (file.read_bytes() for file in sorted(path.glob("data/*.lance")))
    blobs = pa.table([lance.blob_array([b"blob", None])], pa.schema([lance.blob_field("x")]))
    for index, table in enumerate([blobs, *list(map(table_of, columns(9)))[3::5]]):
        path = folder / f"table{index}.lance"
        ids = pa.array(range(len(table)))
        dataset = lance.write_dataset(table.append_column("id", ids), path, max_rows_per_file=5)
        dataset.add_columns({"twice": "id * 2"})
        dataset.delete("id = 1")
        dataset.tags.create("tag", dataset.version)
        # pylance lists a few deletions as Arrow, and colfmt as a bitmap.
        delete = [colfmt, "table", "delete", str(path), "--where", "id = 6"]
        subprocess.run(delete, capture_output=True, check=True)
        yield packed(path)


def packed(table: Path) -> bytes:
    """The files of the latest version, as `fuzz_lance` takes them."""
    files = [min(table.glob("_versions/*.manifest"))]
    for pattern in ["_deletions/*", "_refs/*/*", "data/*.lance", "_indices/*/*", "tree/*/*/*"]:
        files += table.glob(pattern)
    return b"".join(f"<FILE>{f.relative_to(table)}\n".encode() + f.read_bytes() for f in files)


def linked(colfmt: str, folder: Path) -> Iterator[bytes]:
    """A linked table for each kind of column, with a deleted row, and with a deleted file."""
    for index, table in enumerate(lance_tables()):
        home = folder / f"linked{index}"
        rows = table.append_column("id", pa.array(range(len(table))))
        shards = [home / "shards" / f"part={part}" / "a.parquet" for part in range(2)]
        for shard in shards:
            shard.parent.mkdir(parents=True)
            pq.write_table(rows, shard)
        path = home / "t.lance"
        subprocess.run([colfmt, "table", "link", path, home / "shards"], check=True)
        subprocess.run([colfmt, "table", "delete", path, "-w", "part = 0 OR id = 0"], check=True)
        files = (f"<FILE>{it.relative_to(home)}\n".encode() + it.read_bytes() for it in shards)
        yield packed(path) + b"".join(files)


def indexed(colfmt: str, folder: Path) -> Iterator[bytes]:
    """Tables with a vector index by colfmt or by pylance. An odd dimension gets 8-bit codes."""

    def table(name: str, dimension: int) -> Path:
        vectors = [[RNG.random() for _ in range(dimension)] for _ in range(40)]
        rows = table_of(pa.array(vectors, pa.list_(pa.float32(), dimension)))
        lance.write_dataset(rows, folder / name)
        return folder / name

    for kind, metric, size in [("ivf-pq", "l2", 4), ("ivf-pq", "dot", 1), ("hnsw", "cosine", 2)]:
        path = table(f"{metric}.lance", size)
        create = [colfmt, "index", "create", str(path), "--column", "x", "--type", kind]
        subprocess.run([*create, "--metric", metric], capture_output=True, check=True)
        yield packed(path)
    path = table("codes.lance", 4)
    lance.dataset(path).create_index("x", "IVF_PQ", num_partitions=2, num_sub_vectors=2, num_bits=4)
    yield packed(path)
    for kind in ["IVF_HNSW_SQ", "IVF_HNSW_FLAT", "IVF_SQ"]:
        path = table(f"{kind}.lance", 2)
        lance.dataset(path).create_index("x", kind, num_partitions=2)
        yield packed(path)
    yield packed(Path(__file__).parents[1] / "integration-tests/fixtures/0.2.0/branched.lance")


def scalar_indexed(colfmt: str, folder: Path) -> Iterator[bytes]:
    """Tables with a scalar index by colfmt or by pylance."""
    numbers = [RNG.choice([None, 1.5, -0.0, float("nan")]) for _ in range(40)]
    words = [RNG.choice([None, *WORDS]) for _ in range(40)]
    labels = [RNG.choice([None, [], ["1"], ["1", None, "2"]]) for _ in range(40)]
    cases = [*itertools.product(["btree", "bitmap"], [numbers, words]), ("label-list", labels)]
    for number, (kind, values) in enumerate(cases):
        ours, theirs = folder / f"ours{number}.lance", folder / f"theirs{number}.lance"
        for path in (ours, theirs):
            lance.write_dataset(table_of(pa.array(values)), path, max_rows_per_file=30)
        create = [colfmt, "index", "create", str(ours), "--column", "x", "--type", kind]
        subprocess.run(create, capture_output=True, check=True)
        lance_name: Any = kind.upper().replace("-", "_")
        lance.dataset(theirs).create_scalar_index("x", lance_name)
        yield from map(packed, [ours, theirs])


def with_words(colfmt: str, folder: Path) -> Iterator[bytes]:
    """Tables with a full-text index. pylance's have no checksums, so damage gets further."""
    texts = [" ".join(RNG.choices(["river", "glacier", "owl"], k=5)) for _ in range(300)]
    layouts: list[dict[str, Any] | None] = [None, {}, {"block_size": 256}, {"format_version": 1}]
    for index, layout in enumerate(layouts):
        path = folder / f"words{index}.lance"
        dataset = lance.write_dataset(table_of(pa.array(texts)), path)
        if layout is None:
            create = [colfmt, "index", "create", str(path), "--column", "x", "--type", "full-text"]
            subprocess.run([*create, "--positions"], capture_output=True, check=True)
        else:
            dataset.create_scalar_index("x", "INVERTED", with_position=True, **layout)
        yield packed(path)


def delta() -> Iterator[bytes]:
    """A commit with a deletion vector, and a checkpoint, as `fuzz_delta` takes them."""
    repository = Path(__file__).parents[1]
    data = b"<FILE>data/a.parquet\n" + (repository / "samples/planets.parquet").read_bytes()
    yield data + b"<FILE>_delta_log/%020d.json\n" % 0 + (SEEDS / "delta.jsonl").read_bytes()
    table = repository / "integration-tests/fixtures/0.2.0/events.delta"
    for file in table.glob("_delta_log/*.parquet"):
        yield f"<FILE>{file.relative_to(table)}\n".encode() + file.read_bytes()


def encrypted() -> Iterator[bytes]:
    """Encrypted files, their keys and their key material."""
    folder = Path(__file__).parents[1] / "integration-tests/fixtures/0.2.0/encrypted"
    return (file.read_bytes() for file in sorted(folder.iterdir()) if file.suffix != ".py")


def texts() -> Iterator[bytes]:
    """Each text after each byte that chooses flags, and in UTF-16."""
    for line in (SEEDS / "texts.txt").read_text().splitlines():
        text = line.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
        yield from (bytes([flags]) + text.encode() for flags in range(16))
        yield b"\0" + text.encode("utf-16")


def variants(colfmt: str, path: Path) -> Iterator[bytes]:
    lines = (SEEDS / "variants.txt").read_text().splitlines()
    yield from (b"\0" + line.encode() for line in lines)
    options = ["--type", "x=variant", "--column-encoding", "x=plain"]
    convert(colfmt, table_of(pa.array(lines)), path, *options)
    for row in pq.read_table(path)["x"].to_pylist():
        yield bytes([len(row["metadata"])]) + row["metadata"] + row["value"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the fuzzers' first inputs.")
    parser.add_argument("--colfmt", default="target/debug/colfmt")
    colfmt = parser.parse_args().colfmt
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "t.parquet")
        for target, seeds in {
            "codecs": codecs(colfmt, path),
            "delta": delta(),
            "encryption": encrypted(),
            "filter": (SEEDS / "filters.txt").read_bytes().splitlines(),
            "geometry": map(bytes.fromhex, (SEEDS / "geometries.txt").read_text().split()),
            "iceberg": [(SEEDS / "iceberg.bin").read_bytes()],
            "ipc": ipc(),
            "lance": [
                seed
                for make in (lance_files, indexed, scalar_indexed, with_words, linked)
                for seed in make(colfmt, Path(scratch))
            ],
            "parquet": parquet(colfmt, path),
            "text": texts(),
            "variant": variants(colfmt, path),
        }.items():
            corpus = Path(__file__).parent / "corpus" / f"fuzz_{target}"
            corpus.mkdir(parents=True, exist_ok=True)
            for index, seed in enumerate(seeds):
                (corpus / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
