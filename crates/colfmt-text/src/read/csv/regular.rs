//! Takes a record apart 64 bytes at a time, if it is written as RFC 4180 says.
//!
//! ```text
//! text    12,"a,""b""",,x⏎
//! marks   ..11.111.11111.1    delimiters, quotes and line ends; no other byte is looked at
//! ```
//!
//! Any other record, and one at the very end of the text, is left to csv-core, which is slower.

use colfmt_core::kernels::Isa;

use super::chunk::{Cell, Chunk};
use super::record::{Dialect, Record};
use crate::read::options::Quotes;

/// The positions of the bytes that may end a field.
struct Marks<'a> {
    isa: Isa,
    text: &'a [u8],
    wanted: [u8; 5],
    block: usize,
    bits: u64,
}

impl Marks<'_> {
    #[inline(always)]
    fn load(&mut self) -> Option<()> {
        let block: &[u8; 64] = self.text.get(self.block..)?.first_chunk()?;
        let [a, b, c, d, e] = self.wanted;
        let mut flags = [0; 64];
        for (flag, &byte) in flags.iter_mut().zip(block) {
            *flag = u8::from((byte == a) | (byte == b) | (byte == c) | (byte == d) | (byte == e));
        }
        self.bits = self.isa.flag_bits(&flags);
        Some(())
    }

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, u8)> {
        while self.bits == 0 {
            self.block += 64;
            self.load()?;
        }
        let at = self.block + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some((at, self.text[at]))
    }
}

/// Adds the record that `text` starts with to `chunk`, and returns its length. If it returns none,
/// the caller has the chunk forget what was added.
pub fn scan(text: &str, dialect: Dialect, chunk: &mut Chunk) -> Option<(usize, Record)> {
    Isa::detect().run(
        #[inline(always)]
        |isa| scan_with(isa, text, dialect, chunk),
    )
}

#[inline(always)]
fn scan_with(isa: Isa, text: &str, dialect: Dialect, chunk: &mut Chunk) -> Option<(usize, Record)> {
    let delimiter = dialect.delimiter;
    let [quote, escape] = match dialect.quotes {
        Quotes::Double => *b"\"\"",
        Quotes::Backslash => *b"\"\\",
        Quotes::None => [delimiter; 2],
    };
    let wanted = [delimiter, b'\n', b'\r', quote, escape];
    let mut marks = Marks { isa, text: text.as_bytes(), wanted, block: 0, bits: 0 };
    marks.load()?;
    let base = chunk.text.len();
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
            (end, byte) = after_quotes(&mut marks, &mut record, &mut has_doubled_quotes)?;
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
    chunk.text.push_str(&text[..length]);
    if has_doubled_quotes {
        unescape(chunk, first);
    }
    record.line_breaks += 1;
    for (index, cell) in chunk.cells[first..].iter().enumerate().rev() {
        let (value, is_quoted) = cell.read(&chunk.text);
        if is_quoted || !value.trim_ascii().is_empty() {
            record.reach = record.reach.max(index + 1);
            if !value.is_empty() {
                record.text_reach = index + 1;
                break;
            }
        }
    }
    Some((length, record))
}

/// Passes over a quoted field, to the mark that directly follows its closing quote.
#[inline(always)]
fn after_quotes(
    marks: &mut Marks,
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
            (_, byte) if byte == marks.wanted[4] => return None,
            _ => {}
        }
    }
}

/// Gives each cell from `first` on that holds doubled quotes a copy with single ones.
fn unescape(chunk: &mut Chunk, first: usize) {
    for cell in &mut chunk.cells[first..] {
        let (value, _) = cell.read(&chunk.text);
        if value.contains('"') {
            let value = value.replace("\"\"", "\"");
            *cell = Cell::new(chunk.text.len(), value.len(), true);
            chunk.text.push_str(&value);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::read::csv::record::Tokenizer;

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
            text += &format!("\n{:70}", "");
            let quotes =
                *[Quotes::Double, Quotes::Backslash, Quotes::None].choose(&mut random).unwrap();
            let delimiter = *b",,, \\".choose(&mut random).unwrap();
            let dialect = Dialect { delimiter, quotes, is_padded: false };
            let [mut chunk, mut expected] = [WIDTH; 2].map(Chunk::new);
            let Some((length, record)) = scan(&text, dialect, &mut chunk) else { continue };
            let general = Tokenizer::new(dialect).scan_any(&text, true, &mut expected);
            let (expected_length, general) = general.ok().flatten().expect(&text);
            let general = Record { indented_fields: 0, ..general };
            assert_eq!((length, record), (expected_length, general), "{text:?}");
            chunk.keep(1, record);
            expected.keep(1, general);
            assert!((0..WIDTH).all(|at| chunk.column(at).eq(expected.column(at))), "{text:?}");
            compared += 1;
        }
        assert!(compared > 10_000, "{compared}");
    }
}
