"""Keyword and hybrid search, and full-text indexes beside pylance's."""

import random
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileReader
from lance.query import (
    DocumentGranularity,
    FullTextOperator,
    MatchQuery,
    MultiMatchQuery,
    PhraseQuery,
)

import colfmt

# Versions of ICU differ on the last two, so Cargo.lock has the one that pylance was built with.
WORDS = (
    "river rivers the of Café naïve running Häuser und getUserName x->y "
    "北京大学 東京の天気 데이터 我々 a:b"
)
QUERIES = ["river", "the running cafe", "rivers river w7", "Haus und user", "北京 天気 데이터"]
TOKENIZERS = [
    {},
    {"language": "German", "ascii_folding": False},
    {"stem": False, "lower_case": False, "max_token_length": 6},
    {"custom_stop_words": ["river", "und"]},
    {"base_tokenizer": "whitespace", "remove_stop_words": False, "max_token_length": None},
    {"base_tokenizer": "ngram", "min_ngram_length": 2},
    {"base_tokenizer": "icu"},
    {"base_tokenizer": "icu/split"},
    {"base_tokenizer": "code", "split_identifiers": True, "index_operators": True},
]


def documents(first, count):
    rng = random.Random(first)

    def text():
        words = [*rng.choices(WORDS.split(), k=rng.randrange(12)), f"w{rng.randrange(40)}"]
        # Rarely, a frequency that a block of 256 stores as an exception.
        return " ".join(words + ["river"] * 70 * (rng.random() < 0.01))

    texts = [None if rng.random() < 0.03 else text() for _ in range(count)]
    return pa.table({"id": range(first, first + count), "text": texts, "title": texts[::-1]})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


def scores(rows):
    rows = pa.table(rows)
    return dict(zip(rows["id"].to_pylist(), rows["_score"].to_pylist(), strict=True))


def ours(path, query, column="text", **options):
    return scores(colfmt.dataset(path).search_text(column, query, 10_000, **options))


def theirs(path, query, **options):
    return scores(lance.dataset(path).to_table(["id", "_score"], full_text_query=query, **options))


def alike(expected):
    return pytest.approx(expected, rel=1e-3)


def index_rows(path, content):
    """The rows of that file of the table's only partition."""
    [file] = path.glob(f"_indices/*/part_*_{content}.lance")
    return LanceFileReader(str(file)).read_all().to_table()


@pytest.mark.parametrize("tokenizer", TOKENIZERS, ids=str)
def test_each_tool_searches_the_index_of_the_other(tmp_path, tokenizer):
    mine, other = tmp_path / "a.lance", tmp_path / "b.lance"
    for table in [mine, other]:
        lance.write_dataset(documents(0, 400), table, max_rows_per_file=150)
    scanned = [ours(mine, query, tokenizer=tokenizer) for query in QUERIES]
    colfmt.table(mine).create_index("text", "full-text", tokenizer=tokenizer)
    lance.dataset(other).create_scalar_index("text", "INVERTED", **tokenizer)
    details = [lance.dataset(table).describe_indices()[0].details for table in [mine, other]]
    assert details[0] == details[1]
    assert any(scanned)
    for query, expected in zip(QUERIES, scanned, strict=True):
        assert ours(mine, query) == ours(other, query) == expected
        assert theirs(mine, query) == alike(theirs(other, query))
        assert theirs(other, query) == alike(expected)
    assert colfmt.dataset(other).verify()["ok"]


def test_the_postings_and_their_bounds_are_those_that_pylance_writes(tmp_path):
    rng = random.Random(0)
    # pylance numbers terms as they come, and colfmt in alphabetical order.
    texts = ["fern moss"] + [
        "fern " * rng.randrange(1, 9) + "moss " * rng.randrange(300) for _ in range(4300)
    ]
    mine, other = tmp_path / "a.lance", tmp_path / "b.lance"
    for table in [mine, other]:
        lance.write_dataset(pa.table({"text": texts}), table)
    colfmt.table(mine).create_index("text", "full-text", positions=True)
    lance.dataset(other).create_scalar_index("text", "INVERTED", with_position=True, num_workers=1)
    for content in ["tokens", "docs"]:
        assert index_rows(mine, content).to_pylist() == index_rows(other, content).to_pylist()
    lists = [index_rows(table, "invert").to_pylist() for table in [mine, other]]
    for found, expected in zip(*lists, strict=True):
        assert found.pop("_max_score") == alike(expected.pop("_max_score"))
        for block, same in zip(found.pop("_posting"), expected.pop("_posting"), strict=True):
            assert np.frombuffer(block[:4], "<f4") == alike(np.frombuffer(same[:4], "<f4"))
            assert block[4:] == same[4:]
        assert found == expected


@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
def test_phrases_all_words_and_several_columns_mean_the_same(path, builder):
    lance.write_dataset(documents(0, 600), path)
    for column in ["text", "title"]:
        if builder == "colfmt":
            colfmt.table(path).create_index(column, "full-text", positions=True)
        else:
            lance.dataset(path).create_scalar_index(column, "INVERTED", with_position=True)
    for query in ["running river", "river river", "café of naïve"]:
        every = MatchQuery(query, "text", operator=FullTextOperator.AND)
        assert ours(path, query, match="all") == alike(theirs(path, every)) != {}
        phrase = PhraseQuery(query, "text")
        assert ours(path, query, match="phrase") == alike(theirs(path, phrase)) != {}
        both = ["text", "title"]
        assert ours(path, query, both) == alike(theirs(path, MultiMatchQuery(query, both)))


@pytest.mark.parametrize("layout", [{}, {"block_size": 256}, {"format_version": 1}], ids=str)
@pytest.mark.parametrize("stable", [False, True])
def test_the_tools_take_turns_at_keeping_an_index(path, layout, stable):
    lance.write_dataset(documents(0, 900), path, enable_stable_row_ids=stable)
    options = {"with_position": True, "custom_stop_words": ["run"], **layout}
    lance.dataset(path).create_scalar_index("text", "INVERTED", **options)
    table = colfmt.table(path)
    for change in [
        lambda: None,
        lambda: (table.append(documents(900, 40)), table.extend_index("text_idx")),
        lambda: (table.update("text = 'river cafe'", "id = 8"), table.extend_index("text_idx")),
        lambda: (table.append(documents(940, 40)), lance.dataset(path).optimize.optimize_indices()),
        lambda: (table.delete("id % 5 = 0"), table.compact()),
        lambda: (table.delete("id % 5 = 1"), lance.dataset(path).optimize.compact_files()),
    ]:
        change()
        [index] = table.indexes()
        assert (index.type, index.rows_unindexed) == ("full-text", 0)
        assert colfmt.dataset(path).verify()["ok"]
        assert ours(path, "running") == {}
        for match, query in [("any", MatchQuery), ("phrase", PhraseQuery)]:
            found = ours(path, "river cafe", match=match)
            assert found == ours(path, "river cafe", match=match, exact=True) != {}
            assert found.keys() == theirs(path, query("river cafe", "text")).keys()


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("moved_by_pylance", [False, True])
def test_a_purge_leaves_no_word_of_a_deleted_row(path, stable, moved_by_pylance):
    rows = pa.table({"id": [0, 1, 2], "text": ["owl", "owl secret", "moss fern"]})
    lance.write_dataset(rows, path, enable_stable_row_ids=stable)
    table = colfmt.table(path)
    table.create_index("text", "full-text", tokenizer={"custom_stop_words": {"moss"}})
    table.delete("id = 1")
    if moved_by_pylance:
        lance.dataset(path).optimize.compact_files()
    table.compact(purge=True)
    table.cleanup(timedelta(0))
    assert index_rows(path, "tokens")["_token_total_length"].to_pylist() == [len("owlfern")]
    assert index_rows(path, "docs").num_rows == table.indexes()[0].rows_indexed == 2
    assert ours(path, "owl moss").keys() == theirs(path, "owl moss").keys() == {0}


def test_damage_to_an_index_of_pylance_gives_no_false_row(path):
    lance.write_dataset(documents(0, 300), path)
    lance.dataset(path).create_scalar_index("text", "INVERTED", with_position=True)
    expected = {match: ours(path, "w7 river", match=match).keys() for match in ["all", "phrase"]}
    rng, refused = random.Random(0), 0
    for file in sorted(path.glob("_indices/*/*")):
        sound = file.read_bytes()
        for _ in range(80):
            damaged = bytearray(sound)
            damaged[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
            file.write_bytes(damaged)
            try:
                for match, rows in expected.items():
                    assert ours(path, "w7 river", match=match).keys() <= rows
            except (ValueError, NotImplementedError, OSError):
                refused += 1
        file.write_bytes(sound)
    assert refused > 30


def test_an_index_of_each_item_of_a_list_is_passed_over(path):
    lance.write_dataset(pa.table({"id": [0, 1], "text": [["Häuser", "Haus"], ["Hof"]]}), path)
    options = {"language": "German", "document_granularity": DocumentGranularity.LIST_ELEMENT}
    lance.dataset(path).create_scalar_index("text", "INVERTED", **options)
    assert colfmt.table(path).indexes()[0].type == "Inverted"
    assert ours(path, "Haus").keys() == {0}


def test_an_index_of_json_is_passed_over_and_a_purge_drops_it(path):
    values = pa.array(['{"a": "owl"}', '{"a": "moss"}'], pa.json_())
    dataset = lance.write_dataset(pa.table({"id": [0, 1], "text": values}), path)
    dataset.create_scalar_index("text", "INVERTED")
    assert ours(path, "owl\ud800").keys() == {0}
    table = colfmt.table(path)
    table.delete("id = 1")
    table.compact(purge=True)
    assert table.indexes() == []
    with pytest.raises(ValueError, match="not of JSON"):
        table.create_index("text", "full-text")


def test_linked_files_are_indexed_and_a_delta_table_is_scanned(tmp_path, path):
    colfmt.write(documents(0, 300), tmp_path / "t.parquet")
    colfmt.write(documents(0, 300), tmp_path / "delta", format="delta")
    colfmt.Table.link(path, tmp_path / "t.parquet").create_index("text", "full-text")
    expected = ours(tmp_path / "t.parquet", "w7 cafe")
    assert ours(path, "w7 cafe") == ours(tmp_path / "delta", "w7 cafe") == expected != {}


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_no_search_gives_blobs_unless_asked(path, version):
    if version == "2.2":
        field, blobs = lance.blob_field("video"), lance.blob_array([b"a", b"b"])
    else:
        field = pa.field("video", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        blobs = pa.array([b"a", b"b"], pa.large_binary())
    points = pa.array([[0.0], [1.0]], pa.list_(pa.float32(), 1))
    rows = pa.table({"text": ["owl", "fern"], "point": points})
    lance.write_dataset(rows.append_column(field, [blobs]), path, data_storage_version=version)
    dataset = colfmt.dataset(path)
    for added, search in {
        "_distance": lambda **more: dataset.search("point", [0], **more),
        "_score": lambda **more: dataset.search_text("text", "owl", **more),
        "_relevance_score": lambda **more: dataset.search_hybrid(
            ("point", [0]), ("text", "owl"), **more
        ),
    }.items():
        assert pa.table(search()).column_names == ["text", "point", added]
        assert pa.table(search(columns=["video"])).column_names == ["video", added]


def test_a_hybrid_search_takes_the_settings_of_both(path):
    points = pa.array([[0.0], [1.0], [2.0], [3.0]], pa.list_(pa.float32(), 1))
    texts = ["moss", "owl fern", "fern owl", "owl"]
    colfmt.write(pa.table({"id": range(4), "point": points, "text": texts}), path)
    dataset = colfmt.dataset(path)

    def best(**options):
        rows = dataset.search_hybrid(("point", np.zeros(1)), ("text", "fern owl"), 1, **options)
        return pa.table(rows)["id"].to_pylist()

    assert [best(), best(match="phrase"), best(weight=1)] == [[1], [2], [0]]
    assert best(filter="id > $id", params={"id": 2}) == [3]
    with pytest.raises(TypeError, match="one vector, not a batch"):
        dataset.search_hybrid(("point", [[0.0], [1.0]]), ("text", "owl"))
    with pytest.raises(TypeError, match="text is a pair of a column and a query"):
        dataset.search_hybrid(("point", [0.0]), "ab")
    with pytest.raises(ValueError, match="match is one of"):
        dataset.search_text("text", "owl", match="or")
