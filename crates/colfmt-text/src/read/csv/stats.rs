//! The first pass over one column of a block.

use arrow_schema::Field;
use colfmt_common::Result;

use super::chunk::Chunk;
use super::value;
use crate::read::column::check_kept;
use crate::read::infer::{ValueKind, ValueStats};
use crate::read::options::TextOptions;
use crate::read::place::Place;

/// A column is sampled at so many rows, if it has this many times more.
const SAMPLES: usize = 24;

/// What the values of the file's column at `index` are like.
pub fn value_stats(
    chunk: &Chunk,
    index: usize,
    name: &str,
    file: &str,
    options: &TextOptions,
) -> Result<ValueStats> {
    let null_words = options.null_words(name);
    if let Some(seen) = only_text(chunk, index, &null_words, file, options) {
        return Ok(seen);
    }
    let adopted = options.adopted_type(name).map(Field::data_type);
    let adopted_number = adopted.filter(|data_type| data_type.is_numeric());
    let is_plain = null_words.is_empty()
        && adopted_number.is_none()
        && options.decimal_mark.is_none()
        && options.date_formats.is_empty();
    let mut seen = ValueStats::default();
    let mut fields = chunk.column(index).map(|(text, _)| text).zip(0..);
    let mut next = fields.next();
    while let Some((text, row)) = next {
        let Some(text) = value(text, &null_words) else {
            next = fields.next();
            continue;
        };
        let place = Place { file, line: chunk.lines[row] };
        let kind = seen.add_field(text, options, place);
        if let Some(data_type) = adopted_number {
            let checked = check_kept(text, true, data_type);
            checked.map_err(|error| error.with_file(place).with_column(name))?;
        }
        next = if is_plain { seen.add_run(kind, &mut fields) } else { fields.next() };
    }
    Ok(seen)
}

/// One word makes a column text, whatever its other values are. Those would only tell whether a
/// user might expect numbers or dates, and so needs a note; a sample of words alone tells that too.
fn only_text(
    chunk: &Chunk,
    index: usize,
    null_words: &[&str],
    file: &str,
    options: &TextOptions,
) -> Option<ValueStats> {
    let rows = chunk.lines.len();
    let step = Some(rows / SAMPLES).filter(|&step| step >= SAMPLES)?;
    let mut seen = ValueStats::default();
    for sample in 0..SAMPLES {
        // The steps differ, so that they do not fall in with a period of the rows.
        let row = sample * step + sample * sample % step;
        let text = value(chunk.field(row, index), null_words)?;
        if seen.add_field(text, options, Place { file, line: chunk.lines[row] }) != ValueKind::Text
        {
            return None;
        }
    }
    seen.count_more(ValueKind::Text, (rows - SAMPLES) as u64);
    Some(seen)
}
