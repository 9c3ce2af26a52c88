//! Walks the values that arrow-json has parsed.

use std::borrow::Cow;
use std::iter;

use arrow_json::reader::{Tape, TapeElement};

/// The positions of what is directly inside a list, or of an object's keys and values in turn.
pub fn inside<'t>(tape: &'t Tape, start: u32, end: u32) -> impl Iterator<Item = u32> + 't {
    iter::successors(Some(start + 1), move |&at| tape.next(at, "a value").ok())
        .take_while(move |&at| at < end)
}

/// An object's keys, each with the position of its value.
pub fn members<'t>(tape: &'t Tape, start: u32, end: u32) -> impl Iterator<Item = (&'t str, u32)> {
    inside(tape, start, end).step_by(2).filter_map(|at| match tape.get(at) {
        TapeElement::String(key) => Some((tape.get_string(key), at + 1)),
        _ => None,
    })
}

/// A string's text, or any other value's JSON.
pub fn text<'t>(tape: &Tape<'t>, at: u32) -> Cow<'t, str> {
    match tape.get(at) {
        TapeElement::String(text) | TapeElement::Number(text) => tape.get_string(text).into(),
        _ => json(tape, at).into(),
    }
}

/// The value as JSON, with every digit and every repeated key.
pub fn json(tape: &Tape, at: u32) -> String {
    let mut out = String::new();
    push_json(tape, at, &mut out);
    out
}

fn push_json(tape: &Tape, at: u32, out: &mut String) {
    let mut push_all = |brackets: [char; 2], separators: [char; 2], end| {
        out.push(brackets[0]);
        for (index, inner) in inside(tape, at, end).enumerate() {
            out.extend((index > 0).then_some(separators[index % 2]));
            push_json(tape, inner, out);
        }
        out.push(brackets[1]);
    };
    match tape.get(at) {
        TapeElement::StartObject(end) => push_all(['{', '}'], [',', ':'], end),
        TapeElement::StartList(end) => push_all(['[', ']'], [',', ','], end),
        // JSON has no NaN or infinity, though Python writes them.
        TapeElement::Number(text) if !tape.get_string(text).ends_with(['N', 'y']) => {
            out.push_str(tape.get_string(text));
        }
        TapeElement::String(text) | TapeElement::Number(text) => {
            out.push_str(&serde_json::Value::from(tape.get_string(text)).to_string());
        }
        TapeElement::True => out.push_str("true"),
        TapeElement::False => out.push_str("false"),
        _ => out.push_str("null"),
    }
}
