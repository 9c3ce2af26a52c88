//! Flatbuffers, verified before they are used.

use std::fmt::Display;

use arrow_ipc as fb;
use arrow_schema::{DataType, Schema};
use colfmt_common::flatbuffer::default_options;
use colfmt_common::nesting::children;
use colfmt_common::{Error, ErrorKind, Limits, Result, ensure};
use colfmt_core::limits::{MAX_SCHEMA_DEPTH, check_nesting, too_deeply_nested};

use crate::types::check_schema;

/// Calls one of arrow-ipc's `root_as_…_with_opts`. A macro, since no function can name its options.
macro_rules! verify {
    ($root:path, $bytes:expr, $limits:expr) => {{
        /// The message, the schema, and a leaf's dictionary with the type of its keys.
        const TABLES_AROUND_FIELDS: usize = 4;
        let mut options = default_options($root);
        options.max_depth = $limits.nesting_depth.min(MAX_SCHEMA_DEPTH) + TABLES_AROUND_FIELDS;
        // Tables may be shared, so that a few bytes could spell a huge schema.
        options.max_tables = $bytes.len();
        options.max_apparent_size = $bytes.len().saturating_mul(64).max(16 << 20);
        $root(&options, $bytes).map_err(|error| verifier_error(&error, $limits))
    }};
}

pub fn message<'a>(bytes: &'a [u8], limits: &Limits) -> Result<fb::Message<'a>> {
    verify!(fb::root_as_message_with_opts, bytes, limits)
}

pub fn footer<'a>(bytes: &'a [u8], limits: &Limits) -> Result<fb::Footer<'a>> {
    verify!(fb::root_as_footer_with_opts, bytes, limits)
}

fn verifier_error(error: &dyn Display, limits: &Limits) -> Error {
    let cause = error.to_string();
    match cause.lines().next().unwrap_or_default() {
        cause if cause.contains("depth limit") => too_deeply_nested(limits.nesting_depth).into(),
        cause => Error::corrupt(format_args!("the metadata is damaged: {cause}")),
    }
}

pub fn schema(schema: Option<fb::Schema>, limits: &Limits) -> Result<Schema> {
    let schema = schema.ok_or_else(|| Error::corrupt("the schema is missing"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(Error::unsupported("the data has the other byte order"));
    }
    let schema = fb::convert::try_fb_to_schema(schema).map_err(Error::corrupt)?;
    let deepest = schema.fields().iter().map(|field| depth(field.data_type())).max().unwrap_or(0);
    check_nesting(deepest, limits.nesting_depth)?;
    check_schema(&schema, ErrorKind::Corrupt)?;
    Ok(schema)
}

fn depth(data_type: &DataType) -> usize {
    1 + children(data_type).into_iter().map(|field| depth(field.data_type())).max().unwrap_or(0)
}

/// A size or a count from a header.
pub fn size(value: i64, what: &str) -> Result<usize> {
    ensure!((0..=isize::MAX as i64).contains(&value), "{what} is {value}");
    Ok(value as usize)
}
