//! `hash`, for splits and samples. Users rely on its values, so they must never change.
//!
//! It is XXH64 of a value's bytes, seeded with the hash of the arguments before it or with 0:
//!
//! ```text
//! text, bytes                  as they are
//! integer, boolean, decimal    the digits without zeros after the point, as 16 bytes, little-endian
//! float                        its rank among the 64-bit floats, likewise
//! date, time, timestamp        nanoseconds, likewise
//! null                         the bytes ff 00
//! ```

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_schema::DataType;
use colfmt_common::Result;
use twox_hash::XxHash64;

use super::args::Args;
use super::zones::tick_nanos;
use crate::order::domain::{Domain, OrderKey, keys};
use crate::typed::arrays::{row_count, slot};
use crate::typed::node::{Kernel, TypedExpr};

const NULL_BYTES: [u8; 2] = [0xff, 0];

pub(super) fn hash(args: &Args) -> Result<TypedExpr> {
    let is_unordered = |value: &TypedExpr| Domain::of(&value.data_type) == Domain::Unordered;
    if let Some(index) = args.values.iter().position(is_unordered) {
        return Err(args.mismatch(index, "a number, a string or a time"));
    }
    let kernel = Kernel::new(DataType::UInt64, |args, _| {
        let mut hashes = vec![0; row_count(args)];
        args.iter().for_each(|arg| mix(arg, &mut hashes));
        Ok(Arc::new(UInt64Array::from(hashes)))
    });
    Ok(kernel.lenient().apply(args.values.iter().cloned()))
}

fn mix(array: &ArrayRef, hashes: &mut [u64]) {
    let rows = hashes.iter_mut().enumerate().map(|(row, hash)| (slot(array, row), hash));
    if let Some(texts) = array.as_string_view_opt() {
        for (row, hash) in rows {
            let bytes = if texts.is_valid(row) { texts.value(row).as_bytes() } else { &NULL_BYTES };
            *hash = XxHash64::oneshot(*hash, bytes);
        }
        return;
    }
    let keys = keys(array);
    let tick = i128::from(tick_nanos(array.data_type()));
    let scale =
        if let Domain::Number { scale } = Domain::of(array.data_type()) { scale } else { 0 };
    for (row, hash) in rows {
        *hash = match &keys[row] {
            None => XxHash64::oneshot(*hash, &NULL_BYTES),
            Some(OrderKey::Bytes(bytes)) => XxHash64::oneshot(*hash, bytes),
            Some(OrderKey::Number(number)) => {
                let shorten = |digits: i128, _| if digits % 10 == 0 { digits / 10 } else { digits };
                let digits = (0..scale).fold(number.as_i128().wrapping_mul(tick), shorten);
                XxHash64::oneshot(*hash, &digits.to_le_bytes())
            }
        };
    }
}
