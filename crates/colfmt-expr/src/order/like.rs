//! `LIKE` patterns. The pieces between the `%`s are found from left to right, without backtracking.

use colfmt_common::{Error, Result};
use memchr::memmem::Finder;

use super::domain::OrderKey;
use super::range::KeyRange;
use super::set::KeySet;
use crate::syntax::expr::{Comparison, LikeOptions};

pub(crate) struct Pattern {
    /// One more than there are runs of `%`.
    segments: Vec<Segment>,
    ignore_case: bool,
}

/// Texts with one `_` between each and the next.
struct Segment {
    texts: Vec<Vec<u8>>,
    first_text: Finder<'static>,
}

impl Pattern {
    pub fn new(pattern: &str, like: LikeOptions) -> Result<Self> {
        let (mut segments, mut texts, mut text) = (Vec::new(), Vec::new(), String::new());
        let mut characters = pattern.chars();
        loop {
            let next = characters.next();
            let character = match next {
                Some(_) if next == like.escape => characters.next().ok_or_else(|| {
                    Error::invalid(format_args!("the LIKE pattern {pattern:?} ends in its escape"))
                })?,
                None | Some('%' | '_') => {
                    texts.push(std::mem::take(&mut text).into_bytes());
                    if next != Some('_') {
                        let first_text = Finder::new(&texts[0]).into_owned();
                        segments.push(Segment { texts: std::mem::take(&mut texts), first_text });
                    }
                    if next.is_none() {
                        return Ok(Self { segments, ignore_case: like.ignore_case });
                    }
                    continue;
                }
                Some(character) => character,
            };
            text.push(if like.ignore_case { fold(character) } else { character });
        }
    }

    /// A set that holds every match, and whether it holds nothing else.
    pub fn bounds(&self) -> (KeySet, bool) {
        let (first, rest) = (&self.segments[0].texts, &self.segments[1..]);
        match &first[..] {
            _ if self.ignore_case => (KeySet::uniform(true), false),
            [text] if rest.is_empty() => (
                KeySet::compared(Comparison::Eq, KeyRange::at(OrderKey::Bytes(text.clone()))),
                true,
            ),
            _ => {
                let only_prefix =
                    first.len() == 1 && rest.iter().all(|segment| segment.texts == [b""]);
                (KeySet::prefixed(&first[0]), only_prefix)
            }
        }
    }

    pub fn matches(&self, value: &[u8]) -> bool {
        if self.ignore_case {
            let folded: String = String::from_utf8_lossy(value).chars().map(fold).collect();
            return self.find_segments(folded.as_bytes()).is_some();
        }
        self.find_segments(value).is_some()
    }

    fn find_segments(&self, value: &[u8]) -> Option<()> {
        let (first, others) = self.segments.split_first()?;
        let rest = first.strip_start(value)?;
        let Some((last, middle)) = others.split_last() else {
            return rest.is_empty().then_some(());
        };
        middle
            .iter()
            .try_fold(last.strip_end(rest)?, |rest, segment| segment.skip_past(rest))
            .map(drop)
    }
}

/// One character for one, so that `_` counts the same.
fn fold(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn starts_character(byte: &u8) -> bool {
    byte & 0xc0 != 0x80
}

fn without_first_character(value: &[u8]) -> Option<&[u8]> {
    let rest = value.get(1..)?;
    Some(&rest[rest.iter().position(starts_character).unwrap_or(rest.len())..])
}

impl Segment {
    fn strip_start<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        let (first, others) = self.texts.split_first()?;
        others.iter().try_fold(value.strip_prefix(&first[..])?, |rest, text| {
            without_first_character(rest)?.strip_prefix(&text[..])
        })
    }

    fn strip_end<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        let (last, others) = self.texts.split_last()?;
        others.iter().rev().try_fold(value.strip_suffix(&last[..])?, |rest, text| {
            rest[..rest.iter().rposition(starts_character)?].strip_suffix(&text[..])
        })
    }

    fn skip_past<'a>(&self, mut value: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            value = &value[self.first_text.find(value)?..];
            match self.strip_start(value) {
                Some(rest) => return Some(rest),
                None => value = without_first_character(value)?,
            }
        }
    }
}
