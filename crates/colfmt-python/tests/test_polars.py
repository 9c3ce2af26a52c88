import contextlib
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import colfmt
from colfmt._polars_filter import implied_filters

NAN, INF = float("nan"), float("inf")
ODD = 'it\'s "odd".name'
VALUES = {
    "i": (pl.Int32, [-5, 0, 1, 2, 2**31 - 1]),
    "I": (pl.UInt64, [0, 1, 2**63, 2**64 - 1]),
    "single": (pl.Float32, [NAN, -0.0, 0.0, 0.1, 1e30, -INF]),
    "double": (pl.Float64, [NAN, -0.0, 0.0, 0.1, 5e-324, 1e300, INF]),
    ODD: (pl.String, ["", "a'b", "a%", "a_c", "a!", "a\\", "é", "' OR TRUE --"]),
    "flag": (pl.Boolean, [True, False]),
    "day": (pl.Date, [date(1, 1, 1), date(1969, 12, 31), date(2024, 2, 29)]),
    "time": (pl.Datetime("ns"), [datetime(1969, 12, 31, 23, 59, 59, 5), datetime(2024, 1, 1)]),
    "zoned": (
        pl.Datetime("ms", "Asia/Seoul"),
        [datetime(2024, 1, 1, h, tzinfo=ZoneInfo("Asia/Seoul")) for h in (9, 18)],
    ),
    "price": (pl.Decimal(10, 2), [Decimal("-1.50"), Decimal("0.01"), Decimal("7.00")]),
    "kind": (pl.Categorical, ["b", "a"]),
}


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    rng, path = random.Random(0), tmp_path_factory.mktemp("polars") / "t.parquet"
    frame = pl.DataFrame(
        pl.Series(name, rng.choices([*values, None], k=200), dtype)
        for name, (dtype, values) in VALUES.items()
    ).with_columns(meta=pl.when("flag").then(pl.struct("i")))
    frame.write_parquet(path, row_group_size=50)
    return frame.lazy(), colfmt.dataset(path).to_polars()


def random_predicate(rng, depth):
    if depth > 0:
        left, right = (random_predicate(rng, rng.randrange(depth)) for _ in range(2))
        return rng.choice([left & right, left | right, ~left, left ^ right, left.is_null()])
    name, (dtype, values) = rng.choice(list(VALUES.items()))
    column = (
        pl.col("meta").struct.field("i") if name == "i" and rng.random() < 0.5 else pl.col(name)
    )
    value, other = (pl.lit(rng.choice(values), dtype) for _ in range(2))
    members = pl.Series(rng.choices([*values, None], k=rng.randrange(4)), dtype=dtype).implode()
    choices = [column == value, column != value, column < value, value <= column, column > value]
    choices += [column.is_null(), column.is_not_null(), column.ne_missing(value)]
    choices += [column.is_in(members), column.is_in(members, nulls_equal=True)]
    choices += [column.is_between(value, other, rng.choice(["both", "left", "right", "none"]))]
    if dtype == pl.String:
        choices += [column.str.starts_with(value)] * 3
    if dtype.is_numeric():
        choices += [column > 0.1, column == 1, column < 2**40]
    if dtype.is_integer():
        choices += [column + value > 2, column * 2 < value, column % 3 == 1, column // 2 == -3]
        choices += [(column - 1) * column >= 0, column.fill_null(value) == other]
    if dtype == pl.String:
        choices += [column.str.contains("%", literal=True), column.str.len_chars() == 1]
    if dtype.is_temporal():
        choices += [
            column.dt.weekday() > 2,
            column.dt.year() == 1969,
            column.dt.truncate("1d") < value,
        ]
    return rng.choice(choices)


def test_any_predicate_gives_polars_own_rows(frames):
    rng, (theirs, ours) = random.Random(1), frames
    for _ in range(500):
        predicate = random_predicate(rng, rng.randrange(3))
        assert_frame_equal(ours.filter(predicate).collect(), theirs.filter(predicate).collect())


def test_a_predicate_as_a_filter_gives_polars_own_rows_or_an_error(frames, tmp_path):
    rng, theirs = random.Random(2), frames[0].with_row_index("id")
    theirs.sink_parquet(tmp_path / "t.parquet")
    dataset, translated = colfmt.dataset(tmp_path / "t.parquet"), 0
    for _ in range(300):
        predicate = random_predicate(rng, rng.randrange(3))
        # It cannot be translated, or an integer overflows.
        with contextlib.suppress(NotImplementedError, ValueError):
            kept = pa.table(dataset.scan(["id"], predicate))["id"].to_pylist()
            assert kept == theirs.filter(predicate).collect()["id"].to_list(), predicate
            translated += 1
    assert translated > 150


@pytest.mark.parametrize(
    "query",
    [
        lambda f: f,
        lambda f: f.select(ODD, "I", "i"),
        lambda f: f.select(pl.len()),
        lambda f: f.head(0),
        lambda f: f.head(20).filter(pl.col("i") > 0),
        lambda f: f.filter(pl.col("i") > 0).head(20).select("day"),
        lambda f: f.filter(pl.col("i") > 2**40),
        lambda f: f.filter(pl.col("i") > pl.col("i").mean()),
        lambda f: f.filter(pl.col("i").map_elements(lambda i: i.bit_count() == 1, pl.Boolean)),
        lambda f: f.with_row_index().filter("flag").tail(5),
        lambda f: f.sort("i", "I", nulls_last=True).select("i").head(3),
    ],
)
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_queries_give_polars_own_results(frames, query, engine):
    theirs, ours = frames
    assert_frame_equal(query(ours).collect(engine=engine), query(theirs).collect())


@pytest.mark.parametrize(
    "predicate",
    [
        pl.col("i").is_between(0, 1) | ~pl.col("flag"),
        pl.col("I") == 2**64 - 1,
        (pl.col("i") - 1).is_between(0, 1),
        pl.col("i") % 3 == 1,
        pl.col("zoned").dt.date() == date(2024, 1, 1),
        pl.col("single") == 0.1,
        pl.col("double") > 1e-300,
        pl.col(ODD).is_in(["a'b", "é"]),
        pl.col(ODD).str.starts_with("a%"),
        pl.col("day") < date(1970, 1, 1),
        pl.col("time") < datetime(1970, 1, 1),
        pl.col("zoned") > datetime(2024, 1, 1, 14, tzinfo=ZoneInfo("Asia/Seoul")),
        pl.col("price") > Decimal("0.01"),
        pl.col("meta").struct.field("i").is_null(),
    ],
    ids=str,
)
def test_the_scan_itself_applies_what_can_be_translated(frames, scans, predicate):
    kept = frames[1].filter(predicate).collect()
    assert 0 < len(kept) == scans[-1].count() < 200


def test_columns_limits_and_part_of_a_predicate_are_pushed_down(shards, scans):
    lazy = colfmt.dataset(shards).to_polars()
    assert (
        len(lazy.filter(pl.col("id") < 10, pl.col("id").xor(1) < 4).select("text").collect()) == 4
    )
    assert (sorted(scans[-1].schema.names), scans[-1].count()) == (["id", "text"], 10)
    assert len(lazy.head(7).collect()) == scans[-1].count() == 7


def test_a_literal_of_another_type_is_left_to_polars():
    schema = pl.Schema({"a": pl.Int64})
    assert implied_filters(pl.col("a") > pl.lit(0.5, pl.Float64), schema) == []


def test_a_filter_rounds_as_polars_does(tmp_path):
    ticks = pl.Series([-1001, -1, 0, 1000, 1001, 2000])
    frame = pl.DataFrame({"id": range(6), "big": ticks + 2**53})
    frame = frame.with_columns(ns=ticks.cast(pl.Datetime("ns")), ms=ticks.cast(pl.Datetime("ms")))
    frame.write_parquet(tmp_path / "t.parquet")
    times = [datetime(1970, 1, 1) + timedelta(microseconds=n) for n in (-1, 0, 1, -500, 500)]
    pairs = [("big", 2.0**53 + 1000), *((name, time) for name in ("ns", "ms") for time in times)]
    for name, value in pairs:
        for predicate in [pl.col(name) == value, pl.col(name) < value]:
            kept = colfmt.dataset(tmp_path / "t.parquet").scan(["id"], predicate)
            assert pa.table(kept)["id"].to_pylist() == frame.filter(predicate)["id"].to_list()


def test_columns_of_one_name_are_refused(tmp_path):
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        colfmt.dataset(tmp_path / "t.parquet").to_polars()
