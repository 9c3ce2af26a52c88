"""The part of indexes.py on full text: each engine's index, and its ten best rows for a query."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import tantivy
from lance.query import MatchQuery, PhraseQuery

import colfmt

QUERIES = 100
# It takes two words and whether they are a phrase, and gives the ids of the best rows.
Search = Callable[[str, bool], list[int]]


class Colfmt:
    def __init__(self, source: Path, path: Path) -> None:
        self.path = shutil.copytree(source, path)
        self.index_folder = path / "_indices"

    def build(self, positions: bool) -> None:
        table = colfmt.table(self.path)
        table.create_index("text", "full-text", positions=positions, progress=False)

    def open(self) -> Search:
        dataset = colfmt.dataset(self.path)

        def search(words: str, is_phrase: bool) -> list[int]:
            match: Any = "phrase" if is_phrase else "any"
            rows = dataset.search_text("text", words, columns=["id"], match=match)
            return list(pa.record_batch(rows)["id"].to_pylist())

        return search


class Pylance(Colfmt):
    def build(self, positions: bool) -> None:
        lance.dataset(self.path).create_scalar_index("text", "INVERTED", with_position=positions)

    def open(self) -> Search:
        dataset = lance.dataset(self.path)

        def search(words: str, is_phrase: bool) -> list[int]:
            query = (PhraseQuery if is_phrase else MatchQuery)(words, "text")
            rows = dataset.to_table(["id", "_score"], full_text_query=query, limit=10)
            return list(rows["id"].to_pylist())

        return search


class Tantivy:
    """Its build includes handing each document over from Python."""

    def __init__(self, source: Path, path: Path) -> None:
        self.rows = lance.dataset(source).to_table(["id", "text"]).to_pylist()
        self.index_folder = path

    def build(self, positions: bool) -> None:
        fields = tantivy.SchemaBuilder()
        fields.add_integer_field("id", fast=True)
        option = "position" if positions else "freq"
        fields.add_text_field("text", tokenizer_name="en_stem", index_option=option)
        shutil.rmtree(self.index_folder, ignore_errors=True)
        self.index_folder.mkdir()
        writer = tantivy.Index(fields.build(), str(self.index_folder)).writer(1 << 30)
        for row in self.rows:
            document = tantivy.Document()
            document.add_integer("id", row["id"])
            document.add_text("text", row["text"])
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    def open(self) -> Search:
        index = tantivy.Index.open(str(self.index_folder))
        searcher = index.searcher()

        def search(words: str, is_phrase: bool) -> list[int]:
            query = index.parse_query(f'"{words}"' if is_phrase else words, ["text"])
            hits = searcher.search(query, 10, count=False).hits
            ids: list[Any] = searcher.fast_field_values("id", [address for _, address in hits])
            return ids

        return search


ENGINES: dict[str, type[Colfmt | Tantivy]] = {
    "colfmt": Colfmt,
    "pylance": Pylance,
    "Tantivy": Tantivy,
}


def word_pairs(rows: pa.Table) -> dict[str, list[str]]:
    """Pairs that stand next to each other in some text: of the rarest words, and the commonest."""
    texts = [text.split() for text in rows["text"][:2000].to_pylist()]
    counts = Counter(word for words in texts for word in words)
    pairs = {pair for words in texts for pair in pairwise(words)}
    # Short ones may be stop words, and Tantivy keeps accents.
    plain = [(a, b) for a, b in pairs if a != b and all(w.isascii() and len(w) > 4 for w in (a, b))]
    plain.sort(key=lambda pair: (counts[pair[0]] * counts[pair[1]], pair))
    queries = [" ".join(pair) for pair in plain]
    return {"rare": queries[:QUERIES], "common": queries[-QUERIES:]}
