//! Functions of lists, maps and structs. Positions count from 1, or back from -1.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, ListArray, UInt32Array, new_empty_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use colfmt_common::cast::cast_strict;
use colfmt_common::names::unknown_column;
use colfmt_common::nesting::list_item;
use colfmt_common::{Error, Result};

use super::args::{Args, unified_type};
use super::cast::{convert, to_canonical};
use super::compare::{comparator, compare_arrays};
use super::text_arrays::{Columns, build_text};
use crate::order::matcher::natives;
use crate::syntax::expr::Comparison;
use crate::typed::arrays::{any_null, check_result_size, primitive, row_count, slot};
use crate::typed::node::{ItemSearch, Kernel, TypedExpr};
use crate::typed::operand::Values;
use crate::typed::types::{decimal, digits};

fn list_of(item: &DataType) -> DataType {
    DataType::new_list(item.clone(), true)
}

fn item_type(list: &TypedExpr) -> DataType {
    list_item(&list.data_type).map_or(DataType::Null, |item| item.data_type().clone())
}

/// Where the items of `row` are among the values. A null list has none.
fn items(lists: &ListArray, row: usize) -> Range<usize> {
    let row = slot(lists, row);
    let offsets = lists.value_offsets();
    if lists.is_valid(row) { offsets[row] as usize..offsets[row + 1] as usize } else { 0..0 }
}

/// Lists of the values at these places, which are a source and a position in it.
fn gather<I: Iterator<Item = (usize, usize)>>(
    sources: &[&dyn Array],
    rows: impl Iterator<Item = I>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let mut places = Vec::new();
    let mut lengths = Vec::new();
    for row in rows {
        let before = places.len();
        places.extend(row);
        check_result_size(size_of_val(&places[..]))?;
        lengths.push(places.len() - before);
    }
    let values = if sources.is_empty() {
        new_empty_array(&DataType::Null)
    } else {
        interleave(sources, &places)?
    };
    wrap(OffsetBuffer::from_lengths(lengths), values, nulls)
}

fn wrap(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = arrow_schema::Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, values, nulls)?))
}

/// The values at these positions, and nulls where there is none.
fn pick(values: &ArrayRef, positions: impl Iterator<Item = Option<usize>>) -> Result<ArrayRef> {
    let positions: UInt32Array = positions.map(|position| Some(position? as u32)).collect();
    Ok(take(values, &positions, None)?)
}

pub(super) fn list_value(args: &Args) -> Result<TypedExpr> {
    let values = args.unified()?;
    let kernel = Kernel::new(list_of(&unified_type(args.name, &values)?), |args, _| {
        let sources: Vec<&dyn Array> = args.iter().map(AsRef::as_ref).collect();
        let row = |row| args.iter().enumerate().map(move |(source, arg)| (source, slot(arg, row)));
        gather(&sources, (0..row_count(args)).map(row), None)
    });
    Ok(kernel.lenient().apply(values))
}

/// The number of items of a list or a map. It does not convert them.
pub(super) fn length(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Int64, |args, _| {
        let lists = &args[0];
        let lengths: Vec<i64> = match lists.data_type() {
            DataType::FixedSizeList(_, length) => vec![(*length).into(); lists.len()],
            DataType::LargeList(_) => {
                lists.as_list::<i64>().offsets().lengths().map(|n| n as i64).collect()
            }
            DataType::Map(..) => lists.as_map().offsets().lengths().map(|n| n as i64).collect(),
            _ => lists.as_list::<i32>().offsets().lengths().map(|n| n as i64).collect(),
        };
        Ok(Arc::new(Int64Array::new(lengths.into(), lists.nulls().cloned())))
    });
    Ok(kernel.apply([match args.values[0].data_type {
        DataType::List(_)
        | DataType::LargeList(_)
        | DataType::FixedSizeList(..)
        | DataType::Map(..) => args.values[0].clone(),
        _ => args.list(0)?,
    }]))
}

/// A position in a list of `length` items, counted from 0. It may lie outside the list.
fn from_zero(position: i64, length: usize) -> i64 {
    if position < 0 { position + length as i64 } else { position - 1 }
}

pub(super) fn extract(args: &Args) -> Result<TypedExpr> {
    let list = args.list(0)?;
    let kernel = Kernel::new(item_type(&list), |args, _| {
        let lists = args[0].as_list();
        let positions = natives::<i64>(&args[1]);
        let find = |row| {
            let mut items = items(lists, row);
            let at = Some(slot(&args[1], row)).filter(|&at| args[1].is_valid(at))?;
            items.nth(from_zero(positions[at], items.len()).try_into().ok()?)
        };
        pick(lists.values(), (0..row_count(args)).map(find))
    });
    Ok(kernel.apply([list, args.integer(1)?]))
}

pub(super) fn slice(args: &Args) -> Result<TypedExpr> {
    let list = args.list(0)?;
    let kernel = Kernel::new(list.data_type.clone(), |args, _| {
        let lists = args[0].as_list();
        let columns = Columns::new(args);
        let row = |row| {
            let items = items(lists, row);
            let [first, last] =
                [1, 2].map(|index| from_zero(columns.row(row).integer(index), items.len()));
            items.take((last + 1).max(0) as usize).skip(first.max(0) as usize).map(|item| (0, item))
        };
        gather(&[lists.values()], (0..row_count(args)).map(row), any_null(args))
    });
    Ok(kernel.apply([list, args.integer(1)?, args.integer(2)?]))
}

/// All arguments as lists of one type.
fn unified_lists(args: &Args) -> Result<Vec<TypedExpr>> {
    let values = (0..args.len()).map(|index| args.list(index)).collect::<Result<_>>()?;
    Args { name: args.name, values }.unified()
}

/// `list_concat` takes a null for an empty list, and `||` does not.
pub(super) fn concat(args: &Args) -> Result<TypedExpr> {
    let lists = unified_lists(args)?;
    let is_strict = args.name == "||";
    let kernel = Kernel::new(lists[0].data_type.clone(), move |args, _| {
        let lists: Vec<&ListArray> = args.iter().map(|arg| arg.as_list()).collect();
        let sources: Vec<&dyn Array> = lists.iter().map(|list| list.values().as_ref()).collect();
        let row = |row| {
            lists
                .iter()
                .enumerate()
                .flat_map(move |(source, list)| items(list, row).map(move |item| (source, item)))
        };
        gather(&sources, (0..row_count(args)).map(row), any_null(args).filter(|_| is_strict))
    });
    Ok(kernel.lenient().apply(lists))
}

/// A list and a value to look for in it, in one type.
fn list_and_needle(name: &str, list: TypedExpr, needle: &TypedExpr) -> Result<[TypedExpr; 2]> {
    let common = unified_type(name, &[TypedExpr::null(&item_type(&list)), needle.clone()])?;
    Ok([convert(&list, &list_of(&common))?, convert(needle, &common)?])
}

/// For each row, where among the values its list first has its needle.
fn find(lists: &ListArray, needles: &ArrayRef, rows: usize) -> Result<Vec<Option<usize>>> {
    let values = lists.values();
    let is_equal: Box<dyn Fn(usize, usize) -> bool> = if needles.len() == 1 && !values.is_empty() {
        let equal = compare_arrays(Comparison::Eq, &[values.clone(), needles.clone()])?;
        Box::new(move |item, _| equal.value(item))
    } else {
        let order = comparator(values, needles)?;
        Box::new(move |item, row| order(item, row).is_eq())
    };
    let [has_item, has_needle] = [values, needles].map(is_valid);
    let first = |row| items(lists, row).find(|&item| is_equal(item, row) && has_item(item));
    Ok((0..rows).map(|row| first(row).filter(|_| has_needle(slot(needles, row)))).collect())
}

fn is_valid(array: &ArrayRef) -> impl Fn(usize) -> bool + use<> {
    let nulls = array.logical_nulls();
    move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

pub(super) fn contains(args: &Args) -> Result<TypedExpr> {
    let list = if is_map(args) { map_side(args, 0)? } else { args.list(0)? };
    let kernel = Kernel::new(DataType::Boolean, |args, _| {
        let lists = args[0].as_list();
        let found = find(lists, &args[1], row_count(args))?;
        let has_needle = is_valid(&args[1]);
        // Not even a null is in an empty list.
        let is_known = |row| {
            lists.is_valid(slot(lists, row))
                && (has_needle(slot(&args[1], row)) || items(lists, row).is_empty())
        };
        let valid = BooleanBuffer::collect_bool(found.len(), is_known);
        Ok(Arc::new(BooleanArray::new(
            found.iter().map(Option::is_some).collect(),
            Some(valid.into()),
        )))
    });
    let search = (is_column(args, 0) && !is_map(args)).then_some(ItemSearch::One);
    Ok(kernel.lenient().searching(search).apply(list_and_needle(args.name, list, &args.values[1])?))
}

fn is_column(args: &Args, index: usize) -> bool {
    args.values[index].as_input().is_some()
}

/// `value IN list`, for a list or a map that is not written out.
pub(crate) fn is_in(args: &Args) -> Result<TypedExpr> {
    if !matches!(args.data_type(1), DataType::List(_) | DataType::Map(..) | DataType::Null) {
        return Err(Error::invalid(
            "IN needs a list, and this is one value; give a list (on a command line, repeat \
             NAME[]=VALUE), or compare with `=`",
        ));
    }
    contains(&Args { name: args.name, values: args.values.iter().rev().cloned().collect() })
}

pub(super) fn position(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Int64, |args, _| {
        let lists = args[0].as_list();
        let found = find(lists, &args[1], row_count(args))?.into_iter().enumerate();
        let positions = found.map(|(row, item)| Some((item? - items(lists, row).start + 1) as i64));
        Ok(Arc::new(positions.collect::<Int64Array>()))
    });
    Ok(kernel.apply(list_and_needle(args.name, args.list(0)?, &args.values[1])?))
}

/// Whether the first list has any, or all, of the items of the second. Null items do not count.
pub(super) fn has(args: &Args, needs_all: bool) -> Result<TypedExpr> {
    let mut lists = unified_lists(args)?;
    // The first list is sorted for each row, but a constant only once.
    if !needs_all && lists[1].as_constant().is_some() {
        lists.reverse();
    }
    let kernel = Kernel::new(DataType::Boolean, move |args, _| {
        let [lists, wanted] = [&args[0], &args[1]].map(|arg| arg.as_list::<i32>());
        let own_order = comparator(lists.values(), lists.values())?;
        let order = comparator(lists.values(), wanted.values())?;
        let is_value = is_valid(wanted.values());
        let mut sorted = Vec::new();
        let bits = BooleanBuffer::collect_bool(row_count(args), |row| {
            if row < lists.len() {
                sorted.clear();
                sorted.extend(items(lists, row));
                sorted.sort_unstable_by(|&a, &b| own_order(a, b));
            }
            let is_there = |needle| sorted.binary_search_by(|&item| order(item, needle)).is_ok();
            let mut needles = items(wanted, row).filter(|&needle| is_value(needle));
            if needs_all { needles.all(is_there) } else { needles.any(is_there) }
        });
        Ok(Arc::new(BooleanArray::new(bits, any_null(args))))
    });
    let search = match needs_all {
        true => is_column(args, 0).then_some(ItemSearch::All),
        false => (is_column(args, 0) || is_column(args, 1)).then_some(ItemSearch::Any),
    };
    Ok(kernel.searching(search).apply(lists))
}

/// `list_min` and `list_max`.
pub(super) fn extreme(args: &Args, is_max: bool) -> Result<TypedExpr> {
    let list = args.list(0)?;
    let kernel = Kernel::new(item_type(&list), move |args, _| {
        let lists = args[0].as_list();
        let order = comparator(lists.values(), lists.values())?;
        let is_value = is_valid(lists.values());
        let best = |row| {
            let values = items(lists, row).filter(|&item| is_value(item));
            values.min_by(|&a, &b| if is_max { order(b, a) } else { order(a, b) })
        };
        pick(lists.values(), (0..lists.len()).map(best))
    });
    Ok(kernel.apply([list]))
}

/// `list_sum` and `list_avg`, which are null for a list without values.
pub(super) fn sum(args: &Args, is_mean: bool) -> Result<TypedExpr> {
    fn reducer<N: arrow_buffer::ArrowNativeType>(
        to: DataType,
        add: fn(N, N) -> Option<N>,
        finish: impl Fn(N, usize) -> N + Send + Sync + 'static,
    ) -> Kernel {
        Kernel::new(to, move |args, to| {
            let lists = args[0].as_list();
            let values = natives::<N>(lists.values());
            let is_value = is_valid(lists.values());
            let total = |row| {
                let mut values =
                    items(lists, row).filter(|&item| is_value(item)).map(|item| values[item]);
                let total = values.try_fold((N::default(), 0), |(sum, count), value| {
                    Some((add(sum, value)?, count + 1))
                });
                let (sum, count) =
                    total.ok_or_else(|| Error::invalid("the sum of a list overflows"))?;
                Ok((finish(sum, count), count > 0))
            };
            let (sums, valid): (Vec<N>, Vec<bool>) =
                (0..lists.len()).map(total).collect::<Result<_>>()?;
            primitive(sums, Some(valid.into()), to)
        })
    }
    let list = args.list(0)?;
    let item = item_type(&list);
    if !item.is_numeric() && item != DataType::Null {
        return Err(args.mismatch(0, "a list of numbers"));
    }
    let kernel = match digits(&item).filter(|_| !is_mean) {
        Some((_, scale)) => {
            let add =
                |a: i128, b| a.checked_add(b).filter(|sum| sum.unsigned_abs() < 10_u128.pow(38));
            reducer(decimal(38, scale), add, |sum, _| sum).fallible()
        }
        None => {
            let finish = move |sum: f64, count| if is_mean { sum / count as f64 } else { sum };
            reducer(DataType::Float64, |a: f64, b| Some(a + b), finish)
        }
    };
    let list = convert(&list, &list_of(&kernel.data_type))?;
    Ok(kernel.apply([list]))
}

pub(super) fn to_string(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Utf8View, |args, _| {
        let lists = args[0].as_list();
        let texts = lists.values().as_string_view();
        let columns = Columns::new(args);
        // As in DuckDB, a list of only nulls gives null, though an empty one does not.
        let has_text = |row| {
            items(lists, row).is_empty() || items(lists, row).any(|item| texts.is_valid(item))
        };
        let has_text: NullBuffer = (0..row_count(args)).map(has_text).collect();
        build_text(
            row_count(args),
            NullBuffer::union(any_null(args).as_ref(), Some(&has_text)),
            |row, out| {
                for (index, item) in
                    items(lists, row).filter(|&item| texts.is_valid(item)).enumerate()
                {
                    out.extend([
                        if index > 0 { columns.row(row).text(1) } else { "" },
                        texts.value(item),
                    ]);
                    check_result_size(out.len())?;
                }
                Ok(())
            },
        )
    });
    Ok(kernel.apply([convert(&args.list(0)?, &list_of(&DataType::Utf8View))?, args.text(1)?]))
}

pub(super) fn is_map(args: &Args) -> bool {
    matches!(args.data_type(0), DataType::Map(..))
}

/// The type of the keys (side 0) or the values (1) of the map in the first argument.
fn map_side_type(args: &Args, side: usize) -> Result<DataType> {
    match &args.data_type(0) {
        DataType::Map(entries, _) if let DataType::Struct(sides) = entries.data_type() => {
            Ok(sides[side].data_type().clone())
        }
        _ => Err(args.mismatch(0, "a map")),
    }
}

fn side_of(maps: &ArrayRef, side: usize) -> Result<ArrayRef> {
    let maps = maps.as_map();
    wrap(maps.offsets().clone(), maps.entries().column(side).clone(), maps.nulls().cloned())
}

/// `map_keys` and `map_values`.
pub(super) fn map_side(args: &Args, side: usize) -> Result<TypedExpr> {
    let kernel =
        Kernel::new(list_of(&map_side_type(args, side)?), move |args, _| side_of(&args[0], side));
    to_canonical(&kernel.apply([args.values[0].clone()]))
}

/// `map[key]`
pub(super) fn map_value(args: &Args) -> Result<TypedExpr> {
    let [keys, key] = list_and_needle(args.name, map_side(args, 0)?, &args.values[1])?;
    let kernel = Kernel::new(map_side_type(args, 1)?, move |args, _| {
        let keys = cast_strict(&side_of(&args[0], 0)?, &keys.data_type)?;
        pick(
            args[0].as_map().values(),
            find(keys.as_list(), &args[1], row_count(args))?.into_iter(),
        )
    });
    to_canonical(&kernel.apply([args.values[0].clone(), key]))
}

/// `struct.name` and `struct['name']`
pub(super) fn field(args: &Args) -> Result<TypedExpr> {
    let DataType::Struct(fields) = args.data_type(0) else {
        return Err(args.mismatch(0, "a struct"));
    };
    let name = args.constant_text(1)?;
    let names = || fields.iter().map(|field| field.name().as_str());
    let index = (names().position(|its| its == name))
        .or_else(|| names().position(|its| its.to_lowercase() == name.to_lowercase()))
        .ok_or_else(|| unknown_column(&name, names(), Some("the struct")))?;
    let kernel = Kernel::new(fields[index].data_type().clone(), move |args, _| {
        let array = args[0].as_struct().column(index).clone();
        Values { array, outer_nulls: args[0].nulls().cloned() }.into_array()
    });
    to_canonical(&kernel.apply([args.values[0].clone()]))
}
