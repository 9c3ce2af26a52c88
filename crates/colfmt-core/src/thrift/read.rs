//! Reads Thrift values in place, skipping whatever the caller does not know.

use crate::error::ensure;
use crate::{Error, Result, varint};

/// Parquet's own structs nest six deep; the rest is room for extensions.
const MAX_SKIP_DEPTH: u32 = 32;

/// How a value is stored. Callers match on it beside the field id, so that a field whose id a
/// writer has reused for another type (Dremio does) is skipped like any unknown one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WireType {
    /// A field header holds its boolean itself.
    Bool(bool),
    Byte,
    /// `i16`, `i32` and `i64` are all stored alike.
    Int,
    Double,
    Binary,
    List,
    Map,
    Struct,
    Uuid,
}

impl WireType {
    #[inline]
    fn from_nibble(nibble: u8) -> Result<Self> {
        Ok(match nibble {
            1 => Self::Bool(true),
            2 => Self::Bool(false),
            3 => Self::Byte,
            4..=6 => Self::Int,
            7 => Self::Double,
            8 => Self::Binary,
            9 | 10 => Self::List,
            11 => Self::Map,
            12 => Self::Struct,
            13 => Self::Uuid,
            _ => return Err(unknown_wire_type(nibble)),
        })
    }
}

#[cold]
fn unknown_wire_type(nibble: u8) -> Error {
    Error::corrupt(format_args!("{nibble} is not a Thrift type"))
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a Thrift value is cut short")
}

/// The value of a field that the specification requires.
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::corrupt(format_args!("the required field {name} is missing")))
}

/// Reads a struct, with an arm for each `(id, WireType)` that is wanted. Other fields are skipped.
macro_rules! read_fields {
    ($reader:ident, { $($field:pat => $read:expr,)+ }) => {
        $reader.fields(|$reader, id, wire_type| {
            use $crate::thrift::WireType::*;
            match (id, wire_type) {
                $($field => $read,)+
                _ => $reader.skip(wire_type)?,
            }
            Ok(())
        })
    };
}
pub(crate) use read_fields;

pub(crate) struct Reader<'a> {
    remaining: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { remaining: bytes }
    }

    pub fn remaining(&self) -> usize {
        self.remaining.len()
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.remaining.split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let length = usize::try_from(length).map_err(|_| cut_short())?;
        self.remaining.split_off(..length).ok_or_else(cut_short)
    }

    /// A number of any width, which must fit `T`: unsigned types refuse negative counts.
    #[inline]
    pub fn int<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let value = varint::read_signed(&mut self.remaining)?;
        T::try_from(value)
            .map_err(|_| Error::corrupt(format_args!("the number {value} is out of range")))
    }

    /// An optional count or offset. Writers put -1 and other junk where they have none.
    pub fn optional_int<T: TryFrom<i64>>(&mut self) -> Result<Option<T>> {
        Ok(T::try_from(self.int::<i64>()?).ok())
    }

    pub fn double(&mut self) -> Result<f64> {
        self.take(8)?.first_chunk().copied().map(f64::from_le_bytes).ok_or_else(cut_short)
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8]> {
        let length = varint::read(&mut self.remaining)?;
        self.take(length)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        str::from_utf8(self.binary()?).map_err(|_| Error::corrupt("a name is not UTF-8"))
    }

    pub fn lossy_string(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.binary()?).into_owned())
    }

    /// Calls `field` with each field of a struct. It must read the value or [`Self::skip`] it.
    #[inline]
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&mut Self, i16, WireType) -> Result<()>,
    ) -> Result<()> {
        let mut id = 0_i16;
        loop {
            let header = self.byte()?;
            if header == 0 {
                return Ok(());
            }
            id = match header >> 4 {
                0 => self.int()?,
                delta => id.wrapping_add(delta.into()),
            };
            field(self, id, WireType::from_nibble(header & 15)?)?;
        }
    }

    /// The id of the member that a union of empty structs holds.
    pub fn union_member(&mut self) -> Result<i16> {
        let mut member = 0;
        self.fields(|reader, id, wire_type| {
            member = id;
            reader.skip(wire_type)
        })?;
        Ok(member)
    }

    #[inline]
    fn list_header(&mut self) -> Result<(usize, u8)> {
        let header = self.byte()?;
        let length = match header >> 4 {
            15 => varint::read(&mut self.remaining)?,
            short => short.into(),
        };
        // Every element takes a byte, which bounds what a claimed length can cost.
        if length > self.remaining.len() as u64 {
            return Err(cut_short());
        }
        Ok((length as usize, header & 15))
    }

    /// Reads a list whose elements are of the `expected` kind.
    pub fn list<T>(
        &mut self,
        expected: WireType,
        mut element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (length, nibble) = self.list_header()?;
        // fastparquet leaves the element type of an empty list at zero.
        if length > 0 {
            let found = WireType::from_nibble(nibble)?;
            ensure!(
                std::mem::discriminant(&found) == std::mem::discriminant(&expected),
                "a list holds {found:?} in place of {expected:?}"
            );
        }
        let mut elements = Vec::with_capacity(length.min(4096));
        for _ in 0..length {
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    pub fn skip(&mut self, wire_type: WireType) -> Result<()> {
        let nibble = match wire_type {
            WireType::Bool(_) => return Ok(()),
            WireType::Byte => 3,
            WireType::Int => 6,
            WireType::Double => 7,
            WireType::Binary => 8,
            WireType::List => 9,
            WireType::Map => 11,
            WireType::Struct => 12,
            WireType::Uuid => 13,
        };
        self.remaining = skip_value(self.remaining, nibble, MAX_SKIP_DEPTH).ok_or_else(|| {
            Error::corrupt("a Thrift value is cut short, of no known type or nested too deeply")
        })?;
        Ok(())
    }
}

// Skipping is the whole cost of opening a wide file, so it keeps its position in registers:
// each function returns the bytes after its value.

#[inline(always)]
fn skip_varint(mut bytes: &[u8]) -> Option<&[u8]> {
    while *bytes.split_off_first()? >= 0x80 {}
    Some(bytes)
}

#[inline(always)]
fn length(mut bytes: &[u8]) -> Option<(usize, &[u8])> {
    match bytes {
        [short @ ..0x80, remaining @ ..] => Some((usize::from(*short), remaining)),
        _ => Some((varint::read(&mut bytes).ok()?.try_into().ok()?, bytes)),
    }
}

#[inline(always)]
fn skip_value(bytes: &[u8], nibble: u8, depth: u32) -> Option<&[u8]> {
    match nibble {
        4..=6 => skip_varint(bytes),
        8 => length(bytes).and_then(|(length, remaining)| remaining.get(length..)),
        12 => skip_struct(bytes, depth.checked_sub(1)?),
        9 | 10 => skip_list(bytes, depth.checked_sub(1)?),
        _ => skip_rare(bytes, nibble, depth.checked_sub(1)?),
    }
}

fn skip_struct(mut bytes: &[u8], depth: u32) -> Option<&[u8]> {
    loop {
        let header = *bytes.split_off_first()?;
        if header < 16 {
            if header == 0 {
                return Some(bytes);
            }
            bytes = skip_varint(bytes)?;
        }
        if !matches!(header & 15, 1 | 2) {
            bytes = skip_value(bytes, header & 15, depth)?;
        }
    }
}

fn skip_list(mut bytes: &[u8], depth: u32) -> Option<&[u8]> {
    let header = *bytes.split_off_first()?;
    let mut count = usize::from(header >> 4);
    if count == 15 {
        (count, bytes) = length(bytes)?;
    }
    (0..count).try_fold(bytes, |bytes, _| skip_value(bytes, header & 15, depth))
}

#[inline(never)]
fn skip_rare(bytes: &[u8], nibble: u8, depth: u32) -> Option<&[u8]> {
    match nibble {
        1..=3 => bytes.get(1..),
        7 => bytes.get(8..),
        13 => bytes.get(16..),
        11 => {
            let (count, mut bytes) = length(bytes)?;
            let kinds = if count == 0 { 0 } else { *bytes.split_off_first()? };
            (0..count).try_fold(bytes, |bytes, _| {
                skip_value(skip_value(bytes, kinds >> 4, depth)?, kinds & 15, depth)
            })
        }
        _ => None,
    }
}
