//! Reads encoded values. Each step checks only the bytes that it looks at.
//!
//! ```text
//! metadata   header | count | count + 1 offsets | names
//! scalar     header | bytes                       the header's low two bits are the basic type
//! object     header | count | count name ids | count + 1 offsets | values
//! array      header | count | count + 1 offsets | values
//! ```

use colfmt_common::{Error, ErrorKind, Result};

use crate::scalar::{
    BINARY_ID, FALSE_ID, Kind, MAX_DECIMAL_DIGITS, NULL_ID, STRING_ID, Scalar, TRUE_ID,
};
use crate::{MAX_BYTES, MAX_DEPTH};

pub(crate) const VERSION: u8 = 1;
pub(crate) const PRIMITIVE: u8 = 0;
pub(crate) const SHORT_STRING: u8 = 1;
pub(crate) const OBJECT: u8 = 2;
pub(crate) const ARRAY: u8 = 3;

#[cold]
pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("a Variant is damaged: {cause}"))
}

#[cold]
fn cut_short() -> Error {
    damaged("it ends too early")
}

/// Refuses an object or array that lies inside so many others.
pub(crate) fn check_depth(outer: usize) -> Result<()> {
    if outer < MAX_DEPTH {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format_args!("a Variant is nested over {MAX_DEPTH} deep")))
}

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, "a Variant is larger than 1 GiB"))
}

fn split(bytes: &[u8], length: usize) -> Result<(&[u8], &[u8])> {
    bytes.split_at_checked(length).ok_or_else(cut_short)
}

/// Unsigned little-endian numbers of one to four bytes.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Numbers<'a> {
    const NONE: Self = Self { bytes: &[], width: 1 };

    /// Takes `count` of them off the front of `rest`.
    fn take(rest: &mut &'a [u8], count: usize, width: u8) -> Result<Self> {
        let width = usize::from(width);
        let bytes;
        (bytes, *rest) = split(rest, count.saturating_mul(width))?;
        Ok(Self { bytes, width })
    }

    fn get(self, index: usize) -> usize {
        let bytes = &self.bytes[index * self.width..][..self.width];
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
    }
}

/// The names of a value's keys.
#[derive(Clone, Copy)]
pub(crate) struct Metadata<'a> {
    pub len: usize,
    offsets: Numbers<'a>,
    names: &'a [u8],
}

impl<'a> Metadata<'a> {
    pub const EMPTY: Self = Self { len: 0, offsets: Numbers::NONE, names: &[] };

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (&header, mut rest) = bytes.split_first().ok_or_else(|| damaged("no metadata"))?;
        if header & 0xf != VERSION {
            let cause = format_args!("a Variant has version {}, not {VERSION}", header & 0xf);
            return Err(Error::unsupported(cause));
        }
        let width = (header >> 6) + 1;
        let len = Numbers::take(&mut rest, 1, width)?.get(0);
        // The specification's own examples leave out the one offset of an empty dictionary.
        if len == 0 {
            return Ok(Self::EMPTY);
        }
        let offsets = Numbers::take(&mut rest, len.saturating_add(1), width)?;
        Ok(Self { len, offsets, names: rest })
    }

    pub fn name_bytes(&self, id: usize) -> Result<&'a [u8]> {
        let span = (id < self.len).then(|| self.offsets.get(id)..self.offsets.get(id + 1));
        span.and_then(|span| self.names.get(span)).ok_or_else(|| damaged("a key has no name"))
    }

    pub fn name(&self, id: usize) -> Result<&'a str> {
        text(self.name_bytes(id)?)
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| damaged("its text is not UTF-8"))
}

pub(crate) enum Value<'a> {
    Scalar(Scalar<'a>),
    Object(Container<'a>),
    Array(Container<'a>),
}

impl<'a> Value<'a> {
    /// The value that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (&header, rest) = bytes.split_first().ok_or_else(cut_short)?;
        let id = header >> 2;
        match header & 3 {
            OBJECT => return Container::parse(header, rest).map(Self::Object),
            ARRAY => return Container::parse(header, rest).map(Self::Array),
            _ => {}
        }
        let body = &trimmed(bytes)?[1..];
        Ok(Self::Scalar(match (header & 3, id) {
            (SHORT_STRING, _) => Scalar::String(text(body)?),
            (_, NULL_ID) => Scalar::Null,
            (_, TRUE_ID | FALSE_ID) => Scalar::Boolean(id == TRUE_ID),
            (_, BINARY_ID) => Scalar::Binary(&body[4..]),
            (_, STRING_ID) => Scalar::String(text(&body[4..])?),
            _ => match fixed_kind(id)? {
                Kind::Decimal { .. } if body[0] > MAX_DECIMAL_DIGITS => {
                    return Err(damaged(format_args!("a decimal has a scale of {}", body[0])));
                }
                Kind::Decimal { width, .. } => {
                    Scalar::fixed(Kind::Decimal { width, scale: body[0] }, &body[1..])
                }
                kind => Scalar::fixed(kind, body),
            },
        }))
    }
}

fn fixed_kind(id: u8) -> Result<Kind> {
    Kind::of_id(id)
        .ok_or_else(|| Error::unsupported(format_args!("a Variant has the unknown type {id}")))
}

/// The bytes of the value that `bytes` start with.
pub(crate) fn trimmed(bytes: &[u8]) -> Result<&[u8]> {
    let (&header, mut rest) = bytes.split_first().ok_or_else(cut_short)?;
    let length = match (header & 3, header >> 2) {
        (OBJECT | ARRAY, _) => {
            let Container { ids, offsets, values, is_large, .. } = Container::parse(header, rest)?;
            (if is_large { 4 } else { 1 }) + ids.bytes.len() + offsets.bytes.len() + values.len()
        }
        (SHORT_STRING, length) => length.into(),
        (_, NULL_ID | TRUE_ID | FALSE_ID) => 0,
        (_, BINARY_ID | STRING_ID) => Numbers::take(&mut rest, 1, 4)?.get(0).saturating_add(4),
        (_, id) => {
            let kind = fixed_kind(id)?;
            kind.width() + usize::from(matches!(kind, Kind::Decimal { .. }))
        }
    };
    Ok(split(bytes, length.saturating_add(1))?.0)
}

/// An object or an array.
#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub len: usize,
    is_large: bool,
    /// An array has none.
    ids: Numbers<'a>,
    offsets: Numbers<'a>,
    values: &'a [u8],
}

impl<'a> Container<'a> {
    fn parse(header: u8, mut rest: &'a [u8]) -> Result<Self> {
        let is_object = header & 3 == OBJECT;
        let is_large = header & if is_object { 1 << 6 } else { 1 << 4 } != 0;
        let len = Numbers::take(&mut rest, 1, if is_large { 4 } else { 1 })?.get(0);
        let ids = Numbers::take(&mut rest, if is_object { len } else { 0 }, (header >> 4 & 3) + 1)?;
        let offsets = Numbers::take(&mut rest, len.saturating_add(1), (header >> 2 & 3) + 1)?;
        let (values, _) = split(rest, offsets.get(len))?;
        Ok(Self { len, is_large, ids, offsets, values })
    }

    /// The value at this position, which is below `len`.
    pub fn item(&self, position: usize) -> Result<&'a [u8]> {
        trimmed(split(self.values, self.offsets.get(position))?.1)
    }

    /// Values that share bytes are refused: a few hundred bytes could stand for any number of them.
    pub fn items(self) -> impl Iterator<Item = Result<&'a [u8]>> {
        let mut left = self.values.len();
        (0..self.len).map(move |position| {
            let item = self.item(position)?;
            left = left.checked_sub(item.len()).ok_or_else(|| damaged("its values overlap"))?;
            Ok(item)
        })
    }

    /// An object's values, each with the id of its name.
    pub fn members(self) -> impl Iterator<Item = Result<(usize, &'a [u8])>> {
        self.items().enumerate().map(move |(position, item)| Ok((self.ids.get(position), item?)))
    }

    /// An object's value for `key`. Nothing checks that writers sort keys, so all are looked at.
    pub fn member(&self, key: &str, metadata: &Metadata) -> Result<Option<&'a [u8]>> {
        for position in 0..self.len {
            if metadata.name_bytes(self.ids.get(position))? == key.as_bytes() {
                return self.item(position).map(Some);
            }
        }
        Ok(None)
    }
}
