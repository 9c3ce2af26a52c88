//! A page of version 2.0: a tree of encodings over flat buffers.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::kernels;

use super::Column;
use crate::codec::fsst::SymbolTable;
use crate::codec::general::{self, Scheme};
use crate::codec::{little_endian, with_word};
use crate::proto::arrays::{self, ArrayEncoding, ArrayEncodingKind, BufferReference, Flat};
use crate::proto::required;
use crate::read::arrays::mismatch;
use crate::read::decode::{self, Dictionary};
use crate::read::file::StoredPage;
use crate::read::strings::Strings;
use crate::read::values::{Validity, Values};

type Rows<'a> = &'a [Range<usize>];

pub struct PageReader<'a> {
    pub(super) column: &'a Column,
    pub stored: &'a StoredPage,
}

/// A compressed buffer, once it has been inflated.
struct Inflated(Buffer);

/// A page's dictionary, in which an entry may be null.
struct Entries {
    values: Dictionary,
    validity: Option<Bitmap>,
}

fn inner(encoding: &Option<Box<ArrayEncoding>>) -> Result<&ArrayEncoding> {
    required(encoding.as_deref(), "an encoding")
}

/// The flat buffer of an encoding that has no nulls.
fn flat(encoding: &ArrayEncoding) -> Result<&Flat> {
    match &encoding.kind {
        Some(ArrayEncodingKind::Flat(flat)) => Ok(flat),
        Some(ArrayEncodingKind::Nullable(arrays::Nullable { no_nulls: Some(plain), .. })) => {
            flat(inner(&plain.values)?)
        }
        _ => Err(mismatch()),
    }
}

fn scaled(rows: Rows, factor: usize) -> Vec<Range<usize>> {
    let scale = |row: usize| row.saturating_mul(factor);
    rows.iter().map(|rows| scale(rows.start)..scale(rows.end)).collect()
}

fn count(rows: Rows) -> usize {
    rows.iter().fold(0, |sum, rows| sum.saturating_add(rows.len()))
}

impl PageReader<'_> {
    /// Adds `rows` to `out`, and whether they are null to `validity`.
    pub fn values(
        &self,
        encoding: &ArrayEncoding,
        rows: Rows,
        out: &mut Values,
        validity: &mut Validity,
    ) -> Result<()> {
        let unknown = || Error::unsupported("the page has an encoding that colfmt lacks");
        match (encoding.kind.as_ref().ok_or_else(unknown)?, out) {
            (ArrayEncodingKind::Nullable(nullable), out) => {
                return self.nullable(nullable, rows, out, validity);
            }
            (ArrayEncodingKind::Binary(binary), Values::Strings(out)) => {
                return self.strings(binary, None, rows, out, validity);
            }
            (ArrayEncodingKind::Fsst(fsst), Values::Strings(out)) => {
                let Some(ArrayEncodingKind::Binary(codes)) = &inner(&fsst.codes)?.kind else {
                    return Err(mismatch());
                };
                let symbols = SymbolTable::parse(&fsst.symbol_table)?;
                return self.strings(codes, symbols.as_deref(), rows, out, validity);
            }
            (ArrayEncodingKind::Dictionary(keyed), out) => {
                return self.keyed(keyed, rows, out, validity);
            }
            (ArrayEncodingKind::Flat(flat @ Flat { bits: 1, .. }), Values::Bits(out)) => {
                self.bits(flat, rows, out)?
            }
            (ArrayEncodingKind::Flat(flat), Values::Fixed { width, bytes })
                if flat.bits == *width as u64 * 8 =>
            {
                let parts = self.read(flat, &scaled(rows, *width))?;
                parts.iter().try_for_each(|part| bytes.extend_from_slice(part))?;
            }
            (
                ArrayEncodingKind::FixedSizeList(list),
                Values::List { size, item_validity, items },
            ) if list.size as usize == *size => {
                self.values(inner(&list.items)?, &scaled(rows, *size), items, item_validity)?;
            }
            (ArrayEncodingKind::FixedSizeBinary(fixed), Values::Strings(out))
                if fixed.width > 0 =>
            {
                let width = fixed.width as usize;
                for part in self.read(flat(inner(&fixed.bytes)?)?, &scaled(rows, width))? {
                    part.chunks(width).try_for_each(|value| out.push(value, None))?;
                }
            }
            (ArrayEncodingKind::PackedStruct(packed), out) => {
                self.packed(&packed.buffer, rows, out)?
            }
            _ => return Err(mismatch()),
        }
        validity.push_valid(count(rows));
        Ok(())
    }

    fn nullable(
        &self,
        nullable: &arrays::Nullable,
        rows: Rows,
        out: &mut Values,
        validity: &mut Validity,
    ) -> Result<()> {
        if let Some(plain) = &nullable.no_nulls {
            self.values(inner(&plain.values)?, rows, out, validity)
        } else if let Some(mixed) = &nullable.some_nulls {
            self.bits(flat(inner(&mixed.validity)?)?, rows, validity.bits())?;
            self.values(inner(&mixed.values)?, rows, out, &mut Validity::default())
        } else {
            required(nullable.all_nulls, "a kind of nullability")?;
            out.push_defaults(count(rows)).map(|()| validity.bits().push_run(false, count(rows)))
        }
    }

    fn bits(&self, flat: &Flat, rows: Rows, out: &mut Bitmap) -> Result<()> {
        let bytes: Vec<_> = rows.iter().map(|rows| rows.start / 8..rows.end.div_ceil(8)).collect();
        let parts = self.read(flat, &bytes)?.into_iter().zip(rows);
        parts.for_each(|(part, rows)| out.extend(Bits::new(&part, rows.start % 8, rows.len())));
        Ok(())
    }

    /// For each of `rows`, where its lists or strings start, and where the last one ends.
    pub fn bounds(
        &self,
        ends: &ArrayEncoding,
        null_adjustment: u64,
        rows: Rows,
        validity: &mut Validity,
    ) -> Result<Vec<Vec<usize>>> {
        let ends = flat(ends)?;
        ensure!(ends.bits == 64, "offsets have {} bits", ends.bits);
        let with_previous: Vec<_> =
            rows.iter().map(|rows| rows.start.saturating_sub(1)..rows.end).collect();
        let convert = |(part, rows): (Buffer, &Range<usize>)| {
            let first = (rows.start == 0).then_some(0);
            let stored: Vec<u64> =
                first.into_iter().chain(part.chunks(8).map(little_endian)).collect();
            for group in stored[1..].chunks(64) {
                let valid = group
                    .iter()
                    .rfold(0, |word, &end| word << 1 | u64::from(end < null_adjustment));
                validity.bits().push_word(valid, group.len());
            }
            let plain = |end: u64| end.checked_sub(null_adjustment).unwrap_or(end) as usize;
            let bounds: Vec<usize> = stored.into_iter().map(plain).collect();
            ensure!(bounds.is_sorted(), "the offsets are out of order");
            Ok(bounds)
        };
        self.read(ends, &scaled(&with_previous, 8))?.into_iter().zip(rows).map(convert).collect()
    }

    fn strings(
        &self,
        binary: &arrays::Binary,
        symbols: Option<&SymbolTable>,
        rows: Rows,
        out: &mut Strings,
        validity: &mut Validity,
    ) -> Result<()> {
        let all_bounds =
            self.bounds(inner(&binary.ends)?, binary.null_adjustment, rows, validity)?;
        let bytes: Vec<_> =
            all_bounds.iter().map(|bounds| bounds[0]..bounds[bounds.len() - 1]).collect();
        let parts = self.read(flat(inner(&binary.bytes)?)?, &bytes)?;
        for (mut bounds, part) in all_bounds.into_iter().zip(parts) {
            let first = bounds[0];
            bounds.iter_mut().for_each(|bound| *bound -= first);
            out.push_between(&bounds, &part, symbols)?;
        }
        Ok(())
    }

    fn keyed(
        &self,
        keyed: &arrays::Dictionary,
        rows: Rows,
        out: &mut Values,
        validity: &mut Validity,
    ) -> Result<()> {
        let entries = self.entries(keyed, out)?;
        let stored = flat(inner(&keyed.keys)?)?;
        ensure!(matches!(stored.bits, 8 | 16 | 32 | 64), "keys have {} bits", stored.bits);
        let width = stored.bits as usize / 8;
        for part in self.read(stored, &scaled(rows, width))? {
            let fill = |keys: &mut [u32]| {
                with_word!(width, decode::narrow_keys(&part, keys));
                match &entries.validity {
                    Some(valid) => {
                        kernels::check_indices(keys, valid.len())?;
                        let out = validity.bits();
                        let valid = valid.bits();
                        keys.iter()
                            .for_each(|&key| out.push_word(valid.word_at(key as usize) & 1, 1));
                    }
                    None => validity.push_valid(keys.len()),
                }
                Ok(())
            };
            entries.values.push(part.len() / width, fill, out)?;
        }
        Ok(())
    }

    fn entries(&self, keyed: &arrays::Dictionary, like: &Values) -> Result<Arc<Entries>> {
        let input = &self.column.file.input;
        if let Some(known) = input.get_cached(self.stored.key) {
            return Ok(known);
        }
        let data_type = match like {
            Values::Bits(_) => DataType::Boolean,
            Values::Fixed { width, .. } => DataType::FixedSizeBinary(*width as i32),
            _ => DataType::Binary,
        };
        let count = keyed.entry_count as usize;
        let limit = self.column.file.limits.page_bytes;
        let mut values = Values::for_dictionary(&data_type, count + 1, limit)?;
        let mut validity = Validity::default();
        // Unless the field itself is a dictionary, key 0 is a null and the entries start at 1.
        if !self.column.is_dictionary {
            values.push_defaults(1)?;
            validity.bits().push_run(false, 1);
        }
        let all = Some(0..count).filter(|all| !all.is_empty());
        self.values(inner(&keyed.entries)?, all.as_slice(), &mut values, &mut validity)?;
        let validity = validity.finish().map(|nulls| nulls.iter().collect());
        let entries = Arc::new(Entries { values: Dictionary::new(values)?, validity });
        input.put_cached(self.stored.key, entries.clone(), entries.values.memory());
        Ok(entries)
    }

    fn packed(&self, buffer: &Option<BufferReference>, rows: Rows, out: &mut Values) -> Result<()> {
        let Values::Struct(fields) = &*out else { return Err(mismatch()) };
        let widths = fields.iter().map(|(_, field)| field.plain_bits().map(|bits| bits / 8));
        let widths: Vec<usize> = widths.collect::<Option<_>>().ok_or_else(mismatch)?;
        let flat = Flat { buffer: buffer.clone(), ..Flat::default() };
        let parts = self.read(&flat, &scaled(rows, widths.iter().sum()))?;
        let mut pairs = parts.iter().zip(rows);
        pairs.try_for_each(|(part, rows)| decode::unpack_rows(&widths, part, rows.len(), out))
    }

    /// Those `ranges` of a buffer's plain bytes.
    fn read(&self, flat: &Flat, ranges: &[Range<usize>]) -> Result<Vec<Buffer>> {
        let Column { file, counter, context, .. } = self.column;
        let reference = required(flat.buffer.as_ref(), "a buffer")?;
        if reference.owner != 0 {
            return Err(Error::unsupported("the page uses a buffer that is not its own"));
        }
        let place = self.stored.buffer(reference.index as usize)?;
        let scheme = flat.compression.as_ref().map(|compression| compression.scheme.as_str());
        let inflate = |name| self.inflate(name, place.clone());
        let inflated = scheme.filter(|&name| name != "none").map(inflate).transpose()?;
        let size =
            inflated.as_ref().map_or((place.end - place.start) as usize, |plain| plain.0.len());
        // A range that is saturated at both ends looks empty, but does not pass this.
        let fits = ranges.iter().all(|range| range.end <= size);
        ensure!(fits, "a buffer of {size} bytes is too short");
        if let Some(plain) = inflated {
            let slice = |range: &Range<usize>| plain.0.slice_with_length(range.start, range.len());
            return Ok(ranges.iter().map(slice).collect());
        }
        let in_file = |at: usize| place.start + at as u64;
        let ranges: Vec<_> =
            ranges.iter().map(|range| in_file(range.start)..in_file(range.end)).collect();
        file.input.read_ranges(&ranges, counter, context.prefetcher())
    }

    fn inflate(&self, name: &str, place: Range<u64>) -> Result<Arc<Inflated>> {
        let Column { file, counter, .. } = self.column;
        if let Some(known) = file.input.get_cached(place.start) {
            return Ok(known);
        }
        let unknown = || Error::unsupported(format_args!("the compression {name:?} is not known"));
        let scheme = Scheme::from_name(name.as_bytes()).ok_or_else(unknown)?;
        let stored = file.input.read(place.clone(), counter)?;
        let plain = general::decompress(scheme, &stored, file.limits.page_bytes)?;
        let plain = Arc::new(Inflated(plain.finish()));
        file.input.put_cached(place.start, plain.clone(), plain.0.len());
        Ok(plain)
    }
}
