//! Well-Known Text, spelled as DuckDB spells it: `MULTIPOINT Z (1 2 3, EMPTY)`.

use std::io::Write;

use super::wkb::{Event, Kind, Vertices, walk};
use crate::Result;

/// Appends the text of a geometry, and stops soon after `out` has more than `max_bytes`. After an
/// error, `out` is as it was.
pub fn push_wkt(wkb: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let mut open: Vec<Open> = Vec::new();
    let walked = walk(wkb, |event| match event {
        _ if out.len() > max_bytes => {}
        Event::Start(own, count) => {
            let is_member = open.last_mut().is_some_and(|parent| {
                parent.separate(out);
                parent.kind != Kind::GeometryCollection
            });
            if !is_member {
                out.extend(own.kind.name().bytes().map(|byte| byte.to_ascii_uppercase()));
                out.extend(own.suffix().bytes().chain(*b" "));
            }
            let has_brackets = count > 0 && !(is_member && own.kind == Kind::Point);
            if count == 0 {
                out.extend(b"EMPTY");
            }
            out.extend(has_brackets.then_some(b'('));
            open.push(Open { kind: own.kind, has_brackets, has_items: false });
        }
        Event::Vertices(ring) if ring.owner.kind == Kind::Polygon => {
            open.last_mut().into_iter().for_each(|polygon| polygon.separate(out));
            if ring.iter().next().is_none() {
                return out.extend(b"EMPTY");
            }
            out.push(b'(');
            push_vertices(ring, max_bytes, out);
            out.push(b')');
        }
        Event::Vertices(vertices) => push_vertices(vertices, max_bytes, out),
        Event::End => out.extend(open.pop().filter(|it| it.has_brackets).map(|_| b')')),
    });
    walked.map(drop).inspect_err(|_| out.truncate(start))
}

/// A geometry that has started and not ended.
struct Open {
    kind: Kind,
    has_brackets: bool,
    has_items: bool,
}

impl Open {
    fn separate(&mut self, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.has_items, true) {
            out.extend(b", ");
        }
    }
}

fn push_vertices(vertices: Vertices, max_bytes: usize, out: &mut Vec<u8>) {
    for (position, [x, y, z, m]) in vertices.iter().enumerate() {
        if out.len() > max_bytes {
            return;
        }
        if position > 0 {
            out.extend(b", ");
        }
        push_number(x, out);
        let others =
            [Some(y), vertices.owner.has_z.then_some(z), vertices.owner.has_m.then_some(m)];
        for number in others.into_iter().flatten() {
            out.push(b' ');
            push_number(number, out);
        }
    }
}

/// The shortest text that reads back the same.
fn push_number(number: f64, out: &mut Vec<u8>) {
    if number.is_nan() {
        return out.extend(b"nan");
    }
    // Writing to a `Vec` cannot fail.
    if number == 0.0 || number.is_infinite() || (1e-4..1e16).contains(&number.abs()) {
        return drop(write!(out, "{number}"));
    }
    let text = format!("{number:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    drop(write!(out, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()));
}
