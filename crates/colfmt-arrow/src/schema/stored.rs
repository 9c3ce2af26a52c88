//! The Arrow schema that writers leave in the footer: an IPC message, in Base64.
//!
//! arrow-ipc parses it, but refuses all of it for one part that it cannot hold. One pass over the
//! message then blanks every such part.

use arrow_ipc as fb;
use arrow_schema::{Metadata, Schema};
use base64::Engine;
use colfmt_common::flatbuffer::default_options;

/// Stands in for metadata that is not text, which pyarrow allows and arrow-rs cannot hold.
const BLANK: u8 = 0x1a;
const MAX_DEPTH: usize = 300;
/// Tables may share their parts, so a small message could describe a huge schema.
const MAX_EXPANSION_RATIO: usize = 64;

/// The schema, unless it is damaged. The pages can be read without it.
pub(super) fn decode(text: &[u8]) -> Option<Schema> {
    let bytes = base64::prelude::BASE64_STANDARD.decode(text).ok()?;
    // Before Arrow 0.15 the length had no marker before it.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    parse(message).or_else(|| parse(&Repair::run(message)?))
}

fn parse(message: &[u8]) -> Option<Schema> {
    let mut options = default_options(fb::root_as_message_with_opts);
    options.max_depth = MAX_DEPTH;
    options.max_tables = message.len() / 4;
    options.max_apparent_size = message.len().saturating_mul(MAX_EXPANSION_RATIO);
    let message = fb::root_as_message_with_opts(&options, message).ok()?;
    fb::convert::try_fb_to_schema(message.header_as_schema()?).ok()
}

/// Overwrites what arrow-rs would refuse the whole schema for: metadata that is not text, and types
/// that it lacks, such as Polars' `Int128`. Those become `Null`, which refines no stored type.
///
/// ```text
/// table    distance back to its vtable: i32 | fields
/// vtable   its size: u16 | the table's size: u16 | each field's place in the table, or 0: u16
/// vector   length: u32 | elements; a table or a vector within another is a distance forward: u32
/// ```
struct Repair {
    message: Vec<u8>,
    /// How many more bytes may be looked at.
    budget: usize,
}

impl Repair {
    fn run(message: &[u8]) -> Option<Vec<u8>> {
        let budget = message.len().saturating_mul(MAX_EXPANSION_RATIO);
        let mut repair = Self { message: message.to_vec(), budget };
        let schema = repair.child(repair.follow(0)?, fb::Message::VT_HEADER)?;
        repair.metadata(schema, fb::Schema::VT_CUSTOM_METADATA)?;
        repair.fields(schema, fb::Schema::VT_FIELDS, MAX_DEPTH)?;
        Some(repair.message)
    }

    fn fields(&mut self, table: usize, slot: u16, depth: usize) -> Option<()> {
        for field in self.tables(table, slot)? {
            let tag = self.field_offset(field, fb::Field::VT_TYPE_TYPE)?;
            if !self.is_known_type(field, fb::Type(*self.message.get(tag)?)) {
                self.message[tag] = fb::Type::Null.0;
            }
            self.metadata(field, fb::Field::VT_CUSTOM_METADATA)?;
            self.fields(field, fb::Field::VT_CHILDREN, depth.checked_sub(1)?)?;
        }
        Some(())
    }

    fn is_known_type(&self, field: usize, tag: fb::Type) -> bool {
        let bits =
            |slot| self.word(self.field_offset(self.child(field, fb::Field::VT_TYPE_)?, slot)?);
        match tag {
            fb::Type::Int => matches!(bits(fb::Int::VT_BITWIDTH), Some(8 | 16 | 32 | 64)),
            fb::Type::Decimal => {
                matches!(bits(fb::Decimal::VT_BITWIDTH), None | Some(32 | 64 | 128 | 256))
            }
            other => other.variant_name().is_some(),
        }
    }

    fn metadata(&mut self, table: usize, slot: u16) -> Option<()> {
        for entry in self.tables(table, slot)? {
            for slot in [fb::KeyValue::VT_KEY, fb::KeyValue::VT_VALUE] {
                let Some(vector) = self.child(entry, slot) else { continue };
                let length = self.word(vector)? as usize;
                self.budget = self.budget.checked_sub(length)?;
                let text = self.message.get_mut(vector + 4..)?.get_mut(..length)?;
                if str::from_utf8(text).is_err() {
                    text.fill(BLANK);
                }
            }
        }
        Some(())
    }

    /// The tables in a field that is a vector, and may be absent.
    fn tables(&mut self, table: usize, slot: u16) -> Option<Vec<usize>> {
        let Some(vector) = self.child(table, slot) else { return Some(Vec::new()) };
        let length = self.word(vector)? as usize;
        self.budget = self.budget.checked_sub(length.checked_mul(16)?)?;
        (1..=length).map(|element| self.follow(vector + 4 * element)).collect()
    }

    fn child(&self, table: usize, slot: u16) -> Option<usize> {
        self.follow(self.field_offset(table, slot)?)
    }

    /// Where the field lies whose entry is `slot` bytes into the table's vtable.
    fn field_offset(&self, table: usize, slot: u16) -> Option<usize> {
        let vtable = table.checked_sub_signed(self.word(table)?.cast_signed() as isize)?;
        let entry = |slot: u16| self.bytes(vtable + usize::from(slot)).map(u16::from_le_bytes);
        let offset = if slot < entry(0)? { entry(slot)? } else { 0 };
        (offset > 0).then_some(table + usize::from(offset))
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add(self.word(at)? as usize)
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.bytes(at).map(u32::from_le_bytes)
    }

    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.message.get(at..)?.first_chunk().copied()
    }
}

/// The entries of stored metadata that were text.
pub(super) fn text_entries(metadata: &Metadata) -> Metadata {
    let is_blank = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte == BLANK);
    metadata.iter().filter(|(key, value)| !is_blank(key) && !is_blank(value)).collect()
}
