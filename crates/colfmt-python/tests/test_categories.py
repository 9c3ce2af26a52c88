"""Categories keep their values and their order through edits and merges."""

import fastparquet
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt

FORMATS = ["parquet", "arrow", "lance"]


def ordered(*categories):
    return pa.table(pd.DataFrame({"c": pd.Categorical(categories, categories, ordered=True)}))


def order_in(path):
    rows = pa.ipc.open_file(path).read_all() if path.suffix == ".arrow" else colfmt.dataset(path)
    column = pa.table(rows).to_pandas()["c"]
    assert column.cat.ordered
    return list(column.cat.categories), list(column)


def enum(*values):
    return pl.DataFrame({"e": pl.Series(values, dtype=pl.Enum(values))})


def test_an_enum_gains_new_values_and_a_cast_forgets_them(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", enum("a", "b"))
    table.update("e = 'z'", "e = 'a'")
    table.append(enum("a", "b", "y"))
    table.append(pa.table({"e": ["x"]}))
    column = pl.DataFrame(pa.table(table.dataset()))["e"]
    assert column.to_list() == ["b", "z", "a", "b", "y", "x"]
    assert column.dtype == pl.Enum(["a", "b", "z", "y", "x"])
    table.cast_column("e", pa.string())
    assert not pa.table(table.dataset()).schema.field("e").metadata


@pytest.mark.parametrize("suffix", FORMATS)
def test_files_that_agree_are_merged_in_their_order(tmp_path, suffix):
    files = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    pq.write_table(ordered("lo", "hi"), files[0])
    pq.write_table(ordered("lo", "mid", "hi"), files[1])
    out = tmp_path / f"out.{suffix}"
    colfmt.write(colfmt.dataset(files), out)
    assert order_in(out) == (["lo", "mid", "hi"], ["lo", "hi", "lo", "mid", "hi"])
    pq.write_table(ordered("hi", "lo"), files[1])
    with pytest.raises(Exception, match="other way round"):
        colfmt.write(colfmt.dataset(files), tmp_path / f"wrong.{suffix}")


@pytest.mark.parametrize("suffix", FORMATS)
def test_later_batches_add_categories_only_at_the_end(tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    with pytest.raises(Exception, match="only be added at the end"):
        colfmt.write(pa.concat_tables([ordered("lo", "hi"), ordered("lo", "mid", "hi")]), out)
    assert not out.exists()
    colfmt.write(pa.concat_tables([ordered("lo", "hi"), ordered("hi", "top")]), out)
    assert order_in(out) == (["lo", "hi", "top"], ["lo", "hi", "hi", "top"])


def test_a_table_refuses_another_order(tmp_path):
    path = tmp_path / "t.lance"
    table = colfmt.Table.create(path, ordered("lo", "hi"))
    with pytest.raises(Exception, match="only be added at the end"):
        table.append(ordered("lo", "mid", "hi"))
    with pytest.raises(Exception, match="other way round"):
        table.upsert(ordered("hi", "lo"), on="c")
    table.append(pa.table({"c": ["hi", "lo"]}))
    table.append(ordered("hi", "top"))
    assert order_in(path)[0] == ["lo", "hi", "top"]


def test_each_row_group_starts_with_the_earlier_categories(tmp_path):
    frames = [pd.DataFrame({"c": pd.Categorical(list(values))}) for values in ["ab", "xy"]]
    out = tmp_path / "out.parquet"
    colfmt.write(pa.concat_tables(map(pa.table, frames)), out, row_group_rows=2)
    last = pq.ParquetFile(out).read_row_group(1)["c"].chunk(0)
    assert (last.dictionary.to_pylist(), last.to_pylist()) == (list("abxy"), list("xy"))


VALUES = {
    "text": lambda numbers: [f"word {number:06}" for number in numbers],
    "integer": lambda numbers: [1000 * number for number in numbers],
    "time": lambda numbers: pd.to_datetime(numbers, unit="s"),
}


def write_days(path, kind, size, step, days=4, **options):
    """Each day has `size` categories, which start `step` after those of the day before."""
    values = [VALUES[kind](range(day * step, day * step + size)) for day in range(days)]
    columns = [pd.Categorical([*own, None]) for own in values]
    tables = [pa.table(pd.DataFrame({"c": own, "day": day})) for day, own in enumerate(columns)]
    colfmt.write(pa.concat_tables(tables), path, row_group_rows=size + 1, **options)
    return [value for own in values for value in [*own, None]]


def listed(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize(
    ("size", "step", "is_shared"),
    [(2, 2, True), (100, 100, True), (17_000, 0, True), (9_000, 9_000, False)],
)
def test_every_reader_gets_the_values_of_differing_categories(
    tmp_path, kind, size, step, is_shared
):
    path = tmp_path / "out.parquet"
    expected = write_days(path, kind, size, step)
    column = fastparquet.ParquetFile(str(path)).to_pandas()["c"]
    assert listed(column) == expected
    assert (column.dtype == "category") == is_shared
    assert listed(pd.read_parquet(path)["c"]) == expected
    assert pl.read_parquet(path)["c"].to_list() == expected
    assert listed(pa.table(colfmt.dataset(path)).to_pandas()["c"]) == expected


@pytest.mark.parametrize("kind", VALUES)
def test_fastparquet_gets_the_values_of_files_whose_categories_differ(tmp_path, kind):
    expected = write_days(tmp_path / "out", kind, 2, 2, partition_by=["day"])
    assert listed(fastparquet.ParquetFile(str(tmp_path / "out")).to_pandas()["c"]) == expected


def test_a_folder_keeps_its_unused_categories(tmp_path):
    frame = pd.DataFrame({"c": pd.Categorical(["b"], ["c", "b", "a"]), "day": 1})
    colfmt.write(pa.table(frame), tmp_path / "out", partition_by=["day"])
    colfmt.write(colfmt.dataset(tmp_path / "out"), tmp_path / "copy.parquet")
    for name in ["out", "copy.parquet"]:
        assert list(pd.read_parquet(tmp_path / name)["c"].cat.categories) == ["c", "b", "a"]


def test_ever_new_categories_are_not_repeated_without_end(tmp_path):
    for days in [6, 24]:
        write_days(tmp_path / f"{days}.parquet", "integer", 9_000, 9_000, days, compression="none")
    assert (tmp_path / "24.parquet").stat().st_size < 5 * (tmp_path / "6.parquet").stat().st_size


def test_fastparquet_keeps_the_zone_of_categories_that_are_times(tmp_path):
    times = pd.to_datetime([0, 3600], unit="s", utc=True).tz_convert("Europe/Paris")
    colfmt.write(pa.table(pd.DataFrame({"c": pd.Categorical(times)})), tmp_path / "out.parquet")
    rows = fastparquet.ParquetFile(str(tmp_path / "out.parquet")).to_pandas()
    assert list(rows["c"]) == list(times)
