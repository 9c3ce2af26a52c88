"""The two parts that a search can have, as the native module takes them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ._arguments import as_list, at_least

Match: TypeAlias = Literal["any", "all", "phrase"]
Tokenizer: TypeAlias = str | Mapping[str, Any] | None


@dataclass(slots=True)
class VectorPart:
    column: str
    query: Iterable[Any]
    metric: str | None
    probes: int | None
    refine: int | None
    ef: int | None

    def __post_init__(self) -> None:
        at_least(1, probes=self.probes, refine=self.refine, ef=self.ef)


class TextPart:
    __slots__ = ("columns", "matching", "query", "tokenizer")

    def __init__(
        self, column: str | Sequence[str], query: str, match: Match, tokenizer: Tokenizer
    ) -> None:
        if not isinstance(query, str):
            raise TypeError(f"the query is text, not {type(query).__name__}")
        self.columns = as_list(column)
        if not self.columns:
            raise ValueError("a search by text needs a column")
        # A lone surrogate separates words, like anything else that is no letter.
        self.query = query.encode(errors="replace").decode()
        self.matching = match
        self.tokenizer = tokenizer_text(tokenizer)


def tokenizer_text(tokenizer: Tokenizer) -> str | None:
    """A base tokenizer's name, or settings as JSON. Stop words may be any collection."""
    if tokenizer is None or isinstance(tokenizer, str):
        return tokenizer
    return json.dumps(dict(tokenizer), default=sorted)


def column_and_query(name: str, pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"{name} is a pair of a column and a query")
    return pair
