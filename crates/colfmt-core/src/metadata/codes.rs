//! The enumerations of `parquet.thrift`.

use std::fmt;

/// Declares an enumeration with the specification's codes and names. A code from a later version
/// becomes `Unknown`, so that it fails only the column that uses it.
macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$mark:meta])* $variant:ident = $code:literal $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$mark])* $variant,)+
            /// A code that this version does not know.
            Unknown(i32),
        }

        impl $name {
            pub(crate) fn from_code(code: i32) -> Self {
                match code {
                    $($code => Self::$variant,)+
                    _ => Self::Unknown(code),
                }
            }

            /// The number that stands for this in a file.
            pub fn code(self) -> i32 {
                match self {
                    $(Self::$variant => $code,)+
                    Self::Unknown(code) => code,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.write_str($text),)+
                    Self::Unknown(code) => write!(f, "number {code}"),
                }
            }
        }
    };
}

codes! {
    /// How the values of a page are laid out.
    Encoding {
        Plain = 0 "PLAIN",
        PlainDictionary = 2 "PLAIN_DICTIONARY",
        Rle = 3 "RLE",
        BitPacked = 4 "BIT_PACKED",
        DeltaBinaryPacked = 5 "DELTA_BINARY_PACKED",
        DeltaLengthByteArray = 6 "DELTA_LENGTH_BYTE_ARRAY",
        DeltaByteArray = 7 "DELTA_BYTE_ARRAY",
        RleDictionary = 8 "RLE_DICTIONARY",
        ByteStreamSplit = 9 "BYTE_STREAM_SPLIT",
        Alp = 10 "ALP",
    }
}

impl Encoding {
    /// Whether a data page of this encoding holds indices into the chunk's dictionary.
    pub fn is_dictionary(self) -> bool {
        matches!(self, Self::PlainDictionary | Self::RleDictionary)
    }
}

codes! {
    /// How the pages of a column chunk are compressed.
    #[derive(Default)]
    Codec {
        #[default]
        Uncompressed = 0 "UNCOMPRESSED",
        Snappy = 1 "SNAPPY",
        Gzip = 2 "GZIP",
        Lzo = 3 "LZO",
        Brotli = 4 "BROTLI",
        Lz4 = 5 "LZ4",
        Zstd = 6 "ZSTD",
        Lz4Raw = 7 "LZ4_RAW",
    }
}

codes! {
    /// What a page holds.
    PageType {
        Data = 0 "DATA_PAGE",
        Index = 1 "INDEX_PAGE",
        Dictionary = 2 "DICTIONARY_PAGE",
        DataV2 = 3 "DATA_PAGE_V2",
    }
}

codes! {
    /// The order in which a column's bounds were computed.
    ColumnOrder {
        TypeDefined = 1 "TYPE_ORDER",
        Ieee754Total = 2 "IEEE_754_TOTAL_ORDER",
        Int96Timestamp = 3 "INT96_TIMESTAMP_ORDER",
    }
}

/// How often a field occurs in its parent. The discriminants are the specification's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repetition {
    /// Exactly once.
    Required = 0,
    /// At most once.
    Optional = 1,
    /// Any number of times.
    Repeated = 2,
}

/// How a leaf's values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum PhysicalType {
    /// One bit.
    Boolean,
    /// A 32-bit integer.
    Int32,
    /// A 64-bit integer.
    Int64,
    /// Nanoseconds of the day, then the Julian day.
    Int96,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// Any number of bytes.
    ByteArray,
    /// This many bytes.
    #[strum(to_string = "FIXED_LEN_BYTE_ARRAY({0})")]
    FixedLenByteArray(usize),
}

impl PhysicalType {
    /// The bytes of one value, where that is a fixed, whole number.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean | Self::ByteArray => None,
            Self::Int32 | Self::Float => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Int96 => Some(12),
            Self::FixedLenByteArray(width) => Some(width),
        }
    }
}
