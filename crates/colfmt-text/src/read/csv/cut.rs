//! Finds where records end, from the quotes and line ends alone.
//!
//! Only a reader that has seen all text before a record can know where it starts. That is the one
//! step of an import that threads cannot share, so it does nothing else.

use colfmt_core::kernels::Isa;

use super::marks::Marks;
use super::record::Dialect;
use crate::read::window::Piece;

/// The size of some whole records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub bytes: usize,
    pub records: usize,
    line_breaks: u64,
}

impl Piece for Extent {
    fn line_breaks(&self, _: &str) -> u64 {
        self.line_breaks
    }
}

/// As many of the records that `text` starts with as the limits allow, but at least one, unless that
/// may go on. What is wrong in a record is left for its tokenizer to find.
pub fn whole_records(
    text: &[u8],
    is_all: bool,
    dialect: Dialect,
    max_bytes: usize,
    max_records: usize,
) -> Option<Extent> {
    let mut found = Extent::default();
    let mut line_breaks = 0;
    let mut is_in_quotes = false;
    let mut after_closing_quote = None;
    let mut escaped = None;
    let [quote, escape] = dialect.quote_and_escape().unwrap_or(*b"\n\n");
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            for (at, byte) in Marks::new(isa, text, [b'\n', b'\r', quote, escape]) {
                match byte {
                    b'\r' if text.get(at + 1).map_or(!is_all, |&next| next == b'\n') => {}
                    b'\n' | b'\r' if is_in_quotes => line_breaks += 1,
                    b'\n' | b'\r' => {
                        if found.records > 0 && (at >= max_bytes || found.records == max_records) {
                            break;
                        }
                        line_breaks += 1;
                        found = Extent { bytes: at + 1, records: found.records + 1, line_breaks };
                    }
                    _ if escaped == Some(at) => {}
                    b'"' if is_in_quotes => {
                        is_in_quotes = false;
                        after_closing_quote = Some(at + 1);
                    }
                    b'"' => {
                        is_in_quotes = after_closing_quote == Some(at)
                            || starts_field(&text[..at], dialect.delimiter);
                    }
                    _ => escaped = is_in_quotes.then_some(at + 1),
                }
            }
        },
    );
    match found.records {
        0 => is_all.then_some(Extent { bytes: text.len(), records: 1, line_breaks }),
        _ => Some(found),
    }
}

/// Whether a field starts after the text `before`. In the middle of one, a quote is plain text.
#[inline(always)]
fn starts_field(before: &[u8], delimiter: u8) -> bool {
    let last = before.iter().rfind(|&&byte| byte != b' ' || byte == delimiter);
    last.is_none_or(|&byte| byte == delimiter || byte == b'\n' || byte == b'\r')
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::read::csv::chunk::Chunk;
    use crate::read::csv::record::Tokenizer;
    use crate::read::options::Quotes;

    #[test]
    fn records_end_where_the_tokenizer_ends_them() {
        let parts = [",", ",", "\"", "\",\"", "\"\"", "\n", "\r\n", "\r", " ", "\\", "é", "text"];
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = 0;
        'cases: for _ in 0..20_000 {
            let count = random.random_range(1..16);
            let text: String =
                parts.choose_iter(&mut random).unwrap().take(count).copied().collect();
            let text = text.replace("text", &"x".repeat(random.random_range(1..70)));
            let quotes =
                *[Quotes::Double, Quotes::Backslash, Quotes::None].choose(&mut random).unwrap();
            let delimiter = *b",,, \\".choose(&mut random).unwrap();
            let dialect = Dialect { delimiter, quotes, is_padded: random.random() };
            let is_all = random.random();
            let max_records = random.random_range(1..4);
            let mut tokenizer = Tokenizer::new(dialect);
            let mut expected = Extent::default();
            while expected.records < max_records && expected.bytes < text.len() {
                // A last record without a line end comes alone.
                let is_all = is_all && (expected.records == 0 || text.ends_with(['\n', '\r']));
                match tokenizer.scan(&text[expected.bytes..], is_all, &mut Chunk::new(0)) {
                    Err(_) => continue 'cases,
                    Ok(None) => break,
                    Ok(Some((length, record))) => {
                        expected.bytes += length;
                        expected.records += 1;
                        expected.line_breaks += record.line_breaks;
                    }
                }
            }
            let found = whole_records(text.as_bytes(), is_all, dialect, usize::MAX, max_records);
            assert_eq!(found.unwrap_or_default(), expected, "{text:?} {quotes:?} {is_all}");
            compared += 1;
        }
        assert!(compared > 10_000, "{compared}");
    }
}
