//! The binary form in which JSON columns are stored. Its numbers are big-endian.
//!
//! ```text
//! container   kind << 29 | members (u32) | an entry for each | their contents
//! entry       type << 28 | size of the content (u32)
//! ```
//!
//! An object's entries are all its keys, sorted, and then their values. A lone scalar is a
//! container of its own kind, with one entry.

use std::io::Write;

use arrow_array::builder::{LargeBinaryBuilder, LargeStringBuilder};
use arrow_array::{LargeBinaryArray, LargeStringArray};
use arrow_buffer::i256;
use colfmt_scan::{Error, Result, ensure};
use serde_json::{Number, Value};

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

const LARGEST_CONTENT: usize = (1 << 28) - 1;
const DEEPEST: usize = 512;

/// Stored documents as text.
pub fn to_text(stored: &LargeBinaryArray) -> Result<LargeStringArray> {
    let (mut texts, mut text) = (LargeStringBuilder::new(), Vec::new());
    for document in stored {
        text.clear();
        let written =
            document.map(|document| write_container(document, DEEPEST, &mut text)).transpose()?;
        let text = written.map(|()| str::from_utf8(&text)).transpose();
        texts.append_option(text.map_err(|_| damaged())?);
    }
    Ok(texts.finish())
}

fn damaged() -> Error {
    Error::corrupt("a JSON value is damaged")
}

fn write_container(mut bytes: &[u8], depth_left: usize, out: &mut Vec<u8>) -> Result<()> {
    ensure!(depth_left > 0, "a JSON value is nested over {DEEPEST} deep");
    let header = big_endian(take_bytes(&mut bytes, 4)?) as u32;
    let (kind, members) = (header >> 29, (header & !(7 << 29)) as usize);
    let (count, brackets) = match kind {
        SCALAR => (1, ["", ""]),
        ARRAY => (members, ["[", "]"]),
        OBJECT => (members * 2, ["{", "}"]),
        _ => return Err(damaged()),
    };
    let entries =
        take_bytes(&mut bytes, count * 4)?.chunks(4).map(|entry| big_endian(entry) as u32);
    let content =
        |entry: u32| Ok((entry >> 28, take_bytes(&mut bytes, entry as usize & LARGEST_CONTENT)?));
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
    let encode = |text| {
        let not_json = |error| Error::invalid(format_args!("a value is not JSON: {error}"));
        match encode_value(&serde_json::from_str(text).map_err(not_json)?)? {
            (CONTAINER, container) => Ok(container),
            scalar => encode_container(SCALAR, 0, vec![Ok(scalar)]),
        }
    };
    let mut stored = LargeBinaryBuilder::new();
    for text in texts {
        stored.append_option(text.map(encode).transpose()?);
    }
    Ok(stored.finish())
}

/// The type and the content.
fn encode_value(value: &Value) -> Result<(u32, Vec<u8>)> {
    Ok(match value {
        Value::Null => (NULL, Vec::new()),
        Value::Bool(truth) => (if *truth { TRUE } else { FALSE }, Vec::new()),
        Value::Number(number) => (NUMBER, encode_number(number)),
        Value::String(text) => (STRING, text.clone().into()),
        Value::Array(items) => (
            CONTAINER,
            encode_container(ARRAY, items.len(), items.iter().map(encode_value).collect())?,
        ),
        Value::Object(object) => {
            let mut members: Vec<_> = object.iter().collect();
            members.sort_by_key(|&(key, _)| key);
            let keys = members.iter().map(|&(key, _)| Ok((STRING, key.clone().into())));
            let entries = keys.chain(members.iter().map(|(_, value)| encode_value(value)));
            (CONTAINER, encode_container(OBJECT, members.len(), entries.collect())?)
        }
    })
}

fn encode_container(
    kind: u32,
    members: usize,
    entries: Vec<Result<(u32, Vec<u8>)>>,
) -> Result<Vec<u8>> {
    let (mut head, mut contents) =
        ((kind << 29 | members as u32).to_be_bytes().to_vec(), Vec::new());
    for entry in entries {
        let (value_type, content) = entry?;
        if content.len().max(members) > LARGEST_CONTENT {
            return Err(Error::invalid("a part of a JSON value has over 256 MiB"));
        }
        head.extend((value_type << 28 | content.len() as u32).to_be_bytes());
        contents.extend(content);
    }
    Ok([head, contents].concat())
}

fn encode_number(number: &Number) -> Vec<u8> {
    let (tag, bits, needed) = match (number.as_u64(), number.as_i64()) {
        (Some(0), _) => return vec![ZERO],
        (Some(whole), _) => (UNSIGNED, whole, 64 - whole.leading_zeros()),
        (_, Some(negative)) => (SIGNED, negative as u64, 65 - negative.leading_ones()),
        _ => (FLOAT, number.as_f64().unwrap_or(f64::NAN).to_bits(), 64),
    };
    let size = needed.div_ceil(8).next_power_of_two() as usize;
    [&[tag], &bits.to_be_bytes()[8 - size..]].concat()
}
