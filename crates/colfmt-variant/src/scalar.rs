//! The primitive types, and the Arrow types that they are shredded to.

use arrow_schema::{DataType, TimeUnit};

/// The type of a primitive value that is not null. Widths are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the specification's")]
pub enum Kind {
    Boolean,
    Integer { width: u8 },
    Decimal { width: u8, scale: u8 },
    Float,
    Double,
    Date,
    Time,
    Timestamp { is_utc: bool, is_nanos: bool },
    Uuid,
    Binary,
    String,
}

/// A value that is no object and no array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// JSON's `null`.
    Null,
    /// True or false.
    Boolean(bool),
    /// A value of a fixed width: its bytes as a little-endian number, with the sign extended.
    Fixed(Kind, i128),
    /// Bytes.
    Binary(&'a [u8]),
    /// Text.
    String(&'a str),
}

pub(crate) const NULL_ID: u8 = 0;
pub(crate) const TRUE_ID: u8 = 1;
pub(crate) const FALSE_ID: u8 = 2;
pub(crate) const BINARY_ID: u8 = 15;
pub(crate) const STRING_ID: u8 = 16;
pub(crate) const MAX_DECIMAL_DIGITS: u8 = 38;

impl Kind {
    pub(crate) const INT64: Self = Self::Integer { width: 8 };

    /// The type of a fixed width that has this id. A decimal's scale is left at zero.
    pub(crate) fn of_id(id: u8) -> Option<Self> {
        Some(match id {
            3..=6 => Self::Integer { width: 1 << (id - 3) },
            7 => Self::Double,
            8..=10 => Self::Decimal { width: 4 << (id - 8), scale: 0 },
            11 => Self::Date,
            12 | 13 => Self::Timestamp { is_utc: id == 12, is_nanos: false },
            14 => Self::Float,
            17 => Self::Time,
            18 | 19 => Self::Timestamp { is_utc: id == 18, is_nanos: true },
            20 => Self::Uuid,
            _ => return None,
        })
    }

    pub(crate) fn id(self) -> u8 {
        match self {
            Self::Boolean => TRUE_ID,
            Self::Integer { width } => 3 + width.ilog2() as u8,
            Self::Double => 7,
            Self::Decimal { width, .. } => 6 + width.ilog2() as u8,
            Self::Date => 11,
            Self::Timestamp { is_utc, is_nanos } => 13 + 6 * u8::from(is_nanos) - u8::from(is_utc),
            Self::Float => 14,
            Self::Binary => BINARY_ID,
            Self::String => STRING_ID,
            Self::Time => 17,
            Self::Uuid => 20,
        }
    }

    /// The bytes of an encoded value, without its header and scale; zero if that is not fixed.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Boolean | Self::Binary | Self::String => 0,
            Self::Integer { width } | Self::Decimal { width, .. } => width.into(),
            Self::Float | Self::Date => 4,
            Self::Double | Self::Time | Self::Timestamp { .. } => 8,
            Self::Uuid => 16,
        }
    }

    /// The widest type that differs from it only in width.
    pub(crate) fn widest(self) -> Self {
        match self {
            Self::Integer { .. } => Self::INT64,
            Self::Decimal { scale, .. } => Self::Decimal { width: 16, scale },
            other => other,
        }
    }

    /// The narrowest decimal that has so many digits.
    pub(crate) fn decimal(digits: u8, scale: u8) -> Self {
        let width = match digits {
            ..=9 => 4,
            10..=18 => 8,
            _ => 16,
        };
        Self::Decimal { width, scale }
    }

    /// How many digits a decimal of this width has.
    pub(crate) fn digits(width: u8) -> u8 {
        match width {
            4 => 9,
            8 => 18,
            _ => MAX_DECIMAL_DIGITS,
        }
    }

    /// The type of a shredded column's values, if the specification allows the column.
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match *data_type {
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Int64 => {
                Self::Integer { width: data_type.primitive_width()? as u8 }
            }
            Decimal32(digits, scale @ 0..=38)
            | Decimal64(digits, scale @ 0..=38)
            | Decimal128(digits, scale @ 0..=38) => Self::decimal(digits, scale as u8),
            Float32 => Self::Float,
            Float64 => Self::Double,
            Date32 => Self::Date,
            Time64(TimeUnit::Microsecond) => Self::Time,
            Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), ref zone) => {
                Self::Timestamp { is_utc: zone.is_some(), is_nanos: unit == TimeUnit::Nanosecond }
            }
            FixedSizeBinary(16) => Self::Uuid,
            Binary | LargeBinary | BinaryView => Self::Binary,
            Utf8 | LargeUtf8 | Utf8View => Self::String,
            _ => return None,
        })
    }

    pub(crate) fn data_type(self) -> DataType {
        use DataType::*;
        match self {
            Self::Boolean => Boolean,
            Self::Integer { width: 1 } => Int8,
            Self::Integer { width: 2 } => Int16,
            Self::Integer { width: 4 } => Int32,
            Self::Integer { .. } => Int64,
            Self::Decimal { width, scale } => {
                Decimal128(Self::digits(width).max(scale), scale as i8)
            }
            Self::Float => Float32,
            Self::Double => Float64,
            Self::Date => Date32,
            Self::Time => Time64(TimeUnit::Microsecond),
            Self::Timestamp { is_utc, is_nanos } => {
                let unit = if is_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                Timestamp(unit, is_utc.then(|| "UTC".into()))
            }
            Self::Uuid => FixedSizeBinary(16),
            Self::Binary => Binary,
            Self::String => Utf8,
        }
    }
}

impl Scalar<'_> {
    /// A 64-bit float.
    pub fn double(value: f64) -> Self {
        Self::Fixed(Kind::Double, value.to_bits().cast_signed().into())
    }

    /// The value of a fixed width that has these little-endian `bytes`, of which there are 1 to 16.
    pub(crate) fn fixed(kind: Kind, bytes: &[u8]) -> Self {
        let is_negative = bytes.last().is_some_and(|&last| last >= 0x80);
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        Self::Fixed(kind, i128::from_le_bytes(wide))
    }

    pub(crate) fn kind(self) -> Option<Kind> {
        match self {
            Self::Null => None,
            Self::Boolean(_) => Some(Kind::Boolean),
            Self::Fixed(kind, _) => Some(kind),
            Self::Binary(_) => Some(Kind::Binary),
            Self::String(_) => Some(Kind::String),
        }
    }

    /// Whether a shredded column of this type holds it.
    pub(crate) fn fits(self, column: Kind) -> bool {
        let is_alike = |own: Kind| own.widest() == column.widest() && own.width() <= column.width();
        self.kind().is_some_and(is_alike)
            && match (self, column) {
                (Self::Fixed(_, unscaled), Kind::Decimal { width, .. }) => {
                    unscaled.unsigned_abs() < 10_u128.pow(Kind::digits(width).into())
                }
                _ => true,
            }
    }
}
