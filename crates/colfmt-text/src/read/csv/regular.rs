//! Takes a record apart 64 bytes at a time, if it is written as RFC 4180 says.
//!
//! Any other record, and one without a line end, is left to csv-core, which is slower.

use colfmt_core::kernels::Isa;

use super::chunk::{Cell, Chunk};
use super::marks::Marks;
use super::record::{Dialect, Record};

/// Adds the record at `base` in `source` to `chunk`, and returns its length. If it returns none,
/// the caller has the chunk forget what was added.
#[inline(always)]
pub fn scan(
    isa: Isa,
    source: &str,
    base: usize,
    dialect: Dialect,
    chunk: &mut Chunk,
) -> Option<(usize, Record)> {
    let text = &source[base..];
    let delimiter = dialect.delimiter;
    let [quote, escape] = dialect.quote_and_escape().unwrap_or([delimiter; 2]);
    let mut marks = Marks::new(isa, text.as_bytes(), [delimiter, b'\n', b'\r', quote, escape]);
    let first = chunk.cells.len();
    let mut record = Record::default();
    let mut has_doubled_quotes = false;
    let mut start = 0;
    chunk.cells.resize(first + chunk.width, Cell::default());
    let mut cells = chunk.cells[first..].iter_mut();
    let length = loop {
        let cell = cells.next()?;
        let (mut end, mut byte) = marks.next()?;
        if byte == delimiter {
            *cell = Cell::new(base + start, end - start, false);
            start = end + 1;
            continue;
        }
        if byte == b'"' && end == start {
            (end, byte) = after_quotes(&mut marks, escape, &mut record, &mut has_doubled_quotes)?;
            *cell = Cell::new(base + start + 1, end - start - 2, true);
            record.quoted_fields += 1;
        } else {
            *cell = Cell::new(base + start, end - start, false);
        }
        match byte {
            _ if byte == delimiter => start = end + 1,
            b'\n' => break end + 1,
            b'\r' if text.as_bytes().get(end + 1) == Some(&b'\n') => break end + 2,
            _ => return None,
        }
    };
    record.fields = chunk.width - cells.len();
    chunk.cells.truncate(first + record.fields);
    record.line_breaks += 1;
    for (index, cell) in chunk.cells[first..].iter().enumerate().rev() {
        let (value, is_quoted) = cell.read(source);
        if is_quoted || !value.trim_ascii().is_empty() {
            record.reach = record.reach.max(index + 1);
            if !value.is_empty() {
                record.text_reach = index + 1;
                break;
            }
        }
    }
    if has_doubled_quotes {
        unescape(source, chunk, first);
    }
    Some((length, record))
}

/// Passes over a quoted field, to the mark that directly follows its closing quote.
#[inline(always)]
fn after_quotes(
    marks: &mut Marks<5>,
    escape: u8,
    record: &mut Record,
    has_doubled_quotes: &mut bool,
) -> Option<(usize, u8)> {
    loop {
        match marks.next()? {
            (at, b'"') => match marks.next().filter(|&(next, _)| next == at + 1)? {
                (_, b'"') => *has_doubled_quotes = true,
                end => return Some(end),
            },
            (_, b'\n') => record.line_breaks += 1,
            (at, b'\r') => record.line_breaks += u64::from(marks.text.get(at + 1)? != &b'\n'),
            (_, byte) if byte == escape => return None,
            _ => {}
        }
    }
}

/// Gives each cell from `first` on that holds doubled quotes a copy with single ones.
fn unescape(source: &str, chunk: &mut Chunk, first: usize) {
    for at in first..chunk.cells.len() {
        let (value, _) = chunk.cells[at].read(source);
        if value.contains('"') {
            chunk.cells[at] = chunk.copy(&value.replace("\"\"", "\""), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::read::csv::record::Tokenizer;
    use crate::read::options::Quotes;

    #[test]
    fn a_regular_record_is_what_csv_core_makes_of_it() {
        const WIDTH: usize = 4;
        let pieces = [",", ",", "\"", "\",\"", "\"\"", "\n", "\r\n", "\r", " ", "\\", "é", "text"];
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = 0;
        for _ in 0..30_000 {
            let count = random.random_range(0..12);
            let mut text: String =
                pieces.choose_iter(&mut random).unwrap().take(count).copied().collect();
            text = text.replace("text", &"x".repeat(random.random_range(1..70)));
            text += &format!("\n{:1$}", "", random.random_range(0..70));
            let quotes =
                *[Quotes::Double, Quotes::Backslash, Quotes::None].choose(&mut random).unwrap();
            let delimiter = *b",,, \\".choose(&mut random).unwrap();
            let dialect = Dialect { delimiter, quotes, is_padded: false };
            let [mut chunk, mut expected] = [WIDTH; 2].map(Chunk::new);
            chunk.reset(WIDTH, text.len());
            let Some((length, record)) = scan(Isa::detect(), &text, 0, dialect, &mut chunk) else {
                continue;
            };
            let general = Tokenizer::new(dialect).scan(&text, true, &mut expected);
            let (expected_length, general) = general.ok().flatten().expect(&text);
            let general = Record { indented_fields: 0, ..general };
            assert_eq!((length, record), (expected_length, general), "{text:?}");
            chunk.keep(1, record);
            chunk.finish(text.clone());
            expected.keep(1, general);
            expected.finish(String::new());
            assert!((0..WIDTH).all(|at| chunk.column(at).eq(expected.column(at))), "{text:?}");
            compared += 1;
        }
        assert!(compared > 10_000, "{compared}");
    }
}
