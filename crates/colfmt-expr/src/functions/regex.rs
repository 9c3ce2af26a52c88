//! Regular expressions. They take time in proportion to the text, whatever the pattern.

use colfmt_common::{Error, ErrorKind, Result};
use regex::{Regex, RegexBuilder};

use super::args::Args;
use super::text_arrays::{slice_kernel, test_kernel, text_kernel};
use crate::typed::arrays::check_result_size;
use crate::typed::node::TypedExpr;

const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_COMPILED_BYTES: usize = 4 << 20;

/// The pattern in the second argument, with the options in argument `options`, if it is there.
fn compile(args: &Args, options: usize, is_whole: bool) -> Result<(Regex, String)> {
    let pattern = args.constant_text(1)?;
    let options = if options < args.len() { args.constant_text(options)? } else { String::new() };
    if let Some(unknown) = options.chars().find(|option| !"cilmnpsg".contains(*option)) {
        return Err(Error::invalid(format_args!(
            "{unknown:?} is no option of a regular expression; there are i, s, l and g"
        )));
    }
    let too_large = || Error::new(ErrorKind::Limit, "the regular expression is too large");
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(too_large());
    }
    let body = if options.contains('l') { regex::escape(&pattern) } else { from_re2(&pattern) };
    let compiled = RegexBuilder::new(&if is_whole { format!(r"\A(?:{body})\z") } else { body })
        .case_insensitive(options.contains('i'))
        .dot_matches_new_line(options.contains('s'))
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    match compiled {
        Ok(regex) => Ok((regex, options)),
        Err(regex::Error::CompiledTooBig(_)) => Err(too_large()),
        Err(error) => {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(Error::invalid(format_args!(
                "'{pattern:.100}' is not a regular expression: {cause}"
            )))
        }
    }
}

/// DuckDB's patterns are RE2's, in which `\d`, `\w`, `\s` and `\b` know only ASCII, and a class has
/// no operators.
fn from_re2(pattern: &str) -> String {
    let mut translated = String::with_capacity(pattern.len());
    let mut rest = pattern;
    // Where the members of the open class start.
    let mut class: Option<usize> = None;
    while let Some(character) = rest.chars().next() {
        let length = match character {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if class.is_some() && rest.starts_with("[:") => {
                rest.get(..12).unwrap_or(rest).find(":]").map_or(1, |end| end + 2)
            }
            '[' if class.is_none() && rest.starts_with("[^") => 2,
            _ => character.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        translated.push_str(match (token, class) {
            (r"\d", _) => "[0-9]",
            (r"\D", _) => "[^0-9]",
            (r"\w", _) => "[0-9A-Za-z_]",
            (r"\W", _) => "[^0-9A-Za-z_]",
            (r"\s", _) => r"[\t\n\f\r ]",
            (r"\S", _) => r"[^\t\n\f\r ]",
            (r"\b", None) => r"(?-u:\b)",
            (r"\<", _) => "<",
            (r"\>", _) => ">",
            ("[", Some(_)) => r"\[",
            ("&", Some(_)) => r"\&",
            ("~", Some(_)) => r"\~",
            _ => token,
        });
        match (token, class) {
            ("[" | "[^", None) => class = Some(translated.len()),
            ("]", Some(start)) if translated.len() > start + 1 => class = None,
            _ => {}
        }
        rest = after;
    }
    translated
}

pub(super) fn matches(args: &Args, is_whole: bool) -> Result<TypedExpr> {
    let (regex, _) = compile(args, 2, is_whole)?;
    Ok(test_kernel(move |row| regex.is_match(row.text(0))).apply([args.text(0)?]))
}

fn check_group(regex: &Regex, group: i64) -> Result<usize> {
    let found = usize::try_from(group).ok().filter(|&group| group < regex.captures_len());
    found.ok_or_else(|| Error::invalid(format_args!("the regular expression has no group {group}")))
}

pub(super) fn extract(args: &Args) -> Result<TypedExpr> {
    let (regex, _) = compile(args, 3, false)?;
    let group = check_group(&regex, if args.len() > 2 { args.constant_integer(2)? } else { 0 })?;
    let kernel = slice_kernel(move |row| {
        let found = match group {
            0 => regex.find(row.text(0)),
            _ => regex.captures(row.text(0)).and_then(|groups| groups.get(group)),
        };
        found.map_or("", |found| found.as_str())
    });
    Ok(kernel.apply([args.text(0)?]))
}

/// Replaces the first match, or all with the option `g`. `\1` stands for a group.
pub(super) fn replace(args: &Args) -> Result<TypedExpr> {
    let (regex, options) = compile(args, 3, false)?;
    let limit = if options.contains('g') { usize::MAX } else { 1 };
    let kernel = text_kernel(move |row, out| {
        let [text, replacement] = [row.text(0), row.text(1)];
        let mut copied = 0;
        for found in regex.find_iter(text).take(limit) {
            out.push_str(&text[copied..found.start()]);
            copied = found.end();
            let groups = replacement
                .contains('\\')
                .then(|| regex.captures_at(text, found.start()))
                .flatten();
            let mut characters = replacement.chars();
            while let Some(character) = characters.next() {
                let escaped = (character == '\\').then(|| characters.next()).flatten();
                match escaped.and_then(|digit| digit.to_digit(10)).zip(groups.as_ref()) {
                    Some((group, groups)) => out.extend(
                        groups.get(check_group(&regex, group.into())?).map(|group| group.as_str()),
                    ),
                    None => out.push(escaped.unwrap_or(character)),
                }
                check_result_size(out.len())?;
            }
        }
        out.push_str(&text[copied..]);
        Ok(())
    });
    Ok(kernel.apply([args.text(0)?, args.text(2)?]))
}
