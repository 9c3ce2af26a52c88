"""colfmt and pylance use each other's scalar indexes."""

import json

import lance
import numpy as np
import pyarrow as pa
import pytest
from table_commands import attempt, cat, colfmt

LANCE_NAMES = {"btree": "BTREE", "bitmap": "BITMAP", "label-list": "LABEL_LIST"}
NUMBERS = [3, None, 1, 3, 2, 0]
WORDS = ["b", None, "a", "b", "", "é"]
LISTS = [["a", "a", None], None, [], ["b"], ["a", "b"], ["c"]]
# Each with a filter that matches the rows 0 and 3.
COLUMNS = {
    "int": (pa.array(NUMBERS, pa.int8()), "v > 2"),
    "unsigned": (pa.array(NUMBERS, pa.uint64()), "v = 3"),
    "double": (pa.array([-1.5, None, -0.0, -2.0, 0.0, float("nan")]), "v < -1.0"),
    "bool": (pa.array([True, None, False, True, False, False]), "v = true"),
    "string": (pa.array(WORDS), "v = 'b'"),
    "large-string": (pa.array(WORDS, pa.large_string()), "v IN ('b', 'x')"),
    "binary": (pa.array(WORDS).cast(pa.binary()), "v = X'62'"),
    "decimal": (pa.array(NUMBERS, pa.decimal128(10, 2)), "v > 2"),
    "date": (pa.array(NUMBERS, pa.date32()), "v = DATE '1970-01-04'"),
    "timestamp": (pa.array(NUMBERS, pa.timestamp("s")), "v > TIMESTAMP '1970-01-01 00:00:02'"),
    "struct": (pa.array([{"x": 1}, None, {"x": None}, {"x": 1}, {"x": 2}, {"x": 3}]), "v.x = 1"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


def create(builder, path, column, kind):
    if builder == "colfmt":
        colfmt("index", "create", path, "--column", column, "--type", kind)
    else:
        lance.dataset(path).create_scalar_index(column, LANCE_NAMES[kind])


def assert_both_find(path, where, expected):
    ask = ["cat", path, "--columns", "id", "--where", where, "--format", "ipc", "--explain"]
    ours = attempt(*ask)
    assert b"through the index" in ours.stderr, ours.stderr.decode()
    assert sorted(pa.ipc.open_stream(ours.stdout).read_all()["id"].to_pylist()) == expected, where
    theirs = lance.dataset(path).scanner(["id"], filter=where)
    assert "ScalarIndexQuery" in theirs.explain_plan(), where
    assert sorted(theirs.to_table()["id"].to_pylist()) == expected, where


def assert_sound(path):
    assert json.loads(colfmt("verify", path, "--json"))["problems"] == []


@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
@pytest.mark.parametrize("name", COLUMNS)
def test_each_type_of_column(path, builder, name):
    values, where = COLUMNS[name]
    column = where.split()[0]
    lance.write_dataset(pa.table({"id": range(6), "v": values}), path, max_rows_per_file=4)
    for kind in ["btree", "bitmap"]:
        create(builder, path, column, kind)
        assert_both_find(path, where, [0, 3])
        assert_both_find(path, f"{column} IS NULL", [1, 2] if name == "struct" else [1])
        assert_sound(path)
        colfmt("index", "drop", path, lance.dataset(path).describe_indices()[0].name)


@pytest.mark.parametrize("kind", ["btree", "bitmap"])
def test_pylance_uses_our_index_of_a_dictionary_column(path, kind):
    lance.write_dataset(pa.table({"id": range(6), "v": pa.array(WORDS).dictionary_encode()}), path)
    create("colfmt", path, "v", kind)
    assert_both_find(path, "v = 'b'", [0, 3])


@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
@pytest.mark.parametrize("lists", [pa.list_, pa.large_list])
def test_label_lists(path, builder, lists):
    rows = pa.table({"id": range(6), "v": pa.array(LISTS, lists(pa.string()))})
    lance.write_dataset(rows, path, max_rows_per_file=4)
    create(builder, path, "v", "label-list")
    assert_both_find(path, "array_has_any(v, ['a', 'c'])", [0, 4, 5])
    assert_both_find(path, "array_has_all(v, ['a', 'b'])", [4])
    assert_both_find(path, "NOT array_has_any(v, ['a'])", [2, 3, 5])
    assert_sound(path)


def keyed(ids):
    ids = np.asarray(ids)
    keys = pa.array(ids % 1000, mask=ids % 1000 == 999)
    return pa.table({"id": ids, "key": keys, "tags": [[i % 1000] for i in ids]})


@pytest.mark.parametrize("stable_row_ids", [False, True])
@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
@pytest.mark.parametrize("kind", LANCE_NAMES)
def test_each_keeps_up_the_others_index(path, kind, builder, stable_row_ids):
    options = {"max_rows_per_file": 1000, "enable_stable_row_ids": stable_row_ids}
    lance.write_dataset(keyed(range(9000)), path, **options)
    column, where = ("tags", "array_has_any(tags, [7])") if "list" in kind else ("key", "key = 7")
    create(builder, path, column, kind)

    def check(ids):
        assert_both_find(path, where, [i for i in ids if i % 1000 == 7])
        assert_sound(path)

    colfmt("table", "append", path, "-", rows=keyed(range(9000, 9100)))
    colfmt("index", "extend", path)
    assert len(lance.dataset(path).describe_indices()[0].segments) == 2
    check(range(9100))
    lance.dataset(path).delete("id < 500")
    lance.write_dataset(keyed(range(10_000, 10_100)), path, mode="append")
    lance.dataset(path).optimize.optimize_indices()
    ids = [*range(500, 9100), *range(10_000, 10_100)]
    check(ids)
    lance.dataset(path).optimize.compact_files(target_rows_per_fragment=3000)
    check(ids)
    colfmt("table", "compact", path)
    assert lance.dataset(path).stats.index_stats(f"{column}_idx")["num_unindexed_rows"] == 0
    check(ids)


@pytest.mark.parametrize("kind", ["btree", "bitmap"])
def test_an_old_segment_does_not_answer_for_a_filled_fragment(path, kind):
    keys = [*range(99), None]
    lance.write_dataset(pa.table({"id": range(100), "key": keys}), path, max_rows_per_file=10)
    create("colfmt", path, "key", kind)
    colfmt("table", "fill-column", path, "key", "7")
    colfmt("index", "extend", path)
    for _ in range(2):
        assert_both_find(path, "key IS NULL", [])
        assert_both_find(path, "key IN (7, 95)", [7, 95, 99])
        lance.dataset(path).optimize.optimize_indices()


@pytest.mark.parametrize("kind", ["ZONEMAP", "BLOOMFILTER", "NGRAM"])
def test_an_index_that_only_pylance_uses_stays_right(path, kind):
    rows = pa.table({"id": range(40), "word": [f"word{i:02}" for i in range(40)]})
    lance.write_dataset(rows, path, max_rows_per_file=20).create_scalar_index("word", kind)
    where = "contains(word, 'd07')" if kind == "NGRAM" else "word = 'word07'"
    explained = attempt("cat", path, "--where", where, "--explain").stderr
    assert b"Passed over the index word_idx: colfmt does not read its format" in explained
    assert b"word_idx" in attempt("table", "compact", path).stderr
    assert lance.dataset(path).to_table(filter=where) == cat(path, "--where", where) == rows[7:8]
    lance.dataset(path).optimize.optimize_indices()
    assert lance.dataset(path).stats.index_stats("word_idx")["num_unindexed_rows"] == 0
    colfmt("table", "delete", path, "--where", "id = 0")
    if kind == "ZONEMAP":
        # This leaves no trace of the deleted row in the table's metadata.
        lance.dataset(path).optimize.compact_files(materialize_deletions_threshold=0.0)
    colfmt("table", "compact", path, "--purge")
    assert lance.dataset(path).describe_indices() == []
