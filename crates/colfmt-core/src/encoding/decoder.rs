//! One decoder for each shape of value, whatever the page's encoding. Dictionary indices are not
//! values: [`hybrid::Decoder::for_indices`] reads those.

use super::hybrid::RunSlice;
use super::{
    alp, byte_stream_split, delta_binary_packed, delta_byte_array, delta_length_byte_array, hybrid,
    plain, too_few_values,
};
use crate::bits::{Bitmap, Bits};
use crate::error::ensure;
use crate::kernels::Span;
use crate::metadata::{Encoding, PhysicalType};
use crate::{Error, Result};

fn unsupported_encoding(encoding: Encoding, physical_type: PhysicalType) -> Error {
    Error::unsupported(format_args!(
        "colfmt cannot read {physical_type} in the encoding {encoding}"
    ))
}

/// Decodes values of a fixed number of bytes.
#[derive(Clone, Debug)]
pub struct FixedDecoder {
    width: usize,
    count: usize,
    position: usize,
    state: FixedState,
}

#[derive(Clone, Debug)]
enum FixedState {
    Plain,
    Split,
    Delta(delta_binary_packed::Decoder),
    Prefixed(Box<delta_byte_array::Decoder>),
    Alp(alp::Decoder),
}

impl FixedDecoder {
    /// A decoder for the `count` values in `page`.
    pub fn new(
        encoding: Encoding,
        physical_type: PhysicalType,
        page: &[u8],
        count: usize,
    ) -> Result<Self> {
        use PhysicalType::{Double, FixedLenByteArray, Float, Int32, Int64};
        let width =
            physical_type.width().ok_or_else(|| unsupported_encoding(encoding, physical_type))?;
        let state = match (encoding, physical_type) {
            // Checked here, so that no caller takes memory for values that are only claimed.
            (Encoding::Plain, _) => {
                plain::values(page, width, 0, count).map(|_| FixedState::Plain)?
            }
            (Encoding::ByteStreamSplit, _) => {
                byte_stream_split::decode(page, width, count, 0, &mut [])
                    .map(|()| FixedState::Split)?
            }
            (Encoding::DeltaBinaryPacked, Int32 | Int64) => {
                FixedState::Delta(delta_binary_packed::Decoder::new(page, 0)?)
            }
            (Encoding::DeltaByteArray, FixedLenByteArray(width)) if width <= page.len() => {
                FixedState::Prefixed(Box::new(delta_byte_array::Decoder::new(page)?))
            }
            (Encoding::Alp, Float | Double) => FixedState::Alp(alp::Decoder::new(page)?),
            _ => return Err(unsupported_encoding(encoding, physical_type)),
        };
        Ok(Self { width, count, position: 0, state })
    }

    /// The next `count` values where they lie, if the encoding is `PLAIN`.
    #[inline]
    pub fn borrow<'a>(&mut self, page: &'a [u8], count: usize) -> Result<Option<&'a [u8]>> {
        if !matches!(self.state, FixedState::Plain) {
            return Ok(None);
        }
        self.position += count;
        plain::values(page, self.width, self.position - count, count).map(Some)
    }

    /// Fills `out` with the next values.
    pub fn decode(&mut self, page: &[u8], out: &mut [u8]) -> Result<()> {
        let width = self.width;
        let first = self.position;
        let count = out.len().checked_div(width).unwrap_or(0);
        self.position += count;
        match &mut self.state {
            FixedState::Plain => {
                plain::values(page, width, first, count).map(|v| out.copy_from_slice(v))
            }
            FixedState::Split => byte_stream_split::decode(page, width, self.count, first, out),
            FixedState::Delta(deltas) if width == 4 => {
                deltas.decode(page, out.as_chunks_mut::<4>().0)
            }
            FixedState::Delta(deltas) => deltas.decode(page, out.as_chunks_mut::<8>().0),
            FixedState::Alp(alp) if width == 4 => alp.decode::<f32>(page, first, out),
            FixedState::Alp(alp) => alp.decode::<f64>(page, first, out),
            FixedState::Prefixed(prefixed) => {
                let mut spans = [Span::default(); 256];
                let mut done = 0;
                while done < count {
                    let built = prefixed.decode(page, &mut spans[..(count - done).min(256)])?;
                    for span in &spans[..built] {
                        ensure!(span.len as usize == width, "a value is not {width} bytes long");
                        out[done * width..][..width].copy_from_slice(span.of(prefixed.built()));
                        done += 1;
                    }
                }
                Ok(())
            }
        }
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        self.position += count;
        match &mut self.state {
            FixedState::Plain | FixedState::Split | FixedState::Alp(_) => Ok(()),
            FixedState::Delta(deltas) => deltas.skip(page, count),
            FixedState::Prefixed(prefixed) => prefixed.skip(page, count),
        }
    }
}

/// Where [`ByteArrayDecoder::decode`] has left its values.
#[derive(Clone, Copy, Debug)]
pub struct DecodedStrings<'a> {
    /// How many there are.
    pub count: usize,
    /// The buffer that their spans point into.
    pub source: &'a [u8],
    /// Whether that is the page, and so outlives the call.
    pub is_in_page: bool,
}

/// Decodes `BYTE_ARRAY` values.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "one for each encoding")]
pub enum ByteArrayDecoder {
    Plain(plain::ByteArrayDecoder),
    Lengths(delta_length_byte_array::Decoder),
    Prefixed(Box<delta_byte_array::Decoder>),
}

impl ByteArrayDecoder {
    /// A decoder for the values in `page`.
    pub fn new(encoding: Encoding, page: &[u8]) -> Result<Self> {
        match encoding {
            Encoding::Plain => Ok(Self::Plain(plain::ByteArrayDecoder::default())),
            Encoding::DeltaLengthByteArray => {
                delta_length_byte_array::Decoder::new(page, 0).map(Self::Lengths)
            }
            Encoding::DeltaByteArray => {
                delta_byte_array::Decoder::new(page).map(Box::new).map(Self::Prefixed)
            }
            _ => Err(unsupported_encoding(encoding, PhysicalType::ByteArray)),
        }
    }

    /// Fills the front of `out`, which is not empty, with the places of one or more next values.
    pub fn decode<'a>(
        &'a mut self,
        page: &'a [u8],
        out: &mut [Span],
    ) -> Result<DecodedStrings<'a>> {
        match self {
            Self::Plain(plain) => plain.decode(page, out)?,
            Self::Lengths(lengths) => lengths.decode(page, out)?,
            Self::Prefixed(prefixed) => {
                let count = prefixed.decode(page, out)?;
                return Ok(DecodedStrings { count, source: prefixed.built(), is_in_page: false });
            }
        }
        Ok(DecodedStrings { count: out.len(), source: page, is_in_page: true })
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        match self {
            Self::Plain(plain) => plain.skip(page, count),
            Self::Lengths(lengths) => lengths.skip(page, count),
            Self::Prefixed(prefixed) => prefixed.skip(page, count),
        }
    }
}

/// Decodes `BOOLEAN` values.
#[derive(Clone, Debug)]
pub enum BooleanDecoder {
    /// At this bit of a `PLAIN` page.
    Plain(usize),
    /// In an `RLE` page.
    Runs(hybrid::Decoder),
}

impl BooleanDecoder {
    /// A decoder for a page of that encoding.
    pub fn new(encoding: Encoding) -> Result<Self> {
        match encoding {
            Encoding::Plain => Ok(Self::Plain(0)),
            // The runs come after their size, on pages of both versions.
            Encoding::Rle => hybrid::Decoder::new(1, 4).map(Self::Runs),
            _ => Err(unsupported_encoding(encoding, PhysicalType::Boolean)),
        }
    }

    /// Appends the next `count` values to `out`.
    pub fn decode(&mut self, page: &[u8], count: usize, out: &mut Bitmap) -> Result<()> {
        let end = out.len() + count;
        match self {
            Self::Plain(position) if *position + count > page.len() * 8 => {
                return Err(too_few_values());
            }
            Self::Plain(position) => {
                out.extend(Bits::new(page, *position, count));
                *position += count;
            }
            Self::Runs(runs) => {
                while out.len() < end {
                    match runs.next_run(page, end - out.len())? {
                        RunSlice::Repeated { value, count } => out.push_run(value != 0, count),
                        RunSlice::Packed { bytes, first, count } => {
                            out.extend(Bits::new(bytes, first, count))
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        match self {
            Self::Plain(position) => *position += count,
            Self::Runs(runs) => runs.skip(page, count)?,
        }
        Ok(())
    }
}
