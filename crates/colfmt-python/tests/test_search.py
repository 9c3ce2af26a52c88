"""Vector search and its indexes, also beside pylance."""

from dataclasses import astuple
from datetime import timedelta

import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

import colfmt

WIDTH = 8
VECTORS = np.random.default_rng(0).normal(size=(700, WIDTH)).astype(np.float16).astype(np.float32)
QUERIES = np.random.default_rng(1).normal(size=(20, WIDTH)).astype(np.float32)
PYLANCE_KINDS = {
    "ivf-pq": "IVF_PQ",
    "hnsw": "IVF_HNSW_SQ",
    "ivf-flat": "IVF_FLAT",
    "ivf-sq": "IVF_SQ",
    "hnsw-flat": "IVF_HNSW_FLAT",
    "hnsw-pq": "IVF_HNSW_PQ",
}


def points(ids, dtype=np.float32, width=WIDTH):
    values = VECTORS[ids, :width].astype(dtype).ravel()
    return pa.table({"id": ids, "vector": pa.FixedSizeListArray.from_arrays(values, width)})


def nearest(query, ids, metric="l2"):
    vectors = VECTORS[ids, : len(query)]
    distances = {
        "l2": ((vectors - query) ** 2).sum(axis=1),
        "dot": -vectors @ query,
        "cosine": -vectors @ query / np.linalg.norm(vectors, axis=1),
    }
    return np.asarray(ids)[distances[metric].argsort()[:10]].tolist()


def recall(search, ids, metric="l2", width=WIDTH):
    hits = 0
    for query in QUERIES[:, :width]:
        found = pa.table(search(query))["id"].to_pylist()
        assert len(set(found) & set(ids)) == len(found) == 10
        hits += len(set(found) & set(nearest(query, ids, metric)))
    return hits / (10 * len(QUERIES))


def assert_both_find(path, ids, metric="l2", width=WIDTH):
    """Little refinement is allowed, so each has to read the codes as their writer meant them."""
    ours, theirs = colfmt.dataset(path), lance.dataset(path)
    options = {"column": "vector", "k": 10, "nprobes": 8, "refine_factor": 5, "metric": metric}
    assert "ANN" in theirs.scanner(nearest=options | {"q": QUERIES[0, :width]}).explain_plan()
    assert recall(lambda q: theirs.to_table(nearest=options | {"q": q}), ids, metric, width) >= 0.9
    assert recall(lambda q: ours.search("vector", q, refine=5), ids, metric, width) >= 0.9
    assert recall(lambda q: ours.search("vector", q), ids, metric, width) >= 0.95


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


def test_a_query_may_be_of_any_kind_of_array(tmp_path):
    colfmt.write(points(range(300)), tmp_path / "t.parquet")
    dataset, query = colfmt.dataset(tmp_path / "t.parquet"), VECTORS[600]
    kinds = [np.float16, np.float64, ">f4"]
    forms = [query, query.tolist(), tuple(query), pa.array(query), pl.Series(query)]
    forms += [np.repeat(query, 2)[::2], points([600])["vector"][0], *map(query.astype, kinds)]
    for form in forms:
        assert dataset.search("vector", form).to_numpy("id").tolist() == nearest(query, range(300))
    for batch in [np.asfortranarray(VECTORS[:2]), list(VECTORS[:2]), points([0, 1])["vector"]]:
        found = pa.table(dataset.search("vector", batch, k=1, columns="id"))
        assert found.to_pydict() == {"id": [0, 1], "_distance": [0, 0], "query_index": [0, 1]}


def test_mistakes_are_named(shards):
    search = colfmt.dataset(shards).search
    with pytest.raises(ValueError, match="the query has 2 values, but the vectors have 4"):
        search("vector", [1, 2])
    with pytest.raises(ValueError, match="query 1 has NaN at position 3"):
        search("vector", [[1, 2, 3, 4], [1, 2, 3, np.nan]])
    with pytest.raises(ValueError, match="metric is l2, cosine or dot"):
        search("vector", [1, 2, 3, 4], metric="manhattan")
    with pytest.raises(ValueError, match="k must be at least 1"):
        search("vector", [1, 2, 3, 4], k=-1)
    with pytest.raises(TypeError, match="a list or an array of numbers"):
        search("vector", "1,2,3,4")


def test_an_index_is_made_extended_listed_and_dropped(path, capsys):
    table = colfmt.Table.create(path, points(range(600)))
    index = table.create_index("vector", metric="dot", memory_limit="10MiB", progress=True)
    assert astuple(index)[:-1] == (2, "vector_idx", "vector", "ivf-pq", "dot", 600, 0)
    assert index.recall >= 0.95
    assert "encoding  [" in capsys.readouterr().err
    table.append(points(range(600, 700)))
    assert table.indexes()[0].rows_unindexed == 100
    assert table.extend_index("vector_idx").rows_indexed == 700
    assert capsys.readouterr().err == ""
    assert recall(lambda q: table.dataset().search("vector", q), range(700), "dot") >= 0.95
    assert (table.drop_index("vector_idx"), table.indexes()) == (5, [])


def test_an_exception_stops_a_build(path):
    def interrupt(stage, done, total):
        if stage == "writing":
            raise KeyboardInterrupt

    table = colfmt.Table.create(path, points(range(100)))
    with pytest.raises(KeyboardInterrupt):
        table.create_index("vector", progress=interrupt)
    assert table.dataset().version == 1


@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
@pytest.mark.parametrize("kind", PYLANCE_KINDS)
@pytest.mark.parametrize(
    ("metric", "dtype", "width", "version"),
    [
        ("l2", np.float32, 7, "2.2"),
        ("cosine", np.float16, 8, "2.1"),
        ("dot", np.float32, 6, "2.0"),
        ("l2", np.float64, 8, "2.2"),
    ],
)
def test_each_uses_the_others_index(path, builder, kind, metric, dtype, width, version):
    rows = points(range(600), dtype, width)
    theirs = lance.write_dataset(rows, path, max_rows_per_file=400, data_storage_version=version)
    if builder == "colfmt":
        colfmt.table(path).create_index("vector", kind, metric=metric)
    else:
        codes = {"num_sub_vectors": width, "num_bits": 4 if width == 8 else 8}
        codes = codes if kind.endswith("pq") else {}
        theirs.create_index("vector", PYLANCE_KINDS[kind], metric=metric, num_partitions=2, **codes)
    assert astuple(colfmt.table(path).indexes()[0])[3:6] == (kind, metric, 600)
    lance.dataset(path).delete("id % 5 = 0")
    assert_both_find(path, [i for i in range(600) if i % 5], metric, width)


@pytest.mark.parametrize("kind", PYLANCE_KINDS)
def test_each_keeps_up_the_others_index(path, kind):
    table = colfmt.Table.create(path, points(range(600)))
    table.create_index("vector", kind)
    table.append(points(range(600, 603)))
    table.extend_index("vector_idx")
    assert_both_find(path, range(603))
    assert lance.dataset(path).stats.index_stats("vector_idx")["num_indexed_rows"] == 603

    table.append(points(range(603, 650)))
    table.delete("id < 100")
    lance.dataset(path).optimize.optimize_indices(num_indices_to_merge=2)
    assert_both_find(path, range(100, 650))
    lance.dataset(path).optimize.compact_files()
    assert_both_find(path, range(100, 650))

    table.append(points(range(650, 700)))
    assert table.extend_index("vector_idx").rows_indexed == 600
    assert_both_find(path, range(100, 700))
    assert table.compact().outdated_indexes == []
    assert_both_find(path, range(100, 700))


@pytest.mark.parametrize("obstacle", ["kind", "deferred remapping"])
def test_an_index_that_colfmt_cannot_use_still_gives_its_metric(path, obstacle):
    options = {"max_rows_per_file": 300}
    theirs = lance.write_dataset(points(range(600)), path, **options)
    kind = "IVF_RQ" if obstacle == "kind" else "IVF_HNSW_SQ"
    theirs.create_index("vector", kind, metric="cosine", num_partitions=2)
    theirs.create_scalar_index("id", "ZONEMAP")
    theirs.delete("id < 100")
    theirs.optimize.compact_files(defer_index_remap=obstacle == "deferred remapping")
    assert [index.type for index in colfmt.table(path).indexes()] == ["ZoneMap", kind]
    assert (
        recall(lambda q: colfmt.dataset(path).search("vector", q), range(100, 600), "cosine") == 1
    )


@pytest.mark.parametrize("kind", PYLANCE_KINDS)
def test_pylances_index_stays_covering(path, kind):
    codes = {"num_sub_vectors": WIDTH} if kind.endswith("pq") else {}
    theirs = lance.write_dataset(points(range(600)), path)
    theirs.create_index("vector", PYLANCE_KINDS[kind], num_partitions=2, **codes)
    table = colfmt.table(path)
    table.append(points(range(600, 700)))
    for upkeep in [lambda: table.extend_index("vector_idx"), table.compact]:
        upkeep()
        assert astuple(table.indexes()[0])[3:7] == (kind, "l2", 700, 0)
        assert lance.dataset(path).stats.index_stats("vector_idx")["num_indexed_rows"] == 700
        assert_both_find(path, range(700))


def lists(ids, kind):
    return pa.table({"id": ids, "vector": pa.array(VECTORS[ids].tolist(), kind)})


@pytest.mark.parametrize("kind", ["ivf-pq", "hnsw", "ivf-flat"])
@pytest.mark.parametrize("lists_of", [pa.list_(pa.float32()), pa.large_list(pa.float64())])
def test_lists_of_one_length_are_indexed_as_they_are(tmp_path, path, kind, lists_of):
    absent = pa.table({"id": [-1, -2], "vector": pa.array([None, []], lists_of)})
    colfmt.write(pa.concat_tables([absent, lists(range(600), lists_of)]), tmp_path / "t.parquet")
    table = colfmt.Table.link(path, tmp_path / "t.parquet")
    assert table.create_index("vector", kind, metric="cosine").recall >= 0.95
    table.append(lists(range(600, 650), lists_of))
    table.extend_index("vector_idx")
    table.materialize()
    table.cleanup("0s")
    theirs = lance.dataset(path)
    theirs.insert(lists(range(650, 700), lists_of))
    theirs.delete("id < 100")
    theirs.create_scalar_index("id", "BTREE")
    theirs.optimize.optimize_indices()
    theirs.optimize.compact_files()
    theirs.cleanup_old_versions(timedelta(0), delete_unverified=True)
    for rows_indexed, upkeep in [(550, table.indexes), (600, lambda: table.compact(purge=True))]:
        upkeep()
        assert astuple(table.indexes()[1])[3:6] == (kind, "cosine", rows_indexed)
        search = table.dataset().search
        assert recall(lambda q, by=search: by("vector", q), range(100, 700), "cosine") >= 0.95
    with pytest.raises(ValueError, match="the query has 2 values, but the vectors have 8"):
        search("vector", [1, 2])


def test_lists_of_several_lengths_are_refused_by_row(path):
    table = colfmt.Table.create(path, pa.table({"vector": [[1.0, 2.0], None, [3.0]]}))
    with pytest.raises(ValueError, match="row 2 has 1 values, but other rows have 2"):
        table.create_index("vector")
    table.delete("vector IS NOT NULL")
    with pytest.raises(ValueError, match="no vectors to index"):
        table.create_index("vector")


def test_an_index_in_an_object_store(s3):
    url = "s3://bucket/indexed.lance"
    table = colfmt.Table.create(url, points(range(600)), storage_options=s3)
    table.create_index("vector")
    dataset = colfmt.dataset(url, storage_options=s3)
    assert dataset.search("vector", VECTORS[9], k=1).to_numpy("id").tolist() == [9]


def test_an_index_of_a_pandas_index_column_gets_a_name_that_lance_allows(path):
    table = colfmt.Table.create(path, pa.table({"__index_level_0__": [5, 7]}))
    assert table.create_index("__index_level_0__", "btree").name == "index_level_0___idx"


@pytest.mark.parametrize(
    ("first_fragment", "gone"), [(300, "id = 7"), (600, "id = 7"), (600, "true")]
)
def test_a_purge_finds_the_vectors_that_pylance_has_replaced(path, first_fragment, gone):
    table = colfmt.Table.create(path, points(range(first_fragment)))
    table.append(points(range(first_fragment, 600)))
    table.create_index("vector", "ivf-flat")
    table.add_columns({"other": "id"})
    merge = lance.dataset(path).merge_insert("id").when_matched_update_all()
    merge.write_mode("rewrite_columns").execute(points([8]).set_column(0, "id", pa.array([7])))
    table.delete(gone)

    def is_stored():
        files = path.rglob("auxiliary.idx")
        stored = [LanceFileReader(str(file)).read_all().to_table()["flat"] for file in files]
        return any(points([7])["vector"][0].as_py() in it.to_pylist() for it in stored)

    assert is_stored()
    purged = table.compact(purge=True)
    table.cleanup("0s")
    assert not is_stored()
    assert purged.dropped_indexes == (["vector_idx"] if gone == "true" else [])
    assert [index.rows_indexed for index in table.indexes()] == ([] if gone == "true" else [599])
    assert table.compact(purge=True).version == purged.version
