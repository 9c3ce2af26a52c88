//! The binary form in which JSON columns are stored. Its numbers are big-endian.
//!
//! ```text
//! container   kind << 29 | members (u32) | an entry for each | their contents
//! entry       type << 28 | size of the content (u32)
//! ```
//!
//! An object's entries are all its keys, sorted, and then their values. A lone scalar is a
//! container of its own kind, with one entry.
//!
//! Lance uses the `jsonb` crate for this, but its version 0.5 lacks what colfmt promises. It panics
//! on a damaged number, and recurses without a limit. It also rounds long numbers, unless its feature
//! `arbitrary_precision` changes `serde_json` for the whole program that depends on colfmt.

use std::collections::BTreeMap;
use std::io::Write;

use arrow_array::builder::{LargeBinaryBuilder, LargeStringBuilder};
use arrow_array::{LargeBinaryArray, LargeStringArray};
use arrow_buffer::i256;
use colfmt_common::{Error, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::codec::take_bytes;

const SCALAR: u32 = 1;
const OBJECT: u32 = 2;
const ARRAY: u32 = 4;

const NULL: u32 = 0;
const STRING: u32 = 1;
const NUMBER: u32 = 2;
const FALSE: u32 = 3;
const TRUE: u32 = 4;
const CONTAINER: u32 = 5;

const ZERO: u8 = 0x00;
const NOT_A_NUMBER: u8 = 0x10;
const INFINITY: u8 = 0x20;
const MINUS_INFINITY: u8 = 0x30;
const SIGNED: u8 = 0x40;
const UNSIGNED: u8 = 0x50;
const FLOAT: u8 = 0x60;
const DECIMAL: u8 = 0x70;

const MAX_CONTENT_BYTES: usize = (1 << 28) - 1;
const MAX_DEPTH: usize = 256;
/// The digits that a decimal of 128 bits holds, and one of 256.
const DECIMAL_DIGITS: [usize; 2] = [38, 76];
/// So many digits are one way to spell a double.
const DOUBLE_DIGITS: usize = 17;
const KEEP_AS_TEXT: &str = "a string column would keep it";

/// Stored documents as text.
pub fn to_text(stored: &LargeBinaryArray) -> Result<LargeStringArray> {
    let mut texts = LargeStringBuilder::new();
    let mut text = Vec::new();
    for document in stored {
        text.clear();
        let written =
            document.map(|document| write_container(document, MAX_DEPTH, &mut text)).transpose()?;
        let text = written.map(|()| str::from_utf8(&text)).transpose();
        texts.append_option(text.map_err(|_| damaged())?);
    }
    Ok(texts.finish())
}

fn damaged() -> Error {
    Error::corrupt("a JSON value is damaged")
}

fn write_container(mut bytes: &[u8], depth_left: usize, out: &mut Vec<u8>) -> Result<()> {
    ensure!(depth_left > 0, "a JSON value is nested over {MAX_DEPTH} deep");
    let header = big_endian(take_bytes(&mut bytes, 4)?) as u32;
    let kind = header >> 29;
    let members = (header & !(7 << 29)) as usize;
    let (count, brackets) = match kind {
        SCALAR => (1, ["", ""]),
        ARRAY => (members, ["[", "]"]),
        OBJECT => (members * 2, ["{", "}"]),
        _ => return Err(damaged()),
    };
    let entries =
        take_bytes(&mut bytes, count * 4)?.chunks(4).map(|entry| big_endian(entry) as u32);
    let content =
        |entry: u32| Ok((entry >> 28, take_bytes(&mut bytes, entry as usize & MAX_CONTENT_BYTES)?));
    let contents: Vec<_> = entries.map(content).collect::<Result<_>>()?;
    let (keys, values) = contents.split_at(if kind == OBJECT { members } else { 0 });
    out.extend(brackets[0].bytes());
    for (index, &(value_type, content)) in values.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        if let Some(&(_, key)) = keys.get(index) {
            write_value(STRING, key, depth_left, out)?;
            out.push(b':');
        }
        write_value(value_type, content, depth_left, out)?;
    }
    out.extend(brackets[1].bytes());
    Ok(())
}

fn write_value(
    value_type: u32,
    content: &[u8],
    depth_left: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    let value = match (value_type, content) {
        (CONTAINER, _) => return write_container(content, depth_left - 1, out),
        // JSON has no way to say these numbers.
        (NULL, _) | (NUMBER, [NOT_A_NUMBER | INFINITY | MINUS_INFINITY]) => Value::Null,
        (FALSE | TRUE, _) => (value_type == TRUE).into(),
        (STRING, _) => str::from_utf8(content).map_err(|_| damaged())?.into(),
        (NUMBER, [ZERO]) => 0.into(),
        (NUMBER, [UNSIGNED, digits @ ..]) if digits.len() <= 8 => big_endian(digits).into(),
        (NUMBER, [FLOAT, digits @ ..]) if digits.len() == 8 => {
            f64::from_bits(big_endian(digits)).into()
        }
        (NUMBER, [SIGNED, digits @ ..]) => return write_decimal(digits, 0, out),
        (NUMBER, [DECIMAL, digits @ .., scale]) if digits.len() % 8 == 0 => {
            return write_decimal(digits, usize::from(*scale), out);
        }
        _ => return Err(damaged()),
    };
    Ok(write!(out, "{value}")?)
}

fn write_decimal(digits: &[u8], scale: usize, out: &mut Vec<u8>) -> Result<()> {
    ensure!(matches!(digits.len(), 1..=32), "a JSON number has {} bytes", digits.len());
    let mut extended = [if digits[0] < 0x80 { 0 } else { 0xff }; 32];
    extended[32 - digits.len()..].copy_from_slice(digits);
    let text = i256::from_be_bytes(extended).to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Ok(write!(out, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })?)
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Documents in their stored form.
pub fn from_text<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Result<LargeBinaryArray> {
    let encode = |mut text: &str| {
        serde_json::from_str::<IgnoredAny>(text).map_err(not_json)?;
        match encode_value(&mut text, MAX_DEPTH)? {
            (CONTAINER, container) => Ok(container),
            scalar => encode_container(SCALAR, 0, vec![scalar]),
        }
    };
    let mut stored = LargeBinaryBuilder::new();
    for text in texts {
        stored.append_option(text.map(encode).transpose()?);
    }
    Ok(stored.finish())
}

fn not_json(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("a value cannot be stored as JSON: {cause}"))
}

/// A type and a content.
type Entry = (u32, Vec<u8>);

/// Takes a value off the front of `text`, which is known to be well-formed. It is walked here
/// because `serde_json::Value` does not keep every digit of a number.
fn encode_value(text: &mut &str, depth_left: usize) -> Result<Entry> {
    let is_gap = |letter: char| letter.is_ascii_whitespace() || letter == ',' || letter == ':';
    *text = text.trim_start_matches(is_gap);
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let string = strings.next().transpose().map_err(not_json)?.unwrap_or_default();
        *text = &text[strings.byte_offset()..];
        return Ok((STRING, string.into()));
    }
    let Some(mut rest) = text.strip_prefix(['[', '{']) else {
        let word;
        (word, *text) =
            text.split_at(text.find(|c| is_gap(c) || "]}".contains(c)).unwrap_or(text.len()));
        return Ok(match word {
            "null" => (NULL, Vec::new()),
            "false" => (FALSE, Vec::new()),
            "true" => (TRUE, Vec::new()),
            number => (NUMBER, encode_number(number)?),
        });
    };
    let depth_left =
        depth_left.checked_sub(1).ok_or_else(|| not_json("it is nested too deeply"))?;
    let is_array = text.starts_with('[');
    let mut entries = Vec::new();
    *text = loop {
        match rest.trim_start_matches(is_gap).strip_prefix([']', '}']) {
            Some(after) => break after,
            None => entries.push(encode_value(&mut rest, depth_left)?),
        }
    };
    if is_array {
        return Ok((CONTAINER, encode_container(ARRAY, entries.len(), entries)?));
    }
    let mut entries = entries.into_iter();
    let mut members = BTreeMap::<Entry, Entry>::new();
    while let Some((key, value)) = entries.next().zip(entries.next()) {
        if members.get(&key).is_some_and(|earlier| *earlier != value) {
            let key = String::from_utf8_lossy(&key.1);
            return Err(not_json(format_args!("the key {key:?} has two values; {KEEP_AS_TEXT}")));
        }
        members.insert(key, value);
    }
    let (keys, values): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    Ok((CONTAINER, encode_container(OBJECT, keys.len(), [keys, values].concat())?))
}

fn encode_container(kind: u32, members: usize, entries: Vec<Entry>) -> Result<Vec<u8>> {
    let mut bytes = (kind << 29 | members as u32).to_be_bytes().to_vec();
    for (value_type, content) in &entries {
        if content.len().max(members) > MAX_CONTENT_BYTES {
            return Err(not_json("a part of it has over 256 MiB"));
        }
        bytes.extend((value_type << 28 | content.len() as u32).to_be_bytes());
    }
    bytes.extend(entries.into_iter().flat_map(|(_, content)| content));
    Ok(bytes)
}

fn encode_number(text: &str) -> Result<Vec<u8>> {
    let (tag, bits, needed) = match (text.parse::<u64>(), text.parse::<i64>(), text.parse::<i128>())
    {
        (Ok(0), ..) => return Ok(vec![ZERO]),
        (Ok(whole), ..) => (UNSIGNED, whole, 64 - whole.leading_zeros()),
        (_, Ok(negative @ ..0), _) => (SIGNED, negative as u64, 65 - negative.leading_ones()),
        (_, Err(_), Ok(large)) => return Ok([&[DECIMAL], &large.to_be_bytes()[..], &[0]].concat()),
        _ => return encode_fraction(text),
    };
    let size = needed.div_ceil(8).next_power_of_two() as usize;
    Ok([&[tag], &bits.to_be_bytes()[8 - size..]].concat())
}

/// A number's digits without the zeros around them, and the power of ten of the last.
fn significant(text: &str) -> (String, i64) {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole.trim_start_matches('-'), fraction].concat();
    let kept = digits.trim_end_matches('0');
    let power = i64::from(exponent.parse().unwrap_or(i32::MAX)) - fraction.len() as i64;
    (kept.trim_start_matches('0').to_owned(), power + (digits.len() - kept.len()) as i64)
}

/// As a double if that gives the same digits back, or else as a decimal.
fn encode_fraction(text: &str) -> Result<Vec<u8>> {
    let double: f64 = text.parse().map_err(not_json)?;
    let as_double = || Ok([&[FLOAT], &double.to_be_bytes()[..]].concat());
    let (digits, power) = significant(text);
    if digits.is_empty() || significant(&format!("{double:e}")) == (digits.clone(), power) {
        return as_double();
    }
    let [zeros, scale] = [power, -power].map(|count| count.max(0) as usize);
    let precision = scale.max(digits.len() + zeros);
    if precision > DECIMAL_DIGITS[1] {
        return match double.is_normal() && digits.len() <= DOUBLE_DIGITS {
            true => as_double(),
            false => Err(not_json(format_args!("a number has too many digits; {KEEP_AS_TEXT}"))),
        };
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let number: i256 = format!("{sign}{digits}{}", "0".repeat(zeros)).parse().map_err(not_json)?;
    let unused = if precision <= DECIMAL_DIGITS[0] { 16 } else { 0 };
    Ok([&[DECIMAL], &number.to_be_bytes()[unused..], &[scale as u8]].concat())
}
