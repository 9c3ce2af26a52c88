//! Functions of strings. They count characters, from 1.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use unicode_segmentation::UnicodeSegmentation;

use super::args::Args;
use super::cast::convert;
use super::text_arrays::{
    Columns, Row, build_text, integer_kernel, slice_kernel, test_kernel, text_kernel,
};
use crate::order::like::Pattern;
use crate::order::matcher::natives;
use crate::syntax::expr::LikeOptions;
use crate::typed::arrays::{any_null, check_result_size, row_count};
use crate::typed::node::{Kernel, TypedExpr};

/// Case changes one character for one, as in DuckDB: `ß` does not become `SS`.
pub(super) fn change_case(args: &Args, to_upper: bool) -> Result<TypedExpr> {
    let change = move |character: char| match (to_upper, character.to_uppercase()) {
        (false, _) => character.to_lowercase().next(),
        _ if character == 'ß' => Some('ẞ'),
        (true, mut upper) if upper.len() == 1 => upper.next(),
        // Greek letters with an iota below have a capital of one character too.
        _ => char::from_u32(
            u32::from(character)
                + match character {
                    'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => 8,
                    'ᾳ' | 'ῃ' | 'ῳ' => 9,
                    _ => 0,
                },
        ),
    };
    let kernel = text_kernel(move |row, out| {
        let text = row.text(0);
        if text.is_ascii() {
            out.push_str(text);
            if to_upper { out.make_ascii_uppercase() } else { out.make_ascii_lowercase() }
        } else {
            out.extend(text.chars().filter_map(change));
        }
        Ok(())
    });
    Ok(kernel.apply(args.texts()?))
}

pub(super) fn length(args: &Args) -> Result<TypedExpr> {
    Ok(integer_kernel(|row| row.text(0).chars().count()).apply(args.texts()?))
}

pub(super) fn byte_length(args: &Args) -> Result<TypedExpr> {
    if !matches!(args.data_type(0), DataType::BinaryView | DataType::FixedSizeBinary(_)) {
        args.text(0)?;
    }
    let kernel = Kernel::new(DataType::Int64, |args, _| {
        let lengths = args[0].as_binary_view().lengths().map(i64::from);
        Ok(Arc::new(Int64Array::new(lengths.collect(), args[0].nulls().cloned())))
    });
    Ok(kernel.apply([convert(&args.values[0], &DataType::BinaryView)?]))
}

/// Without a second argument it removes spaces of any width, but not tabs or line ends.
pub(super) fn trim(args: &Args, start: bool, end: bool) -> Result<TypedExpr> {
    let is_space =
        |c: char| c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}');
    let kernel = slice_kernel(move |row| {
        let is_removed = |c: char| row.optional_text(1).map_or(is_space(c), |set| set.contains(c));
        let text = if start { row.text(0).trim_start_matches(is_removed) } else { row.text(0) };
        if end { text.trim_end_matches(is_removed) } else { text }
    });
    Ok(kernel.apply(args.texts()?))
}

/// The characters from `start` up to `end`, counted from 0. Either may lie outside the text.
fn characters(text: &str, start: i64, end: i64) -> &str {
    let split = |text: &str, count: i64| match usize::try_from(count) {
        Ok(count) if count >= text.len() => text.len(),
        Ok(count) if text.as_bytes()[..=count].is_ascii() => count,
        Ok(count) => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        Err(_) => 0,
    };
    let head = &text[..split(text, end)];
    &head[split(head, start)..]
}

/// A position that counts from 1, or back from -1, as one that counts from 0.
fn from_zero(text: &str, position: i64) -> i64 {
    if position < 0 { position + text.chars().count() as i64 } else { position - 1 }
}

fn text_and_integers(args: &Args) -> Result<Vec<TypedExpr>> {
    (0..args.len())
        .map(|index| if index == 0 { args.text(0) } else { args.integer(index) })
        .collect()
}

/// A prefix of a fixed length keeps the order of the strings.
fn prefix_bounds(kernel: Kernel, is_prefix: fn(&[i64]) -> bool) -> Kernel {
    kernel.monotonic_if(move |corners| {
        let constant = |corner: &ArrayRef| (corner.len() == 1).then(|| natives::<i64>(corner)[0]);
        Some(is_prefix(&corners[1..].iter().map(constant).collect::<Option<Vec<_>>>()?))
    })
}

pub(super) fn substring(args: &Args) -> Result<TypedExpr> {
    let kernel = slice_kernel(|row| {
        let start = from_zero(row.text(0), row.integer(1));
        let other = if row.len() > 2 { start.saturating_add(row.integer(2)) } else { i64::MAX };
        characters(row.text(0), start.min(other), start.max(other))
    });
    Ok(prefix_bounds(kernel, |numbers| matches!(numbers, [1] | [1, (0..)]))
        .apply(text_and_integers(args)?))
}

pub(super) fn left(args: &Args) -> Result<TypedExpr> {
    let kernel = slice_kernel(|row| {
        let count = row.integer(1);
        characters(row.text(0), 0, if count < 0 { from_zero(row.text(0), count) } else { count })
    });
    Ok(prefix_bounds(kernel, |numbers| numbers[0] >= 0).apply(text_and_integers(args)?))
}

pub(super) fn right(args: &Args) -> Result<TypedExpr> {
    let kernel = slice_kernel(|row| {
        let count = row.integer(1);
        let skipped = if count < 0 {
            count.saturating_neg()
        } else {
            row.text(0).chars().count() as i64 - count
        };
        characters(row.text(0), skipped, i64::MAX)
    });
    Ok(kernel.apply(text_and_integers(args)?))
}

/// `text[position]` and `text[first:last]`.
pub(super) fn subscript(args: &Args) -> Result<TypedExpr> {
    let kernel = slice_kernel(|row| {
        let [first, last] =
            [1, row.len() - 1].map(|index| from_zero(row.text(0), row.integer(index)));
        characters(row.text(0), first, last.saturating_add(1))
    });
    Ok(kernel.apply(text_and_integers(args)?))
}

fn as_texts(args: &Args) -> Result<Vec<TypedExpr>> {
    args.values.iter().map(|value| convert(value, &DataType::Utf8View)).collect()
}

/// `||`, which is null if a side is.
pub(super) fn join(args: &Args) -> Result<TypedExpr> {
    let kernel = text_kernel(|row, out| {
        out.extend([row.text(0), row.text(1)]);
        Ok(())
    });
    Ok(kernel.apply(as_texts(args)?))
}

/// `concat` and `concat_ws`, which pass over nulls.
pub(super) fn concat(args: &Args, has_separator: bool) -> Result<TypedExpr> {
    let first = usize::from(has_separator);
    let kernel = Kernel::new(DataType::Utf8View, move |args, _| {
        let columns = Columns::new(args);
        let rows = row_count(args);
        let valid = any_null(&args[..first]).map(|valid| {
            if valid.len() == rows { valid } else { arrow_buffer::NullBuffer::new_null(rows) }
        });
        build_text(rows, valid, |row, out| {
            let row = columns.row(row);
            for (index, text) in
                (first..row.len()).filter_map(|index| row.optional_text(index)).enumerate()
            {
                out.extend([if has_separator && index > 0 { row.text(0) } else { "" }, text]);
                check_result_size(out.len())?;
            }
            Ok(())
        })
    });
    Ok(kernel.lenient().apply(as_texts(args)?))
}

pub(super) fn replace(args: &Args) -> Result<TypedExpr> {
    let kernel = text_kernel(|row, out| {
        let [text, old, new] = [0, 1, 2].map(|index| row.text(index));
        if old.is_empty() {
            out.push_str(text);
            return Ok(());
        }
        if new.len() > old.len() {
            check_result_size(text.matches(old).count().saturating_mul(new.len()))?;
        }
        for (index, kept) in text.split(old).enumerate() {
            out.extend([if index > 0 { new } else { "" }, kept]);
        }
        Ok(())
    });
    Ok(kernel.apply(args.texts()?))
}

pub(super) fn translate(args: &Args) -> Result<TypedExpr> {
    let kernel = text_kernel(|row, out| {
        let change = |character| match row.text(1).chars().position(|old| old == character) {
            Some(index) => row.text(2).chars().nth(index),
            None => Some(character),
        };
        out.extend(row.text(0).chars().filter_map(change));
        Ok(())
    });
    Ok(kernel.apply(args.texts()?))
}

/// The parts of the first string between the second. An empty one parts the characters.
fn parts(row: Row<'_>) -> impl Iterator<Item = &str> + Clone {
    let separator = row.text(1);
    row.text(0).split(separator).filter(move |part| !(separator.is_empty() && part.is_empty()))
}

pub(super) fn split_part(args: &Args) -> Result<TypedExpr> {
    let kernel = slice_kernel(|row| {
        let index = match row.integer(2) {
            position @ 0.. => position - 1,
            back => parts(row).count() as i64 + back,
        };
        usize::try_from(index).ok().and_then(|index| parts(row).nth(index)).unwrap_or_default()
    });
    Ok(kernel.apply([args.text(0)?, args.text(1)?, args.integer(2)?]))
}

pub(super) fn split(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::new_list(DataType::Utf8View, true), |args, _| {
        let columns = Columns::new(args);
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        for row in (0..row_count(args)).map(|row| columns.row(row)) {
            match (row.optional_text(0), row.optional_text(1)) {
                (None, _) => lists.append_null(),
                (Some(text), None) => lists.append_value([Some(text)]),
                _ => lists.append_value(parts(row).map(Some)),
            }
        }
        Ok(Arc::new(lists.finish()))
    });
    Ok(kernel.lenient().apply(args.texts()?))
}

pub(super) fn position(args: &Args) -> Result<TypedExpr> {
    let kernel = integer_kernel(|row| {
        row.text(0).find(row.text(1)).map_or(0, |at| row.text(0)[..at].chars().count() + 1)
    });
    Ok(kernel.apply(args.texts()?))
}

pub(super) fn test(args: &Args, test: fn(&str, &str) -> bool) -> Result<TypedExpr> {
    Ok(test_kernel(move |row| test(row.text(0), row.text(1))).apply(args.texts()?))
}

/// `LIKE`, with a pattern that differs from row to row.
pub(crate) fn like(args: &Args, options: LikeOptions) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Boolean, move |args, _| {
        let columns = Columns::new(args);
        let matches = (0..row_count(args)).map(|row| {
            let row = columns.row(row);
            Ok(Pattern::new(row.text(1), options)?.matches(row.text(0).as_bytes()))
        });
        Ok(Arc::new(BooleanArray::new(matches.collect::<Result<BooleanBuffer>>()?, any_null(args))))
    });
    Ok(if options.escape.is_some() { kernel.fallible() } else { kernel }.apply(args.texts()?))
}

pub(super) fn pad(args: &Args, at_start: bool) -> Result<TypedExpr> {
    let kernel = text_kernel(move |row, out| {
        let length = row.integer(1).max(0);
        check_result_size(length as usize)?;
        let text = characters(row.text(0), 0, length);
        let lacking = length as usize - text.chars().count();
        if lacking > 0 && row.text(2).is_empty() {
            return Err(Error::invalid(format_args!(
                "{text:?} cannot be padded with an empty string"
            )));
        }
        out.push_str(if at_start { "" } else { text });
        out.extend(row.text(2).chars().cycle().take(lacking));
        out.push_str(if at_start { text } else { "" });
        Ok(())
    });
    Ok(kernel.fallible().apply([args.text(0)?, args.integer(1)?, args.text(2)?]))
}

pub(super) fn repeat(args: &Args) -> Result<TypedExpr> {
    let times = |row: Row| row.integer(1).max(0) as usize;
    let write = text_kernel(move |row, out| {
        *out = row.text(0).repeat(times(row));
        Ok(())
    });
    let kernel = Kernel::new(DataType::Utf8View, move |args, _| {
        let columns = Columns::new(args);
        let valid = any_null(args);
        let rows = (0..row_count(args))
            .filter(|&row| valid.as_ref().is_none_or(|valid| valid.is_valid(row)));
        let bytes =
            rows.map(|row| columns.row(row).text(0).len().saturating_mul(times(columns.row(row))));
        check_result_size(bytes.fold(0, usize::saturating_add))?;
        write.run(args)
    });
    Ok(kernel.fallible().apply(text_and_integers(args)?))
}

pub(super) fn reverse(args: &Args) -> Result<TypedExpr> {
    let kernel = text_kernel(|row, out| {
        out.extend(row.text(0).graphemes(true).rev());
        Ok(())
    });
    Ok(kernel.apply(args.texts()?))
}

pub(super) fn code_point(args: &Args) -> Result<TypedExpr> {
    Ok(integer_kernel(|row| row.text(0).chars().next().map_or(0, |first| first as usize))
        .apply(args.texts()?))
}

pub(super) fn character(args: &Args) -> Result<TypedExpr> {
    let kernel = text_kernel(|row, out| {
        let code = row.integer(0);
        let character = u32::try_from(code).ok().and_then(char::from_u32);
        out.push(
            character.ok_or_else(|| Error::invalid(format_args!("{code} is not a character")))?,
        );
        Ok(())
    });
    Ok(kernel.fallible().apply([args.integer(0)?]))
}
