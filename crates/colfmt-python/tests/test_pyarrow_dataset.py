"""pyarrow's expressions as filters, and DuckDB over `to_pyarrow_dataset`."""

import operator
import pickle
import random
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import colfmt

NAN = float("nan")
ODD = 'it\'s "odd".name'
VALUES = {
    "i": (pa.int32(), [-5, 0, 1, 7]),
    "single": (pa.float32(), [NAN, -0.0, 0.1, 2.5]),
    "double": (pa.float64(), [NAN, -0.0, 0.0, 0.1, float("inf")]),
    ODD: (pa.string(), ["", "a'b", "a%", "É"]),
    "flag": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [date(1969, 12, 31), date(2024, 2, 29)]),
    "zoned": (pa.timestamp("ns", "Asia/Seoul"), [datetime(1969, 12, 31), datetime(2024, 1, 1, 20)]),
    "price": (pa.decimal128(9, 2), [Decimal("-1.50"), Decimal("0.01")]),
}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    rng, path = random.Random(0), tmp_path_factory.mktemp("pyarrow") / "t.parquet"
    columns = {
        name: pa.array(rng.choices([*values, None], k=200), kind)
        for name, (kind, values) in VALUES.items()
    }
    meta = [rng.choice([None, {"n": 1}, {"n": 2}]) for _ in range(200)]
    table = pa.table({"id": range(200), "meta": meta, **columns})
    pq.write_table(table, path, row_group_size=50)
    return table, colfmt.dataset(path)


def random_filter(rng, depth):
    if depth > 0:
        left, right = (random_filter(rng, rng.randrange(depth)) for _ in range(2))
        return rng.choice([left & right, left | right, ~left, left.is_null(), pc.xor(left, right)])
    name, (kind, values) = rng.choice(list(VALUES.items()))
    column, compare = pc.field(name), rng.choice(COMPARISONS)
    value = pc.scalar(pa.scalar(rng.choice([*values, None]), kind))
    members = pa.array(rng.choices([*values, None], k=rng.randrange(4)), kind)
    choices = [compare(column, value), compare(value, column), column.isin(members)]
    choices += [column.is_null(nan_is_null=True), column.is_valid()]
    if name in ("i", "single", "double"):
        others = [pc.field("double"), pc.field("meta", "n"), 0.1, 1, pc.field("i") * 3 - 1]
        choices += [compare(column, other) for other in others]
    if name == "i":
        wrapped = pc.multiply(column, pa.scalar(2**30, kind))
        choices += [compare(wrapped, 0), compare(pc.add(column, 1), wrapped)] * 2
    if name == ODD:
        choices += [pc.starts_with(column, "a%"), pc.utf8_lower(column) == "é"]
    if name in ("day", "zoned"):
        choices += [compare(pc.day(column), 2)]
    return rng.choice(choices)


def test_any_filter_gives_pyarrows_own_rows(stored):
    table, dataset = stored
    rng, translated = random.Random(1), 0
    for _ in range(400):
        expression = random_filter(rng, rng.randrange(3))
        expected = table.filter(expression).select(["id"])
        assert dataset.to_pyarrow_dataset().to_table(columns=["id"], filter=expression) == expected
        try:
            scan = dataset.scan(["id"], expression)
        except NotImplementedError:
            continue
        assert pa.table(scan) == expected, expression
        translated += 1
    assert translated > 250


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM t",
        "SELECT id FROM t WHERE i IN (1, 7, 9) AND price BETWEEN 0 AND 1 AND day < '2000-01-01'",
        "SELECT id FROM t WHERE meta.n = 1 AND i NOT IN (0, 7) AND zoned > '2020-01-01'",
        "SELECT id FROM t WHERE double = 0 OR single > 1",
        "SELECT id FROM t WHERE double > 0 AND double IN (0.1, 'NaN', 7) AND flag",
        "SELECT a.id, b.i FROM t a JOIN t b ON a.id = b.i WHERE b.flag",
    ],
)
def test_duckdb_gives_its_own_results(stored, query):
    table, dataset = stored
    with duckdb.connect() as database:
        database.register("rows", table)
        database.sql("CREATE TABLE t AS FROM rows")
        expected = sorted(database.sql(query).fetchall())
    with duckdb.connect() as database:
        database.register("t", dataset.to_pyarrow_dataset())
        assert sorted(database.sql(query).fetchall()) == expected != []


def test_duckdb_pushes_columns_and_filters_down(shards, scans):
    with duckdb.connect() as database:
        database.register("t", colfmt.dataset(shards).to_pyarrow_dataset())
        assert len(database.sql("SELECT text FROM t WHERE id IN (5, 9, 700)").fetchall()) == 3
    assert "vector" not in scans[-1].schema.names
    assert "statistics        2,500 rows" in str(scans[-1].metrics())


def test_it_has_the_methods_of_a_pyarrow_dataset(stored, tmp_path):
    table, dataset = stored
    few = pickle.loads(pickle.dumps(dataset.to_pyarrow_dataset().filter(pc.field("id") < 5)))
    assert isinstance(few, ds.Dataset)
    assert few.count_rows(pc.bit_wise_and(pc.field("id"), 1) == 1) == 2
    assert few.head(2, columns={"next": pc.field("id") + 1}).to_pydict() == {"next": [1, 2]}
    assert few.take([3], columns=["id"]).to_pydict() == {"id": [3]}
    assert few.sort_by([("id", "descending")]).to_table()["id"].to_pylist() == [4, 3, 2, 1, 0]
    ds.write_dataset(few, tmp_path / "copy", format="parquet")
    assert pq.read_table(tmp_path / "copy")["day"] == table["day"][:5]
    with pytest.raises(OSError, match="its own scanner"):
        ds.Scanner.from_dataset(few).to_table()
    with pytest.raises(NotImplementedError, match="to_pyarrow_dataset"):
        dataset.scan(filter=pc.sin(pc.field("double")) > 0)
