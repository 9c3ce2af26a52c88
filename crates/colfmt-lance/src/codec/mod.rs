//! The ways in which values are stored, and the messages that name them.

pub mod bitpack;
pub mod fsst;
pub mod general;
pub mod levels;
mod planes;
pub mod run_length;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use colfmt_common::{Error, Result, ensure};

use self::fsst::SymbolTable;
use self::general::Scheme;
use super::proto::layouts::{self as message, CodecKind, CodecMessage, OptionalCodec};
use super::proto::required;

/// No value of a fixed width is larger, in bits or in items, so products of two do not overflow.
const MAX_VALUE_BITS: u64 = 1 << 34;

/// One way of storing values.
#[derive(Clone, Debug)]
pub enum Codec {
    /// Values of so many bits, one after the other.
    Flat {
        bits: usize,
    },
    /// Offsets, then bytes; or, given `symbols`, codes that stand for the bytes.
    Variable {
        offset_bytes: usize,
        symbols: Option<Arc<SymbolTable>>,
    },
    /// Without a `width` here, each block has its own.
    Bitpacked {
        word_bytes: usize,
        width: Option<usize>,
    },
    RunLength {
        word_bytes: usize,
    },
    /// Byte `k` of every value is stored together.
    Split {
        word_bytes: usize,
    },
    /// Covers a chunk's first buffer, a whole block, or each value of a full-zip page.
    Compressed {
        scheme: Scheme,
        inner: Box<Codec>,
    },
    /// Fixed-size lists: a bitmap of their items if some are null, then the items.
    List {
        size: usize,
        has_validity: bool,
        items: Box<Codec>,
    },
    /// The items of fixed-size lists, when all are null.
    AllNull,
    /// Structs, row by row, whose fields have so many bytes.
    Packed {
        field_bytes: Vec<usize>,
    },
    /// Structs, row by row, whose fields have codecs of their own.
    VariablePacked {
        fields: Vec<(Extent, Codec)>,
    },
}

/// How to find the end of a value that lies among other things.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    /// It has this many bytes.
    Fixed(usize),
    /// It follows its length, which has this many bytes.
    Prefixed(usize),
}

impl Extent {
    pub fn parse(value_bits: Option<u64>, length_bits: Option<u64>) -> Result<Self> {
        match (value_bits, length_bits) {
            (Some(bits), None) => whole_bytes(bits).map(Self::Fixed),
            (None, Some(bits @ (8 | 16 | 32 | 64))) => Ok(Self::Prefixed(bits as usize / 8)),
            _ => Err(Error::corrupt("the width of the values is missing")),
        }
    }

    /// The bits of a value, or of its length.
    pub fn bits(self) -> (Option<u64>, Option<u64>) {
        match self {
            Self::Fixed(bytes) => (Some(bytes as u64 * 8), None),
            Self::Prefixed(bytes) => (None, Some(bytes as u64 * 8)),
        }
    }
}

impl Codec {
    pub fn parse(coded: OptionalCodec) -> Result<Self> {
        Ok(match known_kind(coded)? {
            CodecKind::Flat(flat) => Self::Flat { bits: bounded(flat.bits)? },
            CodecKind::Constant(_) => Self::AllNull,
            CodecKind::Variable(variable) => {
                let offset_bytes = word_bytes(flat_bits(variable.inner)?)?;
                ensure!(offset_bytes >= 4, "offsets have {offset_bytes} bytes");
                Self::Variable { offset_bytes, symbols: None }
            }
            CodecKind::Fsst(fsst) => match Self::parse(fsst.codes)? {
                Self::Variable { offset_bytes, symbols: None } => Self::Variable {
                    offset_bytes,
                    symbols: SymbolTable::parse(&fsst.symbol_table)?,
                },
                _ => return Err(Error::corrupt("FSST codes are not stored as strings")),
            },
            CodecKind::InlineBitpacking(packing) => {
                Self::Bitpacked { word_bytes: word_bytes(packing.bits)?, width: None }
            }
            CodecKind::OutOfLineBitpacking(packing) => Self::Bitpacked {
                word_bytes: word_bytes(packing.word_bits)?,
                width: Some(flat_bits(packing.packed)? as usize),
            },
            CodecKind::RunLength(runs) => {
                ensure!(flat_bits(runs.lengths)? == 8, "run lengths are not bytes");
                Self::RunLength { word_bytes: word_bytes(flat_bits(runs.values)?)? }
            }
            CodecKind::ByteStreamSplit(split) => {
                Self::Split { word_bytes: word_bytes(flat_bits(split.inner)?)? }
            }
            CodecKind::General(message::General { compression, inner }) => Self::Compressed {
                scheme: Scheme::from_number(required(compression, "a compression")?.scheme)?,
                inner: Box::new(Self::parse(inner)?),
            },
            CodecKind::FixedSizeList(list) => Self::List {
                size: bounded(list.size)?,
                has_validity: list.has_validity,
                items: Box::new(Self::parse(list.items)?),
            },
            CodecKind::PackedStruct(packed) => Self::Packed { field_bytes: field_bytes(packed)? },
            CodecKind::VariablePackedStruct(packed) => Self::VariablePacked {
                fields: packed.fields.into_iter().map(packed_field).collect::<Result<_>>()?,
            },
        })
    }

    pub fn to_message(&self) -> OptionalCodec {
        let width = |bits: usize| message::Width { bits: bits as u64, compression: None };
        let coded = |kind| Some(Box::new(CodecMessage { kind: Some(kind) }));
        let flat = |bits| coded(CodecKind::Flat(width(bits)));
        let around = |bits| message::Wrapper { inner: flat(bits), compression: None };
        coded(match self {
            Self::Flat { bits } => CodecKind::Flat(width(*bits)),
            Self::AllNull => CodecKind::Constant(message::Constant::default()),
            Self::Variable { offset_bytes, symbols: None } => {
                CodecKind::Variable(around(offset_bytes * 8))
            }
            Self::Variable { offset_bytes, symbols: Some(symbols) } => {
                CodecKind::Fsst(message::Fsst {
                    symbol_table: symbols.to_bytes().into(),
                    codes: coded(CodecKind::Variable(around(offset_bytes * 8))),
                })
            }
            Self::Bitpacked { word_bytes, width: None } => {
                CodecKind::InlineBitpacking(width(word_bytes * 8))
            }
            Self::Bitpacked { word_bytes, width: Some(width) } => {
                let word_bits = *word_bytes as u64 * 8;
                let packed = flat(*width);
                CodecKind::OutOfLineBitpacking(message::OutOfLineBitpacking { word_bits, packed })
            }
            Self::RunLength { word_bytes } => CodecKind::RunLength(message::RunLength {
                values: flat(word_bytes * 8),
                lengths: flat(8),
            }),
            Self::Split { word_bytes } => CodecKind::ByteStreamSplit(around(word_bytes * 8)),
            Self::Compressed { scheme, inner } => CodecKind::General(message::General {
                compression: Some(message::Compression { scheme: *scheme as i32 }),
                inner: inner.to_message(),
            }),
            Self::List { size, has_validity, items } => {
                CodecKind::FixedSizeList(message::FixedSizeList {
                    size: *size as u64,
                    items: items.to_message(),
                    has_validity: *has_validity,
                })
            }
            Self::Packed { field_bytes } => CodecKind::PackedStruct(message::PackedStruct {
                field_bits: field_bytes.iter().map(|&bytes| bytes as u64 * 8).collect(),
                rows: flat(field_bytes.iter().sum::<usize>() * 8),
            }),
            Self::VariablePacked { fields } => {
                let field = |(extent, codec): &(Extent, Self)| {
                    let (value_bits, length_bits) = extent.bits();
                    message::PackedField { values: codec.to_message(), value_bits, length_bits }
                };
                let fields = fields.iter().map(field).collect();
                CodecKind::VariablePackedStruct(message::VariablePackedStruct { fields })
            }
        })
    }

    /// The bits of a value, if values are stored just as Arrow holds them.
    pub fn plain_bits(&self) -> Option<usize> {
        match self {
            Self::Flat { bits } => Some(*bits),
            Self::List { size, has_validity: false, items } => {
                items.plain_bits()?.checked_mul(*size)
            }
            _ => None,
        }
    }
}

fn known_kind(coded: OptionalCodec) -> Result<CodecKind> {
    match required(coded, "a codec")?.kind {
        None => Err(Error::unsupported("the page has a codec that colfmt does not know")),
        Some(
            CodecKind::Flat(message::Width { compression: Some(_), .. })
            | CodecKind::InlineBitpacking(message::Width { compression: Some(_), .. })
            | CodecKind::Variable(message::Wrapper { compression: Some(_), .. })
            | CodecKind::Constant(message::Constant { value: Some(_) }),
        ) => Err(Error::unsupported("the page has a form of codec that colfmt lacks")),
        Some(kind) => Ok(kind),
    }
}

fn field_bytes(packed: message::PackedStruct) -> Result<Vec<usize>> {
    let bytes: Vec<_> = packed.field_bits.into_iter().map(whole_bytes).collect::<Result<_>>()?;
    let adds_up = flat_bits(packed.rows)? == bytes.iter().sum::<usize>() as u64 * 8;
    ensure!(adds_up, "a packed struct is not as wide as its fields");
    Ok(bytes)
}

fn packed_field(field: message::PackedField) -> Result<(Extent, Codec)> {
    Ok((Extent::parse(field.value_bits, field.length_bits)?, Codec::parse(field.values)?))
}

fn bounded(size: u64) -> Result<usize> {
    ensure!(size <= MAX_VALUE_BITS, "a codec claims the size {size}");
    Ok(size as usize)
}

fn whole_bytes(bits: u64) -> Result<usize> {
    ensure!(bits.is_multiple_of(8), "values of {bits} bits do not fill whole bytes");
    Ok(bounded(bits)? / 8)
}

fn word_bytes(bits: u64) -> Result<usize> {
    ensure!(matches!(bits, 8 | 16 | 32 | 64), "a codec has words of {bits} bits");
    Ok(bits as usize / 8)
}

fn flat_bits(coded: OptionalCodec) -> Result<u64> {
    match Codec::parse(coded)? {
        Codec::Flat { bits } => Ok(bits as u64),
        _ => Err(Error::unsupported("the page nests codecs in a way that colfmt lacks")),
    }
}

/// The number that up to eight bytes stand for.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// Takes `count` bytes off the front of `bytes`.
#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(|| Error::corrupt("the values are cut short"))
}

/// Takes a number of `width` bytes off the front of `bytes`.
#[inline]
pub fn take_number(bytes: &mut &[u8], width: usize) -> Result<usize> {
    take_bytes(bytes, width).map(|number| little_endian(number) as usize)
}

/// Calls a generic function with the unsigned type of 1, 2, 4 or else 8 bytes.
macro_rules! with_word {
    ($bytes:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $bytes {
            1 => $($function)::+::<u8>($($argument),*),
            2 => $($function)::+::<u16>($($argument),*),
            4 => $($function)::+::<u32>($($argument),*),
            _ => $($function)::+::<u64>($($argument),*),
        }
    };
}
pub(super) use with_word;
