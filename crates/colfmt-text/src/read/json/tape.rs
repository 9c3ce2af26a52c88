//! Parsed JSON values, as one flat list.
//!
//! ```text
//! {"a":[1,null],"b":"x"}
//! position   1          2       3        4       5     6       7
//! element    Object(8)  String  List(6)  Number  Null  String  String
//! ```
//!
//! A number stays text, so that nothing is rounded before its column has a type.

use std::borrow::Cow;
use std::iter;

/// The position of a null that stands for any value that is absent.
pub const ABSENT: u32 = 0;

/// Where some text is on its tape, which is a few MiB and one record. A record has at most 1 GiB,
/// and is there at most twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Null,
    True,
    False,
    /// Or NaN or an infinity, as Python writes them. Its digits are not checked yet.
    Number(Span),
    String(Span),
    /// With the position after its last item.
    List(u32),
    /// With the position after its last value. A key comes before each value.
    Object(u32),
}

/// Whole records.
pub struct Tape {
    pub(super) text: String,
    pub(super) elements: Vec<Element>,
    /// The position of each record.
    pub records: Vec<u32>,
    /// Where each starts in its file.
    pub lines: Vec<u64>,
}

impl Default for Tape {
    fn default() -> Self {
        let elements = vec![Element::Null];
        Self { text: String::new(), elements, records: Vec::new(), lines: Vec::new() }
    }
}

impl Tape {
    pub fn rows(&self) -> usize {
        self.records.len()
    }

    /// The size of its text.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Empties it, but keeps its memory.
    pub fn clear(&mut self) {
        self.text.clear();
        self.elements.truncate(1);
        self.records.clear();
        self.lines.clear();
    }

    /// The position that the next value will have.
    pub fn end(&self) -> u32 {
        self.elements.len() as u32
    }

    #[inline]
    pub fn get(&self, at: u32) -> Element {
        self.elements[at as usize]
    }

    #[inline]
    pub fn string(&self, span: Span) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    /// The row that has the value at this position.
    pub fn row_of(&self, at: u32) -> usize {
        self.records.iter().rposition(|&start| start != ABSENT && start <= at).unwrap_or(0)
    }

    #[inline]
    fn after(&self, at: u32) -> u32 {
        match self.get(at) {
            Element::List(end) | Element::Object(end) => end,
            _ => at + 1,
        }
    }

    /// The positions of what is directly inside a list, or of an object's keys and values in turn.
    #[inline]
    pub fn inside(&self, at: u32) -> impl Iterator<Item = u32> {
        let end = self.after(at);
        let mut next = at + 1;
        iter::from_fn(move || {
            let at = (next < end).then_some(next)?;
            next = self.after(at);
            Some(at)
        })
    }

    /// An object's keys, each with the position of its value.
    #[inline]
    pub fn members(&self, at: u32) -> impl Iterator<Item = (&str, u32)> {
        let mut inside = self.inside(at);
        iter::from_fn(move || match self.get(inside.next()?) {
            Element::String(key) => Some((self.string(key), inside.next()?)),
            _ => None,
        })
    }

    /// A string's text, or any other value's JSON.
    pub fn text(&self, at: u32) -> Cow<'_, str> {
        match self.get(at) {
            Element::String(text) | Element::Number(text) => self.string(text).into(),
            _ => self.json(at).into(),
        }
    }

    /// The value as JSON, with every digit and every repeated key.
    pub fn json(&self, at: u32) -> String {
        let mut out = String::new();
        self.push_json(at, &mut out);
        out
    }

    fn push_json(&self, at: u32, out: &mut String) {
        let mut push_all = |brackets: [char; 2], separators: [char; 2]| {
            out.push(brackets[0]);
            for (index, inner) in self.inside(at).enumerate() {
                out.extend((index > 0).then_some(separators[index % 2]));
                self.push_json(inner, out);
            }
            out.push(brackets[1]);
        };
        match self.get(at) {
            Element::Object(_) => push_all(['{', '}'], [',', ':']),
            Element::List(_) => push_all(['[', ']'], [',', ',']),
            // JSON has no NaN or infinity, though Python writes them.
            Element::Number(text) if !self.string(text).ends_with(['N', 'y']) => {
                out.push_str(self.string(text));
            }
            Element::String(text) | Element::Number(text) => {
                out.push_str(&serde_json::Value::from(self.string(text)).to_string());
            }
            Element::True => out.push_str("true"),
            Element::False => out.push_str("false"),
            Element::Null => out.push_str("null"),
        }
    }
}
