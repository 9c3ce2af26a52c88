"""colfmt and pylance at the same table."""

from concurrent.futures import ThreadPoolExecutor

import lance
import lance.namespace
import numpy as np
import pyarrow as pa
import pytest
from table_commands import assert_both_see, cat, colfmt, scored


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_each_reads_the_others_changes(path, version):
    lance.write_dataset(scored(range(30)), path, max_rows_per_file=10, data_storage_version=version)
    lance.dataset(path).delete("id < 3")
    colfmt("table", "delete", path, "--where", "id < 5")
    colfmt("table", "add-columns", path, "-", rows=pa.table({"twin": range(5, 30)}))
    colfmt("table", "drop-columns", path, "score")
    lance.dataset(path).add_columns({"score": "id * 10"})
    colfmt("table", "upsert", path, "-", "--on", "id", rows=scored([29, 30]))
    colfmt("table", "rename-column", path, "twin", "same")
    expected = scored(range(5, 31)).append_column("same", pa.array([*range(5, 30), None]))
    assert_both_see(path, expected)
    colfmt("table", "compact", path)
    colfmt("table", "cleanup", path, "--older-than", "0s")
    assert_both_see(path, expected)
    assert lance.dataset(path).data_storage_version == version
    assert len(list((path / "data").iterdir())) == 1


def test_pylance_rebases_over_our_commits(path):
    stale = lance.write_dataset(scored(range(10)), path)
    colfmt("table", "delete", path, "--where", "id = 1")
    colfmt("table", "upsert", path, "-", "--on", "id", rows=scored([2, 10]))
    stale.delete("id = 3")
    stale = lance.dataset(path)
    colfmt("table", "compact", path)
    stale.delete("id = 4")
    assert_both_see(path, scored([0, 2, *range(5, 11)]))


def test_racing_writers_of_both_kinds_lose_nothing(path):
    lance.write_dataset(scored(range(24)), path, max_rows_per_file=12)

    def change(i):
        if i % 2:
            colfmt("table", "update", path, "--set", f"id = {i + 100}", "--where", f"id = {i}")
        elif i % 4:
            lance.dataset(path).update({"id": str(i + 100)}, where=f"id = {i}", conflict_retries=50)
        else:
            colfmt("table", "compact", path)
            colfmt("table", "delete", path, "--where", f"id = {i}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(change, range(24)))
    kept = [i for i in range(24) if i % 4]
    assert_both_see(path, scored(kept).set_column(0, "id", pa.array([i + 100 for i in kept])))


def test_pylances_indexes_stay_right(path):
    vectors = np.random.default_rng(0).random((600, 8), dtype=np.float32)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8)
    rows = scored(range(600)).append_column("vector", column)
    theirs = lance.write_dataset(rows, path, max_rows_per_file=200)
    theirs.create_scalar_index("score", "BTREE")
    theirs.create_index("vector", "IVF_FLAT", num_partitions=2)

    def check():
        theirs = lance.dataset(path)
        assert len(theirs.describe_indices()) == 2
        assert theirs.to_table(["id"], filter="score <= 30")["id"].to_pylist() == [2, 3]
        # A compaction trains the index again, with more partitions. All are searched.
        query = {"column": "vector", "q": vectors[1], "k": 600, "nprobes": 600}
        found = theirs.to_table(["id", "_distance"], nearest=query)["id"].to_pylist()
        assert found[0] == 1 and sorted(found) == list(range(1, 600))

    colfmt("table", "delete", path, "--where", "id = 0")
    colfmt("table", "update", path, "--set", "score = 99", "--where", "id = 1")
    check()
    colfmt("table", "compact", path)
    colfmt("table", "cleanup", path, "--older-than", "0s", "--grace", "0s")
    check()
    lance.dataset(path).optimize.optimize_indices()
    check()
    colfmt("table", "drop-columns", path, "vector")
    assert [index.name for index in lance.dataset(path).describe_indices()] == ["score_idx"]


def test_config_tags_and_branches_outlast_our_changes(path):
    theirs = lance.write_dataset(scored([1]), path)
    theirs.create_branch("side", 1)
    theirs = lance.write_dataset(scored([2]), path, mode="overwrite")
    theirs.tags.create("theirs", 2)
    theirs.update_config({"key": "value"})
    colfmt("table", "overwrite", path, "-", rows=scored([3]))
    colfmt("table", "tag", path, "ours")
    colfmt("table", "cleanup", path, "--older-than", "0s", "--grace", "0s")
    theirs = lance.dataset(path)
    assert theirs.config()["key"] == "value"
    assert theirs.checkout_version(("side", None)).to_table() == scored([1])
    assert cat(path, "--version", "theirs") == scored([2])
    assert theirs.checkout_version("ours").to_table() == scored([3])


def test_blobs_outlast_compaction_and_cleanup(path):
    blobs = [b"small", b"m" * 100_000, None, b"L" * 5_000_000]
    lance.write_dataset(pa.table({"id": range(4), "blob": lance.blob_array(blobs)}), path)
    colfmt("table", "cleanup", path, "--older-than", "0s", "--grace", "0s")
    colfmt("table", "update", path, "--set", "id = 9", "--where", "id = 1")
    colfmt("table", "compact", path)
    colfmt("table", "cleanup", path, "--older-than", "0s")
    found = [cell and cell["data"] for cell in cat(path)["blob"].to_pylist()]
    assert found == [blobs[0], None, blobs[3], blobs[1]]
    files = lance.dataset(path).take_blobs("blob", indices=[0, 2, 3])
    assert [file.read() for file in files] == [blobs[0], blobs[3], blobs[1]]
    assert not [entry for entry in (path / "data").iterdir() if entry.is_dir()]


def test_the_catalog_is_pylances_directory_namespace(tmp_path):
    theirs = lance.namespace.DirectoryNamespace(root=str(tmp_path))
    theirs.create_namespace(lance.namespace.CreateNamespaceRequest(id=["team"]))
    for name in [["first"], ["team", "nested"]]:
        lance.write_dataset(scored([1]), namespace_client=theirs, table_id=name)
    colfmt("table", "create", tmp_path / "ours.lance", "-", rows=scored([2]))
    assert colfmt("table", "list", tmp_path).split() == [b"first", b"ours", b"team$nested"]
    colfmt("table", "drop", tmp_path, "first")
    colfmt("table", "drop", tmp_path, "team$nested")
    theirs = lance.namespace.DirectoryNamespace(root=str(tmp_path))
    listed = [theirs.list_tables(lance.namespace.ListTablesRequest(id=id)) for id in [[], ["team"]]]
    assert [answer.tables for answer in listed] == [["ours"], []]


def test_a_table_with_a_dictionary_column_can_be_changed(path):
    rows = pa.table({"id": range(4), "kind": pa.array(["a", "b", None, "a"]).dictionary_encode()})
    lance.write_dataset(rows[:3], path)
    colfmt("table", "append", path, "-", rows=rows[3:])
    colfmt("table", "delete", path, "--where", "id = 0")
    colfmt("table", "compact", path)
    for found in [cat(path), lance.dataset(path).to_table()]:
        assert found.to_pylist() == rows[1:].to_pylist()
