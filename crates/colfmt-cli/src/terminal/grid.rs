//! A few lines of text in aligned columns.

use unicode_width::UnicodeWidthStr;

use super::{escape, fit};

const GAP: &str = "  ";
/// Text is never given more room than the first, nor squeezed into less than the second.
const MAX_WIDTH: usize = 40;
const NARROWEST: usize = 8;

/// How a column is set.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    /// To the left, and shortened where there is no room.
    Text,
    /// To the left, and whole.
    Whole,
    /// To the right, and whole.
    Number,
}

/// The `rows` under their headings, escaped, and within `screen` as far as text can give way. A
/// column that has nothing in it is left out.
pub fn grid<const N: usize>(
    headings: [(&str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
    screen: Option<usize>,
) -> String {
    let mut lines = vec![headings.map(|(heading, _)| heading.to_owned())];
    lines.extend(rows.map(|row| row.map(|cell| escape(&cell).into_owned())));
    let has_content = |&at: &usize| lines[1..].iter().any(|line| !line[at].is_empty());
    let measure = |at: usize| {
        let (align, widest) = (headings[at].1, lines.iter().map(|line| line[at].width()).max());
        let most = if align == Align::Text { MAX_WIDTH } else { usize::MAX };
        (at, align, widest.unwrap_or(0).min(most))
    };
    let mut columns: Vec<_> = (0..N).filter(has_content).map(measure).collect();
    let line_width: usize = columns.iter().map(|&(.., width)| width + GAP.len()).sum();
    for _ in screen.unwrap_or(usize::MAX).saturating_add(GAP.len())..line_width {
        let text = columns.iter_mut().filter(|(_, align, _)| *align == Align::Text);
        let widest = text.map(|(.., width)| width).filter(|width| **width > NARROWEST).max();
        widest.into_iter().for_each(|width| *width -= 1);
    }
    let mut out = String::new();
    for line in lines.iter().filter(|_| !columns.is_empty()) {
        for &(at, align, width) in &columns {
            let text = fit(&line[at], width);
            let padding = " ".repeat(width.saturating_sub(text.width()));
            let [left, right] =
                if align == Align::Number { [&*padding, &text] } else { [&*text, &padding] };
            out.extend([left, right, GAP]);
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
}
